// When the engine holds the device's clocks, and when it lets them fall.
#include "ir/base/fail.h"
#include "tests/engine/rig.h"

#include <stdatomic.h>

static atomic_bool is_held, is_slow, is_taking_hold, is_broken;

// The linker's --wrap puts this in the place of the device's call.
__typeof__(vyre_device_hold_clocks) hold_clocks __asm__("__wrap_vyre_device_hold_clocks");

vyre_status hold_clocks(struct vyre_device *device, bool hold, struct vyre_error *error) {
    (void)device;
    if (hold && is_broken)
        return vyre_fail(error, VYRE_E_DEVICE_MEMORY, "Reload.", "there is no room");
    is_taking_hold = hold;
    while (hold && is_slow)
        uv_sleep(1);
    is_held = hold;
    return VYRE_OK;
}

START_TEST(an_idle_engine_lets_go_and_no_job_waits_for_it_to_take_hold) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "clocks-idle-ms=300"});
    ck_assert(is_held);
    struct user *user = rig_user(&rig, NULL);
    for (int round = 0; round < 2; round++) {
        rig_run_until(&rig, !is_held);
        is_slow = true;
        user_run_variant(user, 1);
        while (!is_taking_hold)
            uv_run(&rig.loop, UV_RUN_NOWAIT);
        user_run_variant(user, 1);
        ck_assert(!is_held);
        is_slow = false;
        rig_run_until(&rig, is_held);
    }
    rig_stop(&rig);
}
END_TEST

START_TEST(a_reload_turns_the_holding_off_and_on) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.limits.lets_clocks_fall = true});
    user_run_variant(rig_user(&rig, NULL), 1);
    for (int round = 0; round < 2; round++) {
        ck_assert(is_held == round);
        engine_set_limits(rig.engine, &(struct engine_limits){.lets_clocks_fall = round});
        rig_run_until(&rig, is_held != round);
    }
    rig_stop(&rig);
}
END_TEST

START_TEST(a_reload_tries_again_after_a_failure) {
    struct rig rig;
    is_broken = true;
    rig_start(&rig, NULL);
    user_run_variant(rig_user(&rig, NULL), 1);
    ck_assert(!is_held && rig.warnings == 1);
    is_broken = false;
    engine_set_limits(rig.engine, &(struct engine_limits){0});
    rig_run_until(&rig, is_held);
    rig_stop(&rig);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("idling");
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, an_idle_engine_lets_go_and_no_job_waits_for_it_to_take_hold);
    tcase_add_test(tests, a_reload_turns_the_holding_off_and_on);
    tcase_add_test(tests, a_reload_tries_again_after_a_failure);
    Suite *suite = suite_create("engine_idling");
    suite_add_tcase(suite, tests);
    return suite;
}
