// Profiles: what they count, what they cost their tenant, and how they end.
#include "tests/daemon/fixture.h"

#include <vyre/builder.h>

#define MEMORY "tenants.0.memory_bytes"

// Returns false, and skips the test, on a device that has no timestamps.
static bool begin(const char *config, const char *testing) {
    const char *inherited = getenv("VYRE_TESTING");
    if (inherited && strstr(inherited, "fallbacks")) {
        test_skip("a profile needs timestamps");
        return false;
    }
    start(config, testing);
    return true;
}

static vyre_profile *stop(vyre_client *owner) {
    vyre_profile *profile;
    ck_assert_ok(vyre_profile_stop(owner, &profile, &error));
    return profile;
}

static size_t row_count(const vyre_profile *profile) {
    size_t count = 0;
    while (vyre_profile_row(profile, count))
        count++;
    return count;
}

static const struct vyre_profile_row *row_of(const vyre_profile *profile, const char *source) {
    const struct vyre_profile_row *row;
    for (size_t i = 0; (row = vyre_profile_row(profile, i)); i++)
        if (strcmp(row->source, source) == 0)
            return row;
    ck_abort_msg("there is no row '%s' in:\n%s", source, vyre_profile_text(profile));
    return NULL;
}

START_TEST(it_counts_the_jobs_between_its_start_and_its_stop) {
    if (!begin(NULL, NULL))
        return;
    vyre_buffer *x = new_buffer(client, 4), *y = new_buffer(client, MIB);
    vyre_module *bump = load(client, BUMP);
    run_on(bump, x);
    ck_assert_ok(vyre_profile_start(client, &error));
    for (int i = 0; i < 300; i++)
        run_on(bump, x);
    struct vyre_task tasks[] = {{VYRE_TASK_FILL, 7, .to = y, .size = MIB},
                                {VYRE_TASK_COPY, .to = y, .from = y, MIB / 2, .size = 1000}};
    ck_assert_ok(vyre_submit(client, tasks, VYRE_LEN(tasks), NULL, NULL, &error));
    vyre_profile *profile = stop(client);
    run_on(bump, x);
    ck_assert_uint_eq(word_at(x, 0), 302);

    ck_assert_uint_eq(row_count(profile), 3);
    ck_assert_uint_eq(row_of(profile, "bump")->count, 300);
    ck_assert_uint_eq(row_of(profile, "bump")->bytes, 2400);
    ck_assert_uint_eq(row_of(profile, "fill")->bytes, MIB);
    ck_assert_uint_eq(row_of(profile, "copy")->bytes, 2000);
    uint64_t total = 0, last = UINT64_MAX;
    for (size_t i = 0; i < 3; i++) {
        const struct vyre_profile_row *row = vyre_profile_row(profile, i);
        ck_assert(row->device_ns <= last && row->time_share <= 1);
        total += last = row->device_ns;
    }
    const struct vyre_profile_summary *summary = vyre_profile_summary(profile);
    ck_assert(total > 0 && total == summary->device_ns);
    ck_assert(summary->memory_speed > 0 && summary->matmul_speed > 0);
    vyre_profile_destroy(profile);
}
END_TEST

START_TEST(a_replay_is_timed_launch_by_launch_and_then_runs_as_before) {
    if (!begin(NULL, NULL))
        return;
    struct vyre_arg args[] = {vyre_arg_buffer(new_buffer(client, 4), 0), vyre_arg_cell(1)};
    struct vyre_task tasks[200];
    vyre_module *bump = load(client, BUMP);
    for (size_t i = 0; i < VYRE_LEN(tasks); i++)
        tasks[i] = (struct vyre_task){.module = bump, .args = args, .arg_count = 2};
    vyre_recording *recording;
    ck_assert_ok(vyre_record(client, tasks, VYRE_LEN(tasks), &recording, &error));
    vyre_profile *profile = NULL;
    for (int i = 0; i < 12; i++) {
        if (i == 4)
            ck_assert_ok(vyre_profile_start(client, &error));
        ck_assert_ok(vyre_replay(recording, NULL, 0, NULL, NULL, &error));
        if (i == 8)
            profile = stop(client);
    }
    ck_assert_uint_eq(word_at(args[0].buffer, 0), 2400);
    ck_assert_uint_eq(row_count(profile), 1);
    ck_assert_uint_eq(row_of(profile, "bump")->count, 1000);
    vyre_profile_destroy(profile);
}
END_TEST

START_TEST(a_sliced_launch_counts_once) {
    if (!begin(NULL, "slice-us=1,submission-us=1"))
        return;
    vyre_buffer *x = new_buffer(client, 16 * MIB);
    vyre_module *module = load(client, "kernel all(x: inout u32[4194304], by: u32 = 1) {\n"
                                       "    x[global_id.x] += by\n"
                                       "}");
    ck_assert_ok(vyre_profile_start(client, &error));
    run_on(module, x);
    run_on(module, x);
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    ck_assert_int_gt(test_status_number(client, "jobs.submissions"), 6);
    vyre_profile *profile = stop(client);
    ck_assert_uint_eq(row_of(profile, "all")->count, 2);
    ck_assert_uint_eq(row_of(profile, "all")->bytes, 64 * MIB);
    ck_assert(word_at(x, 0) == 2 && word_at(x, 4194303) == 2);
    vyre_profile_destroy(profile);
}
END_TEST

