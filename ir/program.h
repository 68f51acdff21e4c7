// What a program is made of: a table of bodies, each a flat array of instructions.
#pragma once

#include "ir/base/arena.h"
#include "ir/op_table.h"

#include <vyre/builder.h>

static inline bool vyre_is_written(int64_t access) {
    return access == VYRE_OUT || access == VYRE_INOUT;
}

struct vyre_instr {
    uint16_t op;
    vyre_type type; // Of the result, or of the elements of memory. VYRE_VOID if it has none.
    uint32_t label; // Into the program's labels.
    uint16_t arg_count, attr_count;
    const vyre_value *args; // Earlier instructions. Only a CALL may have VYRE_NO_VALUE.
    const int64_t *attrs;
    const struct vyre_shape *shape; // Never NULL. Memory has its declared shape.
    const char *name;               // Or NULL.
};

struct vyre_body {
    const char *name;
    vyre_level level;
    uint32_t group[3];  // Threads in a kernel's group; otherwise ones.
    uint32_t groups[3]; // In the launch of a kernel or block; otherwise ones.

    struct vyre_instr *instrs; // The first is a placeholder, which VYRE_NO_VALUE names.
    uint32_t count;
    // How deep its calls of tensor bodies nest, and how many instructions those bodies have in all.
    uint32_t call_depth, called_count;
    bool has_checks; // It or a body that it calls has a CHECK.

    // In order of declaration, derived from the BUFFER and SCALAR instructions.
    struct vyre_param *params;
    vyre_value *param_values;
    uint32_t param_count;
};

// The product of a body's `group` or `groups`.
static inline uint32_t vyre_volume(const uint32_t sizes[3]) {
    return sizes[0] * sizes[1] * sizes[2];
}

struct vyre_program {
    struct vyre_arena arena;  // Holds everything here.
    struct vyre_body *bodies; // Each may call those before it. The last is the entry.
    uint32_t body_count;
    struct vyre_label *labels; // The first is empty.
    uint32_t label_count;
};

static inline const struct vyre_body *vyre_entry(const vyre_program *program) {
    return &program->bodies[program->body_count - 1];
}

// One body and those that it may call, borrowed from `program`.
static inline vyre_program vyre_subprogram(const vyre_program *program, int64_t body) {
    return (vyre_program){.bodies = program->bodies,
                          .body_count = (uint32_t)body + 1,
                          .labels = program->labels,
                          .label_count = program->label_count};
}

// These return false if memory ran out. A copied body keeps its label numbers.
bool vyre_body_copy(struct vyre_arena *arena, const struct vyre_body *from, struct vyre_body *to);
bool vyre_body_list_params(struct vyre_arena *arena, struct vyre_body *body);
