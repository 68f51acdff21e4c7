// Runs the replay example, and checks its answers against a sum in double precision.
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH = 4096, TICKS = 12 };

static double entropy_at(double temperature) {
    double total = 0, weighted = 0;
    for (int i = 0; i < LENGTH; i++) {
        double logit = -i / (LENGTH * temperature);
        total += exp(logit);
        weighted += exp(logit) * logit;
    }
    return log(total) - weighted / total;
}

START_TEST(answers_each_tick_with_one_kernel) {
    struct test_daemon vyred;
    test_daemon_start(&vyred, NULL);
    struct test_program replay;
    test_program_start(&replay, &vyred, (const char *[]){REPLAY_PATH, NULL});
    char *output;
    ck_assert_int_eq(test_program_finish(&replay, &output), 0);

    char *rest = output;
    for (int tick = 0; tick < TICKS; tick++) {
        rest = strstr(rest, "entropy");
        ck_assert_msg(rest, "%s", output);
        double entropy = strtod(rest + strlen("entropy"), &rest);
        ck_assert_double_eq_tol(entropy, entropy_at(ldexp(1, -tick)), 1e-3);
    }
    free(output);

    vyre_client *client = test_daemon_connect(&vyred);
    ck_assert_int_eq(test_status_number(client, "pipelines.compiled"), 1);
    vyre_disconnect(client);
    test_daemon_stop(&vyred);
}
END_TEST

START_TEST(says_when_there_is_no_daemon) {
    struct test_program replay;
    test_program_start(&replay, NULL, (const char *[]){REPLAY_PATH, NULL});
    char *output;
    ck_assert_int_eq(test_program_finish(&replay, &output), 1);
    ck_assert_msg(strstr(output, "Fix:"), "%s", output);
    free(output);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("replay");
    TCase *tests = tcase_create("replay");
    tcase_add_test(tests, answers_each_tick_with_one_kernel);
    tcase_add_test(tests, says_when_there_is_no_daemon);
    suite_add_tcase(suite, tests);
    return suite;
}