START_TEST(others_pass_a_profiled_job_and_are_not_in_its_profile) {
    if (!begin(NULL, "encode-threads=2"))
        return;
    vyre_buffer *x = new_buffer(client, 4);
    ck_assert_ok(vyre_profile_start(client, &error));
    vyre_job endless = run_on(load(client, LONG_JOB), x);
    await_status("pipelines.compiled", 1);
    await_device_time("clients.0.device_ns");
    await_device_time("clients.0.device_ns");
    vyre_client *other = test_daemon_connect(&vyred);
    assert_works(other);
    vyre_disconnect(other);
    ck_assert_ok(vyre_cancel(client, endless, &error));
    vyre_profile *profile = stop(client);
    ck_assert_uint_eq(row_count(profile), 1);
    ck_assert_uint_eq(row_of(profile, "long_job")->count, 1);
    ck_assert_status(vyre_wait(client, endless, 0, &error), VYRE_E_CANCELLED);
    vyre_profile_destroy(profile);
}
END_TEST

START_TEST(chains_that_could_be_interleaved_keep_their_own_profiles) {
    if (!begin(NULL, "encode-threads=2,short-us=1"))
        return;
    vyre_client *clients[] = {client, test_daemon_connect(&vyred), test_daemon_connect(&vyred)};
    struct vyre_arg args[3][2];
    struct vyre_task tasks[3][50];
    for (int c = 0; c < 3; c++) {
        args[c][0] = vyre_arg_buffer(new_buffer(clients[c], 4), 0);
        args[c][1] = vyre_arg_cell(1);
        vyre_module *bump = load(clients[c], BUMP);
        for (int i = 0; i < 50; i++)
            tasks[c][i] = (struct vyre_task){.module = bump, .args = args[c], .arg_count = 2};
    }
    ck_assert_ok(vyre_profile_start(client, &error));
    for (int i = 0; i < 30; i++)
        ck_assert_ok(vyre_submit(clients[i % 3], tasks[i % 3], 50, NULL, NULL, &error));
    vyre_profile *profile = stop(client);
    ck_assert_uint_eq(row_of(profile, "bump")->count, 500);
    for (int c = 0; c < 3; c++)
        ck_assert_uint_eq(word_at(args[c][0].buffer, 0), 500);
    vyre_disconnect(clients[1]);
    vyre_disconnect(clients[2]);
    vyre_profile_destroy(profile);
}
END_TEST

START_TEST(rows_past_the_limit_are_summed_in_one) {
    enum { KINDS = 5000 };
    if (!begin(NULL, NULL))
        return;
    vyre_buffer *x = new_buffer(client, MIB);
    struct vyre_task *tasks = calloc(KINDS, sizeof *tasks);
    ck_assert_ptr_nonnull(tasks);
    for (uint64_t i = 0; i < KINDS; i++)
        tasks[i] = (struct vyre_task){VYRE_TASK_FILL, .to = x, .size = 4 * (i + 1)};
    ck_assert_ok(vyre_profile_start(client, &error));
    ck_assert_ok(vyre_submit(client, tasks, KINDS, NULL, NULL, &error));
    free(tasks);
    vyre_profile *profile = stop(client);
    ck_assert_uint_eq(row_count(profile), 4097);
    ck_assert_uint_eq(row_of(profile, "(the rest)")->count, KINDS - 4096);
    vyre_profile_destroy(profile);
}
END_TEST

START_TEST(a_long_source_is_cut_and_made_printable) {
    if (!begin(NULL, NULL))
        return;
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "chain");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_F32, VYRE_SHAPE(4));
    for (unsigned line = 1; line <= 20; line++) {
        vyre_set_label(b, (struct vyre_label){"a\033[2J long name", line});
        x = vyre_sin(b, x);
    }
    vyre_output(b, "y", x);
    vyre_program *program;
    vyre_module *module;
    ck_assert_ok(vyre_builder_finish(b, &program, &error));
    ck_assert_ok(vyre_module_load(client, program, &module, &error));
    vyre_program_destroy(program);
    struct vyre_arg args[] = {vyre_arg_buffer(new_buffer(client, 16), 0),
                              vyre_arg_buffer(new_buffer(client, 16), 0)};
    ck_assert_ok(vyre_profile_start(client, &error));
    ck_assert_ok(vyre_run(module, args, 2, NULL, &error));
    vyre_profile *profile = stop(client);
    const char *source = vyre_profile_row(profile, 0)->source;
    ck_assert_ptr_eq(strstr(source, "a?[2J long name (line 1), a?[2J long name (line 2)"), source);
    ck_assert_str_eq(strrchr(source, ','), ", and more");
    ck_assert_uint_lt(strlen(source), 256);
    vyre_profile_destroy(profile);
}
END_TEST

