// fuzz-seeds FOLDER FILE...: writes first inputs in FOLDER/text and FOLDER/program, from each op's
// example, its gradient, and the text programs in the files.
#include "ir/base/string.h"
#include "ir/shape.h"
#include "proto/program.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/examples.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vyre/ops.h>

static void write_seed(const char *folder, const char *name, const char *text) {
    char path[PATH_MAX];
    vyre_program *program;
    if (parse_text(text, strlen(text), &program, NULL))
        return;
    snprintf(path, sizeof path, "%s/text/%s", folder, name);
    write_path(path, text, strlen(text));
    ProtobufCBinaryData bytes;
    MUST(vyre_program_encode(program, &bytes, &error));
    snprintf(path, sizeof path, "%s/program/%s", folder, name);
    write_path(path, bytes.data, bytes.len);
    free(bytes.data);
    vyre_program_destroy(program);
}

// Each result is summed, so that the program stays valid when a fuzzer changes its sizes.
static void write_op(const char *folder, const struct vyre_op *op, bool gradient) {
    struct vyre_string text = {0}, call = {0};
    vyre_append(&text, "tensor t(");
    const struct vyre_op_input *input;
    const char *value;
    for (size_t i = 0; (input = vyre_op_input(op, i)); i++) {
        if (!(value = example_value(op->example, input->name)))
            continue;
        struct vyre_shape shape = example_shape(value);
        vyre_append(&text, "%s: in %s, ", input->name,
                    vyre_shape_phrase(input->usual, &shape).text);
        vyre_append(&call, "%s%s", call.length ? ", " : "", input->name);
        if (input->optional)
            vyre_append(&call, "=%s", input->name);
    }
    const struct vyre_op_attribute *attribute;
    for (size_t i = 0; (attribute = vyre_op_attribute(op, i)); i++)
        if ((value = example_value(op->example, attribute->name)))
            vyre_append(&call, attribute->kind == VYRE_ATTRIBUTE_LIST ? "%s%s=[%.*s]" : "%s%s=%.*s",
                        call.length ? ", " : "", attribute->name, (int)strcspn(value, " "), value);

    vyre_append(&text, "total: out f32[]) {\nlet r0");
    for (size_t i = 1; vyre_op_output(op, i) && example_value(op->expected, vyre_op_output(op, i));
         i++)
        vyre_append(&text, ", _");
    vyre_append(&text, " = %s(%s)\nlet r1 = sum(f32(r0))\n", op->name,
                call.length ? call.text : "");
    if (gradient)
        vyre_append(&text, "total = sum(grad(r1, %s))\n}\n", vyre_op_input(op, 0)->name);
    else
        vyre_append(&text, "total = r1\n}\n");

    char name[128];
    snprintf(name, sizeof name, "%s%s", op->name, gradient ? "-gradient" : "");
    write_seed(folder, name, text.text);
    vyre_string_free(&text);
    vyre_string_free(&call);
}

int main(int argc, char **argv) {
    if (argc < 2)
        found("usage: fuzz-seeds FOLDER FILE...");
    for (size_t i = 0; vyre_op_at(i); i++) {
        write_op(argv[1], vyre_op_at(i), false);
        if (vyre_op_input(vyre_op_at(i), 0))
            write_op(argv[1], vyre_op_at(i), true);
    }
    for (int i = 2; i < argc; i++) {
        size_t size;
        char *text = read_path(argv[i], &size);
        write_seed(argv[1], basename(argv[i]), text);
        free(text);
    }
    return EXIT_SUCCESS;
}
