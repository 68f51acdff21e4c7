// The scheduler's policy and its slicing, against a simulated clock and device.
#include "daemon/engine/compile/estimate.h"
#include "daemon/engine/schedule/policy.h"
#include "tests/support/suite.h"

#define STREAMS 4

// Stream i starts out as the only one of account i. A busy stream always has another job ready.
struct simulation {
    struct settings settings;
    struct policy policy;
    struct share accounts[STREAMS], streams[STREAMS];
    double job_ns[STREAMS], used_ns[STREAMS];
    uint64_t now;
};

static void begin(struct simulation *w) {
    *w = (struct simulation){.policy.settings = &w->settings, .now = 100 * SECOND};
    settings_complete(&w->settings, false);
    for (int i = 0; i < STREAMS; i++) {
        policy_add_account(&w->policy, &w->accounts[i]);
        policy_add_stream(&w->streams[i], &w->accounts[i]);
    }
}

static void keep_busy(struct simulation *w, int i, uint64_t job_ns) {
    w->job_ns[i] = (double)job_ns;
    policy_set_demand(&w->policy, &w->streams[i],
                      job_ns <= w->settings.short_ns ? QUEUE_SHORT : QUEUE_LONG, w->now);
}

// The device runs one job at a time, and offers each queue a turn.
static void simulate(struct simulation *w, uint64_t duration) {
    for (int i = 0; i < STREAMS; i++)
        w->used_ns[i] = 0;
    for (uint64_t end = w->now + duration; w->now < end; w->now++)
        for (int queue = 0; queue < QUEUE_COUNT; queue++) {
            struct share *stream = policy_pick(&w->policy, queue, true, w->now);
            if (!stream)
                continue;
            double ns = w->job_ns[stream - w->streams];
            policy_charge(&w->policy, stream, ns);
            w->used_ns[stream - w->streams] += ns;
            w->now += (uint64_t)ns;
        }
}

static void expect_ratio(const struct simulation *w, int a, int b, double ratio) {
    ck_assert_double_eq_tol(w->used_ns[a] / w->used_ns[b], ratio, 0.03 * ratio);
}

static const uint64_t job_lengths[][2] = {{400, 400}, {100, 1000}, {1000, 100},
                                          {10, 1000}, {1000, 10},  {5, 40}};

START_TEST(device_time_follows_the_weights_whatever_the_jobs) {
    struct simulation w;
    begin(&w);
    w.accounts[0].weight = 3;
    keep_busy(&w, 0, job_lengths[_i][0] * MICROSECOND);
    keep_busy(&w, 1, job_lengths[_i][1] * MICROSECOND);
    simulate(&w, SECOND);
    expect_ratio(&w, 0, 1, 3);
}
END_TEST

START_TEST(more_streams_get_an_account_no_more) {
    struct simulation w;
    begin(&w);
    for (int i = 0; i < STREAMS; i++) {
        policy_add_stream(&w.streams[i], &w.accounts[i > 0]);
        keep_busy(&w, i, (20 + 100 * (uint64_t)i) * MICROSECOND);
    }
    simulate(&w, SECOND);
    for (int i = 1; i < STREAMS; i++)
        expect_ratio(&w, 0, i, 3);
}
END_TEST

START_TEST(priority_favours_without_starving) {
    struct simulation w;
    begin(&w);
    w.accounts[0].priority = PRIORITY_HIGH;
    w.streams[2].priority = PRIORITY_LOW;
    for (int i = 0; i < 3; i++)
        keep_busy(&w, i, 100 * MICROSECOND);
    simulate(&w, 4 * SECOND);
    expect_ratio(&w, 0, 1, 8);
    expect_ratio(&w, 1, 2, 8);
}
END_TEST

START_TEST(a_lowered_stream_costs_its_account_nothing) {
    struct simulation w;
    begin(&w);
    policy_add_stream(&w.streams[2], &w.accounts[1]);
    w.streams[2].priority = PRIORITY_LOW;
    for (int i = 0; i < 3; i++)
        keep_busy(&w, i, 100 * MICROSECOND);
    simulate(&w, SECOND);
    expect_ratio(&w, 1, 2, 8);
    expect_ratio(&w, 0, 1, 9.0 / 8);
}
END_TEST

