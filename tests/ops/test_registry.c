// The registry, the checks on a call, and the C calls of <vyre/ops.h>.
#include "ops/define.h"
#include "tests/ops/run.h"
#include "tests/support/random.h"
#include "tests/support/suite.h"

#include <math.h>
#include <string.h>

#define F32(...) \
    { VYRE_F32, VYRE_SHAPE(__VA_ARGS__) }
#define ARRAY(type, ...) \
    { VYRE_##type, VYRE_SHAPE(__VA_ARGS__) }
#define SET(id, value) \
    { .name = #id, .text = (value) }

START_TEST(every_op_is_described_and_fits_the_limits) {
    const struct vyre_op *op;
    size_t count = 0;
    for (; (op = vyre_op_at(count)); count++) {
        ck_assert_ptr_eq(vyre_op_find(op->name, NULL), op);
        ck_assert(*op->family && *op->description && *op->example && *op->expected);
        ck_assert_ptr_nonnull(vyre_op_output(op, 0));
        ck_assert_ptr_null(vyre_op_output(op, VYRE_OP_MAX_OUTPUTS));
        ck_assert_ptr_null(vyre_op_input(op, VYRE_OP_MAX_INPUTS));
        ck_assert_ptr_null(vyre_op_attribute(op, VYRE_OP_MAX_ATTRIBUTES));
    }
    ck_assert_uint_gt(count, 100);
}
END_TEST

START_TEST(a_misspelt_name_gets_a_hint) {
    struct vyre_error error;
    ck_assert_ptr_null(vyre_op_find("sofmax", &error));
    ck_assert_int_eq(error.code, VYRE_E_NOT_FOUND);
    ck_assert_ptr_nonnull(strstr(error.fix, "softmax?"));
    ck_assert_ptr_null(vyre_op_find("quaternion", &error));
    ck_assert_ptr_null(strchr(error.fix, '?'));
}
END_TEST

START_TEST(a_signature_is_one_line_cut_to_fit) {
    char text[128];
    const struct vyre_op *op = vyre_op_find("rms_norm", NULL);
    ck_assert_str_eq(vyre_op_signature(op, text, sizeof text),
                     "rms_norm(x: float[..,D], weight?: float[D], eps=1e-5) -> y");
    ck_assert_str_eq(vyre_op_signature(op, text, 4), "rms");
}
END_TEST

static const struct refusal {
    const char *op;
    struct vyre_operand inputs[4];
    struct vyre_setting settings[3];
    vyre_status code;
    const char *cause;
} refusals[] = {
    {"add", {F32(2, 3), F32(4)}, {{0}}, VYRE_E_SHAPE, "'a' (f32[2, 3]) and 'b' (f32[4])"},
    {"add", {F32(2), ARRAY(F16, 2)}, {{0}}, VYRE_E_TYPE, "a (f32[2]) and b (f16[2])"},
    {"add", {F32(2)}, {{0}}, VYRE_E_ARGUMENT, "the input b is missing"},
    {"neg", {F32(2), F32(2)}, {{0}}, VYRE_E_ARGUMENT, "was given 2"},
    {"gather", {F32(2), ARRAY(U8, 2)}, {{0}}, VYRE_E_TYPE, "index (u8[2])"},
    {"layer_norm",
     {F32(2, 4), F32(3)},
     {{0}},
     VYRE_E_SHAPE,
     "weight (f32[3]) does not agree with x (f32[2, 4])"},
    {"cross_entropy",
     {F32(2, 4), ARRAY(I32, 3)},
     {{0}},
     VYRE_E_SHAPE,
     "targets (i32[3]) does not agree with logits (f32[2, 4])"},
    {"linear",
     {F32(2, 4), F32(4, 3)},
     {SET(transposed, "true")},
     VYRE_E_SHAPE,
     "weight (f32[4, 3]) does not agree with x (f32[2, 4])"},
    {"linear",
     {F32(4), F32(4, 3)},
     {SET(activation, "relu,silu")},
     VYRE_E_ARGUMENT,
     "activation cannot be"},
    {"linear_4bit", {F32(12), ARRAY(U32, 1, 3)}, {{0}}, VYRE_E_SHAPE, "x (f32[12])"},
    {"attention",
     {F32(1, 3, 2, 2), F32(1, 2, 2, 2), F32(1, 2, 2, 2)},
     {{0}},
     VYRE_E_SHAPE,
     "do not divide"},
    {"attention_head_to_token", {F32(1, 0, 2, 2)}, {{0}}, VYRE_E_SHAPE, "is empty"},
    {"attention_head_to_token", {F32(2, 2)}, {{0}}, VYRE_E_SHAPE, "does not fit [B,H,S,D]"},
    {"attention_head_to_token", {ARRAY(I32, 1, 1, 1, 1)}, {{0}}, VYRE_E_TYPE, "float"},
    {"attention_head_to_token",
     {F32(65536, 65536, 65536, 65536)},
     {{0}},
     VYRE_E_LIMIT,
     "2147483647"},
    {"kv_cache_append",
     {F32(1, 1, 4, 2), F32(1, 1, 2, 2)},
     {SET(offset, "3")},
     VYRE_E_SHAPE,
     "from offset 3"},
    {"kv_cache_append",
     {F32(1, 1, 4, 2), F32(1, 1, 2, 2)},
     {{0}},
     VYRE_E_ARGUMENT,
     "offset is missing"},
    {"rope", {F32(2, 3), F32(2, 2), F32(2, 2)}, {{0}}, VYRE_E_SHAPE, "more pairs"},
    {"conv2d", {F32(1, 1, 2, 2), F32(1, 1, 3, 3)}, {{0}}, VYRE_E_SHAPE, "does not fit"},
    {"conv2d", {F32(1, 1, 2, 2), F32(1, 1, 1, 1)}, {SET(stride, "0")}, VYRE_E_ARGUMENT, "stride"},
    {"conv", {F32(1, 1), F32(1, 1)}, {{0}}, VYRE_E_SHAPE, "0 spatial axes"},
    {"conv", {F32(1, 1, 2), F32(1, 1, 1, 1)}, {{0}}, VYRE_E_SHAPE, "does not agree"},
    {"conv", {F32(1, 1, 2), F32(1, 1, 1)}, {SET(padding, "0,-1")}, VYRE_E_ARGUMENT, "padding"},
    {"conv_transpose", {F32(1, 1, 1), F32(1, 1, 2)}, {SET(padding, "1")}, VYRE_E_SHAPE, "nothing"},
    {"conv_transpose", {F32(1, 1, 1), F32(1, 2, 2), F32(1)}, {{0}}, VYRE_E_SHAPE, "bias"},
    {"max_pool", {F32(1, 1, 4)}, {SET(kernel, "2,2")}, VYRE_E_ARGUMENT, "2 entries"},
    {"avg_pool", {F32(1, 1, 4)}, {SET(kernel, "2"), SET(divisor, "0")}, VYRE_E_ARGUMENT, "is 0"},
    {"group_norm", {F32(4)}, {SET(groups, "1")}, VYRE_E_SHAPE, "does not fit [B,C,..]"},
    {"group_norm", {F32(1, 4)}, {SET(groups, "3")}, VYRE_E_SHAPE, "3 groups"},
    {"max", {F32(2, 0)}, {{0}}, VYRE_E_SHAPE, "empty"},
    {"sum", {F32(2, 3)}, {SET(axis, "1,-1")}, VYRE_E_SHAPE, "listed twice"},
    {"sum", {F32(2, 3)}, {SET(axis, "2")}, VYRE_E_SHAPE, "no axis 2"},
    {"sum", {F32(2, 3)}, {SET(axis, "0.5")}, VYRE_E_ARGUMENT, "axis cannot be '0.5'"},
    {"sum", {F32(2, 3)}, {SET(axes, "0")}, VYRE_E_ARGUMENT, "no attribute named 'axes'"},
    {"sum", {F32(2, 3)}, {SET(axis, "0"), SET(axis, "1")}, VYRE_E_ARGUMENT, "set twice"},
    {"topk", {F32(3)}, {{0}}, VYRE_E_ARGUMENT, "k is missing"},
    {"topk", {F32(3)}, {SET(k, "4")}, VYRE_E_ARGUMENT, "from 0 to 3"},
    {"clamp", {ARRAY(U8, 3)}, {SET(max, "256")}, VYRE_E_ARGUMENT, "max cannot be '256'"},
    {"slice", {F32(3)}, {SET(start, "0"), SET(stop, "3"), SET(step, "0")}, VYRE_E_ARGUMENT, "step"},
    {"update_slice", {F32(3), F32(2)}, {SET(start, "2")}, VYRE_E_SHAPE, "does not fit"},
    {"random_uniform",
     {{0}},
     {SET(shape, "2"), SET(seed, "-1")},
     VYRE_E_ARGUMENT,
     "seed cannot be"},
    {"random_uniform",
     {{0}},
     {SET(shape, "1,1,1,1,1,1,1,1,1")},
     VYRE_E_ARGUMENT,
     "shape cannot be"},
};

START_TEST(a_bad_call_is_refused_by_name) {
    const struct refusal *r = &refusals[_i];
    size_t inputs = 0, settings = 0;
    while (inputs < VYRE_LEN(r->inputs) && r->inputs[inputs].type)
        inputs++;
    while (settings < VYRE_LEN(r->settings) && r->settings[settings].name)
        settings++;
    struct vyre_error error = {0};
    vyre_program *program;
    vyre_status status =
        vyre_op_program(r->op, r->inputs, inputs, r->settings, settings, &program, &error);
    ck_assert_msg(status == r->code && strstr(error.cause, r->op) == error.cause &&
                      strstr(error.cause, r->cause) && *error.fix,
                  "%s gave %s: %s", r->op, vyre_status_name(status), error.cause);
}
END_TEST

// Mostly of the declared rank, with the same length for the same letter, to get past the checks.
static struct vyre_shape odd_shape(const char *pattern, const int64_t *lengths, struct random *r) {
    static const char *const others[] = {"", "[N]", "[K,N]", "[A,B,C,D,E,F,G,H]"};
    struct vyre_shape shape = {0};
    if (!pattern || one_in(r, 50))
        pattern = ANY_OF(r, others);
    for (; *pattern; pattern++)
        if (*pattern == '[' || *pattern == ',')
            shape.dims[shape.rank++] = lengths[pattern[1] % 32];
    return shape;
}

static vyre_status try_odd_call(const struct vyre_op *op, struct random *r,
                                struct vyre_error *error) {
    static const int64_t extremes[] = {0, 1, 1, 1, 2, 2, 8, 65536, VYRE_MAX_ELEMENTS};
    static const char *const texts[] = {"0",
                                        "1",
                                        "1",
                                        "-1",
                                        "2",
                                        "1,2",
                                        "",
                                        "true",
                                        "nan",
                                        "u8",
                                        "2147483647",
                                        "-9223372036854775808",
                                        "18446744073709551615,3"};
    int64_t lengths[32];
    for (size_t i = 0; i < VYRE_LEN(lengths); i++)
        lengths[i] = ANY_OF(r, extremes);

    struct vyre_shape shapes[VYRE_OP_MAX_INPUTS];
    struct vyre_operand inputs[VYRE_OP_MAX_INPUTS];
    const struct vyre_op_input *input;
    size_t input_count = 0, setting_count = 0;
    for (; (input = vyre_op_input(op, input_count)); input_count++) {
        shapes[input_count] = odd_shape(input->shape, lengths, r);
        bool left_out = input->optional && one_in(r, 2);
        inputs[input_count] =
            (struct vyre_operand){left_out ? VYRE_VOID : input->usual, &shapes[input_count]};
    }
    struct vyre_setting settings[VYRE_OP_MAX_ATTRIBUTES];
    const struct vyre_op_attribute *attribute;
    for (size_t i = 0; (attribute = vyre_op_attribute(op, i)); i++)
        if (!attribute->fallback || one_in(r, 3))
            settings[setting_count++] =
                (struct vyre_setting){.name = attribute->name, .text = ANY_OF(r, texts)};

    vyre_program *program;
    vyre_status status =
        vyre_op_program(op->name, inputs, input_count, settings, setting_count, &program, error);
    vyre_program_destroy(program);
    return status;
}

START_TEST(extreme_calls_are_built_or_blamed_on_the_caller) {
    const struct vyre_op *op;
    for (size_t i = 0; (op = vyre_op_at(i)); i++) {
        for (unsigned seed = 0; seed < 500; seed++) {
            struct vyre_error error = {0};
            vyre_status status = try_odd_call(op, &(struct random){seed}, &error);
            // The inputs have their usual types, so only a dtype can disagree with them.
            bool bad_dtype = status == VYRE_E_TYPE && strcmp(op->name, "bitcast") == 0;
            if (status && status != VYRE_E_SHAPE && status != VYRE_E_ARGUMENT &&
                status != VYRE_E_LIMIT && !bad_dtype)
                ck_abort_msg("%s, seed %u: %s", op->name, seed, error.cause);
        }
    }
}
END_TEST

START_TEST(a_program_takes_what_changes_as_scalars) {
    struct vyre_operand inputs[] = {F32(1), F32(1), F32(1)};
    struct vyre_setting lr = {.name = "lr", .number = 0.25};
    vyre_program *program;
    ck_assert_ok(vyre_op_program("muon_update", inputs, 3, &lr, 1, &program, &error));
    const char *names[] = {"params", "grads", "momentum_buf", "lr", "momentum", "output"};
    ck_assert_uint_eq(vyre_program_param_count(program), VYRE_LEN(names));
    for (size_t i = 0; i < VYRE_LEN(names); i++)
        ck_assert_str_eq(vyre_program_param(program, i)->name, names[i]);
    ck_assert_int_eq(vyre_program_param(program, 2)->access, VYRE_INOUT);
    ck_assert(vyre_program_param(program, 3)->fallback == vyre_cell_from_double(VYRE_F32, 0.25));
    ck_assert(!vyre_program_param(program, 4)->has_default);

    float params = 1, grads = 0.1F, state = 0, output = 0;
    RUN(NULL, program, {.data = &params}, {.data = &grads}, {.data = &state},
        {.scalar = vyre_cell_from_double(VYRE_F32, 0.02)},
        {.scalar = vyre_cell_from_double(VYRE_F32, 0.95)}, {.data = &output});
    ck_assert_close(output, 0.9961);
    ck_assert_close(state, 0.1);
}
END_TEST

START_TEST(ops_compose_with_literals_lists_and_computed_settings) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "composed");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_F32, VYRE_SHAPE(4));
    vyre_value most = vyre_param_scalar(b, "most", VYRE_F32, NULL), top[3];
    x = vyre_apply(b, "sub", (vyre_value[]){vyre_int(b, 10), x}, 2, NULL, 0, NULL, 0);
    x = vyre_apply(b, "clamp", &x, 1, &(struct vyre_setting){.name = "max", .value = most}, 1, NULL,
                   0);
    struct vyre_setting shape = {.name = "shape", .list = (int64_t[]){2, -1}, .list_length = 2};
    x = vyre_apply(b, "reshape", &x, 1, &shape, 1, NULL, 0);
    vyre_apply(b, "topk", &x, 1, &(struct vyre_setting){.name = "k", .value = vyre_int(b, 1)}, 1,
               top, 3);
    ck_assert_uint_eq(top[2], VYRE_NO_VALUE);
    vyre_output(b, "values", top[0]);
    vyre_output(b, "indices", top[1]);

    float given[] = {1, 5, 8, 7}, values[2] = {0};
    int64_t indices[2] = {0};
    RUN(NULL, built(b), {.data = given}, {.scalar = vyre_cell_from_double(VYRE_F32, 6)},
        {.data = values}, {.data = indices});
    ck_assert(values[0] == 6 && values[1] == 3 && indices[0] == 0 && indices[1] == 1);
}
END_TEST

