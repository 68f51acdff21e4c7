// Decides where a kernel looks for an order to stop: in which loops, and whether as a group starts.
#include "ir/base/math.h"
#include "ir/kernel.h"
#include "ir/lower/planner.h"
#include "ir/uniform.h"

// The most instructions that a thread spends in loops that do not poll. Each of those is shorter
// than the period, but there may be many.
#define MAX_UNPOLLED (4 * VYRE_POLL_PERIOD)

// An estimate of time is no bound, since a launch's cost can change with its data and from group to
// group. So groups poll as they start, unless the whole launch costs at most this: so little that
// all the launches of a submission together cannot take a time limit. The unit is about one
// arithmetic instruction of one thread.
enum { GPU_UNPOLLED_LAUNCH = 1 << 30, CPU_UNPOLLED_LAUNCH = 1 << 24 };
enum { MEMORY_COST = 16, FUNCTION_COST = 32, LOOPING_FUNCTION_COST = 128, ATOMIC_COST = 1024 };

struct open_construct {
    vyre_value opener;
    uint64_t cost; // Of what it holds so far, in instructions.
};

// A bound on the turns of a loop, or more than the period if none is known.
static uint64_t most_turns(const struct vyre_instr *loop, const struct vyre_range *ranges) {
    if (loop->op != VYRE_OP_FOR || !vyre_type_is_word(loop->type))
        return UINT32_MAX;
    struct vyre_range start = ranges[loop->args[0]], stop = ranges[loop->args[1]],
                      step = ranges[loop->args[2]];
    if ((start.high | stop.high | step.high) > INT32_MAX)
        return UINT32_MAX;
    return stop.high > start.low ? vyre_div_up(stop.high - start.low, VYRE_MAX(step.low, 1)) : 0;
}

// Ends the construct at `depth`, and adds its cost to that of the one around it.
static void close_construct(const struct vyre_body *body, const struct vyre_range *ranges,
                            struct open_construct *open, uint32_t depth, struct vyre_note *notes) {
    struct open_construct closed = open[depth];
    const struct vyre_instr *opener = &body->instrs[closed.opener];
    if (!vyre_is_loop(opener->op)) {
        open[depth - 1].cost += closed.cost;
        return;
    }
    uint64_t turn = VYRE_MIN(closed.cost + 1, VYRE_POLL_PERIOD);
    uint64_t whole = most_turns(opener, ranges) * turn, unpolled = whole;
    for (uint32_t i = 0; i < depth; i++)
        unpolled += open[i].cost;
    if (whole < VYRE_POLL_PERIOD && unpolled <= MAX_UNPOLLED) {
        open[depth - 1].cost += whole;
        return;
    }
    notes[closed.opener].poll = VYRE_POLL_THREAD;
    notes[closed.opener].turn_cost = (uint32_t)turn;
}

static bool is_buffer_atomic(const struct vyre_instr *instrs, vyre_value x) {
    return vyre_is_atomic(instrs[x].op) && instrs[instrs[x].args[0]].op == VYRE_OP_BUFFER;
}

bool vyre_place_polls(struct vyre_arena *arena, const struct vyre_body *body,
                      const struct vyre_range *ranges, const struct vyre_target *target,
                      struct vyre_note *notes) {
    struct open_construct open[VYRE_MAX_DEPTH + 1] = {{0}};
    uint32_t depth = 0;
    vyre_value barriers_end = VYRE_NO_VALUE; // No barrier can run after this instruction.
    bool holds_barrier = false;
    for (vyre_value x = 1; x < body->count; x++) {
        unsigned op = body->instrs[x].op;
        open[depth].cost++;
        if (vyre_is_opener(op))
            open[++depth] = (struct open_construct){x, 0};
        else if (op == VYRE_OP_END && depth)
            close_construct(body, ranges, open, depth--, notes);
        // When every thread of the device swaps one word, each has to try that many times.
        if (is_buffer_atomic(body->instrs, x) &&
            vyre_atomics_loop(&body->instrs[body->instrs[x].args[0]], target)) {
            notes[x].poll = VYRE_POLL_THREAD;
            notes[x].turn_cost = ATOMIC_COST;
        }
        bool in_loop = false;
        for (uint32_t i = 1; i <= depth; i++)
            in_loop |= vyre_is_loop(body->instrs[open[i].opener].op);
        holds_barrier |= op == VYRE_OP_BARRIER;
        barriers_end = holds_barrier ? x : barriers_end;
        holds_barrier &= in_loop;
    }
    if (!barriers_end)
        return true;

    // If one thread left a uniform loop alone, what it computed there could lead it past a barrier.
    struct vyre_uniformity uniformity;
    if (!vyre_find_uniformity(arena, body, &uniformity))
        return false;
    for (vyre_value x = 1; x < barriers_end; x++)
        if (notes[x].poll && vyre_is_loop(body->instrs[x].op) && !uniformity.varies[x])
            notes[x].poll = VYRE_POLL_GROUP;
    return true;
}

