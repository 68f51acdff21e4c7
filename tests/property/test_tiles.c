// Simulates matmuls, convolutions and attention as GPUs get them, in tiles that a CPU device is
// never given.
#include "ir/base/math.h"
#include "ir/builder/emit.h"
#include "ir/builder/state.h"
#include "ir/prepare/matmul_tiling.h"
#include "tests/property/device.h"
#include "tests/property/simulate.h"
#include "tests/support/suite.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define DEVICE(shared, subgroup, matrix, ...)                                               \
    {                                                                                       \
        .max_group_size = 1024, .max_shared_bytes = (shared) << 10, .max_bindings = 30,     \
        .max_binding_bytes = UINT32_MAX, .binding_alignment = 16, .max_constants = 32,      \
        .subgroup_size = (subgroup), .matrix_size = (matrix), .f16_matrices = (matrix) > 0, \
        .bf16_matrices = (matrix) > 0, __VA_ARGS__                                          \
    }
// As NVIDIA's GPUs have them.
#define FRAGMENTS                                                                        \
    .knows_fragments = true, .fragments = {[VYRE_MATRIX_A] = {{0, 3, 7, 1, 2, 4, 5, 6}}, \
                                           [VYRE_MATRIX_B] = {{4, 7, 3, 5, 6, 0, 1, 2}}, \
                                           [VYRE_MATRIX_ACCUMULATOR] = {{0, 3, 7, 1, 2, 4, 5, 6}}}
static const struct vyre_target usual = DEVICE(48, 32, 16, .multiprocessors = 100, FRAGMENTS);
// With one multiprocessor, problems that are small enough to simulate get the largest tiles.
static const struct vyre_target single = DEVICE(48, 32, 16, .multiprocessors = 1, FRAGMENTS);
static const struct vyre_target wide = DEVICE(64, 64, 16, .multiprocessors = 100);
static const struct vyre_target narrow = DEVICE(32, 16, 8, .multiprocessors = 100);
// Intel's matrices are not cubes. The last one's have a K that is shorter than their side.
static const struct vyre_target arc =
    DEVICE(64, 16, 16, .multiprocessors = 32, .pieces = {8, 8, 16}, .few_registers = 1024);
static const struct vyre_target xe2 =
    DEVICE(64, 16, 16, .multiprocessors = 1, .pieces = {8, 16, 16}, .few_registers = 2048);
static const struct vyre_target shallow =
    DEVICE(48, 32, 16, .multiprocessors = 1, .pieces = {16, 8, 8});
static const struct vyre_target small = DEVICE(16, 32, 0, .multiprocessors = 100);
static const struct vyre_target cpu = DEVICE(32, 8, 8, .multiprocessors = 2, .is_cpu = true);

#define MATMUL(type, x, w, y) "x: in " type x ", w: in " type w ", y: out " type y
#define ATTENTION(type, q, k, v, y) \
    "q: in " type q ", k: in " type k ", v: in " type v ", y: out " type y
#define MATRICES "cooperative matrices"
#define PANELS "a product of " MATRICES
#define DIRECT "a direct product of " MATRICES
#define HELD ", with a held operand"
#define GRADIENTS(type, q, k, v, y)                                                           \
    "q: in " type q ", k: in " type k ", v: in " type v ", g: in " type y ", dq: out " type q \
    ", dk: out " type k ", dv: out " type v
#define PULL_BACK(y) \
    "let loss = sum(" y " * g); dq = grad(loss, q); dk = grad(loss, k); dv = grad(loss, v)"
#define CONVOLUTION(type, x, w, y) \
    MATMUL(type, x, w, y) ", g: in " type y ", dx: out " type x ", dw: out " type w
#define AND_GRADIENTS(y) "let z = " y "; y = z; dx = grad(sum(z * g), x); dw = grad(sum(z * g), w)"

