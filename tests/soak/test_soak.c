// Runs short soaks. $VYRE_SOAK_SECONDS and $VYRE_SOAK_SEED make others, and $CK_RUN_CASE picks one.
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <string.h>

static const char *setting(const char *name, const char *fallback) {
    const char *text = getenv(name);
    return text ? text : fallback;
}

static void run_soak(const char *config, bool swaps) {
    struct test_daemon daemon;
    test_daemon_start(&daemon, &(struct test_daemon_params){.config = config});
    const char *seconds = setting("VYRE_SOAK_SECONDS", "3"), *seed = setting("VYRE_SOAK_SEED", "1");
    struct test_program soak;
    test_program_start(
        &soak, &daemon,
        swaps ? (const char *[]){SOAK_PATH, "--swap", daemon.socket, seconds, seed, "24", NULL}
              : (const char *[]){SOAK_PATH, daemon.socket, seconds, seed, NULL});
    for (char line[1024]; fgets(line, sizeof line, soak.output); fflush(stdout))
        fputs(line, stdout);
    char *rest;
    int status = test_program_finish(&soak, &rest);
    free(rest);
    test_daemon_stop(&daemon);
    ck_assert_int_eq(status, 0);
}

START_TEST(many_unruly_clients_get_right_results_and_leave_nothing) {
    run_soak(NULL, false);
}
END_TEST

// The largest job copies 2.3 MiB. Shared buffers need more than the default, which follows
// `memory`.
START_TEST(they_do_so_with_four_times_more_data_than_the_device_holds) {
    run_soak("[daemon]\nmemory = 8MiB\nswap = 512MiB\nhost_memory = 1GiB\n", true);
}
END_TEST

static void add_case(Suite *suite, const char *name, const TTest *test) {
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, 0); // The soak finds hangs itself.
    tcase_add_test(tests, test);
    suite_add_tcase(suite, tests);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("soak");
    add_case(suite, "soak", many_unruly_clients_get_right_results_and_leave_nothing);
    add_case(suite, "swap", they_do_so_with_four_times_more_data_than_the_device_holds);
    return suite;
}
