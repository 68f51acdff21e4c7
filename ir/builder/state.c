// Keeps a builder's first error, labels and names, and answers questions about its values.
#include "ir/builder/state.h"

#include "ir/base/fail.h"

#include <stdio.h>
#include <string.h>

const struct vyre_error *vyre_builder_error(const vyre_builder *b) {
    static const struct vyre_error no_builder = {.code = VYRE_E_HOST_MEMORY,
                                                 .cause = "out of host memory",
                                                 .fix = "Free some memory, or split the work."};
    if (!b)
        return &no_builder;
    return b->error.code ? &b->error : NULL;
}

vyre_value vyre_refuse(vyre_builder *b, vyre_status code, const char *fix, const char *cause, ...) {
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    va_list arguments;
    va_start(arguments, cause);
    vyre_vfail(&b->error, code ? code : VYRE_E_PROGRAM, fix, cause, arguments);
    va_end(arguments);

    // An error inside a library op names that op, unless it begins with the name already.
    const char *op = b->label.op;
    size_t length = op ? strlen(op) : 0;
    if (op && (strncmp(b->error.cause, op, length) != 0 || !strchr(": ", b->error.cause[length])))
        vyre_fail(&b->error, b->error.code, fix, "%s: %s", op, b->error.cause);
    b->error.line = b->label.line;
    b->error.column = b->label.column;
    return VYRE_NO_VALUE;
}

vyre_value vyre_exhausted(vyre_builder *b) {
    if (!vyre_failed(b))
        vyre_out_of_memory(&b->error);
    return VYRE_NO_VALUE;
}

vyre_level vyre_level_of(const vyre_builder *b) {
    return b ? b->body.level : VYRE_TENSOR;
}

const struct vyre_instr *vyre_instr_of(const vyre_builder *b, vyre_value x) {
    static const struct vyre_instr none = {.shape = &vyre_single};
    return b && x < b->instrs.count ? &b->instrs.items[x] : &none;
}

uint32_t vyre_instr_count(const vyre_builder *b) {
    return b ? b->instrs.count : 0;
}

const struct vyre_shape *vyre_shape_of(const vyre_builder *b, vyre_value x) {
    return vyre_instr_of(b, x)->shape;
}

bool vyre_is_literal(vyre_value x) {
    return x & VYRE_LITERAL_BIT;
}

const struct vyre_literal *vyre_literal_of(const vyre_builder *b, vyre_value x) {
    bool exists = b && vyre_is_literal(x) && (x & ~VYRE_LITERAL_BIT) < b->literals.count;
    return exists ? &b->literals.items[x & ~VYRE_LITERAL_BIT] : NULL;
}

vyre_type vyre_type_of(const vyre_builder *b, vyre_value x) {
    const struct vyre_literal *literal = vyre_literal_of(b, x);
    return literal ? literal->type : vyre_instr_of(b, x)->type;
}

bool vyre_const_value(const vyre_builder *b, vyre_value x, vyre_cell *cell) {
    const struct vyre_literal *literal = vyre_literal_of(b, x);
    const struct vyre_instr *instr = vyre_instr_of(b, x);
    if (!literal && instr->op != VYRE_OP_CONST)
        return false;
    *cell = literal ? literal->cell : (vyre_cell)instr->attrs[0];
    return true;
}

bool vyre_in_scope(const vyre_builder *b, vyre_value x) {
    struct vyre_scope scope = b->scopes.items[x];
    return scope.depth <= b->depth && b->openers[scope.depth] == scope.opener;
}

// The start of a name, as much as the limit allows, in the program's memory; or NULL.
static const char *keep_name(vyre_builder *b, const char *name) {
    size_t length = strnlen(name, VYRE_MAX_NAME);
    char *copy = VYRE_NEW(&b->arena, char, length + 1);
    if (!copy)
        vyre_exhausted(b);
    return copy ? memcpy(copy, name, length) : NULL;
}

// The builder's one copy of an op's name, or NULL.
static const char *intern(vyre_builder *b, const char *op) {
    uint32_t *number = vyre_map_at(&b->op_names, &b->scratch, op, strnlen(op, VYRE_MAX_NAME));
    if (number && !*number && VYRE_PUSH(&b->scratch, &b->op_texts, keep_name(b, op)))
        *number = b->op_texts.count;
    if (number && *number)
        return b->op_texts.items[*number - 1];
    vyre_exhausted(b);
    return NULL;
}

struct vyre_label vyre_set_label(vyre_builder *b, struct vyre_label label) {
    if (vyre_failed(b))
        return (struct vyre_label){0};
    struct vyre_label old = b->label;
    label.op = label.op ? intern(b, label.op) : NULL;
    b->label = label;
    b->label_number = 0;
    return old;
}

uint32_t vyre_number_label(vyre_builder *b, struct vyre_label label) {
    if (!label.op && !label.line)
        return 0;
    label.op = label.op ? intern(b, label.op) : NULL;
    // A parser seldom returns to a place in its text, and a map of a million labels is slow. So
    // such a label is compared only with the last one.
    if (label.column) {
        const struct vyre_label *last = &b->labels.items[b->labels.count - 1];
        bool same =
            last->op == label.op && last->line == label.line && last->column == label.column;
        return same || VYRE_PUSH(&b->arena, &b->labels, label) ? b->labels.count - 1
                                                               : vyre_exhausted(b);
    }
    uint64_t key[] = {(uintptr_t)label.op, (uint64_t)label.line << 32 | label.column};
    uint32_t *number = vyre_map_at(&b->label_numbers, &b->scratch, key, sizeof key);
    if (number && !*number && VYRE_PUSH(&b->arena, &b->labels, label))
        *number = b->labels.count - 1;
    return number && *number ? *number : vyre_exhausted(b);
}

struct vyre_label vyre_label_of(const vyre_builder *b, vyre_value x) {
    return vyre_failed(b) ? (struct vyre_label){0} : b->labels.items[vyre_instr_of(b, x)->label];
}

vyre_value vyre_name(vyre_builder *b, vyre_value x, const char *name) {
    if (!vyre_failed(b) && name && x && x < b->instrs.count && !b->instrs.items[x].name)
        b->instrs.items[x].name = keep_name(b, name);
    return x;
}

struct vyre_phrase vyre_describe(const vyre_builder *b, vyre_value x) {
    const char *name = vyre_instr_of(b, x)->name;
    struct vyre_phrase type = vyre_shape_phrase(vyre_type_of(b, x), vyre_shape_of(b, x)), named;
    if (vyre_level_of(b) != VYRE_TENSOR && vyre_shape_of(b, x)->rank == 0)
        snprintf(type.text, sizeof type.text, "%s", vyre_type_name(vyre_type_of(b, x)));
    if (!name)
        return type;
    snprintf(named.text, sizeof named.text, "'%.48s' (%s)", name, type.text);
    return named;
}
