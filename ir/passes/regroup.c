// Gives each thread the work of several neighbours, in larger groups.
//
// A kernel that cannot see its grouping may be grouped in any way. The threads that are merged run
// in lockstep as lanes, with conditions turned into masks, which leaves their accesses side by side
// for the vectorizer.
#include "ir/base/math.h"
#include "ir/passes/passes.h"

enum {
    GROUP_SIZE = 256,
    MOST_LANES = 16,
    // Past this a kernel is bound by its arithmetic, and running both sides of its branches costs.
    MOST_INSTRUCTIONS = 1024,
};

struct merged_thread {
    vyre_value *moved;
    vyre_value thread;
    vyre_value alive;                     // It was launched, and has not returned.
    vyre_value paths[VYRE_MAX_DEPTH + 1]; // Whether it takes each open branch.
    vyre_value conditions[VYRE_MAX_DEPTH + 1];
};

struct regrouping {
    struct vyre_pass *pass;
    uint64_t threads[3];
    uint32_t lane_count, depth;
    struct merged_thread *lanes;
};

static uint64_t thread_count(const struct vyre_body *body) {
    return (uint64_t)vyre_volume(body->group) * vyre_volume(body->groups);
}

bool vyre_can_regroup(const struct vyre_body *body) {
    for (vyre_value x = 1; x < body->count; x++) {
        unsigned op = body->instrs[x].op;
        if (vyre_op_has(op, VYRE_TRAIT_LOOP | VYRE_TRAIT_SEES_GROUP) || op == VYRE_OP_ARRAY ||
            op == VYRE_OP_FAIL_IF)
            return false;
    }
    return body->count <= MOST_INSTRUCTIONS && thread_count(body) <= INT32_MAX;
}

// Chooses how many threads to merge, by the types of the buffers that are about as long as the
// launch. Those are the ones whose bandwidth matters.
static uint32_t choose_lanes(const struct vyre_body *body) {
    size_t narrowest = 16, widest = 1;
    for (vyre_value x = 1; x < body->count; x++) {
        const struct vyre_instr *instr = &body->instrs[x];
        if (vyre_is_atomic(instr->op))
            return 1;
        uint64_t count = (uint64_t)vyre_shape_count(instr->shape);
        if (instr->op == VYRE_OP_BUFFER &&
            2 * (count + vyre_volume(body->group)) >= thread_count(body)) {
            narrowest = VYRE_MIN(narrowest, vyre_type_size(instr->type));
            widest = VYRE_MAX(widest, vyre_type_size(instr->type));
        }
    }
    return vyre_lanes_for(narrowest, widest);
}

static vyre_value mask(const struct regrouping *m, const struct merged_thread *lane) {
    return vyre_and(m->pass->b, lane->alive, lane->paths[m->depth]);
}

static vyre_value global_id(const struct regrouping *m, const struct merged_thread *lane,
                            int64_t axis) {
    vyre_builder *b = m->pass->b;
    vyre_value rest = lane->thread;
    uint64_t above = 1;
    for (int i = 0; i < 3; i++) {
        if (i < axis)
            rest = vyre_div(b, rest, vyre_extent(b, m->threads[i]));
        above *= i > axis ? m->threads[i] : 1;
    }
    return above == 1 ? rest : vyre_rem(b, rest, vyre_extent(b, m->threads[axis]));
}

// A load is harmless even in a lane that is masked off. So it keeps its mask only if all lanes
// share that mask, which leaves the loads free to merge.
static vyre_value load_mask(const struct regrouping *m) {
    vyre_value first = mask(m, &m->lanes[0]);
    return mask(m, &m->lanes[m->lane_count - 1]) == first ? first : vyre_true(m->pass->b);
}

static vyre_value masked_atomic(const struct regrouping *m, const struct merged_thread *lane,
                                vyre_value x) {
    vyre_builder *b = m->pass->b;
    vyre_value old = vyre_var(b, vyre_const(b, m->pass->from->instrs[x].type, 0));
    vyre_if(b, mask(m, lane));
    vyre_set(b, old, vyre_copy_instr(m->pass, x));
    vyre_end(b);
    return vyre_get(b, old);
}

static void enter_branch(const struct regrouping *m, struct merged_thread *lane,
                         vyre_value condition) {
    lane->conditions[m->depth] = condition;
    lane->paths[m->depth] = vyre_and(m->pass->b, lane->paths[m->depth - 1], condition);
}

