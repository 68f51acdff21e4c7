// Decides which loops look for a request to stop, and how they then leave.
#include "ir/base/math.h"
#include "ir/kernel.h"
#include "ir/lower/planner.h"
#include "ir/uniform.h"

struct open_construct {
    vyre_value opener;
    uint64_t cost; // Of what it holds so far, in instructions.
};

// A bound on the turns of a loop, or more than the period if none is known.
static uint64_t most_turns(const struct vyre_instr *loop, const struct vyre_note *notes) {
    if (loop->op != VYRE_OP_FOR || !vyre_type_is_word(loop->type))
        return UINT32_MAX;
    struct vyre_range start = notes[loop->args[0]].range, stop = notes[loop->args[1]].range,
                      step = notes[loop->args[2]].range;
    if ((start.high | stop.high | step.high) > INT32_MAX)
        return UINT32_MAX;
    return stop.high > start.low ? vyre_div_up(stop.high - start.low, VYRE_MAX(step.low, 1)) : 0;
}

// What a construct that has just ended adds to the cost of the one around it.
static uint64_t close_construct(const struct vyre_body *body, struct open_construct closed,
                                struct vyre_note *notes) {
    const struct vyre_instr *opener = &body->instrs[closed.opener];
    if (!vyre_is_loop(opener->op))
        return closed.cost;
    uint64_t turn = VYRE_MIN(closed.cost + 1, VYRE_POLL_PERIOD);
    uint64_t whole = most_turns(opener, notes) * turn;
    if (whole < VYRE_POLL_PERIOD)
        return whole;
    notes[closed.opener].poll = VYRE_POLL_THREAD;
    notes[closed.opener].turn_cost = (uint32_t)turn;
    return 0;
}

bool vyre_place_polls(struct vyre_arena *arena, const struct vyre_body *body,
                      struct vyre_note *notes) {
    struct open_construct open[VYRE_MAX_DEPTH + 1] = {{0}};
    uint32_t depth = 0;
    vyre_value barriers_end = VYRE_NO_VALUE; // No barrier can run after this instruction.
    bool holds_barrier = false;
    for (vyre_value x = 1; x < body->count; x++) {
        unsigned op = body->instrs[x].op;
        open[depth].cost++;
        if (vyre_is_opener(op)) {
            open[++depth] = (struct open_construct){x, 0};
        } else if (op == VYRE_OP_END && depth) {
            depth--;
            open[depth].cost += close_construct(body, open[depth + 1], notes);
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
        if (notes[x].poll && !uniformity.varies[x])
            notes[x].poll = VYRE_POLL_GROUP;
    return true;
}