START_TEST(only_a_run_time_attribute_may_be_computed) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "computed");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_F32, VYRE_SHAPE(4));
    struct vyre_setting k = {.name = "k", .value = vyre_param_scalar(b, "k", VYRE_I32, NULL)};
    ck_assert_uint_eq(vyre_apply(b, "topk", &x, 1, &k, 1, NULL, 0), VYRE_NO_VALUE);
    ck_assert_str_eq(vyre_builder_error(b)->cause, "topk: k cannot be computed at run time");
    vyre_builder_destroy(b);
}
END_TEST

START_TEST(an_elementwise_op_works_in_a_kernel) {
    vyre_builder *b = vyre_builder_create(VYRE_KERNEL, "in_place");
    vyre_value buffer = vyre_param_buffer(b, "x", VYRE_INOUT, VYRE_F32, VYRE_SHAPE(1));
    vyre_value i = vyre_global_id(b, 0), x = vyre_load(b, buffer, i);
    vyre_store(b, buffer, i, vyre_apply(b, "silu", &x, 1, NULL, 0, NULL, 0));
    float value = 2;
    RUN(NULL, built(b), {.data = &value});
    ck_assert_close(value, 2 / (1 + exp(-2)));
}
END_TEST

static vyre_value scaled_cosine(vyre_builder *b, vyre_value input, void *scale) {
    return vyre_mul(b, vyre_cos(b, input), vyre_float(b, *(double *)scale));
}

