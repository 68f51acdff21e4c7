// Runs a short soak. $VYRE_SOAK_SECONDS and $VYRE_SOAK_SEED make another.
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <string.h>

static const char *setting(const char *name, const char *fallback) {
    const char *text = getenv(name);
    return text ? text : fallback;
}

START_TEST(many_unruly_clients_get_right_results_and_leave_nothing) {
    struct test_daemon daemon;
    test_daemon_start(&daemon, NULL);
    struct test_program soak;
    test_program_start(&soak, &daemon,
                       (const char *[]){SOAK_PATH, daemon.socket, setting("VYRE_SOAK_SECONDS", "3"),
                                        setting("VYRE_SOAK_SEED", "1"), NULL});
    for (char line[1024]; fgets(line, sizeof line, soak.output); fflush(stdout))
        fputs(line, stdout);
    char *rest;
    int status = test_program_finish(&soak, &rest);
    free(rest);
    test_daemon_stop(&daemon);
    ck_assert_int_eq(status, 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("soak");
    TCase *tests = tcase_create("soak");
    tcase_set_timeout(tests, 0); // The soak finds hangs itself.
    tcase_add_test(tests, many_unruly_clients_get_right_results_and_leave_nothing);
    suite_add_tcase(suite, tests);
    return suite;
}
