// Publishes weights and multiplies by them. The numbers are small and whole, so every sum is exact.
#include "tests/soak/weights.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <vyre/ops.h>

enum { MOST_ROWS = 3, MOST_DEPTH = 1024, JOBS = 12 };

#define PROGRAM \
    "tensor t(x: in f32[%d, %d], w: in f16[%d, %d], y: inout f32[%d, %d]) { y = y + f32(%s) }"

static const char *const products[] = {"f16(relu(x)) @ transpose(w)",
                                       "relu(x) @ transpose(f32(w))"};

// The weights are [2 * depth, depth]. A GPU merges only large ones.
static int depth_of(const struct soak *soak) {
    return soak->on_gpu ? MOST_DEPTH : 64;
}

static int weight_at(size_t i) {
    return (int)((uint32_t)(i * 0x9e3779b9) >> 30) - 2;
}

static vyre_buffer *create(vyre_client *client, const void *data, size_t size) {
    vyre_buffer *buffer;
    MUST(vyre_buffer_create(client, &(struct vyre_buffer_params){.size = size}, &buffer, &error));
    if (data)
        MUST(vyre_buffer_write(buffer, 0, data, size, &error));
    return buffer;
}

// A connection keeps the shared buffer that a large upload went through, so this has its own.
void publish_weights(const struct soak *soak) {
    vyre_client *client = soak_connect(soak);
    int64_t depth = depth_of(soak);
    size_t count = (size_t)(2 * depth * depth);
    uint16_t *halves = malloc(count * sizeof *halves);
    if (!halves)
        err(1, "cannot make the weights");
    for (size_t i = 0; i < count; i++)
        vyre_cell_store(VYRE_F16, halves, i, vyre_cell_from_double(VYRE_F16, weight_at(i)));
    char name[64];
    snprintf(name, sizeof name, SOAK_NAME "weights", soak->supervisor);
    struct vyre_tensor tensor = {.name = "w",
                                 .type = VYRE_F16,
                                 .shape = {2, {2 * depth, depth}},
                                 .buffer = create(client, halves, count * sizeof *halves)};
    struct vyre_publish_params params = {
        .name = name, .tensors = &tensor, .tensor_count = 1, .mode = 0644};
    MUST(vyre_publish(client, &params, &error));
    vyre_disconnect(client);
    free(halves);
}

static vyre_module *load(vyre_client *client, int rows, int depth, const char *product) {
    char text[256];
    int length = snprintf(text, sizeof text, PROGRAM, rows, depth, 2 * depth, depth, rows,
                          2 * depth, product);
    vyre_program *program;
    vyre_module *module;
    MUST(vyre_parse(text, (size_t)length, NULL, 0, &program, &error));
    MUST(vyre_module_load(client, program, &module, &error));
    vyre_program_destroy(program);
    return module;
}

static void check(const float *x, const float *y, size_t rows, size_t depth) {
    for (size_t i = 0; i < rows * 2 * depth; i++) {
        int sum = 0;
        for (size_t k = 0; k < depth; k++)
            sum += x[i / (2 * depth) * depth + k] > 0 ? weight_at(i % (2 * depth) * depth + k) : 0;
        if (y[i] != (float)(JOBS * sum))
            errx(1, "element %zu of a product is %g, not %d", i, y[i], JOBS * sum);
    }
}

void multiply_by_weights(struct soak *soak, vyre_client *client, struct random *random) {
    char name[64];
    snprintf(name, sizeof name, "%u:" SOAK_NAME "weights", soak->publisher, soak->supervisor);
    vyre_publication *weights;
    MUST(vyre_attach(client, name, &weights, &error));
    int rows = (int)ONE_OF(random, 1, MOST_ROWS), depth = depth_of(soak);
    float x[MOST_ROWS * MOST_DEPTH], y[MOST_ROWS * 2 * MOST_DEPTH];
    size_t count = (size_t)rows * (size_t)depth;
    for (size_t i = 0; i < count; i++)
        x[i] = (float)random_int(random, -1, 1);

    vyre_module *module = load(client, rows, depth, products[soak->on_gpu && one_in(random, 2)]);
    vyre_buffer *left = create(client, x, count * sizeof *x),
                *sums = create(client, NULL, 2 * count * sizeof *y);
    struct vyre_arg args[] = {vyre_arg_buffer(left, 0),
                              vyre_arg_buffer(vyre_publication_tensor(weights, 0)->buffer, 0),
                              vyre_arg_buffer(sums, 0)};
    for (int i = 0; i < JOBS; i++)
        MUST(vyre_run(module, args, 3, NULL, &error));
    MUST(vyre_buffer_read(sums, 0, y, 2 * count * sizeof *y, &error));
    check(x, y, (size_t)rows, (size_t)depth);
    vyre_buffer_destroy(left);
    vyre_buffer_destroy(sums);
    vyre_module_destroy(module);
    vyre_publication_close(weights);
    soak->jobs += JOBS;
    soak->checks++;
}
