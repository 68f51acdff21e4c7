// A builder's state, which the files that check instructions share with the compiler.
#pragma once

#include "ir/base/map.h"
#include "ir/program.h"
#include "ir/shape.h"

// The compiler nests its own constructs around a program's.
enum { VYRE_MAX_DEPTH = VYRE_MAX_NESTING + 8 };

struct vyre_literal {
    vyre_type type; // Its own.
    vyre_cell cell;
};

// Where an instruction was made: under `depth` constructs, the innermost opened by `opener`.
struct vyre_scope {
    uint32_t depth;
    vyre_value opener;
};

struct vyre_builder {
    struct vyre_error error;
    bool is_compiler; // May use the internal operations, and pass the limits on size.
    // If set, it gets each operation first, with its literals settled, and appends what it likes.
    vyre_value (*filter)(vyre_builder *b, const struct vyre_operation *operation);
    void *filter_state;

    struct vyre_arena arena;   // Goes to the program.
    struct vyre_arena scratch; // Goes with the builder.
    struct vyre_body body;     // Its instructions are those below, once it is finished.
    VYRE_LIST(struct vyre_instr) instrs;
    VYRE_LIST(struct vyre_scope) scopes; // For each instruction.
    VYRE_LIST(struct vyre_literal) literals;
    VYRE_LIST(struct vyre_body) callees;
    uint32_t callee_instrs;

    VYRE_LIST(struct vyre_label) labels;
    struct vyre_map label_numbers, op_names, param_names;
    VYRE_LIST(const char *) op_texts;
    struct vyre_label label;
    uint32_t label_number; // Of `label`, or 0 until an instruction needs it.

    vyre_value openers[VYRE_MAX_DEPTH + 1]; // From 1 to `depth`.
    uint32_t depth;

    enum { VYRE_LAUNCH_IMPLIED, VYRE_LAUNCH_GROUPS, VYRE_LAUNCH_THREADS } launch_unit;
    int64_t launch[3];
    uint32_t buffer_count, scalar_count;
    uint64_t shared_bytes, array_bytes;
};

// The meter, which may be NULL, counts the builder's memory and then its program's.
vyre_builder *vyre_metered_builder(struct vyre_meter *meter, vyre_level level, const char *name);

static inline bool vyre_failed(const vyre_builder *b) {
    return !b || b->error.code != VYRE_OK;
}

// vyre_emit() for operands that are not literals, without the filter.
vyre_value vyre_emit_plain(vyre_builder *b, const struct vyre_operation *operation);

// Records that memory ran out. Gives VYRE_NO_VALUE.
vyre_value vyre_exhausted(vyre_builder *b);

// The number of a label, which is added if it is new.
uint32_t vyre_number_label(vyre_builder *b, struct vyre_label label);

// "'x' (f32[2, 3])", or "f32[2, 3]" for a value with no name.
struct vyre_phrase vyre_describe(const vyre_builder *b, vyre_value x);

// Whether x may be used here: it was not made inside a construct that has ended.
bool vyre_in_scope(const vyre_builder *b, vyre_value x);

// Sets the launch of a finished kernel or block.
bool vyre_settle_launch(vyre_builder *b);

// The type of the first that is no literal, or else one that holds them all.
vyre_type vyre_common_type(const vyre_builder *b, const vyre_value *xs, size_t count);

// A literal as a constant of the type that `model` has.
static inline vyre_value vyre_settle_like(vyre_builder *b, vyre_value x, vyre_value model) {
    return vyre_settle(b, x, vyre_type_of(b, model));
}

#define VYRE_VALUES(...)                     \
    .operands = (vyre_value[]){__VA_ARGS__}, \
    .operand_count = sizeof((vyre_value[]){__VA_ARGS__}) / sizeof(vyre_value)
#define VYRE_ATTRS(...)                     \
    .attributes = (int64_t[]){__VA_ARGS__}, \
    .attribute_count = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)

// VYRE_EMIT(b, .op = VYRE_OP_CONCAT, VYRE_VALUES(x, y), VYRE_ATTRS(axis))
#define VYRE_EMIT(b, ...) vyre_emit(b, &(struct vyre_operation){__VA_ARGS__})

// The operation that would make `instr` again.
static inline struct vyre_operation vyre_operation_of(const struct vyre_instr *instr) {
    return (struct vyre_operation){instr->op,    instr->type,       instr->args, instr->arg_count,
                                   instr->attrs, instr->attr_count, instr->name};
}

// Emits an operation whose attributes are `lead`, if that is not NULL, and then a shape.
vyre_value vyre_emit_shaped(vyre_builder *b, struct vyre_operation operation, const int64_t *lead,
                            const struct vyre_shape *shape);
