// Builds group reductions from shuffles and shared memory, for any group and subgroup size.
#include "ir/base/math.h"
#include "ir/passes/passes.h"

// How many partial results a thread reads between two barriers.
enum { MOST_FAN = 16 };

struct reducer {
    struct vyre_pass *pass;
    uint32_t group_size;
    uint32_t subgroup; // Its size, or 1 if the workgroup is not made of whole subgroups.
    // Rounds alternate between two arrays, so each needs one barrier, not two: by the time that an
    // array is written again, all threads have passed the barrier of the round in between.
    vyre_value arrays[VYRE_TYPE_COUNT][2];
    unsigned round;
    bool in_step; // No branch lies between the last round and here.
    bool began;
    uint32_t depth;
};

// `span` neighbouring threads hold `stride` separate reductions, interleaved.
struct cluster {
    vyre_opcode op;
    uint32_t span, stride;
};

static struct cluster cluster_of(const struct reducer *r, const struct vyre_instr *instr) {
    if (instr->attr_count == 1)
        return (struct cluster){(vyre_opcode)instr->attrs[0], r->group_size, 1};
    return (struct cluster){(vyre_opcode)instr->attrs[0],
                            (uint32_t)(instr->attrs[1] * instr->attrs[2]),
                            (uint32_t)instr->attrs[2]};
}

// The span that shuffles alone can cover.
static uint32_t shuffled_span(const struct reducer *r, struct cluster c) {
    return VYRE_MAX(c.stride, VYRE_MIN(r->subgroup, c.span));
}

// Reduces by shuffles. Each step is symmetric, so every lane ends with the same bits.
static vyre_value butterfly(vyre_builder *b, vyre_opcode op, vyre_value x, uint32_t first,
                            uint32_t end) {
    for (uint32_t mask = first; mask < end; mask *= 2) {
        vyre_value other =
            VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_SHUFFLE_XOR, VYRE_VALUES(x), VYRE_ATTRS(mask));
        x = vyre_binary(b, op, x, other);
    }
    return x;
}

// Shares the results of each run of `done` threads, and returns the array that holds them.
static vyre_value publish(struct reducer *r, struct cluster c, uint32_t done, vyre_value x) {
    vyre_builder *b = r->pass->b;
    vyre_value thread = vyre_local_id(b, 0), array = r->arrays[vyre_type_of(b, x)][r->round++ % 2];
    if (!r->in_step && (r->began || r->depth))
        vyre_shared_barrier(b);
    r->in_step = r->began = true;
    vyre_value slot = vyre_scaled(b, vyre_div(b, thread, vyre_u32(b, done)), c.stride,
                                  vyre_rem(b, thread, vyre_u32(b, c.stride)));
    vyre_value first = vyre_lt(b, vyre_rem(b, thread, vyre_u32(b, done)), vyre_u32(b, c.stride));
    vyre_store_if(b, array, slot, x, first);
    vyre_shared_barrier(b);
    return array;
}

// Combines `fan` of the results that publish() has shared.
static vyre_value collect(struct reducer *r, struct cluster c, uint32_t done, uint32_t fan,
                          vyre_value array, bool by_lanes) {
    vyre_builder *b = r->pass->b;
    vyre_value thread = vyre_local_id(b, 0);
    vyre_value first = vyre_mul(b, vyre_div(b, thread, vyre_u32(b, done * fan)), vyre_u32(b, fan));
    if (by_lanes) {
        vyre_value run = vyre_add(b, first, vyre_rem(b, thread, vyre_u32(b, fan)));
        return butterfly(b, c.op, vyre_load(b, array, run), 1, fan);
    }
    vyre_value column = vyre_rem(b, thread, vyre_u32(b, c.stride));
    vyre_value runs = vyre_u32(b, vyre_div_up(r->group_size, done)), total = VYRE_NO_VALUE;
    for (uint32_t i = 0; i < fan; i++) {
        vyre_value run = vyre_add(b, first, vyre_u32(b, i));
        vyre_value part = vyre_load(b, array, vyre_scaled(b, run, c.stride, column));
        total = i ? vyre_where(b, vyre_lt(b, run, runs), vyre_binary(b, c.op, total, part), total)
                  : part;
    }
    return total;
}

