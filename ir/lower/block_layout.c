// Decides how a block's vectors are spread over threads, and where they are kept.
#include "ir/lower/block_layout.h"

#include "ir/base/math.h"
#include "ir/lower/block_order.h"

enum {
    ACCESS_BYTES = 16,
    USUAL_THREADS = 256,
    USUAL_LANES = 16,    // Beyond this many lanes, threads are added. An iteration has no more.
    REDUCING_LANES = 8,  // The least in a block that reduces, since fewer threads reduce sooner.
    UNROLL_BUDGET = 4096 // Vector instructions times lanes. Each makes at most a dozen more.
};

uint32_t vyre_work_length(const struct vyre_body *block, const struct vyre_instr *instr) {
    switch (instr->op) {
    case VYRE_OP_BUFFER:
        return 1;
    case VYRE_OP_SET:
    case VYRE_OP_REDUCE:
        return (uint32_t)vyre_shape_count(block->instrs[instr->args[0]].shape);
    default:
        return vyre_moved_length(block, instr);
    }
}

struct vyre_vector_layout vyre_vector_layout_of(const struct vyre_block_layout *layout,
                                                uint32_t length) {
    uint32_t width = VYRE_MIN(layout->width, (uint32_t)vyre_power_of_2_up(length));
    uint32_t share = width * (uint32_t)vyre_div_up(length, (uint64_t)width * layout->threads);
    if (share <= layout->most_lanes)
        return (struct vyre_vector_layout){length, width, share, 1};
    uint32_t lanes = VYRE_MIN(layout->most_lanes, USUAL_LANES);
    return (struct vyre_vector_layout){length, width, lanes, (uint32_t)vyre_div_up(share, lanes)};
}

static void choose_threads(struct vyre_block_layout *layout, const struct vyre_target *target) {
    const struct vyre_body *block = layout->block;
    uint32_t longest = 1, vector_count = 0, lanes = 1;
    size_t narrowest = sizeof(uint64_t);
    for (vyre_value x = 1; x < block->count; x++) {
        const struct vyre_instr *instr = &block->instrs[x];
        uint32_t length = vyre_work_length(block, instr);
        if (length <= 1)
            continue;
        longest = VYRE_MAX(longest, length);
        vector_count++;
        if (instr->op == VYRE_OP_REDUCE)
            lanes = REDUCING_LANES;
        if (instr->op == VYRE_OP_BLOCK_LOAD || instr->op == VYRE_OP_BLOCK_STORE)
            narrowest = VYRE_MIN(narrowest, vyre_type_size(block->instrs[instr->args[0]].type));
    }
    layout->most_lanes = VYRE_MOST_LANES;
    while (layout->most_lanes > 1 && layout->most_lanes * vector_count > UNROLL_BUDGET)
        layout->most_lanes /= 2;
    layout->width = VYRE_MIN(ACCESS_BYTES / (uint32_t)narrowest, layout->most_lanes);

    uint64_t threads =
        VYRE_MIN(vyre_div_up(longest, VYRE_MAX(lanes, layout->width)), USUAL_THREADS);
    threads = VYRE_MAX(threads, vyre_div_up(longest, VYRE_MIN(layout->most_lanes, USUAL_LANES)));
    // Use whole subgroups, and no more of them than it takes to share the runs out evenly.
    uint32_t most = VYRE_MIN(target->max_group_size, VYRE_MAX_GROUP_SIZE);
    uint64_t runs = vyre_div_up(longest, layout->width);
    threads = VYRE_MIN(vyre_round_up(threads, target->subgroup_size), most);
    threads = vyre_div_up(runs, vyre_div_up(runs, threads));
    if (threads > 1)
        threads = vyre_round_up(threads, target->subgroup_size);
    layout->threads = (uint32_t)VYRE_MIN(threads, most);
}

