// Rewrites a block as a kernel.
//
// Every thread computes every single value, and its own lanes of each vector. A run's indices are
// one base plus constants, which is what lets later passes merge them into one wide access.
#include "ir/base/math.h"
#include "ir/builder/builder.h"
#include "ir/lower/block_layout.h"
#include "ir/lower/block_order.h"
#include "ir/lower/expand.h"
#include "ir/lower/routine.h"
#include "ir/scalar.h"

struct lowered {
    vyre_value single;
    vyre_value *lanes; // Of a vector, in the current iteration.
};

struct lowering {
    struct vyre_arena arena;
    const struct vyre_body *block;
    struct vyre_block_layout layout;
    vyre_builder *b;
    struct lowered *values;
    vyre_value *spills;
    vyre_value thread;

    // The segment that is being lowered.
    struct vyre_vector_layout vector;
    vyre_value first_element; // The position in a vector of the thread's lane 0.
    vyre_value first_slot;    // Where that lane is in a spill array.
};

// --- Single values

static vyre_value single(const struct lowering *l, const struct vyre_instr *instr, int k) {
    return l->values[instr->args[k]].single;
}

static vyre_value is_leader(const struct lowering *l) {
    return vyre_eq(l->b, l->thread, vyre_int(l->b, 0));
}

// If the buffer is written, one thread loads the value and broadcasts it. All threads then agree on
// it even while other workgroups write there, and so may branch on it around a barrier.
static vyre_value load_single(const struct lowering *l, const struct vyre_instr *instr) {
    vyre_builder *b = l->b;
    vyre_value x = vyre_load(b, single(l, instr, 0), single(l, instr, 1));
    if (l->layout.threads == 1 || !vyre_is_written(l->block->instrs[instr->args[0]].attrs[0]))
        return x;
    bool is_float = vyre_type_is_float(instr->type);
    vyre_value bits = is_float ? vyre_bitcast(b, vyre_bits_type(instr->type), x) : x;
    vyre_type type = vyre_type_of(b, bits);
    vyre_value nothing = vyre_const(b, type, vyre_identity(VYRE_OP_MAXIMUM, type));
    bits = vyre_group_reduce(b, VYRE_OP_MAXIMUM, vyre_where(b, is_leader(l), bits, nothing));
    return is_float ? vyre_bitcast(b, instr->type, bits) : bits;
}

static vyre_value repeat(const struct lowering *l, const struct vyre_instr *instr,
                         const vyre_value *operands) {
    struct vyre_operation operation = vyre_operation_of(instr);
    operation.operands = operands;
    return vyre_emit(l->b, &operation);
}

static vyre_value lower_single(const struct lowering *l, const struct vyre_instr *instr) {
    vyre_value operands[4] = {0};
    for (int k = 0; k < instr->arg_count; k++)
        operands[k] = single(l, instr, k);
    switch (instr->op) {
    case VYRE_OP_LOAD:
    case VYRE_OP_BLOCK_LOAD:
        return load_single(l, instr);
    case VYRE_OP_STORE:
    case VYRE_OP_BLOCK_STORE:
        vyre_if(l->b, is_leader(l));
        vyre_store(l->b, operands[0], operands[1], operands[instr->op == VYRE_OP_STORE ? 2 : 3]);
        vyre_end(l->b);
        return VYRE_NO_VALUE;
    case VYRE_OP_IOTA:
        return vyre_const(l->b, instr->type, 0);
    case VYRE_OP_BROADCAST:
    case VYRE_OP_REDUCE:
        return operands[0];
    default:
        return repeat(l, instr, operands);
    }
}

// --- Lanes

// How far a lane's element is from that of lane 0.
static uint32_t lane_offset(const struct lowering *l, uint32_t lane) {
    uint32_t width = l->vector.width;
    return lane / width * width * l->layout.threads + lane % width;
}

static vyre_value lane_element(const struct lowering *l, uint32_t lane) {
    return vyre_affine(l->b, l->first_element, 1, lane_offset(l, lane));
}