static vyre_value reduce(struct reducer *r, struct cluster c, vyre_value x) {
    vyre_builder *b = r->pass->b;
    vyre_type type = vyre_type_of(b, x);
    x = vyre_cast(b, type == VYRE_BOOL ? VYRE_U32 : type, x);
    uint32_t done = shuffled_span(r, c);
    x = butterfly(b, c.op, x, c.stride, done);
    while (done < c.span) {
        uint32_t left = (uint32_t)vyre_div_up(c.span, done);
        bool by_lanes = c.stride == 1 && vyre_is_power_of_2(c.span) && left > 4 && r->subgroup > 4;
        uint32_t fan = VYRE_MIN(left, by_lanes ? r->subgroup : MOST_FAN);
        x = collect(r, c, done, fan, publish(r, c, done, x), by_lanes);
        done *= fan;
    }
    return vyre_cast(b, type, x);
}

static void declare_arrays(struct reducer *r) {
    const struct vyre_body *from = r->pass->from;
    uint64_t lengths[VYRE_TYPE_COUNT] = {0};
    for (vyre_value x = 1; x < from->count; x++) {
        const struct vyre_instr *instr = &from->instrs[x];
        if (instr->op != VYRE_OP_GROUP_REDUCE)
            continue;
        struct cluster c = cluster_of(r, instr);
        uint64_t *length = &lengths[instr->type == VYRE_BOOL ? VYRE_U32 : instr->type];
        *length = VYRE_MAX(*length, vyre_div_up(r->group_size, shuffled_span(r, c)) * c.stride);
    }
    for (vyre_type type = VYRE_BOOL; type < VYRE_TYPE_COUNT; type++)
        for (int i = 0; lengths[type] && i < 2; i++)
            r->arrays[type][i] = vyre_shared_raw(r->pass->b, type, (int64_t)lengths[type]);
}

// A device without subgroup operations is given subgroups of one thread.
static vyre_value for_one_thread(struct vyre_pass *pass, vyre_value x) {
    switch (pass->from->instrs[x].op) {
    case VYRE_OP_SUBGROUP_LANE:
        return vyre_u32(pass->b, 0);
    case VYRE_OP_SUBGROUP_BALLOT:
        return vyre_cast(pass->b, VYRE_U64, vyre_moved_arg(pass, x, 0));
    default:
        return vyre_moved_arg(pass, x, 0);
    }
}

void vyre_expand_collectives(struct vyre_pass *pass) {
    const struct vyre_body *from = pass->from;
    uint32_t subgroup = pass->target->subgroup_size;
    struct reducer r = {.pass = pass,
                        .group_size = from->group[0],
                        .subgroup = from->group[0] % subgroup ? 1 : subgroup};
    declare_arrays(&r);
    for (vyre_value x = 1; x < from->count; x++) {
        const struct vyre_instr *instr = &from->instrs[x];
        r.depth += vyre_is_opener(instr->op) - (instr->op == VYRE_OP_END);
        r.in_step &= !vyre_op_has(instr->op, VYRE_TRAIT_NESTING);
        if (instr->op == VYRE_OP_GROUP_REDUCE)
            pass->moved[x] = reduce(&r, cluster_of(&r, instr), vyre_moved_arg(pass, x, 0));
        else if (instr->op == VYRE_OP_SUBGROUP_SIZE)
            pass->moved[x] = vyre_u32(pass->b, subgroup);
        else if (subgroup == 1 && vyre_op_has(instr->op, VYRE_TRAIT_SUBGROUP))
            pass->moved[x] = for_one_thread(pass, x);
        else
            vyre_copy_instr(pass, x);
    }
}
