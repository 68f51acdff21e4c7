// Sizes, signatures, text as editors save it, awkward names, and the limits.
#include "ir/base/math.h"
#include "ir/base/string.h"
#include "ir/program.h"
#include "tests/text/check_text.h"

#include <stdlib.h>
#include <string.h>

static const char pairs[] =
    "kernel pairs(x: in f32[R, C], y: out f32[R, 2 * C], k: f32 = 1 / C) {\n"
    "    for i in 0..TURNS { y[i] = k }\n"
    "}\n";

START_TEST(signature_needs_no_sizes) {
    vyre_signature *signature;
    ck_assert_int_eq(vyre_signature_read(pairs, strlen(pairs), &signature, NULL), VYRE_OK);
    ck_assert_str_eq(vyre_signature_name(signature), "pairs");
    const struct vyre_param *y = vyre_signature_param(signature, 1);
    ck_assert_str_eq(y->name, "y");
    ck_assert(y->access == VYRE_OUT && y->type == VYRE_F32 && y->shape->rank == 2);
    ck_assert(vyre_signature_param(signature, 2)->has_default);
    ck_assert_ptr_null(vyre_signature_param(signature, 3));
    ck_assert_str_eq(vyre_signature_size(signature, 1), "C");
    ck_assert_ptr_null(vyre_signature_size(signature, 2));
    ck_assert(vyre_signature_gives(signature, "y", "R"));
    ck_assert(!vyre_signature_gives(signature, "y", "C"));
    vyre_signature_destroy(signature);
}

START_TEST(sizes_come_from_shapes_and_names) {
    struct vyre_given given[] = {{"x", VYRE_SHAPE(3, 4), 0}, {"TURNS", NULL, 2}};
    vyre_program *program;
    ck_assert_int_eq(vyre_parse(pairs, strlen(pairs), given, 2, &program, NULL), VYRE_OK);
    ck_assert(vyre_shape_equal(vyre_program_param(program, 1)->shape, VYRE_SHAPE(3, 8)));
    ck_assert_double_eq(vyre_cell_to_double(VYRE_F32, vyre_program_param(program, 2)->fallback),
                        0.25);
    vyre_program_destroy(program);
}

START_TEST(sizes_that_do_not_fit_are_named) {
    const struct {
        struct vyre_given extra;
        const char *cause;
    } cases[] = {
        {{"C", NULL, 5}, "size C is 5 in 'C', but 4 in 'x'"},
        {{"y", VYRE_SHAPE(2, 8), 0}, "size R is 2 in 'y', but 3 in 'x'"},
        {{"y", VYRE_SHAPE(3, 9), 0},
         "'y' is declared as [3, 8], but its array has the shape [3, 9]"},
        {{"y", VYRE_SHAPE(24), 0}, "'y' is declared with 2 dimensions"},
        {{"Q", NULL, 1}, "no parameter or size named 'Q'"},
        {{"Q", NULL, -1}, "size Q cannot be -1"},
        {{"z", VYRE_SHAPE(1), 0}, "no buffer named 'z'"},
        {{"k", NULL, 1}, "'k' is a scalar"},
    };
    vyre_program *program;
    struct vyre_error error;
    for (size_t i = 0; i < VYRE_LEN(cases); i++) {
        struct vyre_given given[] = {
            {"x", VYRE_SHAPE(3, 4), 0}, {"TURNS", NULL, 2}, cases[i].extra};
        ck_assert_int_ne(vyre_parse(pairs, strlen(pairs), given, 3, &program, &error), VYRE_OK);
        ck_assert_msg(strstr(error.cause, cases[i].cause), "%s", error.cause);
        ck_assert_ptr_null(program);
    }
    ck_assert_int_eq(vyre_parse(pairs, strlen(pairs), NULL, 0, &program, &error), VYRE_E_ARGUMENT);
    ck_assert_str_eq(error.cause, "size R of 'pairs' has no value");
}

START_TEST(library_ops_need_the_library) {
    const char *text = "tensor t(x: in f32[4], y: out f32[4]) { y = softmax(x) }";
    vyre_program *program;
    ck_assert_int_eq(vyre_parse_ir(text, strlen(text), NULL, 0, &program, NULL), VYRE_E_NOT_FOUND);
    program = must_parse(text);
    struct vyre_label label = program->labels[vyre_entry(program)->instrs[3].label];
    ck_assert_str_eq(label.op, "softmax");
    ck_assert(label.line == 1 && label.column == 45);
    vyre_program_destroy(program);
}

