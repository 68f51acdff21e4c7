// Compares the device, and plans for other devices, with the interpreter on random programs.
//
// $VYRE_PROPERTY_SEED is the first seed, and $VYRE_PROPERTY_COUNT the number of programs of each
// kind. $CK_RUN_CASE picks one kind.
#include "ir/base/math.h"
#include "tests/property/device.h"
#include "tests/property/sample.h"
#include "tests/property/shrink.h"
#include "tests/property/simulate.h"
#include "tests/property/swapped.h"
#include "tests/support/suite.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <vyre/text.h>

enum { MOST_FAILURES = 5, SECONDS_EACH = 60 };

static const struct kind {
    const char *name;
    struct recipe recipe; // With the most steps.
    uint64_t count;       // By default.
    bool simulated;       // Its plans run in the interpreter, not on the device.
} kinds[] = {
    {"kernel", {VYRE_KERNEL, 44, false}, 20, false},
    {"block", {VYRE_BLOCK, 44, false}, 8, false},
    {"tensor", {VYRE_TENSOR, 20, false}, 20, false},
    {"large", {VYRE_TENSOR, 10, true}, 2, false},
    {"kernel-plan", {VYRE_KERNEL, 44, false}, 100, true},
    {"block-plan", {VYRE_BLOCK, 44, false}, 30, true},
    {"tensor-plan", {VYRE_TENSOR, 40, false}, 50, true},
    {"large-plan", {VYRE_TENSOR, 10, true}, 1, true},
};

// Each is planned for in turn. The last has bindings so small that launches go in pieces.
#define DEVICE(group, shared, bindings, bytes, subgroup)                                           \
    {                                                                                              \
        .max_group_size = (group), .max_shared_bytes = (shared) << 10, .max_bindings = (bindings), \
        .max_binding_bytes = (bytes), .binding_alignment = 16, .max_constants = 32,                \
        .subgroup_size = (subgroup), .atomic_64 = true, .shared_atomic_64 = true                   \
    }
static const struct vyre_target targets[] = {
    DEVICE(1024, 48, 30, UINT32_MAX, 32), DEVICE(1024, 64, 30, UINT32_MAX, 64),
    DEVICE(128, 16, 12, UINT32_MAX, 1),   DEVICE(1024, 48, 30, UINT32_MAX, 32),
    DEVICE(256, 32, 30, 1 << 20, 16),
};

struct trial {
    vyre_client *client, *neighbour;
    const struct kind *kind;
    unsigned subgroup_size;
    uint64_t seed;
    struct sample sample;
    struct vyre_error error; // The last difference or failure.
};

static uint64_t setting(const char *name, uint64_t fallback) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 0) : fallback;
}

static unsigned find_subgroup_size(void) {
    struct host host = host_parse("kernel size(y: out u32[]) { y[global_id.x] = subgroup_size() }");
    device_run(&host);
    unsigned size = (unsigned)host_cell(&host, 0, 0);
    host_destroy(&host);
    return size;
}

static const struct vyre_target *target_of(const struct trial *trial) {
    return &targets[trial->seed % VYRE_LEN(targets)];
}

// Runs a program that has the sample's parameters, on the sample's arguments.
static bool fails(const vyre_program *program, void *context) {
    struct trial *trial = context;
    struct sample want = trial->sample;
    want.host = host_borrow(program, &trial->sample.host);
    struct host got = host_borrow(program, &trial->sample.host);
    bool simulated = trial->kind->simulated;
    struct vyre_interpret_params params = {
        .subgroup_size = simulated ? target_of(trial)->subgroup_size : trial->subgroup_size};
    struct vyre_error *error = &trial->error;
    struct scatter scatter = {{trial->seed}, trial->neighbour};
    vyre_status status = simulated ? simulate(&got, target_of(trial), error)
                                   : device_try(trial->client, &got, &scatter, error);
    bool same = false;
    if (status == VYRE_OK)
        same = host_try(&want.host, params, error) == VYRE_OK &&
               sample_agrees(&want, &got, error->cause, sizeof error->cause);
    else if (status == VYRE_E_INDEX) // Of several bad indices, each may name any.
        same = host_try(&want.host, params, &(struct vyre_error){0}) == VYRE_E_INDEX;
    // Of the targets, the small ones cannot take every program.
    same |= simulated && status == VYRE_E_LIMIT &&
            target_of(trial)->max_group_size < VYRE_MAX_GROUP_SIZE;
    host_destroy(&want.host);
    host_destroy(&got);
    return !same;
}

