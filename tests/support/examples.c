// Reads the examples in the registry of ops.
#include "tests/support/examples.h"

#include "ops/define.h"

#include <stdio.h>
#include <string.h>

const char *example_value(const char *words, const char *name) {
    for (const char *at = words; at; at = strchr(at + 1, ' ')) {
        const char *word = at + (*at == ' ');
        if (strncmp(word, name, strlen(name)) == 0 && word[strlen(name)] == '=')
            return word + strlen(name) + 1;
    }
    return NULL;
}

struct vyre_shape example_shape(const char *array) {
    struct vyre_shape shape = {.rank = (int)strspn(array, "[")};
    int depth = 0;
    for (const char *c = array; *c && *c != ' '; c++) {
        depth += (*c == '[') - (*c == ']');
        if (depth)
            shape.dims[depth - 1] = *c == '[' ? 1 : shape.dims[depth - 1] + (*c == ',');
    }
    return shape;
}

vyre_status example_program(const struct vyre_op *op, vyre_program **out,
                            struct vyre_error *error) {
    struct vyre_shape shapes[VYRE_OP_MAX_INPUTS];
    struct vyre_operand operands[VYRE_OP_MAX_INPUTS] = {0};
    size_t input_count = 0, setting_count = 0;
    for (const struct vyre_op_input *input; (input = vyre_op_input(op, input_count));
         input_count++) {
        const char *value = example_value(op->example, input->name);
        if (!value)
            continue;
        shapes[input_count] = example_shape(value);
        operands[input_count] = (struct vyre_operand){input->usual, &shapes[input_count]};
    }

    char texts[VYRE_OP_MAX_ATTRIBUTES][128];
    struct vyre_setting settings[VYRE_OP_MAX_ATTRIBUTES];
    const struct vyre_op_attribute *attribute;
    for (size_t i = 0; (attribute = vyre_op_attribute(op, i)); i++) {
        const char *value = example_value(op->example, attribute->name);
        if (!value)
            continue;
        snprintf(texts[i], sizeof texts[i], "%.*s", (int)strcspn(value, " "), value);
        settings[setting_count++] = (struct vyre_setting){attribute->name, texts[i]};
    }
    return vyre_op_program(op->name, operands, input_count, settings, setting_count, out, error);
}
