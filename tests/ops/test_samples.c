// The example kernels against plain C, in the interpreter and on a daemon.
#include "examples/kernels/samples.h"
#include "tests/ops/run.h"
#include "tests/support/suite.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <vyre/text.h>

enum { LENGTH = 257, ROWS = 3, WIDEST = 256 };

static void check_vectors(vyre_client *client) {
    int32_t left[LENGTH], right[LENGTH], sum[LENGTH] = {0};
    for (int i = 0; i < LENGTH; i++) {
        left[i] = i * i;
        right[i] = -7 * i;
    }
    RUN(client, built(sample_simple_add(LENGTH)), {.data = sum}, {.data = left}, {.data = right});
    for (int i = 0; i < LENGTH; i++)
        ck_assert_int_eq(sum[i], left[i] + right[i]);

    float a[LENGTH], b[LENGTH], dot = 0;
    double want = 0;
    fill_floats(a, LENGTH, 1);
    fill_floats(b, LENGTH, 2);
    RUN(client, built(sample_simple_dotprod(LENGTH)), {.data = &dot}, {.data = a}, {.data = b});
    for (int i = 0; i < LENGTH; i++)
        want += (double)a[i] * b[i];
    ck_assert_close(dot, want);
}

static void check_rows(vyre_client *client, vyre_builder *sample, size_t width, bool normalized) {
    float x[ROWS * WIDEST], y[ROWS * WIDEST] = {0};
    fill_floats(x, ROWS * width, 3);
    RUN(client, built(sample), {.data = x}, {.data = y});
    for (size_t start = 0; start < ROWS * width; start += width) {
        double total = 0;
        for (size_t i = start; i < start + width; i++)
            total += expf(x[i]);
        for (size_t i = start; i < start + width; i++)
            ck_assert_close(y[i], expf(x[i]) / (normalized ? total : 1));
    }
}

static vyre_program *example_program(const char *name) {
    char path[512], text[2048];
    snprintf(path, sizeof path, VYRE_SOURCE_DIR "/examples/programs/%s.vyre", name);
    FILE *file = fopen(path, "r");
    ck_assert_ptr_nonnull(file);
    size_t length = fread(text, 1, sizeof text, file);
    fclose(file);
    vyre_program *program;
    ck_assert_ok(vyre_parse_ir(text, length, &(struct vyre_given){.name = "N", .size = LENGTH}, 1,
                               &program, &error));
    return program;
}

static void check_text_kernels(vyre_client *client) {
    float x[LENGTH], g[LENGTH], m[LENGTH], before[LENGTH], y[LENGTH] = {0};
    fill_floats(x, LENGTH, 4);
    fill_floats(g, LENGTH, 5);
    fill_floats(m, LENGTH, 6);
    RUN(client, example_program("leaky_relu_sq_backward"), {.data = x}, {.data = g}, {.data = y});
    for (int i = 0; i < LENGTH; i++)
        ck_assert_close(y[i], g[i] * x[i] * (x[i] > 0 ? 2 : 0.5));

    x[0] = g[0] = m[0] = -FLT_MIN;
    memcpy(before, m, sizeof m);
    RUN(client, example_program("muon_update"), {.data = x}, {.data = g}, {.data = m}, {.data = y},
        {.scalar = vyre_cell_from_double(VYRE_F32, 0.125)},
        {.scalar = vyre_cell_from_double(VYRE_F32, 0.5)});
    ck_assert(y[0] == 0 && m[0] == 0 && !signbit(y[0]));
    for (int i = 1; i < LENGTH; i++) {
        ck_assert_close(m[i], 0.5 * before[i] + g[i]);
        ck_assert_close(y[i], x[i] - 0.125 * (g[i] + 0.5 * m[i]));
    }
}

static void check_all(vyre_client *client) {
    check_vectors(client);
    check_text_kernels(client);
    check_rows(client, sample_exp(ROWS, 65), 65, false);
    check_rows(client, sample_exp_block(ROWS, 192, 64), 192, false);
    check_rows(client, sample_softmax_block(ROWS, 96, 24), 96, true);
    const size_t widths[] = {1, 63, WIDEST};
    for (size_t i = 0; i < 3; i++) {
        check_rows(client, sample_softmax_barrier(ROWS, (int64_t)widths[i]), widths[i], true);
        check_rows(client, sample_softmax_reduce(ROWS, (int64_t)widths[i]), widths[i], true);
    }
}

START_TEST(in_the_interpreter) {
    check_all(NULL);
}
END_TEST

START_TEST(on_a_daemon) {
    struct test_daemon daemon;
    test_daemon_start(&daemon, NULL);
    vyre_client *client = test_daemon_connect(&daemon);
    check_all(client);
    vyre_disconnect(client);
    test_daemon_stop(&daemon);
}
END_TEST

START_TEST(a_block_must_divide_the_width) {
    vyre_program *program;
    ck_assert_status(vyre_builder_finish(sample_exp_block(2, 100, 64), &program, &error),
                     VYRE_E_SHAPE);
    ck_assert_status(vyre_builder_finish(sample_softmax_block(2, 100, 64), &program, &error),
                     VYRE_E_SHAPE);
    ck_assert_status(vyre_builder_finish(sample_softmax_block(2, 100, 0), &program, &error),
                     VYRE_E_SHAPE);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("samples");
    TCase *tests = tcase_create("samples");
    tcase_add_test(tests, in_the_interpreter);
    tcase_add_test(tests, on_a_daemon);
    tcase_add_test(tests, a_block_must_divide_the_width);
    suite_add_tcase(suite, tests);
    return suite;
}
