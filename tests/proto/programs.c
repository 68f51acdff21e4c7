// Programs survive the wire, and damaged ones are refused.
#include "ir/base/math.h"
#include "proto/pool.h"
#include "proto/program.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <string.h>
#include <vyre/builder.h>
#include <vyre/ops.h>
#include <vyre/text.h>

static const char *const texts[] = {
    "kernel k(x: in f32[300], y: out f32[300], factor: f32 = 2.5, n: u32) threads(300) group(32) "
    "{\n"
    "    shared tile: f32[32]\n"
    "    tile[local_id.x] = x[global_id.x]\n"
    "    barrier()\n"
    "    var total = 0.0\n"
    "    for i in 0..n { if i > 7 { break } else { total += tile[i] } }\n"
    "    y[global_id.x] = group_max(total) * factor\n"
    "}",
    "block b(x: in i64[64], y: out i64[64]) groups(4) {\n"
    "    store(y, group_id.x * 16, 16, 1, load(x, group_id.x * 16, 16, 1) - 9000000000)\n"
    "}",
    "tensor t(x: in f32[4, 6], w: in f32[6, 3], y: out f32[4, 3], top: out i64[4, 2]) {\n"
    "    y = softmax(x @ w, axis=1)\n"
    "    let values, indices = topk(x, k=2)\n"
    "    top = indices\n"
    "}",
    "kernel empty(y: out f32[0]) { }",
    "kernel bump(n: inout u32[]) group(1) { n[0] += 1 }\n"
    "tensor count(n: inout u32[]) { n = bump(n); repeat_if(n < 4) }\n"
    "tensor t(x: in u32[], y: out u32[]) { y = count(bump(x)) }",
};

static vyre_program *parse(const char *text) {
    vyre_program *program;
    struct vyre_error error;
    ck_assert_msg(!vyre_parse(text, strlen(text), NULL, 0, &program, &error), "%s", error.cause);
    return program;
}

// A tensor program that calls a kernel, leaving one scalar to its default.
static vyre_program *build_caller(void) {
    vyre_program *callee = parse(texts[0]), *program;
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "caller");
    vyre_value arguments[] = {vyre_param_buffer(b, "x", VYRE_IN, VYRE_F32, VYRE_SHAPE(300)),
                              VYRE_NO_VALUE, VYRE_NO_VALUE, vyre_const(b, VYRE_U32, 3)};
    vyre_output(b, "y", vyre_result(b, vyre_call(b, callee, arguments), 1));
    ck_assert_int_eq(vyre_builder_finish(b, &program, NULL), VYRE_OK);
    vyre_program_destroy(callee);
    return program;
}

static ProtobufCBinaryData encode_sample(size_t number, char **text) {
    vyre_program *program = number < VYRE_LEN(texts) ? parse(texts[number]) : build_caller();
    ProtobufCBinaryData bytes;
    ck_assert_int_eq(vyre_program_encode(program, &bytes, NULL), VYRE_OK);
    if (text)
        ck_assert_int_eq(vyre_print(program, text, NULL), VYRE_OK);
    vyre_program_destroy(program);
    return bytes;
}

START_TEST(a_program_comes_back_the_same) {
    char *before, *after;
    ProtobufCBinaryData bytes = encode_sample((size_t)_i, &before), again;
    vyre_program *program;
    struct vyre_error error;
    ck_assert_msg(!vyre_program_decode(bytes.data, bytes.len, &program, &error), "%s", error.cause);
    ck_assert_int_eq(vyre_print(program, &after, NULL), VYRE_OK);
    ck_assert(strcmp(before, after) == 0);
    ck_assert_int_eq(vyre_program_encode(program, &again, NULL), VYRE_OK);
    ck_assert_uint_eq(again.len, bytes.len); // Labels and names came too.
    vyre_program_destroy(program);
    free(before);
    free(after);
    free(bytes.data);
    free(again.data);
}
END_TEST

static bool decodes(const uint8_t *bytes, size_t size) {
    vyre_program *program = NULL;
    struct vyre_error error = {0};
    vyre_status status = vyre_program_decode(bytes, size, &program, &error);
    if (status ? error.code != status || !*error.cause || !*error.fix : !program)
        ck_abort_msg("neither a program nor a whole error");
    vyre_program_destroy(program);
    return !status;
}