// Each operand in both orders, a held one, and the other kernels that use matrices.
// clang-format off
#define IN_PIECES(target)                                                                          \
    {target, PANELS, MATMUL("f16", "[70, 41]", "[41, 50]", "[70, 50]"), "y = x @ w + 1"},          \
    {target, PANELS, MATMUL("bf16", "[300, 19]", "[27, 300]", "[19, 27]"),                         \
     "y = transpose(x) @ transpose(w)"},                                                           \
    {target, PANELS HELD, MATMUL("f16", "[3, 264]", "[20, 264]", "[3, 20]"),                       \
     "y = (x - max(x, axis=1, keepdims=true)) @ transpose(w)"},                                    \
    {target, MATRICES, CONVOLUTION("f16", "[1, 16, 4, 5]", "[24, 16, 2, 2]", "[1, 24, 3, 4]"),     \
     AND_GRADIENTS("conv(x, w)")},                                                                 \
    {target, MATRICES,                                                                             \
     ATTENTION("f16", "[1, 1, 28, 20]", "[1, 1, 75, 20]", "[1, 1, 75, 28]", "[1, 1, 28, 28]"),     \
     "y = attention(q, k, v, causal=true, offset=47, scale=1)", 4e-3},                             \
    {target, "gradient",                                                                           \
     GRADIENTS("f16", "[1, 1, 20, 16]", "[1, 1, 29, 16]", "[1, 1, 29, 12]", "[1, 1, 20, 12]"),     \
     PULL_BACK("attention(q, k, v, causal=true, scale=0.1)"), 3e-2}
// clang-format on