static uint64_t cost_of(const struct vyre_instr *instrs, vyre_value x) {
    const struct vyre_instr *instr = &instrs[x];
    if (is_buffer_atomic(instrs, x))
        return ATOMIC_COST;
    if (instr->arg_count && instrs[instr->args[0]].op == VYRE_OP_BUFFER)
        return MEMORY_COST;
    switch (instr->op) {
    case VYRE_OP_CONST:
    case VYRE_OP_EXTENT:
    case VYRE_OP_BUFFER:
        return 0;
    case VYRE_OP_ARRAY: // It is zeroed.
        return (uint64_t)instr->attrs[0];
    case VYRE_OP_SIN:
    case VYRE_OP_COS:
    case VYRE_OP_TANH:
    case VYRE_OP_ERF:
        return FUNCTION_COST;
    case VYRE_OP_POW:
        return LOOPING_FUNCTION_COST;
    case VYRE_OP_REM:
        return instr->type == VYRE_F32 ? LOOPING_FUNCTION_COST : 1;
    default:
        return vyre_is_atomic(instr->op) || vyre_is_matrix_op(instr->op) ? FUNCTION_COST : 1;
    }
}

// The most that one thread can cost, if it takes every branch. Unlike the ranges that the code
// relies on, these may use this launch's own sizes.
static uint64_t worst_thread(const struct vyre_body *body, struct vyre_range *ranges) {
    struct open_construct open[VYRE_MAX_DEPTH + 1] = {{0}};
    uint32_t depth = 0;
    for (vyre_value x = 1; x < body->count; x++) {
        const struct vyre_instr *instr = &body->instrs[x];
        ranges[x] = vyre_deduce_range(body->instrs, x, ranges, body->group);
        if (instr->op == VYRE_OP_EXTENT && vyre_type_is_word(instr->type))
            ranges[x].low = ranges[x].high = (uint32_t)instr->attrs[0];
        if (instr->op == VYRE_OP_GROUP_ID)
            ranges[x].high = body->groups[0] - 1;

        open[depth].cost += cost_of(body->instrs, x);
        if (vyre_is_opener(instr->op)) {
            open[++depth] = (struct open_construct){x, 0};
        } else if (instr->op == VYRE_OP_END && depth) {
            const struct open_construct *closed = &open[depth--];
            const struct vyre_instr *opener = &body->instrs[closed->opener];
            uint64_t turns = vyre_is_loop(opener->op) ? most_turns(opener, ranges) : 1;
            open[depth].cost += VYRE_MIN(turns * VYRE_MIN(closed->cost, INT32_MAX), INT32_MAX);
        }
    }
    return VYRE_MIN(open[0].cost, INT32_MAX);
}

bool vyre_groups_must_poll(struct vyre_arena *arena, const struct vyre_body *body,
                           const struct vyre_target *target) {
    struct vyre_range *ranges = VYRE_NEW(arena, struct vyre_range, body->count);
    if (!ranges)
        return true;
    // Before its first poll in a loop, a thread does about this much at most.
    uint64_t thread = VYRE_MIN(worst_thread(body, ranges), MEMORY_COST * VYRE_POLL_PERIOD);
    uint64_t threads = (uint64_t)body->groups[0] * body->group[0];
    return thread * threads > (target->is_cpu ? CPU_UNPOLLED_LAUNCH : GPU_UNPOLLED_LAUNCH);
}
