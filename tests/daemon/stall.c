// When a series of samples amounts to a stall, on a device that has a GPU's bound.
#include "daemon/process/stall.h"
#include "ir/base/units.h"
#include "tests/support/suite.h"

enum { EACH_SECOND = 1000 / STALL_SAMPLE_MS, HOUR = 3600 * EACH_SECOND };

static const struct stall_sample busy = {
    .answered = true, .progress = {.at = 1, .bound_ns = 5 * SECOND, .asleep_bound_ns = UINT64_MAX}};

// Gives how many such samples make a stall, or 0 if `most` do not.
static int samples_to_stall(struct stall_detector *detector, struct stall_sample sample, int most) {
    char why[128];
    for (int count = 1; count <= most; count++)
        if (stall_detect(detector, &sample, why, sizeof why))
            return count;
    return 0;
}

static struct stall_detector after_progress(void) {
    struct stall_detector detector = {0};
    ck_assert_int_eq(samples_to_stall(&detector, busy, 1), 0);
    return detector;
}

START_TEST(progress_or_idleness_starts_the_count_again) {
    struct stall_detector detector = after_progress();
    struct stall_sample sample = busy;
    for (sample.progress.at = 2; sample.progress.at < 10; sample.progress.at++)
        ck_assert_int_eq(samples_to_stall(&detector, sample, 5 * EACH_SECOND), 0);
    sample.progress.is_idle = true;
    ck_assert_int_eq(samples_to_stall(&detector, sample, HOUR), 0);
    sample.answered = false;
    ck_assert_int_eq(samples_to_stall(&detector, sample, HOUR), 5 * EACH_SECOND);
}
END_TEST

START_TEST(a_slow_call_excuses_the_host_for_a_minute_and_never_the_device) {
    struct stall_sample sample = busy;
    sample.in_slow_call = true;
    sample.answered = _i != 1;
    sample.progress.awaits_submit = _i == 2;
    struct stall_detector detector = after_progress();
    ck_assert_int_eq(samples_to_stall(&detector, sample, HOUR), (_i ? 65 : 5) * EACH_SECOND);
}
END_TEST

START_TEST(a_lowered_limit_leaves_a_submission_its_time) {
    struct stall_detector detector = after_progress();
    struct stall_sample raised = busy;
    raised.progress.bound_ns = 100 * SECOND;
    ck_assert_int_eq(samples_to_stall(&detector, raised, 30 * EACH_SECOND), 0);
    ck_assert_int_eq(samples_to_stall(&detector, busy, HOUR), 70 * EACH_SECOND);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("stall");
    TCase *tests = tcase_create("all");
    tcase_add_test(tests, progress_or_idleness_starts_the_count_again);
    tcase_add_loop_test(tests, a_slow_call_excuses_the_host_for_a_minute_and_never_the_device, 0,
                        3);
    tcase_add_test(tests, a_lowered_limit_leaves_a_submission_its_time);
    suite_add_tcase(suite, tests);
    return suite;
}