START_TEST(damage_gives_a_valid_program_or_an_error) {
    ProtobufCBinaryData bytes = encode_sample((size_t)_i, NULL);
    size_t refused = 0;
    for (size_t at = 0; at < bytes.len; at++) {
        refused += !decodes(bytes.data, at);
        for (int bit = 0; bit < 8; bit++) {
            bytes.data[at] ^= 1 << bit;
            refused += !decodes(bytes.data, bytes.len);
            bytes.data[at] ^= 1 << bit;
        }
    }
    ck_assert_uint_gt(refused, bytes.len);
    free(bytes.data);
}
END_TEST

START_TEST(a_number_that_does_not_exist_is_named) {
    ProtobufCBinaryData bytes = encode_sample(0, NULL), damaged;
    Vyre__Program *message = vyre__program__unpack(NULL, bytes.len, bytes.data);
    Vyre__Body *body = message->bodies[0];
    const struct {
        uint32_t *field, value;
        const char *named;
    } cases[] = {
        {&body->ops[2], 63, "Body.ops[2] is 63"},
        {&body->ops[2], 192, "Body.ops[2] is 192"}, // The compiler's own.
        {&body->ops[2], 65536 + VYRE_OP_CONST, "Body.ops[2]"},
        {&body->types[0], 99, "Body.types[0] is 99"},
        {&body->labels[1], 9999, "Body.labels[1]"},
        {&body->level, 7, "Body.level is 7"},
        {&body->operands[0], 5000, "Body.operands"},
        {&body->operand_counts[0], UINT32_MAX, "Body.operand_counts"},
        {&body->attribute_counts[0], 77, "Body.attribute_counts"},
        {&body->names[0]->instruction, 0, "Body.names[0]"},
    };
    for (size_t i = 0; i < VYRE_LEN(cases); i++) {
        uint32_t was = *cases[i].field;
        *cases[i].field = cases[i].value;
        ck_assert(vyre_pack(&message->base, &damaged));
        vyre_program *program;
        struct vyre_error error;
        ck_assert_int_eq(vyre_program_decode(damaged.data, damaged.len, &program, &error),
                         VYRE_E_PROTOCOL);
        ck_assert_msg(strstr(error.cause, cases[i].named), "%s", error.cause);
        free(damaged.data);
        *cases[i].field = was;
    }
    vyre__program__free_unpacked(message, NULL);
    free(bytes.data);
}
END_TEST

START_TEST(a_long_program_is_compact) {
    enum { STEPS = 100000 };
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "long");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_F32, VYRE_SHAPE(8));
    for (int i = 0; i < STEPS; i++)
        x = vyre_mul(b, x, x);
    vyre_output(b, "y", x);
    vyre_program *program;
    ProtobufCBinaryData bytes;
    ck_assert_int_eq(vyre_builder_finish(b, &program, NULL), VYRE_OK);
    ck_assert_int_eq(vyre_program_encode(program, &bytes, NULL), VYRE_OK);
    ck_assert_uint_lt(bytes.len, 8 * STEPS);
    ck_assert(decodes(bytes.data, bytes.len));
    vyre_program_destroy(program);
    free(bytes.data);
}
END_TEST

START_TEST(a_message_cannot_swell_without_limit) {
    enum { SIZE = 1 << 20 };
    uint8_t *bytes = malloc(SIZE);
    for (size_t at = 0; at < SIZE; at += 2)
        memcpy(bytes + at, (uint8_t[]){0x0a, 0}, 2); // An empty Body, which unpacks to 200 bytes.
    struct vyre_pool pool = {0};
    ck_assert_ptr_null(vyre_pool_unpack(&pool, &vyre__program__descriptor, bytes, SIZE));
    ck_assert_uint_le(pool.overflow.total, 70 * SIZE);
    vyre_pool_reset(&pool);
    free(bytes);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("programs on the wire");
    TCase *tests = tcase_create("all");
    int samples = VYRE_LEN(texts) + 1;
    tcase_add_loop_test(tests, a_program_comes_back_the_same, 0, samples);
    tcase_add_loop_test(tests, damage_gives_a_valid_program_or_an_error, 0, samples);
    tcase_add_test(tests, a_number_that_does_not_exist_is_named);
    tcase_add_test(tests, a_long_program_is_compact);
    tcase_add_test(tests, a_message_cannot_swell_without_limit);
    suite_add_tcase(suite, tests);
    return suite;
}