// Stream 0 has long been busy. Stream 1 is idle, and is another tenant's or the same one's.
static void begin_beside_busy(struct simulation *w, bool same_tenant) {
    begin(w);
    policy_add_stream(&w->streams[1], &w->accounts[!same_tenant]);
    keep_busy(w, 0, 200 * MICROSECOND);
    simulate(w, 10 * SECOND);
}

// Runs one job of stream 1, a slice at a time. Returns how long the other stream ran meanwhile.
static double run_job(struct simulation *w, uint64_t job_ns) {
    enum { SLICE_NS = 100 * MICROSECOND };
    double others = 0;
    keep_busy(w, 1, SLICE_NS);
    for (uint64_t done = 0; done < job_ns;) {
        struct share *stream = policy_pick(&w->policy, QUEUE_LONG, true, w->now);
        double ns = w->job_ns[stream - w->streams];
        if (stream == &w->streams[1] && !done && policy_is_light(stream))
            policy_note_light_job(&w->policy, stream, w->now);
        policy_charge(&w->policy, stream, ns);
        w->now += (uint64_t)ns;
        done += stream == &w->streams[1] ? SLICE_NS : 0;
        others += stream == &w->streams[1] ? 0 : ns;
    }
    policy_set_demand(&w->policy, &w->streams[1], QUEUE_NONE, w->now);
    return others;
}

static bool expects_light_job(const struct simulation *w) {
    return policy_expects_light_job(&w->policy, &w->streams[0], w->now);
}

START_TEST(a_light_client_has_the_device_for_each_whole_job) {
    struct simulation w;
    begin_beside_busy(&w, _i);
    ck_assert(!expects_light_job(&w));
    for (int job = 0; job < 100; job++) {
        // It uploads its input first.
        keep_busy(&w, 1, 3 * MICROSECOND);
        policy_charge(&w.policy, policy_pick(&w.policy, QUEUE_SHORT, true, w.now), w.job_ns[1]);
        policy_set_demand(&w.policy, &w.streams[1], QUEUE_NONE, w.now);
        ck_assert_double_eq(run_job(&w, 4 * MILLISECOND), 0);
        ck_assert(expects_light_job(&w));
        ck_assert(!policy_expects_light_job(&w.policy, &w.streams[1], w.now));
        simulate(&w, 6 * MILLISECOND);
    }
    simulate(&w, w.settings.light_memory_ns);
    ck_assert(!expects_light_job(&w));
}
END_TEST

START_TEST(a_long_job_goes_first_only_until_its_credit_ends) {
    struct simulation w;
    begin_beside_busy(&w, _i);
    double credit = (double)w.settings.credit_ns;
    ck_assert_double_eq_tol(run_job(&w, 5 * w.settings.credit_ns), 4 * credit, MILLISECOND);
    ck_assert(!expects_light_job(&w));
}
END_TEST

START_TEST(a_high_priority_does_not_make_a_light_client_wait) {
    struct simulation w;
    begin(&w);
    w.accounts[0].priority = PRIORITY_HIGH;
    keep_busy(&w, 0, 200 * MICROSECOND);
    simulate(&w, SECOND);
    for (int job = 0; job < 100; job++) {
        ck_assert_double_eq(run_job(&w, MILLISECOND), 0);
        simulate(&w, 9 * MILLISECOND);
    }
}
END_TEST

START_TEST(a_great_weight_does_not_make_its_credit_long) {
    struct simulation w;
    begin_beside_busy(&w, false);
    w.accounts[1].weight = 1000;
    ck_assert_double_eq(run_job(&w, 7 * w.settings.credit_ns), 0);
    ck_assert_double_gt(run_job(&w, 20 * w.settings.credit_ns), 0);
}
END_TEST

// The work comes as small jobs: on one connection, on a new one each, or from a new tenant each.
START_TEST(cutting_heavy_work_into_light_jobs_gains_nothing) {
    enum { JOBS = 2000 };
    struct simulation w;
    begin_beside_busy(&w, _i == 1);
    double others = 0;
    for (int job = 0; job < JOBS; job++) {
        others += run_job(&w, 2 * MILLISECOND);
        if (_i)
            policy_remove_stream(&w.policy, &w.streams[1]);
        if (_i == 3)
            policy_add_account(&w.policy, &w.accounts[1]);
        if (_i)
            policy_add_stream(&w.streams[1], &w.accounts[_i != 1]);
    }
    ck_assert_double_eq_tol(others / (JOBS * 2.0 * MILLISECOND), 1, 0.1);
}
END_TEST