// The lane is inside the vector if `first_element` is below this. The bound is rounded up to a
// whole run, as `first_element` is, so that neighbouring lanes share it. UINT32_MAX means always.
static uint32_t lane_bound(const struct lowering *l, uint32_t lane) {
    const struct vyre_vector_layout *vector = &l->vector;
    uint32_t offset = lane_offset(l, lane), threads = l->layout.threads;
    if (offset >= vector->length)
        return 0;
    uint32_t bound = (uint32_t)vyre_round_up(vector->length - offset, vector->width);
    uint32_t highest =
        (vector->iterations - 1) * vector->lanes * threads + (threads - 1) * vector->width;
    return bound > highest ? UINT32_MAX : bound;
}

static vyre_value is_below(const struct lowering *l, uint32_t bound) {
    return vyre_lt(l->b, l->first_element, vyre_int(l->b, bound));
}

static vyre_value spill_of(const struct lowering *l, vyre_value x) {
    return l->layout.spill[x] ? l->spills[l->layout.spill[x] - 1] : VYRE_NO_VALUE;
}

static vyre_value spill_slot(const struct lowering *l, uint32_t lane) {
    return vyre_affine(l->b, l->first_slot, 1, lane);
}

// Operand k of instruction x. A variable is read.
static vyre_value operand_lane(const struct lowering *l, vyre_value x, int k, uint32_t lane) {
    vyre_value source = l->block->instrs[x].args[k];
    const struct vyre_instr *instr = &l->block->instrs[source];
    bool is_var = instr->op == VYRE_OP_VAR;
    if (instr->op == VYRE_OP_BROADCAST)
        return single(l, instr, 0);
    if (spill_of(l, source) && (is_var || l->layout.segment[source] != l->layout.segment[x]))
        return vyre_load(l->b, spill_of(l, source), spill_slot(l, lane));
    vyre_value value = l->values[source].lanes[lane];
    return is_var ? vyre_get(l->b, value) : value;
}

// --- Vectors in memory

// The index of each lane of a BLOCK_LOAD or BLOCK_STORE.
static void find_indices(const struct lowering *l, const struct vyre_instr *instr,
                         vyre_value *indices) {
    vyre_builder *b = l->b;
    vyre_value stride = single(l, instr, 2);
    vyre_type type = vyre_type_of(b, stride);
    vyre_value ahead = vyre_mul(b, vyre_cast(b, type, l->first_element), stride);
    vyre_value base = vyre_add(b, single(l, instr, 1), ahead);
    for (uint32_t lane = 0; lane < l->vector.lanes; lane++) {
        vyre_value offset = vyre_const(b, type, vyre_cell_from_int(type, lane_offset(l, lane)));
        indices[lane] = vyre_add(b, base, vyre_mul(b, offset, stride));
    }
}

// A strided store's indices repeat after 2^k elements, where k is the width of their type less the
// stride's trailing zeros. Only the last 2^k stores survive, and this returns the first of those.
static vyre_value first_surviving(const struct lowering *l, vyre_value stride) {
    vyre_builder *b = l->b;
    // Ones from the stride's lowest set bit upward.
    vyre_value upper = vyre_or(b, stride, vyre_neg(b, stride));
    vyre_value k = vyre_cast(b, VYRE_U32, vyre_popcount(b, upper));
    k = vyre_minimum(b, k, vyre_int(b, vyre_log2_up(VYRE_MAX_BLOCK_LENGTH)));
    vyre_value period = vyre_shl(b, vyre_int(b, 1), k);
    return vyre_sub(b, vyre_maximum(b, period, vyre_int(b, l->vector.length)), period);
}