static const struct {
    const char *start, *line_end, *space;
} savings[] = {{"\xef\xbb\xbf", "\n", " "},
               {"", "\r\n", "\t"},
               {"", "\r", " "},
               {"\n\n", " \n", "\xc2\xa0"},
               {"", " # caf\xe9\n", " "}};

static char *saved_as(int how, const char *text) {
    struct vyre_string saved = {0};
    vyre_append(&saved, "%s", savings[how].start);
    for (; *text; text++) {
        if (*text == '\n' || *text == ' ')
            vyre_append(&saved, "%s", *text == ' ' ? savings[how].space : savings[how].line_end);
        else
            vyre_append_bytes(&saved, text, 1);
    }
    return vyre_string_take(&saved);
}

START_TEST(any_editor_gives_the_same_program) {
    char *clean = read_text(VYRE_SOURCE_DIR "/examples/programs/softmax_barrier.vyre");
    char *saved = saved_as(_i, clean), *faulty = saved_as(_i, "kernel k() {\n\n  oops(\n}");
    vyre_program *a = must_parse(clean), *b = must_parse(saved);
    check_same_program(a, b);
    vyre_program_destroy(a);
    vyre_program_destroy(b);

    struct vyre_error error;
    ck_assert_int_eq(parse_text(faulty, strlen(faulty), &a, &error), VYRE_E_SYNTAX);
    ck_assert_uint_eq(error.line, savings[_i].start[0] == '\n' ? 6 : 4);
    free(clean);
    free(saved);
    free(faulty);
}

START_TEST(what_is_not_text_is_refused) {
    static const char utf16[] = "\xff\xfek\0e\0", nul[] = "kernel k() { \0 }";
    vyre_program *program;
    struct vyre_error error;
    ck_assert_int_eq(parse_text(utf16, sizeof utf16 - 1, &program, &error), VYRE_E_SYNTAX);
    ck_assert(strstr(error.fix, "UTF-8"));
    ck_assert_int_eq(parse_text(nul, sizeof nul - 1, &program, &error), VYRE_E_SYNTAX);
    ck_assert_uint_eq(error.column, 14);
    ck_assert_int_eq(parse_text(NULL, 0, &program, &error), VYRE_E_SYNTAX);
}

START_TEST(any_name_and_constant_can_be_printed) {
    static const char *const names[] = {"input.1",  "if",        "_",    "v1",
                                        "a`b\\x41", "new\nline", "\xff", "ir"};
    static const vyre_cell floats[] = {0x7fc00001, 0xffc00000, 0x80000000,
                                       1,          0x7f7fffff, 0x3dcccccd};
    vyre_builder *b = vyre_builder_create(VYRE_KERNEL, "exp");
    vyre_program *callee, *program;
    ck_assert_int_eq(vyre_builder_finish(b, &callee, NULL), VYRE_OK);

    b = vyre_builder_create(VYRE_TENSOR, "");
    for (size_t i = 0; i < VYRE_LEN(names); i++)
        vyre_name(b, vyre_exp(b, vyre_param_scalar(b, names[i], VYRE_F32, NULL)), names[i]);
    for (size_t i = 0; i < VYRE_LEN(floats); i++)
        vyre_const(b, VYRE_F32, floats[i]);
    vyre_const(b, VYRE_I64, (vyre_cell)INT64_MIN);
    vyre_call(b, callee, NULL);
    vyre_call(b, callee, NULL);
    vyre_output(b, "late", vyre_const(b, VYRE_U64, UINT64_MAX));
    ck_assert_int_eq(vyre_builder_finish(b, &program, NULL), VYRE_OK);
    check_round_trip(program);
    vyre_program_destroy(program);
    vyre_program_destroy(callee);
}

START_TEST(overlong_text_is_refused_unread) {
    vyre_program *program;
    ck_assert_int_eq(vyre_parse("", VYRE_MAX_TEXT_BYTES + 1, NULL, 0, &program, NULL),
                     VYRE_E_LIMIT);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("text: input");
    TCase *cases = tcase_create("input");
    tcase_add_test(cases, signature_needs_no_sizes);
    tcase_add_test(cases, sizes_come_from_shapes_and_names);
    tcase_add_test(cases, sizes_that_do_not_fit_are_named);
    tcase_add_test(cases, library_ops_need_the_library);
    tcase_add_loop_test(cases, any_editor_gives_the_same_program, 0, VYRE_LEN(savings));
    tcase_add_test(cases, what_is_not_text_is_refused);
    tcase_add_test(cases, any_name_and_constant_can_be_printed);
    tcase_add_test(cases, overlong_text_is_refused_unread);
    suite_add_tcase(suite, cases);
    return suite;
}