START_TEST(the_lead_is_in_device_time_at_either_level) {
    struct simulation w;
    begin(&w);
    policy_add_stream(&w.streams[2], &w.accounts[0]);
    w.accounts[1].weight = 4;
    for (int i = 0; i < 3; i++)
        keep_busy(&w, i, MILLISECOND);
    policy_charge(&w.policy, &w.streams[1], 8.0 * MILLISECOND);
    ck_assert_double_eq(policy_lead(&w.streams[1], w.now), 8.0 * MILLISECOND);
    policy_charge(&w.policy, &w.streams[2], 1.0 * MILLISECOND);
    policy_pick(&w.policy, QUEUE_LONG, true, w.now);
    ck_assert_double_eq(policy_lead(&w.streams[0], w.now), 0);
    ck_assert_double_eq(policy_lead(&w.streams[2], w.now), 1.0 * MILLISECOND);
    ck_assert_double_eq(policy_lead(&w.streams[1], w.now), 4.0 * MILLISECOND);
}
END_TEST

START_TEST(a_newcomer_with_long_work_never_holds_up_a_short_job) {
    struct simulation w;
    begin(&w);
    w.accounts[0].priority = PRIORITY_HIGH;
    keep_busy(&w, 0, 5 * MICROSECOND);
    simulate(&w, SECOND);
    keep_busy(&w, 1, MILLISECOND);
    ck_assert_ptr_eq(policy_pick(&w.policy, QUEUE_SHORT, true, w.now), &w.streams[0]);
}
END_TEST

START_TEST(a_stream_keeps_its_turn_while_its_work_runs) {
    struct simulation w;
    begin(&w);
    keep_busy(&w, 0, MILLISECOND);
    keep_busy(&w, 1, MILLISECOND);
    policy_charge(&w.policy, &w.streams[1], 3.0 * MILLISECOND);
    policy_set_demand(&w.policy, &w.streams[0], QUEUE_RUNNING, w.now);
    ck_assert_ptr_null(policy_pick(&w.policy, QUEUE_LONG, true, w.now));
    policy_set_demand(&w.policy, &w.streams[0], QUEUE_NONE, w.now);
    ck_assert_ptr_eq(policy_pick(&w.policy, QUEUE_LONG, true, w.now), &w.streams[1]);
    ck_assert(policy_is_contested(&w.policy, &w.streams[1], w.now));

    // After a short pause it is still owed its time.
    keep_busy(&w, 0, MILLISECOND);
    simulate(&w, 5 * MILLISECOND / 2);
    ck_assert_double_eq(w.used_ns[1], 0);
}
END_TEST

START_TEST(an_overrun_is_a_debt) {
    struct simulation w;
    begin(&w);
    keep_busy(&w, 0, 10 * MICROSECOND);
    keep_busy(&w, 1, 100 * MICROSECOND);
    policy_charge(&w.policy, &w.streams[0], 500.0 * MILLISECOND);
    // Unless the other queue is stuck, when waiting for it would only idle the device.
    ck_assert_ptr_eq(policy_pick(&w.policy, QUEUE_SHORT, false, w.now), &w.streams[0]);
    simulate(&w, 490 * MILLISECOND);
    ck_assert_double_eq(w.used_ns[0], 0);
    simulate(&w, 10 * MILLISECOND);
    simulate(&w, SECOND);
    expect_ratio(&w, 0, 1, 1);
}
END_TEST