static vyre_value run_lane(struct regrouping *m, struct merged_thread *lane, vyre_value x) {
    struct vyre_pass *pass = m->pass;
    vyre_builder *b = pass->b;
    const struct vyre_instr *instr = &pass->from->instrs[x];
    vyre_value first = instr->arg_count ? vyre_moved_arg(pass, x, 0) : VYRE_NO_VALUE;
    vyre_value second = instr->arg_count > 1 ? vyre_moved_arg(pass, x, 1) : VYRE_NO_VALUE;
    switch (instr->op) {
    case VYRE_OP_BUFFER:
    case VYRE_OP_SCALAR:
        return lane == m->lanes ? vyre_copy_instr(pass, x) : m->lanes[0].moved[x];
    case VYRE_OP_GLOBAL_ID:
        return global_id(m, lane, instr->attrs[0]);
    case VYRE_OP_VAR: // With no loops and no branches left, a variable is just its latest value.
    case VYRE_OP_GET:
        return first;
    case VYRE_OP_SET:
        return lane->moved[instr->args[0]] = vyre_where(b, lane->paths[m->depth], second, first);
    case VYRE_OP_IF:
        enter_branch(m, lane, first);
        return VYRE_NO_VALUE;
    case VYRE_OP_ELSE:
        enter_branch(m, lane, vyre_not(b, lane->conditions[m->depth]));
        return VYRE_NO_VALUE;
    case VYRE_OP_END:
        return VYRE_NO_VALUE;
    case VYRE_OP_RETURN:
        return lane->alive = vyre_and(b, lane->alive, vyre_not(b, lane->paths[m->depth]));
    case VYRE_OP_LOAD: {
        vyre_value taken = vyre_and(b, load_mask(m), vyre_moved_condition(pass, x));
        return vyre_load_if(b, first, second, taken);
    }
    case VYRE_OP_STORE: {
        vyre_value taken = vyre_and(b, mask(m, lane), vyre_moved_condition(pass, x));
        vyre_store_if(b, first, second, vyre_moved_arg(pass, x, 2), taken);
        return VYRE_NO_VALUE;
    }
    default:
        return vyre_is_atomic(instr->op) ? masked_atomic(m, lane, x) : vyre_copy_instr(pass, x);
    }
}

static bool launch_lanes(struct regrouping *m) {
    struct vyre_pass *pass = m->pass;
    vyre_builder *b = pass->b;
    uint32_t group_size = VYRE_MIN(GROUP_SIZE, pass->target->max_group_size);
    uint64_t total = thread_count(pass->from);
    vyre_set_group(b, group_size, 1, 1);
    vyre_set_groups(b, (int64_t)vyre_div_up(total, (uint64_t)group_size * m->lane_count), 1, 1);

    vyre_value thread = vyre_scaled(b, vyre_group_id(b, 0), group_size, vyre_local_id(b, 0));
    for (uint32_t i = 0; m->lanes && i < m->lane_count; i++) {
        struct merged_thread *lane = &m->lanes[i];
        lane->moved = VYRE_NEW(pass->arena, vyre_value, pass->from->count);
        lane->thread = vyre_scaled(b, thread, m->lane_count, vyre_u32(b, i));
        lane->alive = vyre_lt(b, lane->thread, vyre_extent(b, total));
        lane->paths[0] = vyre_true(b);
    }
    return !pass->arena->failed;
}

void vyre_regroup(struct vyre_pass *pass) {
    const struct vyre_body *from = pass->from;
    struct regrouping m = {.pass = pass,
                           .lane_count = choose_lanes(from),
                           .lanes = VYRE_NEW(pass->arena, struct merged_thread, MOST_LANES)};
    for (int axis = 0; axis < 3; axis++)
        m.threads[axis] = (uint64_t)from->group[axis] * from->groups[axis];
    if (!launch_lanes(&m))
        return;
    for (vyre_value x = 1; x < from->count; x++) {
        m.depth += from->instrs[x].op == VYRE_OP_IF;
        for (struct merged_thread *lane = m.lanes; lane < m.lanes + m.lane_count; lane++) {
            pass->moved = lane->moved;
            lane->moved[x] = run_lane(&m, lane, x);
        }
        m.depth -= from->instrs[x].op == VYRE_OP_END;
    }
}
