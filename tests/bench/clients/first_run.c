// bench-first-run COUNT: times the first run of elementwise programs that no cache has seen.
#include "measure.h"
#include "must.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 1 << 20 };

// Random coefficients make each program new, to the driver's own cache as well as to vyre's.
#define FORMULA "y = tanh(x * %.7f + %.7f) * x + exp(x * x * -%.7f)"

static double formula(double x, const float *c) {
    return tanh(x * c[0] + c[1]) * x + exp(x * x * -c[2]);
}

// From 0 to 1.
static float *random_floats(size_t count) {
    uint32_t *words = allocate(count, sizeof *words);
    float *floats = allocate(count, sizeof *floats);
    fill_random(words, count);
    for (size_t i = 0; i < count; i++)
        floats[i] = (float)words[i] * 0x1p-32F;
    free(words);
    return floats;
}

static void check(vyre_buffer *output, const float *x, const float *c) {
    float *y = allocate(LENGTH, sizeof *y);
    MUST(vyre_buffer_read(output, 0, y, LENGTH * sizeof *y, &error));
    for (size_t i = 0; i < LENGTH; i++) {
        if (!(fabs(y[i] - formula(x[i], c)) < 1e-4))
            errx(1, "element %zu is %g, not %g", i, y[i], formula(x[i], c));
    }
    free(y);
}

// From the program's text to the end of its job.
static uint64_t time_first_run(vyre_client *client, const struct vyre_arg *args, const float *c) {
    char text[256];
    snprintf(text, sizeof text, "tensor fresh(x: in f32[N], y: out f32[N]) { " FORMULA " }", c[0],
             c[1], c[2]);
    uint64_t began = now_ns();
    vyre_module *module = must_load(client, text, &(struct vyre_given){"N", .size = LENGTH}, 1);
    vyre_job job;
    MUST(vyre_run(module, args, 2, &job, &error));
    MUST(vyre_wait(client, job, PATIENCE_MS, &error));
    uint64_t elapsed = now_ns() - began;
    vyre_module_destroy(module);
    return elapsed;
}

int main(int argc, char **argv) {
    size_t count = parse_number(argc == 2 ? argv[1] : NULL, 1000);
    vyre_client *client = must_connect();
    float *x = random_floats(LENGTH);
    vyre_buffer *output = must_create_buffer(client, NULL, LENGTH * sizeof *x);
    const struct vyre_arg args[] = {
        vyre_arg_buffer(must_create_buffer(client, x, LENGTH * sizeof *x), 0),
        vyre_arg_buffer(output, 0)};
    MUST(vyre_sync(client, PATIENCE_MS, &error));

    printf("{\"ms\": [");
    for (size_t i = 0; i < count; i++) {
        float *coefficients = random_floats(3);
        printf("%s%f", i ? ", " : "", (double)time_first_run(client, args, coefficients) / 1e6);
        check(output, x, coefficients);
        free(coefficients);
    }
    printf("]}\n");
    free(x);
    vyre_disconnect(client);
    return 0;
}
