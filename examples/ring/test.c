// Runs the ring example whole, and with each of its workers killed in turn.
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct test_daemon vyred;

static void start(void) {
    test_daemon_start(&vyred, NULL);
}

static void stop(void) {
    test_daemon_stop(&vyred);
}

START_TEST(goes_round) {
    struct test_program ring;
    test_program_start(&ring, &vyred, (const char *[]){RING_PATH, "50", NULL});
    char *output;
    ck_assert_int_eq(test_program_finish(&ring, &output), 0);
    ck_assert_msg(strstr(output, "after 50 laps the array holds 150,"), "%s", output);
    free(output);
}
END_TEST

START_TEST(the_others_stop_when_one_is_killed) {
    struct test_program ring;
    test_program_start(&ring, &vyred, (const char *[]){RING_PATH, "2000000000", NULL});
    char line[256], wanted[32];
    snprintf(wanted, sizeof wanted, "worker %d is process ", _i);
    pid_t victim = 0;
    for (int started = 0; started < 3; started++) {
        ck_assert_ptr_nonnull(fgets(line, sizeof line, ring.output));
        if (strstr(line, wanted))
            victim = (pid_t)strtol(line + strlen(wanted), NULL, 10);
    }
    ck_assert_int_gt(victim, 0);
    ck_assert_int_eq(kill(victim, SIGKILL), 0);

    char *output;
    ck_assert_int_eq(test_program_finish(&ring, &output), 1);
    for (int worker = 0; worker < 3; worker++) {
        snprintf(wanted, sizeof wanted, "worker %d: E_DISCONNECTED", worker);
        ck_assert_msg((strstr(output, wanted) != NULL) == (worker != _i), "%s", output);
    }
    free(output);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("ring");
    TCase *tests = tcase_create("ring");
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, goes_round);
    tcase_add_loop_test(tests, the_others_stop_when_one_is_killed, 0, 3);
    suite_add_tcase(suite, tests);
    return suite;
}
