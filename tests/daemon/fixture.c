// What the daemon's tests share.
#include "tests/daemon/fixture.h"

#include "tests/support/process.h"

#include <dirent.h>
#include <err.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <vyre/ops.h>

enum { PAUSE_US = 2000 };

struct test_daemon vyred;
vyre_client *client;

void start(const char *config, const char *testing) {
    char setting[256];
    snprintf(setting, sizeof setting, "VYRE_TESTING=%s", testing ? testing : "");
    const char *environment[] = {testing ? setting : NULL, NULL};
    test_daemon_start(&vyred,
                      &(struct test_daemon_params){.config = config, .environment = environment});
    client = test_daemon_connect(&vyred);
}

static void stop(void) {
    vyre_disconnect(client);
    if (*vyred.folder)
        test_daemon_stop(&vyred);
    client = NULL;
    vyred = (struct test_daemon){0};
}

static TCase *add_case(Suite *suite, const TTest *test) {
    TCase *one = tcase_create(test->name); // So that $CK_RUN_CASE can pick it.
    tcase_add_checked_fixture(one, NULL, stop);
    tcase_add_test(one, test);
    suite_add_tcase(suite, one);
    return one;
}

Suite *fixture_suite(const char *name, const TTest *const *tests) {
    Suite *suite = suite_create(name);
    for (; *tests; tests++)
        add_case(suite, *tests);
    return suite;
}

static void skip_without_root(int iteration) {
    (void)iteration;
    test_skip("it acts as other users, which needs root");
}

// Returns a test of the same name that only reports a skip. Check keeps the pointer.
static const TTest *skipped(const TTest *test) {
    static TTest copies[32];
    static size_t count;
    if (count == VYRE_LEN(copies))
        errx(EXIT_FAILURE, "a suite may have only %zu tests that need root", count);
    copies[count] = *test;
    copies[count].fn = skip_without_root;
    return &copies[count++];
}

Suite *with_root_tests(Suite *suite, const TTest *const *tests) {
    for (; *tests; tests++)
        tcase_set_tags(add_case(suite, can_change_user() ? *tests : skipped(*tests)), "root");
    return suite;
}

// --- Buffers and programs

static vyre_buffer *create(vyre_client *owner, struct vyre_buffer_params params) {
    vyre_buffer *buffer;
    ck_assert_ok(vyre_buffer_create(owner, &params, &buffer, &error));
    return buffer;
}

vyre_buffer *new_buffer(vyre_client *owner, uint64_t size) {
    return create(owner, (struct vyre_buffer_params){.size = size});
}

vyre_buffer *new_shared_buffer(vyre_client *owner, uint64_t size) {
    return create(owner, (struct vyre_buffer_params){.size = size, .shared = true});
}

uint32_t word_at(vyre_buffer *buffer, uint64_t index) {
    uint32_t word;
    ck_assert_ok(vyre_buffer_read(buffer, index * sizeof word, &word, sizeof word, &error));
    return word;
}

void set_word(vyre_buffer *buffer, uint64_t index, uint32_t word) {
    ck_assert_ok(vyre_buffer_write(buffer, index * sizeof word, &word, sizeof word, &error));
}

vyre_module *load(vyre_client *owner, const char *text) {
    vyre_program *program;
    vyre_module *module;
    ck_assert_ok(vyre_parse(text, strlen(text), NULL, 0, &program, &error));
    ck_assert_ok(vyre_module_load(owner, program, &module, &error));
    vyre_program_destroy(program);
    return module;
}

vyre_job run_on(vyre_module *module, vyre_buffer *buffer) {
    struct vyre_arg args[] = {vyre_arg_buffer(buffer, 0), {0}};
    vyre_job job;
    ck_assert_ok(vyre_run(module, args, 2, &job, &error));
    return job;
}

void assert_works(vyre_client *someone) {
    vyre_module *bump = load(someone, BUMP);
    vyre_buffer *x = new_buffer(someone, 4);
    set_word(x, 0, 41);
    ck_assert_ok(vyre_wait(someone, run_on(bump, x), VYRE_FOREVER, &error));
    ck_assert_uint_eq(word_at(x, 0), 42);
    vyre_buffer_destroy(x);
    vyre_module_destroy(bump);
}

// --- The daemon, seen from outside

void await_status(const char *path, int64_t value) {
    while (test_status_number(client, path) != value)
        usleep(PAUSE_US);
}

void await_device_time(const char *path) {
    for (int64_t before = test_status_number(client, path);
         test_status_number(client, path) == before;)
        usleep(PAUSE_US);
}

void await_log(const char *words) {
    for (bool found = false; !found; usleep(PAUSE_US)) {
        char *log = test_daemon_log(&vyred);
        found = strstr(log, words) != NULL;
        free(log);
    }
}

size_t daemon_open_files(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", vyred.pid);
    DIR *folder = opendir(path);
    ck_assert_ptr_nonnull(folder);
    size_t count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

size_t daemon_mappings_of(const char *name) {
    return process_mappings(vyred.pid, name);
}

int64_t daemon_resident_bytes(void) {
    int64_t bytes = process_memory(vyred.pid, "VmRSS:");
    ck_assert_int_gt(bytes, 0);
    return bytes;
}

// --- Other processes

bool can_change_user(void) {
    // In a user namespace, root may have no other users to become.
    uid_t self = geteuid();
    return self == 0 && seteuid(ALICE) == 0 && seteuid(self) == 0;
}

static void assume(uid_t user) {
    gid_t staff = STAFF;
    ck_assert_int_eq(setgroups(user && user != OUTSIDER, &staff), 0);
    ck_assert_int_eq(setegid(user), 0);
    ck_assert_int_eq(seteuid(user), 0);
}

vyre_client *connect_as(uid_t user) {
    assume(user);
    vyre_client *theirs = test_daemon_connect(&vyred);
    ck_assert_int_eq(seteuid(0), 0);
    assume(0);
    return theirs;
}

struct child spawn(void (*body)(vyre_client *own, int fd), uid_t user) {
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    pid_t pid = check_fork();
    if (pid == 0) {
        close(ends[0]);
        if (user && can_change_user())
            assume(user);
        body(test_daemon_connect(&vyred), ends[1]);
        _exit(EXIT_SUCCESS);
    }
    ck_assert_int_gt(pid, 0);
    close(ends[1]);
    return (struct child){pid, ends[0]};
}

void send_all(int fd, const void *bytes, size_t size) {
    ck_assert_int_eq(send(fd, bytes, size, MSG_NOSIGNAL), (ssize_t)size);
}

void receive_all(int fd, void *bytes, size_t size) {
    // Check keeps only the last message of all processes, so do not overwrite the other side's.
    if (recv(fd, bytes, size, MSG_WAITALL) != (ssize_t)size)
        _exit(EXIT_FAILURE);
}

void signal_ready(int fd) {
    send_all(fd, "", 1);
}

void await_ready(int fd) {
    char byte;
    receive_all(fd, &byte, 1);
}

void join_child(struct child child) {
    int status;
    if (waitpid(child.pid, &status, 0) != child.pid || status != 0)
        _exit(EXIT_FAILURE);
    close(child.fd);
}

void kill_child(struct child child) {
    int status;
    kill(child.pid, SIGKILL);
    if (waitpid(child.pid, &status, 0) != child.pid || !WIFSIGNALED(status))
        _exit(EXIT_FAILURE);
    close(child.fd);
}
