// Fails each allocation, compile and cache write of a typical run in turn.
//
// Each must be survived or give a clear error, leave nothing behind, and not spoil the next run.
// What is left on the heap shows in a build with AddressSanitizer.
#include "tests/daemon/fixture.h"
#include "tests/faults/inject.h"
#include "tests/faults/moves.h"
#include "tests/support/process.h"

#include <glob.h>
#include <sys/wait.h>

#define CODE(name) (UINT32_C(1) << VYRE_E_##name)

static struct trap *trap;
static char trap_setting[128];
static const struct scene *scene; // What the daemon holds before each run, or NULL.

// Spare blocks are soon freed, so that each run allocates its own.
static const struct test_daemon_params *faulty(const char *testing) {
    static char setting[128];
    static const char *const environment[] = {trap_setting, setting, NULL};
    static struct test_daemon_params params = {.program = FAULTY_PATH, .environment = environment};
    params.config = scene ? scene->config : NULL;
    snprintf(setting, sizeof setting, "VYRE_TESTING=trim-ms=1,%s", testing);
    return &params;
}

static void start_faulty(const char *testing) {
    test_daemon_prepare(&vyred);
    snprintf(trap_setting, sizeof trap_setting, "VYRE_TRAP=%s/trap", vyred.folder);
    ck_assert_ptr_nonnull(trap = trap_map(strchr(trap_setting, '=') + 1));
    test_daemon_resume(&vyred, faulty(testing));
    client = test_daemon_connect(&vyred);
}

static void arm(unsigned kinds, int spared, bool persists) {
    trap->spared = spared;
    trap->persists = persists;
    trap->kinds = kinds;
}

// Gives whether it was sprung.
static bool disarm(void) {
    trap->kinds = 0;
    return trap->spared < 0;
}

