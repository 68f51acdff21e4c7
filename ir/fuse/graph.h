// A prepared tensor program, and what fusion decides about its values.
//
// A root is a value that some kernel is responsible for. Every other value is recomputed wherever
// it is read. A fusion is a set of roots, its members, that one kernel computes. A root is stored
// in memory only if it is an output, or if another fusion reads it.
#pragma once

#include "ir/base/math.h"
#include "ir/prepare/prepare.h"
#include "ir/prepare/tensors.h"

// Which of a fusion's elements a member has values for.
enum vyre_role {
    VYRE_EACH_ELEMENT,
    VYRE_EACH_ROW,
    // Their own fusion cannot read the rest.
    VYRE_EACH_TRANSPOSED, // For each element, but in another order.
    VYRE_EACH_PART,       // A sum over each part of a row, or the statistics of attention.
    VYRE_EACH_COLUMN,     // A sum over each column of a workgroup's rows.
};

// There is one for each instruction.
struct vyre_node {
    vyre_value origin; // The instruction of the original program that it came from.
    uint32_t uses;
    bool live, root;
    // If not 0, only held operands of this many rows read it, and each row reads only its own part.
    uint8_t operand_rows;
    bool computes_operand; // It is a matmul that computes its left operand, and holds it.
    bool exact;            // It needs no rounding to its type.
    bool keeps_type;       // It is an output or an argument, and so must be stored in its own type.
    bool keeps_range;      // Otherwise it is stored in f32, even if its type has 16 bits.
    struct vyre_feed feed; // Where a parameter or a stored root is.
    vyre_value output_alias; // The buffer that it is assigned to, and would best be computed in.

    // The rest is for a root. Fusions are numbered from 1, and parameters are in fusion 0.
    uint32_t fusion;
    uint32_t last_use;            // The last fusion to read it.
    uint32_t first_unaligned_use; // The first fusion, calls aside, that reads it unaligned.
    enum vyre_role role;
    vyre_value transpose; // For VYRE_EACH_TRANSPOSED: the one from the fusion's order to its own.
    uint32_t level;       // How many of its fusion's reductions it waits for, one after another.
    bool stored;
};

struct vyre_read {
    vyre_value root;
    struct vyre_index_map map;
};

// An array seen as [outer, across, middle, along], one of whose inputs is contiguous in `across`.
// All zeros if there is no such input.
struct vyre_transposition {
    uint32_t across, middle, along;
};

// All that is recomputed for one value: the instructions between it and the roots that it reads.
struct vyre_expression {
    VYRE_LIST(struct vyre_read) reads;
    VYRE_LIST(vyre_value) scalars;
    VYRE_LIST(vyre_value) reductions; // Those that are no roots.
    uint32_t size;                    // In operations, as a measure of the code.
    uint32_t cost;                    // In a GPU's instructions for each element, roughly.
    struct vyre_transposition transposition;
};

enum vyre_fusion_kind {
    VYRE_FUSION_MAP,
    VYRE_FUSION_REDUCTION,
    VYRE_FUSION_MATMUL,
    VYRE_FUSION_CONVOLUTION, // A DIRECT_CONVOLUTION. The others have become matmuls.
    VYRE_FUSION_ATTENTION,   // Or its gradient.
    VYRE_FUSION_UPDATE,      // One UPDATE_SLICE or SCATTER_ADD.
    VYRE_FUSION_CALL,        // One CALL, and then its results.
};

// Whether a kernel of this kind can compute more roots, element by element, after its first.
static inline bool vyre_takes_epilogue(enum vyre_fusion_kind kind) {
    return kind != VYRE_FUSION_UPDATE && kind != VYRE_FUSION_CALL;
}

// A root that a fusion reads from memory.
struct vyre_input {
    vyre_value root;
    bool aligned; // Each thread reads it only at the indices that the thread itself computes.
};

struct vyre_fusion {
    enum vyre_fusion_kind kind;
    uint32_t count; // Of elements.
    struct vyre_domain domain;
    uint32_t column_chunk; // How many rows a VYRE_EACH_COLUMN member sums, or 0 if there is none.
    struct vyre_transposition transposition; // Of a map's inputs, or of a matmul's results.
    uint32_t size;                           // The sum of its expressions' sizes.
    uint64_t bindings;                       // How many its members and inputs may take.
    VYRE_LIST(vyre_value) members;           // In the order of the program.
    VYRE_LIST(struct vyre_input) inputs;
    VYRE_LIST(vyre_value) scalars; // The run-time scalars that it reads. One may be listed twice.
    VYRE_LIST(vyre_value) reductions; // Those within a matmul's held operand, in order.
    VYRE_LIST(vyre_value) checks;     // These read only its inputs, and never its members.
};

struct vyre_graph {
    struct vyre_planner *p;
    struct vyre_arena *arena;
    const struct vyre_instr *instrs;
    uint32_t count;
    const struct vyre_body *callees;
    struct vyre_node *nodes;
    VYRE_LIST(struct vyre_fusion) fusions; // In the order in which they run.
    vyre_value repeat_flag; // A buffer in scratch, or VYRE_NO_VALUE if the program runs once.

    // The result of vyre_walk_expression(), and its working memory.
    struct vyre_expression expr;
    uint64_t *visits, visit_count;
    VYRE_LIST(struct vyre_visit) pending;
};

// The graph borrows the prepared program, and lives in the planner's arena. Like each stage after
// it, this leaves any failure for vyre_planner_ok() to find.
void vyre_graph_init(struct vyre_graph *g, struct vyre_planner *p,
                     const struct vyre_prepared *prepared);

// The root that x starts as a copy of and then changes, or VYRE_NO_VALUE. An update has such a
// base, and so may a call's result.
vyre_value vyre_base_of(const struct vyre_graph *g, vyre_value x);

// NULL if the fusion does not read that root from memory.
struct vyre_input *vyre_input_of(const struct vyre_fusion *fusion, vyre_value root);

static inline vyre_type vyre_stored_type(const struct vyre_graph *g, vyre_value root) {
    const struct vyre_node *node = &g->nodes[root];
    vyre_type type = g->instrs[root].type;
    return node->keeps_range && !node->exact && !node->keeps_type ? vyre_register_type(type) : type;
}