// The inputs are small whole numbers, so matmuls are exact.
static const struct tiles {
    const struct vyre_target *target;
    const char *layout, *params, *body;
    double tolerance;
} cases[] = {
    {&usual, "tiled", MATMUL("f32", "[17, 130]", "[130, 19]", "[17, 19]"), "y = x @ w"},
    {&usual, "tiled", MATMUL("f32", "[33, 17]", "[70, 33]", "[17, 70]"),
     "y = transpose(x) @ transpose(w)"},
    {&small, "tiled", MATMUL("f32", "[17, 130]", "[130, 19]", "[17, 19]"), "y = x @ w"},
    {&narrow, "tiled", MATMUL("i64", "[17, 130]", "[130, 19]", "[17, 19]"), "y = x @ w"},
    {&small, "tiled", MATMUL("i64", "[128, 17, 3]", "[128, 3, 17]", "[128, 17, 17]"), "y = x @ w"},
    {&usual, "registers", MATMUL("f32", "[2, 1, 40]", "[2, 19, 40]", "[2, 1, 19]"),
     "y = x @ transpose(w, axes=[0, 2, 1])"},
    {&usual, "streamed", MATMUL("f32", "[3, 1032]", "[129, 1032]", "[3, 129]"),
     "y = x @ transpose(w)"},
    {&small, "streamed", MATMUL("f16", "[5, 261]", "[261, 130]", "[5, 130]"), "y = relu(x @ w)"},
    {&cpu, "streamed", MATMUL("f32", "[259, 5]", "[259, 130]", "[5, 130]"), "y = transpose(x) @ w"},
    // A thin matmul unpacks its weights as it loads them.
    {&single, "streamed",
     "x: in f16[1, 1024], w: in u32[128, 128], s: in f16[8, 128], y: out f16[1, 128]",
     "y = linear_4bit(x, w, s)"},
    {&usual, DIRECT, "x: in bf16[9, 128], w: in u32[16, 24], s: in bf16[2, 24], y: out bf16[9, 24]",
     "y = linear_4bit(x, w, s)"},
    {&usual, MATRICES, MATMUL("f16", "[35, 131]", "[131, 50]", "[35, 50]"), "y = x @ w + 1"},
    {&usual, DIRECT, MATMUL("bf16", "[72, 5]", "[70, 72]", "[5, 70]"),
     "y = transpose(x) @ transpose(w)"},
    {&single, PANELS, MATMUL("f16", "[120, 72]", "[120, 72]", "[120, 120], r: in f16[120]"),
     "y = x @ transpose(w) + r"},
    {&single, PANELS, MATMUL("f16", "[120, 56]", "[120, 56]", "[120, 120], r: in f16[120, 120]"),
     "y = x @ transpose(w) + r"},
    {&usual, DIRECT, MATMUL("f16", "[20, 264]", "[40, 264]", "[20, 40], r: in f16[20, 40]"),
     "y = relu(x @ transpose(w) + r)"},
    {&wide, MATRICES, MATMUL("f16", "[35, 131]", "[24, 131]", "[35, 24]"), "y = x @ transpose(w)"},
    {&narrow, MATRICES, MATMUL("f16", "[35, 67]", "[67, 20]", "[35, 20]"), "y = x @ w"},
    {&cpu, MATRICES, MATMUL("f16", "[3, 1031]", "[1031, 33]", "[3, 33]"), "y = x @ w"},
    {&cpu, MATRICES, MATMUL("f16", "[3, 1031]", "[33, 1031]", "[3, 33]"), "y = x @ transpose(w)"},
    {&usual, DIRECT, MATMUL("f16", "[70, 131]", "[35, 131]", "[70, 35]"), "y = x @ transpose(w)"},
    {&single, DIRECT, MATMUL("bf16", "[50, 40]", "[130, 40]", "[50, 130]"), "y = x @ transpose(w)"},
    {&single, DIRECT, MATMUL("f16", "[9, 1100]", "[20, 1100]", "[9, 20]"), "y = x @ transpose(w)"},
    // A left operand of a few rows is held, and computed by the matmul.
    {&usual, DIRECT HELD, MATMUL("f16", "[1, 264]", "[40, 264]", "[1, 40], g: in f16[264]"),
     "let c = x - max(x, axis=1, keepdims=true);"
     "y = (c * g - min(c, axis=1, keepdims=true)) @ transpose(w)"},
    {&usual, PANELS HELD, MATMUL("f16", "[3, 1100]", "[1100, 9]", "[3, 9]"),
     "y = (x - max(x * x, axis=1, keepdims=true)) @ w"},
    {&single, DIRECT HELD, MATMUL("f16", "[5, 1100]", "[20, 1100]", "[5, 20]"),
     "y = (x - max(x, axis=1, keepdims=true)) @ transpose(w)"},
    {&wide, MATRICES HELD, MATMUL("bf16", "[7, 140]", "[20, 70]", "[7, 20]"),
     "y = (slice(x, start=[0, 0], stop=[7, 70]) * relu(slice(x, start=[0, 70], stop=[7, 140])))"
     "    @ transpose(w)"},
    {&cpu, MATRICES HELD, MATMUL("f16", "[1, 2100]", "[9, 2100]", "[1, 9]"),
     "y = (x - max(x, axis=1, keepdims=true)) @ transpose(w)"},
    {&narrow, MATRICES HELD, MATMUL("f16", "[3, 2, 19]", "[3, 19, 9]", "[3, 2, 9]"),
     "y = (relu(x) + 1) @ w"},
    {&usual, MATRICES,
     ATTENTION("f16", "[1, 2, 70, 20]", "[1, 1, 170, 20]", "[1, 1, 170, 40]", "[1, 2, 70, 40]"),
     "y = attention(q, k, v, causal=true, offset=97, scale=1)", 4e-3},
    {&usual, MATRICES,
     ATTENTION("bf16", "[1, 1, 17, 128]", "[1, 1, 50, 128]", "[1, 1, 50, 128]", "[1, 1, 17, 128]"),
     "y = attention(q, k, v)", 3e-2},
    {&wide, MATRICES,
     ATTENTION("f16", "[1, 1, 40, 8]", "[1, 1, 45, 8]", "[1, 1, 45, 3]",
               "[1, 1, 40, 3], mask: in f16[40, 45]"),
     "y = attention(q, k, v, mask, causal=true, offset=-2)", 4e-3},
    {&usual, "a few keys",
     ATTENTION("f32", "[1, 2, 3, 24]", "[1, 1, 300, 24]", "[1, 1, 300, 5]", "[1, 2, 3, 5]"),
     "y = attention(q, k, v, causal=true, offset=280)", 1e-5},
    {&usual, "a few keys",
     ATTENTION("f16", "[1, 1, 1, 16]", "[1, 1, 4200, 16]", "[1, 1, 4200, 16]", "[1, 1, 1, 16]"),
     "y = attention(q, k, v, causal=true, offset=3000)", 2e-3},
    {&single, MATRICES,
     ATTENTION("bf16", "[1, 1, 140, 16]", "[1, 1, 140, 16]", "[1, 1, 140, 16]", "[1, 1, 140, 16]"),
     "y = attention(q, k, v, causal=true)", 3e-2},
    {&usual, MATRICES,
     ATTENTION("f16", "[1, 1, 17, 256]", "[1, 1, 35, 256]", "[1, 1, 35, 200]", "[1, 1, 17, 200]"),
     "y = attention(q, k, v, causal=true)", 4e-3},
    // Shorter steps pad these keys less.
    {&single, MATRICES,
     ATTENTION("f16", "[1, 4, 20, 16]", "[1, 4, 70, 16]", "[1, 4, 70, 16]", "[1, 4, 20, 16]"),
     "y = attention(q, k, v)", 4e-3},
    // Heads that share keys are taken as one, the keys are split, or both.
    {&single, MATRICES,
     ATTENTION("f16", "[2, 12, 13, 16]", "[2, 2, 90, 16]", "[2, 2, 90, 8]",
               "[2, 12, 13, 8], mask: in f16[12, 1, 90]"),
     "y = attention(q, k, v, mask, causal=true, offset=58) + 1", 8e-3},
    {&usual, MATRICES,
     ATTENTION("f16", "[1, 1, 5, 8]", "[1, 1, 1100, 8]", "[1, 1, 1100, 8]", "[1, 1, 5, 8]"),
     "y = attention(q, k, v, causal=true, offset=509)", 4e-3},
    {&usual, MATRICES,
     ATTENTION("f16", "[1, 2, 2, 8]", "[1, 1, 4100, 8]", "[1, 1, 4100, 8]", "[1, 2, 2, 8]"),
     "y = attention(q, k, v, causal=true, offset=255)", 4e-3},

    {&usual, "gradient",
     GRADIENTS("f16", "[1, 2, 4, 8]", "[1, 1, 1030, 8]", "[1, 1, 1030, 8]", "[1, 2, 4, 8]"),
     PULL_BACK("attention(q, k, v, causal=true, offset=254, scale=0.1)"), 3e-2},
    {&usual, "gradient",
     GRADIENTS("f16", "[1, 2, 37, 16]", "[1, 1, 70, 16]", "[1, 1, 70, 20]", "[1, 2, 37, 20]"),
     PULL_BACK("attention(q, k, v, causal=true, offset=20, scale=0.1)"), 6e-2},
    {&usual, "gradient",
     GRADIENTS("bf16", "[2, 1, 20, 6]", "[2, 1, 19, 6]", "[2, 1, 19, 3]",
               "[2, 1, 20, 3]") ", mask: in bf16[20, 19]",
     PULL_BACK("attention(q, k, v, mask, causal=true, scale=0.1)"), 0.2},
    {&usual, "gradient",
     GRADIENTS("f16", "[1, 1, 17, 144]", "[1, 1, 18, 144]", "[1, 1, 18, 8]", "[1, 1, 17, 8]"),
     PULL_BACK("attention(q, k, v, scale=0.02)"), 2e-2},
    {&usual, "gradient",
     GRADIENTS("f16", "[1, 1, 5, 16]", "[1, 1, 10, 16]", "[1, 1, 10, 16]", "[1, 1, 5, 16]"),
     "let junk = (k - k) / (k - k); let keys = concat(k, junk, axis=2);"
     "let values = concat(v, junk, axis=2);"
     "let loss = sum(attention(q, keys, values, causal=true, offset=5, scale=0.1) * g);"
     "dq = grad(loss, q); dk = sum(grad(loss, keys)) * 0 + grad(loss, k);"
     "dv = sum(grad(loss, values)) * 0 + grad(loss, v)",
     3e-2},
    {&wide, "gradient",
     GRADIENTS("f16", "[1, 1, 20, 16]", "[1, 1, 35, 16]", "[1, 1, 35, 8]", "[1, 1, 20, 8]"),
     PULL_BACK("attention(q, k, v, causal=true, scale=0.1)"), 3e-2},
    {&narrow, "gradient",
     GRADIENTS("f16", "[1, 1, 3, 5]", "[1, 1, 35, 5]", "[1, 1, 35, 8]", "[1, 1, 3, 8]"),
     PULL_BACK("attention(q, k, v, scale=0.1)"), 3e-2},

    {&usual, MATRICES, CONVOLUTION("f16", "[2, 16, 6, 5]", "[24, 16, 3, 3]", "[2, 24, 6, 5]"),
     AND_GRADIENTS("conv(x, w, padding=1)")},
    {&usual, MATRICES, CONVOLUTION("f16", "[1, 3, 9, 15]", "[16, 3, 3, 3]", "[1, 16, 5, 8]"),
     AND_GRADIENTS("conv(x, w, stride=2, padding=1)")},
    {&usual, MATRICES, MATMUL("f16", "[2, 16, 6, 5]", "[16, 16, 1, 1]", "[2, 16]"),
     "let z = relu(conv(x, w)) + x; y = max(reshape(z, shape=[2, 16, 30]), axis=2)"},
    // Its parts end within a tap.
    {&usual, MATRICES, CONVOLUTION("f16", "[1, 520, 3, 3]", "[8, 520, 3, 3]", "[1, 8, 3, 3]"),
     "y = conv(x, w, padding=1); dx = x; dw = w"},
    {&wide, MATRICES, CONVOLUTION("f16", "[2, 20, 11]", "[6, 10, 3]", "[2, 6, 3]"),
     AND_GRADIENTS("conv(x, w, stride=3, dilation=2, groups=2)")},
    {&single, "direct convolution",
     CONVOLUTION("f16", "[2, 8, 9, 15]", "[8, 1, 7, 7]", "[2, 8, 9, 15]"),
     AND_GRADIENTS("conv(x, w, padding=3, groups=8)")},
    {&single, "direct convolution",
     CONVOLUTION("f32", "[1, 8, 7, 10]", "[4, 4, 3, 3]", "[1, 4, 4, 5]"),
     AND_GRADIENTS("conv(x, w, stride=2, padding=1, groups=2)")},
    {&single, "direct convolution",
     CONVOLUTION("f16", "[2, 9, 15, 8]", "[8, 1, 7, 7]", "[2, 8, 9, 15]"),
     AND_GRADIENTS("conv(transpose(x, axes=[0, 3, 1, 2]), w, padding=3, groups=8)")},
    {&single, "direct convolution",
     CONVOLUTION("f32", "[1, 7, 10, 8]", "[4, 4, 3, 3]", "[1, 4, 4, 5]"),
     AND_GRADIENTS("conv(transpose(x, axes=[0, 3, 1, 2]), w, stride=2, padding=1, groups=2)")},
    {&usual, "direct convolution", CONVOLUTION("i32", "[1, 3, 40]", "[3, 1, 19]", "[1, 3, 22]"),
     "y = conv(x, w, groups=3); dx = x; dw = w"},

    IN_PIECES(&arc),
    IN_PIECES(&xe2),
    IN_PIECES(&shallow),
};

