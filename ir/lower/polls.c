// Decides which loops and atomics look for an order to stop, and how they then leave.
#include "ir/lower/polls.h"

#include "ir/base/math.h"
#include "ir/builder/state.h"
#include "ir/uniform.h"

// The unit of cost is about one arithmetic instruction of one thread.
enum { MEMORY_COST = 16, FUNCTION_COST = 32, LOOPING_FUNCTION_COST = 128, ATOMIC_COST = 1024 };
// The most that a thread may spend in loops and atomics that do not poll. Each of those costs less
// than the period, but there may be many of them.
enum { MAX_UNPOLLED = 4 * VYRE_POLL_PERIOD };

struct open_construct {
    vyre_value opener;
    uint64_t cost; // Of the instructions in it so far.
};

static bool accesses_buffer(const struct vyre_instr *instrs, vyre_value x) {
    return instrs[x].arg_count && instrs[instrs[x].args[0]].op == VYRE_OP_BUFFER;
}

uint64_t vyre_cost_of(const struct vyre_instr *instrs, vyre_value x) {
    const struct vyre_instr *instr = &instrs[x];
    if (accesses_buffer(instrs, x))
        return vyre_is_atomic(instr->op) ? ATOMIC_COST : MEMORY_COST;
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
        return vyre_is_atomic(instr->op) ? FUNCTION_COST : 1;
    }
}

uint64_t vyre_max_trip_count(const struct vyre_instr *loop, const struct vyre_range *ranges) {
    if (loop->op != VYRE_OP_FOR || !vyre_type_is_word(loop->type))
        return UINT32_MAX;
    struct vyre_range start = ranges[loop->args[0]], stop = ranges[loop->args[1]],
                      step = ranges[loop->args[2]];
    if ((start.high | stop.high | step.high) > INT32_MAX)
        return UINT32_MAX;
    return stop.high > start.low ? vyre_div_up(stop.high - start.low, VYRE_MAX(step.low, 1)) : 0;
}

static uint64_t unpolled_cost(const struct open_construct *open, uint32_t depth) {
    uint64_t total = 0;
    for (uint32_t i = 0; i <= depth; i++)
        total += open[i].cost;
    return total;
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
    uint64_t iteration = VYRE_MIN(closed.cost + 1, VYRE_POLL_PERIOD);
    uint64_t whole = vyre_max_trip_count(opener, ranges) * iteration;
    if (whole < VYRE_POLL_PERIOD && unpolled_cost(open, depth - 1) + whole <= MAX_UNPOLLED) {
        open[depth - 1].cost += whole;
        return;
    }
    notes[closed.opener].poll = VYRE_POLL_THREAD;
    notes[closed.opener].iteration_cost = (uint32_t)iteration;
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
        open[depth].cost += vyre_cost_of(body->instrs, x);
        if (vyre_is_opener(op))
            open[++depth] = (struct open_construct){x, 0};
        else if (op == VYRE_OP_END && depth)
            close_construct(body, ranges, open, depth--, notes);
        // If every thread of the device contends for one word, a compare-and-swap loop may retry as
        // many times as there are threads.
        if (vyre_is_atomic(op) && accesses_buffer(body->instrs, x) &&
            (vyre_atomics_loop(&body->instrs[body->instrs[x].args[0]], target) ||
             unpolled_cost(open, depth) > MAX_UNPOLLED)) {
            notes[x].poll = VYRE_POLL_THREAD;
            notes[x].iteration_cost = ATOMIC_COST;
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

    // A uniform loop before a barrier must be left by all threads together. One that left alone
    // would have other values than the rest, and might then skip the barrier.
    struct vyre_uniformity uniformity;
    if (!vyre_find_uniformity(arena, body, &uniformity))
        return false;
    for (vyre_value x = 1; x < barriers_end; x++)
        if (notes[x].poll && vyre_is_loop(body->instrs[x].op) && !uniformity.varies[x])
            notes[x].poll = VYRE_POLL_GROUP;
    return true;
}
