// Compares what each golden/NAME.vyre prints as, or its error, with NAME.expected.
//
// Lines of "# ---" divide a file into cases. VYRE_UPDATE_GOLDEN=1 rewrites what is expected.
#include "ir/base/string.h"
#include "tests/property/sample.h"
#include "tests/text/check_text.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIVIDER "# ---\n"

static void run_case(const char *text, size_t length, unsigned lines_before,
                     struct vyre_string *out) {
    vyre_program *program;
    struct vyre_error error;
    if (parse_text(text, length, &program, &error)) {
        char message[1024];
        error.line += error.line ? lines_before : 0;
        vyre_append(out, "%s\n", vyre_error_format(&error, "input", message, sizeof message));
        return;
    }
    char *printed;
    ck_assert_int_eq(vyre_print(program, &printed, NULL), VYRE_OK);
    vyre_append(out, "%s", printed);
    check_round_trip(program);
    free(printed);
    vyre_program_destroy(program);
}

static char *run_cases(const char *text) {
    struct vyre_string out = {0};
    unsigned lines = 0;
    for (const char *at = text; *at;) {
        const char *divider = strstr(at + 1, DIVIDER), *end = divider ? divider : at + strlen(at);
        run_case(at, (size_t)(end - at), lines, &out);
        for (; at < end; at++)
            lines += *at == '\n';
    }
    return vyre_string_take(&out);
}

static void check_file(const char *path) {
    char expected_path[4096];
    snprintf(expected_path, sizeof expected_path, "%.*s.expected", (int)(strrchr(path, '.') - path),
             path);
    char *text = read_text(path), *got = run_cases(text);
    if (getenv("VYRE_UPDATE_GOLDEN")) {
        FILE *file = fopen(expected_path, "w");
        ck_assert(file && fputs(got, file) >= 0 && fclose(file) == 0);
    }
    char *expected = read_text(expected_path);
    size_t same = 0;
    while (got[same] && got[same] == expected[same])
        same++;
    ck_assert_msg(got[same] == expected[same], "%s gives '%.200s' where '%.200s' is expected", path,
                  got + same, expected + same);
    free(text);
    free(got);
    free(expected);
}

static void for_each_file(const char *pattern, void (*check)(const char *path)) {
    glob_t found;
    ck_assert_int_eq(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        check(found.gl_pathv[i]);
    globfree(&found);
}

START_TEST(golden_files) {
    for_each_file(VYRE_SOURCE_DIR "/tests/text/golden/*.vyre", check_file);
}

static void check_example(const char *path) {
    char *text = read_text(path);
    vyre_program *program = must_parse(text);
    check_round_trip(program);
    vyre_program_destroy(program);
    free(text);
}

START_TEST(examples_print_and_parse_again) {
    for_each_file(VYRE_SOURCE_DIR "/examples/programs/*.vyre", check_example);
}

START_TEST(random_programs_print_and_parse_again) {
    for (uint64_t seed = 1; seed <= 40; seed++) {
        struct sample sample = sample_create((struct recipe){.level = _i, .steps = 30}, seed);
        check_round_trip(sample.host.program);
        host_destroy(&sample.host);
    }
}

// Whatever a slip of one character leaves is a program, or an error with a place and a fix.
static void check_slips(const char *path) {
    static const char slips[] = " ()[]{},.=-1a\n`";
    char *text = read_text(path);
    size_t length = strlen(text);
    for (size_t i = 0; i < 3 * length; i++) {
        char kept = text[i / 3];
        vyre_program *program;
        struct vyre_error error = {0};
        text[i / 3] = slips[i * 7 % strlen(slips)];
        if (parse_text(text, length, &program, &error) && (!error.line || !error.fix[0]))
            ck_abort_msg("%s, changed at %zu: %s", path, i / 3, error.cause);
        vyre_program_destroy(program);
        text[i / 3] = kept;
    }
    free(text);
}

START_TEST(slips_are_survived) {
    for_each_file(VYRE_SOURCE_DIR "/tests/text/golden/*_level.vyre", check_slips);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("text: golden");
    TCase *cases = tcase_create("golden");
    tcase_add_test(cases, golden_files);
    tcase_add_test(cases, examples_print_and_parse_again);
    tcase_add_loop_test(cases, random_programs_print_and_parse_again, VYRE_KERNEL, VYRE_TENSOR + 1);
    tcase_add_test(cases, slips_are_survived);
    suite_add_tcase(suite, cases);
    return suite;
}