START_TEST(its_memory_is_charged_until_it_is_stopped_dropped_or_abandoned) {
    if (!begin(NULL, NULL))
        return;
    int64_t idle = test_status_number(client, MEMORY);
    ck_assert_ok(vyre_profile_start(client, &error));
    ck_assert_int_gt(test_status_number(client, MEMORY), idle + (int64_t)MIB);
    vyre_profile *empty = stop(client);
    ck_assert_str_eq(vyre_profile_text(empty), "Nothing ran on the device.\n");
    vyre_profile_destroy(empty);
    await_status(MEMORY, idle);

    ck_assert_ok(vyre_profile_start(client, &error));
    ck_assert_ok(vyre_profile_stop(client, NULL, &error));
    await_status(MEMORY, idle);

    // One profile is waiting for the job and another is open when the client leaves.
    vyre_client *other = test_daemon_connect(&vyred);
    ck_assert_ok(vyre_profile_start(other, &error));
    run_on(load(other, LONG_JOB), new_buffer(other, 4));
    ck_assert_ok(vyre_profile_stop(other, NULL, &error));
    ck_assert_ok(vyre_profile_start(other, &error));
    await_status("pipelines.compiled", 1);
    await_device_time("clients.1.device_ns");
    vyre_disconnect(other);
    await_status(MEMORY, idle);
}
END_TEST

START_TEST(the_speeds_are_measured_once_and_within_the_quota) {
    if (!begin("[tenant default]\nmemory = 12MiB", NULL))
        return;
    vyre_buffer *x = new_buffer(client, 4);
    vyre_module *bump = load(client, BUMP);
    struct vyre_profile_summary summaries[2];
    for (int i = 0; i < 2; i++) {
        ck_assert_ok(vyre_profile_start(client, &error));
        run_on(bump, x);
        vyre_profile *profile = stop(client);
        summaries[i] = *vyre_profile_summary(profile);
        vyre_profile_destroy(profile);
    }
    ck_assert_uint_eq(summaries[0].copy_bytes, MIB);
    ck_assert(summaries[0].memory_speed > 0 &&
              summaries[0].memory_speed == summaries[1].memory_speed);
    ck_assert_int_eq(test_status_number(client, "jobs.failed"), 0);

    new_buffer(client, 11 * MIB);
    ck_assert_refused(vyre_profile_start(client, &error), VYRE_E_QUOTA, "quota");
    run_on(bump, x);
    ck_assert_uint_eq(word_at(x, 0), 3);
}
END_TEST

START_TEST(rows_survive_a_failure_to_measure_the_speeds) {
    if (!begin("[tenant default]\nconnections = 1", NULL))
        return;
    ck_assert_ok(vyre_profile_start(client, &error));
    run_on(load(client, BUMP), new_buffer(client, 4));
    vyre_profile *profile = stop(client);
    ck_assert_uint_eq(row_of(profile, "bump")->count, 1);
    ck_assert(row_of(profile, "bump")->memory_share == 0);
    ck_assert_ptr_nonnull(strstr(vyre_profile_text(profile), "could not be measured: E_QUOTA"));
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    vyre_profile_destroy(profile);
}
END_TEST

START_TEST(starts_and_stops_must_alternate) {
    if (!begin(NULL, NULL))
        return;
    vyre_profile *profile;
    ck_assert_refused(vyre_profile_stop(client, &profile, &error), VYRE_E_ARGUMENT, "not being");
    ck_assert_ptr_null(profile);
    ck_assert_ok(vyre_profile_start(client, &error));
    ck_assert_refused(vyre_profile_start(client, &error), VYRE_E_ARGUMENT, "already");
    ck_assert_refused(vyre_profile_start(NULL, &error), VYRE_E_ARGUMENT, "NULL");
    assert_works(client);
}
END_TEST

START_TEST(a_device_without_timestamps_refuses) {
    start(NULL, "fallbacks");
    ck_assert_refused(vyre_profile_start(client, &error), VYRE_E_UNSUPPORTED, "timestamps");
    assert_works(client);
}
END_TEST

Suite *test_suite(void) {
    return fixture_suite(
        "profile",
        (const TTest *[]){
            it_counts_the_jobs_between_its_start_and_its_stop,
            a_replay_is_timed_launch_by_launch_and_then_runs_as_before, a_sliced_launch_counts_once,
            others_pass_a_profiled_job_and_are_not_in_its_profile,
            chains_that_could_be_interleaved_keep_their_own_profiles,
            rows_past_the_limit_are_summed_in_one, a_long_source_is_cut_and_made_printable,
            its_memory_is_charged_until_it_is_stopped_dropped_or_abandoned,
            the_speeds_are_measured_once_and_within_the_quota,
            rows_survive_a_failure_to_measure_the_speeds, starts_and_stops_must_alternate,
            a_device_without_timestamps_refuses, NULL});
}