static void report(struct trial *trial) {
    printf("\nVYRE_PROPERTY_SEED=%" PRIu64 " VYRE_PROPERTY_COUNT=1 CK_RUN_CASE=%s\n%s\n",
           trial->seed, trial->kind->name, trial->error.cause);
    fflush(stdout);
    vyre_program *smallest = shrink(trial->sample.host.program, fails, trial);
    bool repeats = fails(smallest, trial);
    char *text = NULL;
    ck_assert_ok(vyre_print(smallest, &text, &error));
    printf("%s%s\n%s", trial->error.cause, repeats ? "" : ", but not every time", text);
    fflush(stdout);
    free(text);
    vyre_program_destroy(smallest);
}

static struct sample sample_of(const struct kind *kind, uint64_t seed) {
    struct recipe recipe = kind->recipe;
    recipe.steps -= (unsigned)(seed % (recipe.steps - 1));
    return sample_create(recipe, seed);
}

static bool holds(struct trial *trial) {
    trial->sample = sample_of(trial->kind, trial->seed);
    bool failed = fails(trial->sample.host.program, trial);
    if (failed)
        report(trial);
    host_destroy(&trial->sample.host);
    return !failed;
}

START_TEST(compiled_programs_agree_with_the_interpreter) {
    struct trial trial = {.kind = &kinds[_i], .seed = setting("VYRE_PROPERTY_SEED", 1)};
    if (!trial.kind->simulated) {
        trial.client = device_connect();
        trial.neighbour = device_connect_neighbour();
        trial.subgroup_size = find_subgroup_size();
    }
    uint64_t count = setting("VYRE_PROPERTY_COUNT", trial.kind->count);
    unsigned failures = 0;
    for (; count > 0 && failures < MOST_FAILURES; count--, trial.seed++)
        failures += !holds(&trial);
    vyre_disconnect(trial.client);
    vyre_disconnect(trial.neighbour);
    ck_assert_msg(failures == 0, "%u programs failed before seed %" PRIu64, failures, trial.seed);
}
END_TEST

START_TEST(programs_with_four_times_more_data_than_the_device_holds_agree_too) {
    // Kernels, blocks and tensor programs. Only the last have scratch.
    const struct kind *mix[] = {&kinds[0], &kinds[2], &kinds[1], &kinds[2]};
    unsigned subgroup_size = find_subgroup_size();
    uint64_t first = setting("VYRE_PROPERTY_SEED", 1);
    uint64_t count = setting("VYRE_PROPERTY_COUNT", SWAPPED_PROGRAMS);
    for (uint64_t done = 0; done < count; done += SWAPPED_PROGRAMS) {
        struct sample samples[SWAPPED_PROGRAMS];
        for (size_t i = 0; i < SWAPPED_PROGRAMS; i++)
            samples[i] = sample_of(mix[i % VYRE_LEN(mix)], first + done + i);
        check_swapped(samples, first + done, subgroup_size);
        for (size_t i = 0; i < SWAPPED_PROGRAMS; i++)
            host_destroy(&samples[i].host);
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("property");
    for (int i = 0; i < (int)VYRE_LEN(kinds); i++) {
        TCase *tests = kinds[i].simulated
                           ? tcase_create(kinds[i].name)
                           : device_case(suite, kinds[i].name, kinds[i].recipe.large);
        if (kinds[i].simulated)
            suite_add_tcase(suite, tests);
        uint64_t count = setting("VYRE_PROPERTY_COUNT", kinds[i].count) + 1;
        tcase_set_timeout(tests, (double)count * SECONDS_EACH);
        tcase_add_loop_test(tests, compiled_programs_agree_with_the_interpreter, i, i + 1);
    }
    TCase *swap = device_swapping_case(suite, "swap");
    tcase_set_timeout(swap, (double)(setting("VYRE_PROPERTY_COUNT", 0) + SWAPPED_PROGRAMS) *
                                SECONDS_EACH);
    tcase_add_test(swap, programs_with_four_times_more_data_than_the_device_holds_agree_too);
    return suite;
}
