// A builder's state, which the validator and the compiler share.
#pragma once

#include "ir/base/map.h"
#include "ir/program.h"
#include "ir/shape.h"

// The compiler nests its own constructs around a program's.
enum { VYRE_MAX_DEPTH = VYRE_MAX_NESTING + 8 };

// A literal is not an instruction. Its value is its index in the builder's list, with this bit set.
#define VYRE_LITERAL_BIT (UINT32_C(1) << 31)

struct vyre_literal {
    vyre_type type; // The type that it has with no context.
    vyre_cell cell;
};

// Where an instruction was made: under `depth` constructs, the innermost opened by `opener`.
struct vyre_scope {
    uint32_t depth;
    vyre_value opener;
};

struct vyre_builder {
    struct vyre_error error;
    bool is_compiler; // It may use the internal operations, and exceed the limits on size.
    // If set, this is called for each operation, with its literals settled. It appends whatever it
    // likes instead, and returns the value.
    vyre_value (*filter)(vyre_builder *b, const struct vyre_operation *operation);
    void *filter_state;

    struct vyre_arena arena;   // The finished program takes this over.
    struct vyre_arena scratch; // This is freed with the builder.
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

static inline bool vyre_failed(const vyre_builder *b) {
    return !b || b->error.code != VYRE_OK;
}

// Records that memory ran out. Gives VYRE_NO_VALUE.
vyre_value vyre_exhausted(vyre_builder *b);

// The number of a label, which is added if it is new.
uint32_t vyre_number_label(vyre_builder *b, struct vyre_label label);

// "'x' (f32[2, 3])", or "f32[2, 3]" for a value with no name.
struct vyre_phrase vyre_describe(const vyre_builder *b, vyre_value x);

// Whether x may be used here: it was not made inside a construct that has ended.
bool vyre_in_scope(const vyre_builder *b, vyre_value x);

// An instruction made so far, or an empty one if x is a literal. The pointer is valid until the
// next instruction is added. The arrays that the instruction points to last as long as the builder.
const struct vyre_instr *vyre_instr_of(const vyre_builder *b, vyre_value x);
uint32_t vyre_instr_count(const vyre_builder *b);
struct vyre_label vyre_label_of(const vyre_builder *b, vyre_value x);

// NULL if x is not a literal of this builder.
const struct vyre_literal *vyre_literal_of(const vyre_builder *b, vyre_value x);
