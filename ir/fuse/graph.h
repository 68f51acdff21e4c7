// A tensor program on its way to a plan.
//
// prepare.c rewrites it into few and regular operations. roots.c picks the roots: the values that
// some kernel is responsible for. Everything between roots is computed afresh wherever it is
// needed. group.c gathers roots into groups, each of which becomes one step, and gives each check
// to one; homes.c finds memory for the roots that outlive their group; and emit.c has a layout
// write each group's kernel.
#pragma once

#include "ir/base/math.h"
#include "ir/lower/planner.h"

// An array seen as [outer, length, inner], to be reduced along the middle in parts of `chunk`
// elements, or all at once if that is 0. A row is what one result is made from.
struct vyre_domain {
    uint32_t outer, length, inner, chunk;
};

// Which of a group's elements a member has values for.
enum vyre_role {
    VYRE_EACH_ELEMENT,
    VYRE_EACH_ROW,
    VYRE_EACH_PART,   // A reduction in parts. Its own group cannot read it.
    VYRE_EACH_COLUMN, // Likewise, but across the group's rows.
};

struct vyre_node {
    vyre_value origin; // In the program as it came.
    uint32_t uses;
    bool live, root;
    bool exact;              // It is a 16-bit float that needs no rounding.
    bool keeps_type;         // It is stored in its own type even so.
    struct vyre_feed feed;   // A parameter's, or where a stored root is.
    vyre_value output_alias; // The buffer that it is assigned to.

    // Of a root. Groups count from 1, and parameters are in group 0.
    uint32_t fusion, last_use;
    uint32_t first_unaligned_use; // By a group that the compiler writes a kernel for.
    enum vyre_role role;
    uint32_t level; // How many reductions of its group come before it.
    bool stored;
};

// How the index of an element leads to the element of a root that it is computed from.
struct vyre_index_map {
    enum { VYRE_INDEX_SAME, VYRE_INDEX_BROADCAST, VYRE_INDEX_OTHER } kind;
    uint32_t length, inner; // SPREAD: from [outer, length, inner] to [outer, inner].
};

struct vyre_read {
    vyre_value root;
    struct vyre_index_map map;
};

// The array as [outer, across, middle, along], where some input is contiguous `across`.
struct vyre_transposition {
    uint32_t across, middle, along;
};

// What is computed afresh for one value, down to the roots.
struct vyre_expression {
    VYRE_LIST(struct vyre_read) reads;
    VYRE_LIST(vyre_value) scalars;
    uint32_t size, cost;
    struct vyre_transposition transposition;
};

enum vyre_fusion_kind {
    VYRE_FUSION_MAP,
    VYRE_FUSION_REDUCTION,
    VYRE_FUSION_MATMUL,
    VYRE_FUSION_ATTENTION,
    VYRE_FUSION_UPDATE, // One UPDATE_SLICE or SCATTER_ADD.
    VYRE_FUSION_CALL,   // One CALL, and then its results.
};

struct vyre_input {
    vyre_value root;
    bool aligned; // Each thread reads only the elements that it also computes.
};

struct vyre_fusion {
    enum vyre_fusion_kind kind;
    uint32_t count; // Of elements.
    struct vyre_domain domain;
    uint32_t column_chunk; // The rows in a part of its VYRE_EACH_COLUMN members, if it has any.
    struct vyre_transposition transposition;
    uint32_t size;
    uint64_t bindings;             // For its members and inputs.
    VYRE_LIST(vyre_value) members; // In the order of the program.
    VYRE_LIST(struct vyre_input) inputs;
    VYRE_LIST(vyre_value) scalars; // The run-time ones that it reads, perhaps more than once.
    VYRE_LIST(vyre_value) checks;  // They read only its inputs, and not its members.
};

struct vyre_graph {
    struct vyre_planner *p;
    struct vyre_arena *arena;
    vyre_builder *b; // Holds the prepared program.
    const struct vyre_instr *instrs;
    uint32_t count;
    struct vyre_node *nodes;
    VYRE_LIST(struct vyre_fusion) fusions;
    vyre_value repeat_flag; // A buffer in scratch, or VYRE_NO_VALUE if the program runs once.

    // For vyre_walk_expression().
    struct vyre_expression expr;
    uint64_t *visits, visit_count;
    VYRE_LIST(struct vyre_visit) pending;
};

// The longest row that a group keeps in registers, and the longest beside which it sums columns.
enum { VYRE_LONGEST_HELD_ROW = 16384, VYRE_LONGEST_SHARED_ROW = 8192 };

static inline uint32_t vyre_count_of(const struct vyre_instr *instr) {
    return (uint32_t)vyre_shape_count(instr->shape);
}

static inline bool vyre_has_matrices(const struct vyre_target *target, vyre_type type) {
    return type == VYRE_F16 ? target->f16_matrices : type == VYRE_BF16 && target->bf16_matrices;
}

// Whether an instruction can fail the job, and so must run even if nothing uses it.
static inline bool vyre_can_fail(const struct vyre_body *bodies, const struct vyre_instr *instr) {
    return instr->op == VYRE_OP_CHECK ||
           (instr->op == VYRE_OP_CALL && bodies[instr->attrs[0]].has_checks);
}

// What x is a reshaping of. prepare.c leaves no chains of them.
static inline vyre_value vyre_unshaped(const struct vyre_instr *instrs, vyre_value x) {
    return instrs[x].op == VYRE_OP_RESHAPE ? instrs[x].args[0] : x;
}

static inline vyre_type vyre_stored_type(const struct vyre_graph *g, vyre_value root) {
    const struct vyre_node *node = &g->nodes[root];
    vyre_type type = g->instrs[root].type;
    return node->exact || node->keeps_type ? type : vyre_register_type(type);
}

struct vyre_domain vyre_domain_of(const struct vyre_shape *operand, const int64_t *attrs,
                                  size_t attr_count);

// The route through a BROADCAST.
struct vyre_index_map vyre_broadcast_map(const struct vyre_instr *instrs, vyre_value x);

// Whether a matrix is, behind any casts and other views, the transpose of one in memory.
bool vyre_is_transposed(const struct vyre_instr *instrs, vyre_value x);

// Fills in g->cone for x: through its operands even if it is a root. The cone of a reduction or an
// update is indexed as its operand or update is, and leaves out the array that is updated.
void vyre_walk_expression(struct vyre_graph *g, vyre_value x);

// The root whose contents x starts from and then changes, or VYRE_NO_VALUE.
vyre_value vyre_base_of(const struct vyre_graph *g, vyre_value x);

// NULL if the group does not read that root from memory.
struct vyre_input *vyre_input_of(const struct vyre_fusion *fusion, vyre_value root);

void vyre_prepare(struct vyre_graph *g);
void vyre_pick_roots(struct vyre_graph *g);
void vyre_form_fusions(struct vyre_graph *g);
void vyre_assign_buffers(struct vyre_graph *g);
void vyre_emit_steps(struct vyre_graph *g);