START_TEST(short_lived_streams_do_not_starve_a_lasting_one) {
    struct simulation w;
    begin(&w);
    policy_add_stream(&w.streams[1], &w.accounts[0]);
    policy_add_stream(&w.streams[2], &w.accounts[0]);
    for (int i = 0; i < 3; i++)
        keep_busy(&w, i, 400 * MICROSECOND);
    int lasting = 0;
    for (int turn = 0; turn < 900; turn++) {
        struct share *stream = policy_pick(&w.policy, QUEUE_LONG, true, w.now);
        policy_charge(&w.policy, stream, 400.0 * MICROSECOND);
        w.now += 400 * MICROSECOND;
        lasting += stream == w.streams;
        if (stream != w.streams) {
            policy_remove_stream(&w.policy, stream);
            policy_add_stream(stream, &w.accounts[0]);
            policy_set_demand(&w.policy, stream, QUEUE_LONG, w.now);
        }
    }
    ck_assert(lasting > 150 && lasting < 450);
}
END_TEST

START_TEST(within_an_account_a_debt_is_soon_forgiven) {
    struct simulation w;
    begin(&w);
    policy_add_stream(&w.streams[1], &w.accounts[0]);
    keep_busy(&w, 0, 100 * MICROSECOND);
    keep_busy(&w, 1, 100 * MICROSECOND);
    policy_charge(&w.policy, &w.streams[0], 60.0 * SECOND);
    simulate(&w, 3 * SECOND);
    simulate(&w, SECOND);
    expect_ratio(&w, 0, 1, 1);
}
END_TEST

START_TEST(repeated_time_outs_suspend_for_a_while) {
    struct simulation w;
    begin(&w);
    keep_busy(&w, 0, 100 * MICROSECOND);
    keep_busy(&w, 1, 100 * MICROSECOND);
    for (int i = 0; i < 3; i++) {
        ck_assert_uint_eq(policy_next_resumption(&w.policy, w.now), NEVER);
        policy_note_timeout(&w.accounts[0], 500 * MILLISECOND, w.now);
    }
    ck_assert_uint_eq(policy_next_resumption(&w.policy, w.now), w.now + 1500 * MILLISECOND);
    simulate(&w, 1499 * MILLISECOND);
    ck_assert_double_eq(w.used_ns[0], 0);
    simulate(&w, 61 * SECOND);
    ck_assert_double_gt(w.used_ns[0], 0);
    policy_note_timeout(&w.accounts[0], 500 * MILLISECOND, w.now);
    ck_assert_uint_eq(policy_next_resumption(&w.policy, w.now), NEVER);
}
END_TEST

START_TEST(slices_shorten_for_the_short_jobs_of_others) {
    struct simulation w;
    begin(&w);
    struct share *big = &w.streams[0];
    w.accounts[2].priority = PRIORITY_HIGH;
    policy_note_short_job(&w.policy, big, w.now);
    ck_assert_uint_eq(policy_slice(&w.policy, big, w.now), w.settings.slice_ns);
    policy_note_short_job(&w.policy, &w.streams[1], w.now);
    policy_note_short_job(&w.policy, big, w.now);
    ck_assert_uint_eq(policy_slice(&w.policy, big, w.now), w.settings.shared_slice_ns);
    policy_note_short_job(&w.policy, &w.streams[2], w.now);
    ck_assert_uint_eq(policy_slice(&w.policy, big, w.now), w.settings.urgent_slice_ns);
    policy_remove_stream(&w.policy, &w.streams[2]);
    ck_assert_uint_eq(policy_slice(&w.policy, big, w.now), w.settings.shared_slice_ns);
    ck_assert_uint_eq(policy_slice(&w.policy, big, w.now + SECOND), w.settings.slice_ns);
}
END_TEST

// Runs slices on a device that takes `group_ns` for each wave or part of one, and gives the last.
static uint64_t converge(struct estimate *estimate, double group_ns, uint64_t slice_ns,
                         bool may_grow) {
    uint64_t groups = 0;
    for (uint64_t sample = 1; sample < 30; sample++) {
        groups = estimate_slice(estimate, 100000000, slice_ns, may_grow);
        uint64_t waves = (groups + estimate->wave - 1) / estimate->wave;
        double ns = 4000 + group_ns * (double)waves;
        if (estimate->known)
            estimate_adjust(estimate, ns / estimate_ns(estimate, groups), sample);
        else
            estimate_set(estimate, groups, ns);
    }
    return groups;
}

