// Interprets what blocks, running sums and sorts are rewritten to, for several kinds of device.
#include "ir/base/math.h"
#include "ir/lower/expand.h"
#include "tests/property/sample.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <string.h>
#include <vyre/text.h>

static const struct vyre_target targets[] = {
    {.max_group_size = 1024, .max_shared_bytes = 48 << 10, .subgroup_size = 32},
    {.max_group_size = 1024, .max_shared_bytes = 32 << 10, .subgroup_size = 8},
    {.max_group_size = 128, .max_shared_bytes = 16 << 10, .subgroup_size = 1}, // Vulkan's least.
    {.max_group_size = 1024, .max_shared_bytes = 64 << 10, .subgroup_size = 64},
    {.max_group_size = 256, .max_shared_bytes = 16 << 10, .subgroup_size = 16},
};

static size_t count_instrs(const struct vyre_body *body, vyre_opcode op) {
    size_t count = 0;
    for (vyre_value x = 1; x < body->count; x++)
        count += body->instrs[x].op == op;
    return count;
}

static void assert_fits(const vyre_program *program, const struct vyre_target *target) {
    for (const struct vyre_body *body = program->bodies; body <= vyre_entry(program); body++) {
        size_t shared = 0;
        for (const struct vyre_instr *x = body->instrs; x < body->instrs + body->count; x++)
            if (x->op == VYRE_OP_SHARED)
                shared += (size_t)x->attrs[0] * VYRE_MAX(vyre_type_size(x->type), 4);
        ck_assert_uint_le(shared, target->max_shared_bytes);
        ck_assert_uint_le(vyre_volume(body->group), target->max_group_size);
    }
}

// --- Blocks

static struct host lower(const struct host *block, const struct vyre_target *target) {
    vyre_program *kernel;
    struct vyre_error error;
    if (vyre_lower_block(vyre_entry(block->program), target, &kernel, &error) != VYRE_OK)
        ck_abort_msg("%s", error.cause);
    assert_fits(kernel, target);
    struct host host = host_borrow(kernel, block);
    host.owned = kernel;
    return host;
}

static void assert_lowers_faithfully(struct sample *block, const struct vyre_target *target) {
    struct host kernel = lower(&block->host, target);
    host_interpret(&block->host);
    host_interpret(&kernel);
    char why[256];
    ck_assert_msg(sample_agrees(block, &kernel, why, sizeof why), "%s", why);
    host_destroy(&kernel);
    host_destroy(&block->host);
}

START_TEST(random_blocks_keep_their_meaning) {
    struct sample block =
        sample_create((struct recipe){.level = VYRE_BLOCK, .steps = 24}, (uint64_t)_i);
    assert_lowers_faithfully(&block, &targets[_i % VYRE_LEN(targets)]);
}
END_TEST

START_TEST(a_long_program_on_the_longest_vectors_fits) {
    vyre_builder *b = vyre_builder_create(VYRE_BLOCK, "long");
    vyre_set_groups(b, 1, 1, 1);
    vyre_value y = vyre_param_buffer(b, "y", VYRE_OUT, VYRE_U32, VYRE_SHAPE(VYRE_MAX_BLOCK_LENGTH));
    vyre_value x = vyre_iota(b, VYRE_U32, VYRE_SHAPE(VYRE_MAX_BLOCK_LENGTH), 0);
    for (int i = 0; i < 1000; i++)
        x = vyre_xor(b, vyre_mul(b, x, x), vyre_reduce(b, VYRE_OP_ADD, x, 1));
    vyre_block_store(b, y, vyre_int(b, 0), VYRE_MAX_BLOCK_LENGTH, vyre_int(b, 1), x);
    struct host block = host_finish(b), kernel = lower(&block, &targets[0]);
    ck_assert_uint_le(count_instrs(vyre_entry(kernel.program), VYRE_OP_ARRAY), 2);
    host_destroy(&kernel);
    host_destroy(&block);
}
END_TEST

static const struct {
    const char *body;
    size_t barriers;
} orders[] = {
    {"store(y, at, 256, 1, load(x, at, 256, 1))", 0},
    {"store(y, at, 256, 1, load(y, at, 256, 1) * 2); store(y, at, 256, 1, load(y, at, 256, 1))", 0},
    {"y[0] = 1; y[1] = y[0]", 0},
    {"store(y, at + 1, 256, 1, load(y, at, 256, 1))", 1},
    {"store(y, at, 256, 1, 1.0); store(z, at, 256, 1, load(y, at, 256, 2))", 1},
    {"store(y, at, 256, 1, 1.0); z[0] = y[7]", 1},
    {"store(y, at, 256, 1, 1.0); store(y, at, 100, 1, 2.0)", 1},
    {"if at > 0 { store(y, at, 256, 1, 1.0) } else { z[0] = 1 }; z[1] = y[7]", 1},
    {"for i in 0..4 { store(y, i, 256, 1, 1.0) }", 1},
    {"for i in 0..4 { store(y, at, 256, 1, load(y, at, 256, 1) + load(x, i, 256, 1)) }", 0},
};

