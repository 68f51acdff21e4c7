// bench-planning OPS: the time and memory that it takes to plan a transformer of that many ops.
#include "measure.h"
#include "must.h"
#include "target.h"

#include "ir/base/math.h"
#include "ir/builder/state.h"

#include <err.h>
#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <time.h>
#include <vyre/ops.h>

enum { TOKENS = 128, HEADS = 8, HEAD_WIDTH = 64, WIDTH = HEADS * HEAD_WIDTH, RUNS = 5 };

static vyre_value weight(vyre_builder *b, const struct vyre_shape *shape) {
    char name[32];
    snprintf(name, sizeof name, "w%u", vyre_instr_count(b));
    return vyre_param_buffer(b, name, VYRE_IN, VYRE_F32, shape);
}

static vyre_value norm(vyre_builder *b, vyre_value x) {
    vyre_value scale = weight(b, VYRE_SHAPE(WIDTH));
    return vyre_layer_norm(b, x, scale, weight(b, VYRE_SHAPE(WIDTH)), 1e-5);
}

static vyre_value dense(vyre_builder *b, vyre_value x, int64_t outputs) {
    vyre_value matrix = weight(b, VYRE_SHAPE(vyre_shape_of(b, x)->dims[1], outputs));
    return vyre_linear(b, x, matrix, weight(b, VYRE_SHAPE(outputs)));
}

static vyre_value heads(vyre_builder *b, vyre_value x, const int *axes) {
    vyre_value split = vyre_reshape(b, dense(b, x, WIDTH), VYRE_SHAPE(TOKENS, HEADS, HEAD_WIDTH));
    return vyre_transpose(b, split, axes);
}

static vyre_value attend(vyre_builder *b, vyre_value x, vyre_value mask) {
    const int swap[] = {1, 0, 2};
    vyre_value q = heads(b, x, swap);
    vyre_value k = heads(b, x, (const int[]){1, 2, 0});
    vyre_value v = heads(b, x, swap);
    vyre_value scores = vyre_fma(b, vyre_matmul(b, q, k), vyre_float(b, 0.125), mask);
    vyre_value mixed = vyre_transpose(b, vyre_matmul(b, vyre_softmax(b, scores, -1), v), swap);
    return dense(b, vyre_reshape(b, mixed, VYRE_SHAPE(TOKENS, WIDTH)), WIDTH);
}

// Adds layers until there are `ops` instructions.
static vyre_program *build_transformer(uint32_t ops, uint32_t *layers) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "transformer");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_F32, VYRE_SHAPE(TOKENS, WIDTH));
    vyre_value mask = vyre_param_buffer(b, "mask", VYRE_IN, VYRE_F32, VYRE_SHAPE(TOKENS, TOKENS));
    for (*layers = 0; !vyre_builder_error(b) && vyre_instr_count(b) < ops; ++*layers) {
        x = vyre_add(b, x, attend(b, norm(b, x), mask));
        x = vyre_add(b, x, dense(b, vyre_gelu(b, dense(b, norm(b, x), 4 * WIDTH), true), WIDTH));
    }
    vyre_output(b, "y", x);
    vyre_program *program;
    MUST(vyre_builder_finish(b, &program, &error));
    return program;
}

// In processor time, which other processes disturb less.
static double time_planning(const vyre_program *program, uint32_t *steps) {
    struct vyre_plan *plan;
    clock_t began = clock();
    MUST(vyre_plan_create(program, &desktop_gpu, NULL, &plan, &error));
    double seconds = (double)(clock() - began) / CLOCKS_PER_SEC;
    *steps = plan->step_count;
    vyre_plan_destroy(plan);
    return seconds;
}

int main(int argc, char **argv) {
    // A heap that holds everything and never shrinks ends up as large as the peak.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TOP_PAD, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);

    uint32_t layers, steps;
    vyre_program *program =
        build_transformer(parse_number(argc == 2 ? argv[1] : NULL, VYRE_MAX_INSTRUCTIONS), &layers);
    size_t used_before = mallinfo2().uordblks;
    double best = time_planning(program, &steps);
    size_t peak = mallinfo2().arena - used_before;
    for (int run = 1; run < RUNS; run++) {
        double seconds = time_planning(program, &steps);
        best = VYRE_MIN(best, seconds);
    }
    if (steps < layers)
        errx(1, "%u steps cannot compute %u layers", steps, layers);

    printf("{\"ops\": %u, \"steps\": %u, \"ms\": %f, \"bytes\": %zu}\n", vyre_entry(program)->count,
           steps, best * 1e3, peak);
    vyre_program_destroy(program);
    return 0;
}
