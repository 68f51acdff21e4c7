// The disk cache, across restarts of a whole daemon.
#include "tests/daemon/fixture.h"

#include <fcntl.h>
#include <glob.h>

static void restart(const char *testing) {
    vyre_disconnect(client);
    test_daemon_halt(&vyred);
    test_daemon_resume(
        &vyred, &(struct test_daemon_params){.environment = (const char *[]){testing, NULL}});
    client = test_daemon_connect(&vyred);
}

// Two clients run one program, which must be compiled or loaded once.
static void assert_one_pipeline(const char *from) {
    vyre_client *other = test_daemon_connect(&vyred);
    assert_works(other);
    assert_works(client);
    vyre_disconnect(other);
    ck_assert_int_eq(test_status_number(client, from), 1);
    ck_assert_int_eq(test_status_number(client, "pipelines.compiled") +
                         test_status_number(client, "pipelines.from_disk"),
                     1);
}

static int open_only_entry(off_t *size) {
    char pattern[128];
    snprintf(pattern, sizeof pattern, "%s/*.pipeline", vyred.cache);
    glob_t found;
    ck_assert(glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1);
    int fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
    globfree(&found);
    *size = lseek(fd, 0, SEEK_END);
    return fd;
}

START_TEST(an_entry_serves_until_it_is_damaged_or_no_longer_fits) {
    start(NULL, NULL);
    assert_one_pipeline("pipelines.compiled");
    for (int damage = 0; damage < 3; damage++) {
        off_t size;
        int fd = open_only_entry(&size);
        ck_assert(damage == 2 ? pwrite(fd, "damage", 6, size / 2) == 6
                              : ftruncate(fd, damage * size / 2) == 0);
        close(fd);
        restart(NULL);
        assert_one_pipeline("pipelines.compiled");
    }
    restart(NULL);
    assert_one_pipeline("pipelines.from_disk");
    restart("VYRE_TESTING=no-wide-atomics"); // Another device, in effect.
    assert_one_pipeline("pipelines.compiled");
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {an_entry_serves_until_it_is_damaged_or_no_longer_fits, NULL};
    return fixture_suite("cache", tests);
}