START_TEST(a_unary_backward_program_declares_exact_lengths) {
    double scale = 3;
    vyre_program *program = NULL;
    for (int64_t n = 2048; n >= 0; n--) {
        ck_assert_ok(
            vyre_unary_backward_program("f", VYRE_F32, n, scaled_cosine, &scale, &program, &error));
        bool exact = vyre_program_param_count(program) == 3;
        for (size_t i = 0; exact && i < 3; i++)
            exact = vyre_shape_equal(vyre_program_param(program, i)->shape, VYRE_SHAPE(n));
        ck_assert(exact && vyre_program_param(program, 2)->access == VYRE_OUT);
        vyre_program_destroy(program);
    }

    float input[] = {0, 1}, grad_out[] = {2, 5}, grad_in[2] = {0};
    ck_assert_ok(
        vyre_unary_backward_program("f", VYRE_F32, 2, scaled_cosine, &scale, &program, &error));
    RUN(NULL, program, {.data = input}, {.data = grad_out}, {.data = grad_in});
    ck_assert_close(grad_in[0], 6);
    ck_assert_close(grad_in[1], 15 * cos(1));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("registry");
    TCase *tests = tcase_create("registry");
    tcase_add_test(tests, every_op_is_described_and_fits_the_limits);
    tcase_add_test(tests, a_misspelt_name_gets_a_hint);
    tcase_add_test(tests, a_signature_is_one_line_cut_to_fit);
    tcase_add_loop_test(tests, a_bad_call_is_refused_by_name, 0, VYRE_LEN(refusals));
    tcase_add_test(tests, extreme_calls_are_built_or_blamed_on_the_caller);
    tcase_add_test(tests, a_program_takes_what_changes_as_scalars);
    tcase_add_test(tests, ops_compose_with_literals_lists_and_computed_settings);
    tcase_add_test(tests, only_a_run_time_attribute_may_be_computed);
    tcase_add_test(tests, an_elementwise_op_works_in_a_kernel);
    tcase_add_test(tests, a_unary_backward_program_declares_exact_lengths);
    suite_add_tcase(suite, tests);
    return suite;
}
