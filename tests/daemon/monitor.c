// The monitor keeps the deadline of a stop, wherever its thread is delayed.
#include "daemon/process/monitor.h"

#include "ir/base/units.h"
#include "tests/support/suite.h"

#include <unistd.h>

enum { EXIT_CUT_SHORT = 3 };

static atomic_int reads_before_delay;

// The linker's --wrap puts the second in the place of the first.
__typeof__(uv_hrtime) real_time __asm__("__real_uv_hrtime");
__typeof__(uv_hrtime) delayed_time __asm__("__wrap_uv_hrtime");

uint64_t delayed_time(void) {
    return real_time() + (reads_before_delay-- > 0 ? 0 : 10 * MINUTE);
}

static void cut_stop_short(void *context, const char *cause) {
    (void)context;
    (void)cause;
    _exit(EXIT_CUT_SHORT);
}

START_TEST(the_deadline_may_pass_between_any_two_reads_of_the_clock) {
    static struct monitor monitor = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct monitor_params params = {.loop = uv_default_loop(), .cut_stop_short = cut_stop_short};
    monitor.exit_at = real_time() + 5 * MINUTE;
    reads_before_delay = _i;
    struct vyre_error error;
    ck_assert_int_eq(monitor_start(&monitor, &params, &error), VYRE_OK);
    sleep(30);
    ck_abort_msg("the monitor slept through the deadline");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("monitor");
    TCase *tests = tcase_create("all");
    tcase_add_loop_exit_test(tests, the_deadline_may_pass_between_any_two_reads_of_the_clock,
                             EXIT_CUT_SHORT, 0, 10);
    suite_add_tcase(suite, tests);
    return suite;
}