static size_t count_files(const char *folder, const char *pattern) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, pattern);
    glob_t found;
    glob(path, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void await_nothing_left(void) {
    await_status("connections", 1);
    vyre_unpublish(client, RUN_PUBLICATION, NULL);
    await_status("tenants.0.memory_bytes", 0);
}

// The error must be one of `codes`, or blame a job that had one.
static bool is_clear(const struct vyre_error *error, uint32_t codes) {
    bool named = codes >> error->code & 1;
    for (vyre_status code = 1; error->code == VYRE_E_DEPENDENCY && code <= VYRE_E_INTERNAL; code++)
        named |= (codes >> code & 1) && strstr(error->cause, vyre_status_name(code));
    return named && *error->cause && *error->fix && strncmp(error->cause, "wrong:", 6) != 0;
}

static void begin_run(void) {
    if (scene)
        scene_publish(scene);
}

static void end_run(void) {
    if (scene)
        scene_check(scene);
    await_nothing_left();
}

static void run_without_faults(typical_run *run) {
    begin_run();
    ck_assert_ok(run(&vyred, &error));
    end_run();
}

static void sweep(typical_run *run, unsigned kinds, bool persists, uint32_t codes) {
    run_without_faults(run);
    size_t files = process_files(vyred.pid), unclear = 0;
    int spared = 0;
    for (bool sprung = true; sprung; spared++) {
        struct vyre_error why = {0};
        begin_run();
        arm(kinds, spared, persists);
        vyre_status status = run(&vyred, &why);
        sprung = disarm();
        if (status && !(sprung && status == why.code && is_clear(&why, codes))) {
            printf("failing call %d gave %s: %s\n", spared, vyre_status_name(status), why.cause);
            unclear++;
        }
        end_run();
        if (status)
            run_without_faults(run);
    }
    printf("%d calls failed in turn\n", spared - 1);
    fflush(stdout);
    ck_assert_uint_eq(unclear, 0);
    ck_assert_int_gt(spared, 1);
    await_status("memory.buffer_bytes", 0);
    await_status("memory.scratch_bytes", 0);
    await_status("memory.swapped_bytes", 0);
    while (process_files(vyred.pid) > files || daemon_mappings_of("memfd:vyre"))
        usleep(1000);
    ck_assert_uint_eq(count_files(vyred.cache, "*.pipeline.*"), 0);
}

// A client that cannot be sent its reply is disconnected, or it would wait for ever.
#define NO_HOST_MEMORY (CODE(HOST_MEMORY) | CODE(DISCONNECTED))

START_TEST(each_of_the_daemons_allocations_fails) {
    start_faulty("");
    sweep(run_everything, FAULT_HOST, false, NO_HOST_MEMORY);
}
END_TEST

START_TEST(the_daemon_runs_out_of_memory_at_each_allocation) {
    start_faulty("no-import");
    sweep(run_everything, FAULT_HOST, true, NO_HOST_MEMORY);
}
END_TEST

START_TEST(each_allocation_of_a_plan_or_a_compile_fails) {
    start_faulty("");
    sweep(run_planning, FAULT_HOST, false, NO_HOST_MEMORY);
    sweep(run_something_new, FAULT_HOST, false, NO_HOST_MEMORY);
}
END_TEST

START_TEST(each_allocation_of_a_profile_fails) {
    start_faulty("");
    if (run_profiling(&vyred, &(struct vyre_error){0}) == VYRE_E_UNSUPPORTED) {
        test_skip("a profile needs timestamps");
        return;
    }
    for (int persists = 0; persists < 2; persists++)
        sweep(run_profiling, FAULT_HOST, persists, NO_HOST_MEMORY);
}
END_TEST

START_TEST(each_of_the_drivers_allocations_fails) {
    start_faulty("");
    for (int persists = 0; persists < 2; persists++)
        sweep(run_something_new, FAULT_VULKAN, persists, CODE(DEVICE_MEMORY));
}
END_TEST

// The scene's run must add to each of these numbers of the status, which end with NULL.
static void sweep_moves(const struct scene *chosen, const char *const *counts) {
    scene = chosen;
    start_faulty("");
    for (; *counts; counts++) {
        begin_run();
        int64_t before = test_status_number(client, *counts);
        ck_assert_ok(scene->run(&vyred, &error));
        ck_assert_msg(test_status_number(client, *counts) > before, "%s has not grown", *counts);
        end_run();
    }
    for (int persists = 0; persists < 2; persists++) {
        sweep(scene->run, FAULT_HOST, persists, NO_HOST_MEMORY);
        sweep(scene->run, FAULT_VULKAN, persists, CODE(DEVICE_MEMORY));
    }
    await_status("memory.swap_held_bytes", 0);
    scene = NULL;
}

START_TEST(each_allocation_of_a_swap_fails) {
    sweep_moves(&swapping_scene,
                (const char *[]){"tenants.0.swap_out_bytes", "tenants.0.swap_in_bytes", NULL});
}
END_TEST

START_TEST(each_allocation_of_a_compaction_fails) {
    sweep_moves(&compacting_scene, (const char *[]){"memory.compacted_bytes", NULL});
}
END_TEST

// Later submissions count on this one, to have zeroed their buffers for instance.
START_TEST(a_submission_that_cannot_be_recorded_loses_the_device) {
    start_faulty("no-push-descriptors");
    arm(FAULT_COMMANDS, 1, false);
    ck_assert_status(run_something_new(&vyred, &error), VYRE_E_DEVICE_LOST);
    ck_assert(disarm());
    ck_assert_ok(run_something_new(&vyred, &error));
}
END_TEST

START_TEST(a_compiler_that_dies_once_is_replaced_and_otherwise_named) {
    start_faulty("");
    sweep(run_something_new, FAULT_COMPILER, false, 0);
    sweep(run_something_new, FAULT_COMPILER, true, CODE(LIMIT));
}
END_TEST

START_TEST(a_full_disk_fails_no_job) {
    start_faulty("");
    sweep(run_something_new, FAULT_DISK, false, 0);
    await_log("No space left on device");
}
END_TEST

START_TEST(a_kill_in_a_cache_write_leaves_no_entry) {
    start_faulty("");
    for (int spared = 0; spared < 2; spared++) {
        arm(FAULT_DEATH, spared, false);
        ck_assert_status(run_everything(&vyred, &error), VYRE_E_DISCONNECTED);
        ck_assert_int_eq(waitpid(vyred.pid, NULL, 0), vyred.pid);
        ck_assert(disarm());
        ck_assert_uint_gt(count_files(vyred.cache, "*.pipeline.*"), (size_t)spared);
        vyre_disconnect(client);
        test_daemon_resume(&vyred, faulty(""));
        client = test_daemon_connect(&vyred);
    }
    size_t whole = count_files(vyred.cache, "*.pipeline");
    ck_assert_ok(run_everything(&vyred, &error));
    ck_assert_int_eq(test_status_number(client, "pipelines.from_disk"), whole);
    ck_assert_int_gt(test_status_number(client, "pipelines.compiled"), 0);
}
END_TEST

START_TEST(each_allocation_of_a_start_fails) {
    start_faulty("");
    vyre_disconnect(client);
    client = NULL;
    test_daemon_halt(&vyred);
    int spared = 0;
    for (bool sprung = true; sprung; spared++) {
        arm(FAULT_HOST | FAULT_VULKAN, spared, false);
        int status = test_daemon_try(&vyred, faulty(""));
        sprung = disarm();
        char *log = test_daemon_log(&vyred);
        if (vyred.pid) {
            vyre_client *first = test_daemon_connect(&vyred);
            ck_assert_uint_eq(word_at(new_buffer(first, 4), 0), 0);
            vyre_disconnect(first);
            test_daemon_halt(&vyred);
        } else {
            ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == 1 && strstr(log, "memory") &&
                              strstr(log, "Fix:") && !strstr(log, "Sanitizer"),
                          "failing call %d gave the status %#x and %.1000s", spared, status, log);
        }
        free(log);
    }
    ck_assert_int_gt(spared, 1);
}
END_TEST

START_TEST(each_of_a_clients_allocations_fails) {
    start(NULL, NULL);
    trap = own_trap;
    for (int persists = 0; persists < 2; persists++) {
        sweep(run_everything, FAULT_HOST, persists, CODE(HOST_MEMORY));
        sweep(run_alone, FAULT_HOST, persists, CODE(HOST_MEMORY));
    }
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        each_of_the_daemons_allocations_fails,
        the_daemon_runs_out_of_memory_at_each_allocation,
        each_allocation_of_a_plan_or_a_compile_fails,
        each_allocation_of_a_profile_fails,
        each_of_the_drivers_allocations_fails,
        each_allocation_of_a_swap_fails,
        each_allocation_of_a_compaction_fails,
        a_submission_that_cannot_be_recorded_loses_the_device,
        a_compiler_that_dies_once_is_replaced_and_otherwise_named,
        a_full_disk_fails_no_job,
        a_kill_in_a_cache_write_leaves_no_entry,
        each_allocation_of_a_start_fails,
        each_of_a_clients_allocations_fails,
        NULL,
    };
    return fixture_suite("faults", tests);
}
