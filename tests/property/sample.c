// Makes a random program with its arguments, and compares results with it.
#include "tests/property/maker.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct sample sample_create(struct recipe recipe, uint64_t seed) {
    struct random r = {seed};
    struct maker *m = malloc(sizeof *m);
    ck_assert_ptr_nonnull(m);
    maker_start(m, &r, recipe.level);
    if (recipe.level == VYRE_TENSOR)
        make_tensors(m, recipe.steps, recipe.large);
    else
        make_launch(m, recipe.steps);
    const struct vyre_error *error = vyre_builder_error(m->b);
    ck_assert_msg(!error, "seed %" PRIu64 " makes a bad program: %s", seed, error->cause);

    struct sample sample = {.host = host_finish(m->b)};
    for (size_t i = 0; i < sample.host.count; i++) {
        struct random data = {~seed + (i << 32)};
        vyre_type type = host_param(&sample.host, i)->type;
        struct fact fact = m->params[i];
        if (isinf(fact.bound) && fact.error > 0)
            fact.bound = 0;
        for (size_t j = 0, length = host_length(&sample.host, i); j < length; j++)
            host_set_cell(&sample.host, i, j, some_cell(&data, type, fact));
        // The interpreter may be as far off one way as the device is the other.
        sample.tolerances[i] = 2 * fact.error;
    }
    free(m);
    return sample;
}

static bool cells_agree(vyre_type type, vyre_cell got, vyre_cell want, double tolerance) {
    if (got == want || !vyre_type_is_float(type))
        return got == want;
    double x = vyre_cell_to_double(type, got), y = vyre_cell_to_double(type, want);
    return (isnan(x) && isnan(y)) || fabs(x - y) <= tolerance;
}

bool sample_agrees(const struct sample *sample, const struct host *got, char *why, size_t size) {
    const struct host *want = &sample->host;
    for (size_t i = 0; i < want->count; i++) {
        const struct vyre_param *param = host_param(want, i);
        for (size_t j = 0, length = host_length(want, i); j < length; j++) {
            vyre_cell x = host_cell(got, i, j), y = host_cell(want, i, j);
            if (cells_agree(param->type, x, y, sample->tolerances[i]))
                continue;
            snprintf(why, size,
                     "%s[%zu] is %.9g (0x%" PRIx64 "), not %.9g (0x%" PRIx64 ") within %g",
                     param->name, j, host_get(got, i, j), x, host_get(want, i, j), y,
                     sample->tolerances[i]);
            return false;
        }
    }
    return true;
}