START_TEST(barriers_come_only_between_threads_that_meet) {
    char text[512];
    snprintf(text, sizeof text,
             "block b(x: in f32[999], y: out f32[999], z: out f32[999]) groups(1) {\n"
             "let at = group_id.x\n%s\n}",
             orders[_i].body);
    struct host block = host_parse(text), kernel = lower(&block, &targets[0]);
    ck_assert_uint_eq(count_instrs(vyre_entry(kernel.program), VYRE_OP_BARRIER),
                      orders[_i].barriers);
    host_destroy(&kernel);
    host_destroy(&block);
}
END_TEST

// --- Running sums and sorts

struct line_case {
    vyre_type type;
    int axis;
    struct vyre_shape shape;
};

static const struct line_case sums[] = {
    {VYRE_F32, 0, {1, {1}}},        {VYRE_U8, 1, {2, {300, 5}}},   {VYRE_I32, 1, {2, {700, 9}}},
    {VYRE_BF16, 1, {2, {33, 100}}}, {VYRE_F16, 0, {1, {4096}}},    {VYRE_I64, 1, {2, {3, 4097}}},
    {VYRE_F32, 0, {1, {70001}}},    {VYRE_I16, 0, {2, {5000, 3}}}, {VYRE_U64, 1, {3, {3, 130, 7}}},
    {VYRE_F32, 0, {2, {9, 1000}}},  {VYRE_I32, 1, {2, {3, 8196}}}, {VYRE_U8, 0, {1, {8199}}},
    {VYRE_F16, 0, {1, {4100}}},
};

static const struct line_case sorts[] = {
    {VYRE_F32, 0, {1, {1}}},        {VYRE_I8, 1, {2, {200, 5}}}, {VYRE_F16, 0, {2, {100, 7}}},
    {VYRE_U64, 1, {3, {2, 33, 3}}}, {VYRE_F32, 0, {1, {2048}}},  {VYRE_I32, 0, {1, {3000}}},
    {VYRE_BF16, 1, {2, {2, 4097}}}, {VYRE_F32, 0, {1, {9000}}},  {VYRE_U8, 0, {2, {8192, 2}}},
    {VYRE_I64, 0, {1, {2100}}},     {VYRE_U16, 0, {1, {5000}}},  {VYRE_F16, 0, {1, {4100}}},
};

// With no target, the primitive itself.
static struct host build_line(const struct line_case *c, const struct vyre_target *target,
                              bool is_sort, bool first_flag, bool second_flag) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "line");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, c->type, &c->shape), y;
    vyre_value indices = VYRE_NO_VALUE, *wanted = second_flag ? NULL : &indices;
    if (is_sort)
        y = target ? vyre_expand_sort(b, target, x, c->axis, first_flag, wanted)
                   : vyre_sort(b, x, c->axis, first_flag, wanted);
    else
        y = target ? vyre_expand_cumsum(b, target, x, c->axis, first_flag, second_flag)
                   : vyre_cumsum(b, x, c->axis, first_flag, second_flag);
    vyre_output(b, "y", y);
    if (indices)
        vyre_output(b, "indices", indices);
    return host_finish(b);
}

static void assert_expands_exactly(const struct line_case *c, unsigned variant, bool is_sort) {
    const struct vyre_target *target = &targets[variant % VYRE_LEN(targets)];
    struct host want = build_line(c, NULL, is_sort, variant & 1, variant & 2);
    struct host expanded = build_line(c, target, is_sort, variant & 1, variant & 2);
    assert_fits(expanded.program, target);
    struct random r = {variant};
    for (size_t i = 0, length = host_length(&want, 0); i < length; i++)
        host_set_cell(&want, 0, i,
                      !is_sort && vyre_type_is_float(c->type)
                          ? vyre_cell_from_int(c->type, random_int(&r, -9, 9))
                          : random_cell(&r, c->type));
    struct host got = host_borrow(expanded.program, &want);
    host_interpret(&want);
    struct vyre_interpret_params params = {.subgroup_size = target->subgroup_size};
    struct vyre_error error;
    ck_assert_msg(host_try(&got, params, &error) == VYRE_OK, "%s", error.cause);
    for (size_t i = 1; i < want.count; i++)
        ck_assert_msg(
            !memcmp(got.arguments[i].data, want.arguments[i].data, host_param(&want, i)->size),
            "'%s' differs", host_param(&want, i)->name);
    host_destroy(&got);
    host_destroy(&expanded);
    host_destroy(&want);
}

START_TEST(running_sums_are_exact) {
    assert_expands_exactly(&sums[_i], (unsigned)_i + 1, false);
}
END_TEST

START_TEST(sorts_are_stable_and_keep_every_bit) {
    assert_expands_exactly(&sorts[_i], (unsigned)_i, true);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("expand");
    tcase_add_loop_test(tests, random_blocks_keep_their_meaning, 0, 150);
    tcase_add_test(tests, a_long_program_on_the_longest_vectors_fits);
    tcase_add_loop_test(tests, barriers_come_only_between_threads_that_meet, 0, VYRE_LEN(orders));
    tcase_add_loop_test(tests, running_sums_are_exact, 0, VYRE_LEN(sums));
    tcase_add_loop_test(tests, sorts_are_stable_and_keep_every_bit, 0, VYRE_LEN(sorts));
    Suite *suite = suite_create("expand");
    suite_add_tcase(suite, tests);
    return suite;
}