static void store_vector(const struct lowering *l, vyre_value x) {
    vyre_builder *b = l->b;
    const struct vyre_instr *instr = &l->block->instrs[x];
    vyre_value indices[VYRE_MOST_LANES] = {0}, survivor = VYRE_NO_VALUE;
    find_indices(l, instr, indices);
    if (!vyre_moves_distinct(l->block, instr))
        survivor = first_surviving(l, single(l, instr, 2));

    for (uint32_t lane = 0; lane < l->vector.lanes;) {
        uint32_t bound = lane_bound(l, lane);
        if (bound == 0)
            break;
        if (bound != UINT32_MAX)
            vyre_if(b, is_below(l, bound));
        for (; lane < l->vector.lanes && lane_bound(l, lane) == bound; lane++) {
            if (survivor)
                vyre_if(b, vyre_ge(b, lane_element(l, lane), survivor));
            vyre_store(b, single(l, instr, 0), indices[lane], operand_lane(l, x, 3, lane));
            if (survivor)
                vyre_end(b);
        }
        if (bound != UINT32_MAX)
            vyre_end(b);
    }
}

// --- Vectors

// Lanes past the end of a vector hold arbitrary values. Only stores and reductions need to leave
// them out.
static void accumulate(const struct lowering *l, vyre_value x, vyre_value total) {
    vyre_builder *b = l->b;
    const struct vyre_instr *instr = &l->block->instrs[x];
    vyre_opcode op = (vyre_opcode)instr->attrs[0];
    vyre_value so_far = vyre_get(b, total);
    for (uint32_t lane = 0; lane < l->vector.lanes; lane++) {
        uint32_t bound = lane_bound(l, lane);
        vyre_value more = vyre_binary(b, op, so_far, operand_lane(l, x, 0, lane));
        so_far = bound == UINT32_MAX ? more : vyre_where(b, is_below(l, bound), more, so_far);
    }
    vyre_set(b, total, so_far);
}

static void set_variable(const struct lowering *l, vyre_value x) {
    vyre_value var = l->block->instrs[x].args[0];
    for (uint32_t lane = 0; lane < l->vector.lanes; lane++) {
        vyre_value value = operand_lane(l, x, 1, lane);
        if (spill_of(l, var))
            vyre_store(l->b, spill_of(l, var), spill_slot(l, lane), value);
        else
            vyre_set(l->b, l->values[var].lanes[lane], value);
    }
}

static vyre_value compute_lane(const struct lowering *l, vyre_value x, uint32_t lane) {
    const struct vyre_instr *instr = &l->block->instrs[x];
    if (instr->op == VYRE_OP_IOTA) {
        // A cast to a 16-bit float rounds, but so may any intermediate.
        return vyre_cast(l->b, instr->type, lane_element(l, lane));
    }
    vyre_value operands[3] = {0};
    for (int k = 0; k < instr->arg_count; k++)
        operands[k] = operand_lane(l, x, k, lane);
    if (instr->op == VYRE_OP_GET || (instr->op == VYRE_OP_VAR && spill_of(l, x)))
        return operands[0];
    return repeat(l, instr, operands);
}

static void make_vector(struct lowering *l, vyre_value x) {
    const struct vyre_instr *instr = &l->block->instrs[x];
    vyre_value *lanes = l->values[x].lanes;
    if (instr->op == VYRE_OP_BLOCK_LOAD)
        find_indices(l, instr, lanes);
    for (uint32_t lane = 0; lane < l->vector.lanes; lane++)
        lanes[lane] = instr->op == VYRE_OP_BLOCK_LOAD
                          ? vyre_load(l->b, single(l, instr, 0), lanes[lane])
                          : compute_lane(l, x, lane);
    for (uint32_t lane = 0; lane < l->vector.lanes && spill_of(l, x); lane++)
        vyre_store(l->b, spill_of(l, x), spill_slot(l, lane), lanes[lane]);
}

static void lower_vector(struct lowering *l, vyre_value x) {
    switch (l->block->instrs[x].op) {
    case VYRE_OP_BROADCAST:
        break; // Its users take the single value.
    case VYRE_OP_BLOCK_STORE:
        store_vector(l, x);
        break;
    case VYRE_OP_REDUCE:
        accumulate(l, x, l->values[x].single);
        break;
    case VYRE_OP_SET:
        set_variable(l, x);
        break;
    default:
        make_vector(l, x);
    }
}

