// Lists, finds and describes the ops.
#include "ops/registry/registry.h"

#include "ir/base/fail.h"
#include "ir/base/nearest.h"

#include <stdio.h>
#include <string.h>

#define AS_TABLE(name) vyre_##name##_ops,
static const struct vyre_definition *const tables[] = {VYRE_OP_TABLES(AS_TABLE)};

const struct vyre_op *vyre_op_at(size_t index) {
    for (size_t t = 0; t < VYRE_LEN(tables); t++)
        for (const struct vyre_definition *d = tables[t]; d->op.name; d++)
            if (index-- == 0)
                return &d->op;
    return NULL;
}

const struct vyre_op_input *vyre_op_input(const struct vyre_op *op, size_t index) {
    const struct vyre_op_input *input = op ? vyre_definition_of(op)->inputs : NULL;
    for (; input && input->name; input++)
        if (index-- == 0)
            return input;
    return NULL;
}

const struct vyre_op_attribute *vyre_op_attribute(const struct vyre_op *op, size_t index) {
    const struct vyre_op_attribute *attribute = op ? vyre_definition_of(op)->attributes : NULL;
    for (; attribute && attribute->name; attribute++)
        if (index-- == 0)
            return attribute;
    return NULL;
}

const char *vyre_op_output(const struct vyre_op *op, size_t index) {
    static const char *const just_y[] = {"y", NULL};
    if (!op)
        return NULL;
    const struct vyre_definition *d = vyre_definition_of(op);
    for (const char *const *name = d->outputs ? d->outputs : just_y; *name; name++)
        if (index-- == 0)
            return *name;
    for (const struct vyre_op_input *input = d->inputs; input && input->name; input++)
        if (input->inout && index-- == 0)
            return input->name;
    return NULL;
}

enum { LONGEST_HINT = 40 };

static void fail_with_hint(const char *name, struct vyre_error *error) {
    struct vyre_nearest nearest = {.wanted = name};
    const struct vyre_op *op;
    for (size_t i = 0; (op = vyre_op_at(i)); i++)
        vyre_nearest_offer(&nearest, op->name);
    char fix[sizeof error->fix] = "`vyre-client ops` lists the ops.";
    if (nearest.distance <= (strnlen(name, LONGEST_HINT) + 2) / 3)
        snprintf(fix, sizeof fix, "Did you mean %s? `vyre-client ops` lists the ops.",
                 nearest.best);
    vyre_fail(error, VYRE_E_NOT_FOUND, fix, "there is no op named '%s'", name);
}

const struct vyre_op *vyre_op_find(const char *name, struct vyre_error *error) {
    name = name ? name : "";
    for (size_t t = 0; t < VYRE_LEN(tables); t++)
        for (const struct vyre_definition *d = tables[t]; d->op.name; d++)
            if (d->op.name[0] == name[0] && !strcmp(d->op.name, name))
                return &d->op;
    if (error)
        fail_with_hint(name, error);
    return NULL;
}

const char *vyre_type_set_name(uint32_t types) {
    switch (types) {
    case TYPES_FLOAT:
        return "float";
    case TYPES_INT:
        return "int";
    case TYPES_INDEX:
        return "index";
    case TYPES_NUMBER:
        return "number";
    case TYPES_LOGICAL:
        return "bool or int";
    case TYPES_FLOAT_OR_BOOL:
        return "bool or float";
    case TYPES_ANY:
        return "any";
    default:
        return vyre_type_name((vyre_type)__builtin_ctz(types));
    }
}

static void append_parameters(struct vyre_string *line, const struct vyre_op *op) {
    const char *comma = "";
    const struct vyre_op_input *input;
    for (size_t i = 0; (input = vyre_op_input(op, i)); i++, comma = ", ")
        vyre_append(line, "%s%s%s: %s%s%s", comma, input->name, input->optional ? "?" : "",
                    input->inout ? "inout " : "", vyre_type_set_name(input->types),
                    input->shape ? input->shape : "");

    const struct vyre_op_attribute *attribute;
    for (size_t i = 0; (attribute = vyre_op_attribute(op, i)); i++, comma = ", ") {
        const char *fallback = attribute->fallback ? attribute->fallback : "...";
        vyre_append(line, attribute->derived ? "%s%s=<%s>" : "%s%s=%s", comma, attribute->name,
                    fallback);
    }
}

char *vyre_op_signature(const struct vyre_op *op, char *text, size_t size) {
    struct vyre_string line = {0};
    vyre_append(&line, "%s(", op->name);
    append_parameters(&line, op);
    const char *output;
    for (size_t i = 0; (output = vyre_op_output(op, i)); i++)
        vyre_append(&line, "%s%s", i ? ", " : ") -> ", output);
    snprintf(text, size, "%s", line.failed ? op->name : line.text);
    vyre_string_free(&line);
    return text;
}