static void find_segments(struct vyre_block_layout *layout) {
    const struct vyre_body *block = layout->block;
    vyre_value first = 1;
    uint32_t current = 1;
    for (vyre_value x = 1; x < block->count; x++) {
        unsigned op = block->instrs[x].op, previous = block->instrs[x - 1].op;
        uint32_t length = vyre_work_length(block, &block->instrs[x]);
        if (layout->fenced[x] || vyre_op_has(op, VYRE_TRAITS_BRANCH) ||
            vyre_op_has(previous, VYRE_TRAITS_BRANCH) || previous == VYRE_OP_REDUCE ||
            (length != 1 && current != 1 && length != current)) {
            first = x;
            current = 1;
        }
        current = length == 1 ? current : length;
        layout->segment[x] = first;
    }
}

// Where each value is last needed. One made before a loop and used in it is needed to its END.
static void find_last_uses(const struct vyre_body *block, vyre_value *last, vyre_value *ends) {
    vyre_value open[VYRE_MAX_NESTING + 1] = {0};
    unsigned depth = 0;
    for (vyre_value x = block->count - 1; x > 0; x--) {
        if (block->instrs[x].op == VYRE_OP_END)
            open[++depth] = x;
        else if (vyre_is_opener(block->instrs[x].op) && depth)
            ends[x] = open[depth--];
    }
    for (vyre_value x = 1; x < block->count; x++) {
        const struct vyre_instr *instr = &block->instrs[x];
        for (unsigned k = 0; k < instr->arg_count; k++) {
            vyre_value value = instr->args[k], until = x;
            for (unsigned i = depth; i > 0 && open[i] > value; i--)
                until = vyre_is_loop(block->instrs[open[i]].op) ? ends[open[i]] : until;
            last[value] = VYRE_MAX(last[value], until);
        }
        if (vyre_is_opener(instr->op))
            open[++depth] = x;
        depth -= instr->op == VYRE_OP_END && depth;
    }
}

static uint32_t claim_spill_array(struct vyre_arena *arena, struct vyre_block_layout *layout,
                                  vyre_value x, struct vyre_spill_array wanted) {
    for (uint32_t i = 0; i < layout->spills.count; i++) {
        struct vyre_spill_array *spill = &layout->spills.items[i];
        // An array is free again within the same segment, since an iteration reads its elements of
        // the old vector before it writes those of the new.
        if (spill->type == wanted.type && spill->size == wanted.size && spill->taken_until < x) {
            *spill = wanted;
            return i + 1;
        }
    }
    return VYRE_PUSH(arena, &layout->spills, wanted) ? layout->spills.count : 0;
}

static void assign_spill_arrays(struct vyre_arena *arena, struct vyre_block_layout *layout,
                                const vyre_value *last) {
    const struct vyre_body *block = layout->block;
    for (vyre_value x = 1; x < block->count; x++) {
        const struct vyre_instr *instr = &block->instrs[x];
        if (instr->shape->rank == 0 || instr->op == VYRE_OP_BUFFER ||
            instr->op == VYRE_OP_BROADCAST)
            continue;
        struct vyre_vector_layout vector =
            vyre_vector_layout_of(layout, vyre_work_length(block, instr));
        if (vector.iterations > 1 && last[x] && layout->segment[last[x]] != layout->segment[x])
            layout->spill[x] = claim_spill_array(
                arena, layout, x,
                (struct vyre_spill_array){instr->type, vector.iterations * vector.lanes, last[x]});
    }
}

bool vyre_lay_out_block(struct vyre_arena *arena, const struct vyre_body *block,
                        const struct vyre_target *target, struct vyre_block_layout *out) {
    *out = (struct vyre_block_layout){.block = block,
                                      .fenced = VYRE_NEW(arena, bool, block->count),
                                      .segment = VYRE_NEW(arena, vyre_value, block->count),
                                      .spill = VYRE_NEW(arena, uint32_t, block->count)};
    vyre_value *last = VYRE_NEW(arena, vyre_value, block->count);
    vyre_value *ends = VYRE_NEW(arena, vyre_value, block->count);
    if (arena->failed)
        return false;
    choose_threads(out, target);
    vyre_find_fences(block, out->fenced);
    find_segments(out);
    find_last_uses(block, last, ends);
    assign_spill_arrays(arena, out, last);
    return !arena->failed;
}