// --- Segments

static void lower_vectors(struct lowering *l, vyre_value first, vyre_value end) {
    vyre_builder *b = l->b;
    const struct vyre_vector_layout *vector = &l->vector;
    const struct vyre_instr *last = &l->block->instrs[end - 1];
    bool reduces = last->op == VYRE_OP_REDUCE && vyre_work_length(l->block, last) != 1;
    vyre_opcode op = reduces ? (vyre_opcode)last->attrs[0] : VYRE_OP_NONE;
    vyre_value *total = &l->values[end - 1].single;
    if (reduces)
        *total = vyre_var(b, vyre_const(b, last->type, vyre_identity(op, last->type)));

    l->first_element = vyre_affine(b, l->thread, vector->width, 0);
    if (vector->iterations > 1) {
        l->first_slot =
            vyre_for(b, vyre_int(b, 0), vyre_uint(b, (uint64_t)vector->iterations * vector->lanes),
                     vyre_int(b, vector->lanes));
        l->first_element =
            vyre_add(b, vyre_affine(b, l->first_slot, l->layout.threads, 0), l->first_element);
    }
    for (vyre_value x = first; x < end; x++)
        if (vyre_work_length(l->block, &l->block->instrs[x]) != 1)
            lower_vector(l, x);
    if (vector->iterations > 1)
        vyre_end(b);

    if (reduces)
        *total = vyre_group_reduce(b, op, vyre_get(b, *total));
}

// Single values come first, so that they are outside the loop if the vectors need one.
static void lower_segment(struct lowering *l, vyre_value first, vyre_value end) {
    if (l->layout.fenced[first] && l->layout.threads > 1)
        vyre_barrier(l->b);
    bool has_vectors = false;
    for (vyre_value x = first; x < end; x++) {
        uint32_t length = vyre_work_length(l->block, &l->block->instrs[x]);
        if (length == 1) {
            l->values[x].single = lower_single(l, &l->block->instrs[x]);
        } else {
            has_vectors = true;
            l->vector = vyre_vector_layout_of(&l->layout, length);
            l->values[x].lanes = VYRE_NEW(&l->arena, vyre_value, l->vector.lanes);
        }
    }
    if (l->arena.failed)
        vyre_exhausted(l->b);
    else if (has_vectors)
        lower_vectors(l, first, end);
}

static void lower_body(struct lowering *l) {
    const struct vyre_body *block = l->block;
    const struct vyre_block_layout *layout = &l->layout;
    vyre_set_group(l->b, layout->threads, 1, 1);
    vyre_set_groups(l->b, block->groups[0], block->groups[1], block->groups[2]);
    l->thread = vyre_local_id(l->b, 0);
    for (uint32_t i = 0; i < layout->spills.count; i++)
        l->spills[i] = vyre_array(l->b, layout->spills.items[i].type, layout->spills.items[i].size);
    for (vyre_value first = 1, end = 1; first < block->count && !vyre_failed(l->b); first = end) {
        while (end < block->count && layout->segment[end] == first)
            end++;
        lower_segment(l, first, end);
    }
}

vyre_status vyre_lower_block(const struct vyre_body *block, const struct vyre_target *target,
                             vyre_program **out, struct vyre_error *error) {
    struct lowering l = {.block = block,
                         .arena.meter = target->meter,
                         .b = vyre_metered_builder(target->meter, VYRE_KERNEL, block->name)};
    vyre_lay_out_block(&l.arena, block, target, &l.layout);
    l.values = VYRE_NEW(&l.arena, struct lowered, block->count);
    l.spills = VYRE_NEW(&l.arena, vyre_value, l.layout.spills.count);
    if (l.arena.failed)
        vyre_exhausted(l.b);
    else
        lower_body(&l);
    vyre_arena_free(&l.arena);
    return vyre_builder_finish(l.b, out, error);
}
