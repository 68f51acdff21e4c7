// Compares the device with the interpreter on random programs.
//
// $VYRE_PROPERTY_SEED is the first seed, and $VYRE_PROPERTY_COUNT the number of programs of each
// kind. $CK_RUN_CASE picks one kind.
#include "ir/base/math.h"
#include "tests/property/device.h"
#include "tests/property/sample.h"
#include "tests/property/shrink.h"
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
} kinds[] = {
    {"kernel", {VYRE_KERNEL, 44, false}, 40},
    {"block", {VYRE_BLOCK, 44, false}, 15},
    {"tensor", {VYRE_TENSOR, 20, false}, 40},
    {"large", {VYRE_TENSOR, 10, true}, 3},
};

struct trial {
    vyre_client *client;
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

// Runs a program that has the sample's parameters, on the sample's arguments.
static bool fails(const vyre_program *program, void *context) {
    struct trial *trial = context;
    struct sample want = trial->sample;
    want.host = host_borrow(program, &trial->sample.host);
    struct host got = host_borrow(program, &trial->sample.host);
    struct vyre_interpret_params params = {.subgroup_size = trial->subgroup_size};
    struct vyre_error *error = &trial->error;
    bool same = host_try(&want.host, params, error) == VYRE_OK &&
                device_try(trial->client, &got, &(struct random){trial->seed}, error) == VYRE_OK &&
                sample_agrees(&want, &got, error->cause, sizeof error->cause);
    host_destroy(&want.host);
    host_destroy(&got);
    return !same;
}

static void report(struct trial *trial) {
    printf("\nVYRE_PROPERTY_SEED=%" PRIu64 " VYRE_PROPERTY_COUNT=1 CK_RUN_CASE=%s\n", trial->seed,
           trial->kind->name);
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

static bool holds(struct trial *trial) {
    struct recipe recipe = trial->kind->recipe;
    recipe.steps -= (unsigned)(trial->seed % (recipe.steps - 1));
    trial->sample = sample_create(recipe, trial->seed);
    bool failed = fails(trial->sample.host.program, trial);
    if (failed)
        report(trial);
    host_destroy(&trial->sample.host);
    return !failed;
}

START_TEST(the_device_agrees_with_the_interpreter) {
    struct trial trial = {.client = device_connect(),
                          .kind = &kinds[_i],
                          .subgroup_size = find_subgroup_size(),
                          .seed = setting("VYRE_PROPERTY_SEED", 1)};
    uint64_t count = setting("VYRE_PROPERTY_COUNT", trial.kind->count);
    unsigned failures = 0;
    for (; count > 0 && failures < MOST_FAILURES; count--, trial.seed++)
        failures += !holds(&trial);
    vyre_disconnect(trial.client);
    ck_assert_msg(failures == 0, "%u programs failed before seed %" PRIu64, failures, trial.seed);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("property");
    for (int i = 0; i < (int)VYRE_LEN(kinds); i++) {
        TCase *tests = device_case(suite, kinds[i].name, kinds[i].recipe.large);
        uint64_t count = setting("VYRE_PROPERTY_COUNT", kinds[i].count) + 1;
        tcase_set_timeout(tests, (double)count * SECONDS_EACH);
        tcase_add_loop_test(tests, the_device_agrees_with_the_interpreter, i, i + 1);
    }
    return suite;
}