static struct host parse_case(const struct tiles *tiles) {
    char text[1024];
    snprintf(text, sizeof text, "tensor t(%s) { %s }", tiles->params, tiles->body);
    return device_parse(text);
}

static void assert_layout(const vyre_program *program, const struct tiles *tiles) {
    struct vyre_plan *plan;
    ck_assert_ok(vyre_plan_create(program, tiles->target, NULL, &plan, &error));
    bool found = false;
    for (const struct vyre_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        found |= step->layout && strstr(step->layout, tiles->layout);
    ck_assert_msg(found, "no step has '%s'", tiles->layout);
    vyre_plan_destroy(plan);
}

START_TEST(each_tiling_agrees_with_the_interpreter) {
    const struct tiles *tiles = &cases[_i];
    struct host want = parse_case(tiles);
    assert_layout(want.program, tiles);
    host_fill_small(&want);
    struct host got = host_borrow(want.program, &want);
    host_interpret(&want);
    ck_assert_ok(simulate(&got, tiles->target, &error));
    host_assert_close(&got, &want, 0, tiles->tolerance, tiles->body);
    host_destroy(&got);
    host_destroy(&want);
}
END_TEST

static unsigned countdown; // Memory runs out at the instruction that takes this to 0.

// The linker's --wrap puts the second in the place of the first.
__typeof__(vyre_emit_plain) emit __asm__("__real_vyre_emit_plain");
__typeof__(vyre_emit_plain) emit_or_fail __asm__("__wrap_vyre_emit_plain");

vyre_value emit_or_fail(vyre_builder *b, const struct vyre_operation *operation) {
    return countdown && !--countdown ? vyre_exhausted(b) : emit(b, operation);
}

// The rewrites come first, and fail at each instruction. The kernels fail at only a few.
START_TEST(planning_fails_cleanly_wherever_memory_runs_out) {
    enum { MOST_REWRITTEN = 300 };
    struct host host = parse_case(&cases[_i]);
    bool ran_out = true;
    for (unsigned n = 1; ran_out; n += n < MOST_REWRITTEN ? 1 : n) {
        struct vyre_plan *plan = NULL;
        countdown = n;
        vyre_status status = vyre_plan_create(host.program, cases[_i].target, NULL, &plan, NULL);
        ran_out = !countdown;
        countdown = 0;
        ck_assert_msg((status != VYRE_OK) == ran_out, "at instruction %u of %s", n, cases[_i].body);
        vyre_plan_destroy(plan);
    }
    host_destroy(&host);
}
END_TEST

// The parameters are two inputs, the last row alone, and all the rows.
static void assert_same_bits_in_last_row(struct host *host, const struct vyre_target *target) {
    for (size_t param = 0; param < 2; param++)
        for (size_t i = 0; i < host_length(host, param); i++)
            host_set(host, param, i, sin((double)(i * i + param)));
    ck_assert_ok(simulate(host, target, &error));
    size_t columns = host_length(host, 2), last = host_length(host, 3) - columns, nonzero = 0;
    for (size_t i = 0; i < columns; i++) {
        ck_assert_uint_eq(host_cell(host, 2, i), host_cell(host, 3, last + i));
        nonzero += host_get(host, 2, i) != 0;
    }
    ck_assert_uint_gt(nonzero, columns / 2);
}

// The second half of each sum cancels the first, so that only its rounding errors are left.
START_TEST(a_row_has_the_same_bits_in_the_tiles_for_any_rows) {
    static const struct vyre_target *const targets[] = {&usual, &single, &wide, &small, &arc};
    struct host host = device_parse(
        "tensor t(x: in f16[40, 136], w: in f16[24, 136], one: out f16[1, 24], all: "
        "out f16[40, 24]) {"
        "  let a = concat(x, x, axis=1); let b = transpose(concat(w, -w, axis=1));"
        "  one = (slice(a, start=[39, 0], stop=[40, 272]) @ b) * 4096; all = (a @ b) * 4096 }");
    assert_same_bits_in_last_row(&host, targets[_i]);
    host_destroy(&host);
}
END_TEST

START_TEST(a_streamed_row_has_the_same_bits_among_others) {
    static const char *const weights[] = {"w: in f32[128, 512]", "w: in f32[512, 128]"};
    static const char *const operands[] = {"transpose(w)", "w"};
    char text[512];
    snprintf(text, sizeof text,
             "tensor t(x: in f32[9, 512], %s, one: out f32[1, 128], all: out f32[9, 128]) {"
             "  one = slice(x, start=[8, 0], stop=[9, 512]) @ %s; all = x @ %s }",
             weights[_i], operands[_i], operands[_i]);
    struct host host = device_parse(text);
    assert_same_bits_in_last_row(&host, &usual);
    host_destroy(&host);
}
END_TEST

#define MERGEABLE(w, operand)                                                           \
    "tensor t(x: in f32[3, 1032], w: in " w ", y: out f32[3, 24], z: out f32[24, 3]) {" \
    "  let h = f32(f16(x * rsqrt(sum(x * x, axis=1, keepdims=true))) @ " operand ");"   \
    "  y = h * h + slice(x, start=[0, 0], stop=[3, 24]) * 0.3; z = transpose(h) }"

START_TEST(a_merged_matmul_gives_the_bits_of_the_fused_one) {
    static const struct {
        const struct vyre_target *target;
        const char *text;
    } merges[] = {{&single, MERGEABLE("f16[24, 1032]", "transpose(w)")},
                  {&usual, MERGEABLE("f16[24, 1032]", "transpose(w)")},
                  {&wide, MERGEABLE("f16[1032, 24]", "w")},
                  {&usual, MERGEABLE("i8[24, 1032]", "transpose(f16(w) * 0.37)")}};
    struct host fused = device_parse(merges[_i].text);
    for (size_t param = 0; param < 2; param++)
        for (size_t i = 0; i < host_length(&fused, param); i++)
            host_set(&fused, param, i, 9 * sin((double)(i * i + param)));
    struct host merged = host_borrow(fused.program, &fused);
    ck_assert_ok(simulate(&fused, merges[_i].target, &error));
    ck_assert_ok(simulate_merged(&merged, merges[_i].target, 1, &error));
    ck_assert_double_ne(host_get(&fused, 3, 0), 0);
    host_assert_close(&merged, &fused, 0, 0, merges[_i].text);
    host_destroy(&merged);
    host_destroy(&fused);
}
END_TEST

// One row is never transposed. Where shared memory is scarce, the layout decides what fits.
START_TEST(a_thin_matmul_has_the_same_parts_for_a_transposed_operand) {
    static const struct vyre_target scarce = DEVICE(32, 32, 16, .multiprocessors = 100);
    struct vyre_matmul_shape one = {VYRE_F16, 1, 1, 4608, 256};
    struct vyre_matmul_shape several = {VYRE_F16, 1, 5, 4608, 256, .left_transposed = true};
    uint32_t parts = vyre_choose_matmul_parts(&scarce, one, true);
    ck_assert_uint_gt(parts, 1);
    ck_assert_uint_eq(vyre_choose_matmul_parts(&scarce, several, true), parts);
}
END_TEST

static struct vyre_plan *usual_plan(const char *text) {
    struct host host = device_parse(text);
    struct vyre_plan *plan;
    ck_assert_ok(vyre_plan_create(host.program, &usual, NULL, &plan, &error));
    host_destroy(&host);
    return plan;
}

static uint32_t count_steps(const char *text) {
    struct vyre_plan *plan = usual_plan(text);
    uint32_t count = plan->step_count;
    vyre_plan_destroy(plan);
    return count;
}

#define SCALED_PRODUCT(n)                                                                        \
    "tensor t(x: in f16[1, 16], u: in f16[1, 4096], w: in f16[16, " n "], y: out f16[1, " n "])" \
    "{ y = (x * max(u, axis=1, keepdims=true)) @ w }"

START_TEST(many_workgroups_do_not_each_repeat_a_long_reduction) {
    ck_assert_uint_eq(count_steps(SCALED_PRODUCT("1024")), 1);
    ck_assert_uint_gt(count_steps(SCALED_PRODUCT("65536")), 1);
}
END_TEST

// Each layer reads the residual that the last one's epilogue has stored, and not all of its terms.
START_TEST(a_layer_of_one_row_is_one_launch_with_its_norm) {
    struct vyre_plan *plan = usual_plan(
        "tensor t(x: in f32[1, 256], w: in f16[256, 256], y: out f32[1, 256]) {"
        "  let a = x + f32(f16(x * rsqrt(sum(x * x, axis=1, keepdims=true))) @ transpose(w));"
        "  let b = a + f32(f16(a * rsqrt(sum(a * a, axis=1, keepdims=true))) @ transpose(w));"
        "  y = b + f32(f16(b * rsqrt(sum(b * b, axis=1, keepdims=true))) @ transpose(w)) }");
    ck_assert_uint_eq(plan->step_count, 3);
    for (uint32_t i = 0; i < plan->step_count; i++)
        ck_assert_uint_eq(plan->steps[i].region_count, 3);
    vyre_plan_destroy(plan);
}
END_TEST

START_TEST(a_small_image_is_convolved_in_one_launch_with_its_channels_first) {
    ck_assert_uint_eq(
        count_steps("tensor t(x: in f16[1, 24, 20, 20], w: in f16[24, 1, 3, 3], "
                    "y: out f16[1, 24, 20, 20]) { y = conv(x, w, padding=1, groups=24) }"),
        1);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("tiles");
    TCase *tests = tcase_create("tiles");
    tcase_set_timeout(tests, 300);
    tcase_add_loop_test(tests, each_tiling_agrees_with_the_interpreter, 0, VYRE_LEN(cases));
    tcase_add_loop_test(tests, planning_fails_cleanly_wherever_memory_runs_out, 0, VYRE_LEN(cases));
    tcase_add_loop_test(tests, a_row_has_the_same_bits_in_the_tiles_for_any_rows, 0, 5);
    tcase_add_loop_test(tests, a_streamed_row_has_the_same_bits_among_others, 0, 2);
    tcase_add_loop_test(tests, a_merged_matmul_gives_the_bits_of_the_fused_one, 0, 4);
    tcase_add_test(tests, a_thin_matmul_has_the_same_parts_for_a_transposed_operand);
    tcase_add_test(tests, many_workgroups_do_not_each_repeat_a_long_reduction);
    tcase_add_test(tests, a_layer_of_one_row_is_one_launch_with_its_norm);
    tcase_add_test(tests, a_small_image_is_convolved_in_one_launch_with_its_channels_first);
    suite_add_tcase(suite, tests);
    return suite;
}