START_TEST(slices_of_short_groups_reach_their_length) {
    struct estimate estimate = estimate_of_launch(132, 2048, 256, false);
    uint64_t groups = converge(&estimate, 2000, 80 * MICROSECOND, false);
    ck_assert_double_eq_tol(4000 + 2000.0 * (double)groups / (double)estimate.wave, 80000, 6000);
    ck_assert_uint_eq(estimate_slice(&estimate, groups + 10, 80 * MICROSECOND, false), groups + 10);
}
END_TEST

START_TEST(slices_of_long_groups_still_fill_the_device) {
    struct estimate estimate = estimate_of_launch(132, 2048, 256, false);
    ck_assert_uint_eq(converge(&estimate, 2e6, 80 * MICROSECOND, false), estimate.wave / 2);
    ck_assert_uint_eq(converge(&estimate, 2e6, MILLISECOND, true), 4 * estimate.wave);
    // Several waves of these could wake a driver's watchdog.
    ck_assert_uint_le(converge(&estimate, 3e8, MILLISECOND, true), estimate.wave);
}
END_TEST

START_TEST(a_large_matmul_can_be_cut_after_each_round_of_its_groups) {
    struct estimate estimate = estimate_of_launch(132, 2048, 128, true);
    estimate_set(&estimate, 2 * 132, 200.0 * MICROSECOND);
    ck_assert_uint_eq(estimate_slice(&estimate, 1000, 200 * MICROSECOND, false), 2 * 132);
}
END_TEST

START_TEST(the_test_setting_overrides_and_refuses_the_unknown) {
    struct settings settings = {0};
    ck_assert_int_eq(settings_parse(",spin-us=0,no-import, slice-us=7", &settings, NULL), 0);
    settings_complete(&settings, false);
    ck_assert(settings.spin_ns == 0 && settings.slice_ns == 7000 && settings.short_ns > 0);
    ck_assert_uint_eq(settings_for_device(&settings).masked, VYRE_CAN_IMPORT);
    const char *faulty[] = {"no-imports", "slice-us", "slice-us=", "slice-us=-1", "validate=1"};
    for (size_t i = 0; i < sizeof faulty / sizeof *faulty; i++)
        ck_assert_int_eq(settings_parse(faulty[i], &settings, NULL), VYRE_E_ARGUMENT);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("policy");
    tcase_add_loop_test(tests, device_time_follows_the_weights_whatever_the_jobs, 0,
                        sizeof job_lengths / sizeof *job_lengths);
    tcase_add_test(tests, more_streams_get_an_account_no_more);
    tcase_add_test(tests, priority_favours_without_starving);
    tcase_add_test(tests, a_lowered_stream_costs_its_account_nothing);
    tcase_add_loop_test(tests, a_light_client_has_the_device_for_each_whole_job, 0, 2);
    tcase_add_loop_test(tests, a_long_job_goes_first_only_until_its_credit_ends, 0, 2);
    tcase_add_test(tests, a_high_priority_does_not_make_a_light_client_wait);
    tcase_add_test(tests, a_great_weight_does_not_make_its_credit_long);
    tcase_add_loop_test(tests, cutting_heavy_work_into_light_jobs_gains_nothing, 0, 4);
    tcase_add_test(tests, the_lead_is_in_device_time_at_either_level);
    tcase_add_test(tests, a_newcomer_with_long_work_never_holds_up_a_short_job);
    tcase_add_test(tests, a_stream_keeps_its_turn_while_its_work_runs);
    tcase_add_test(tests, an_overrun_is_a_debt);
    tcase_add_test(tests, short_lived_streams_do_not_starve_a_lasting_one);
    tcase_add_test(tests, within_an_account_a_debt_is_soon_forgiven);
    tcase_add_test(tests, repeated_time_outs_suspend_for_a_while);
    tcase_add_test(tests, slices_shorten_for_the_short_jobs_of_others);
    tcase_add_test(tests, slices_of_short_groups_reach_their_length);
    tcase_add_test(tests, slices_of_long_groups_still_fill_the_device);
    tcase_add_test(tests, a_large_matmul_can_be_cut_after_each_round_of_its_groups);
    tcase_add_test(tests, the_test_setting_overrides_and_refuses_the_unknown);
    Suite *suite = suite_create("engine_policy");
    suite_add_tcase(suite, tests);
    return suite;
}
