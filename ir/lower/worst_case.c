// Bounds the work that a launch can still do after an order to stop.
//
// A measured time is no such bound, since the cost of a group can change with its data and its
// position. So the scheduler keeps even the worst case of a slice short. Where the worst case may
// be far above the usual one, that would make slices needlessly small, and each group polls as it
// starts instead. Polling in all kernels would cost some of them 10%.
#include "ir/lower/worst_case.h"

#include "ir/base/math.h"
#include "ir/builder/state.h"
#include "ir/lower/polls.h"

// A thread's cost may vary by this much without a poll.
enum { SMALL_VARIATION = 512 };
enum { MOST_FOR_A_LOOP = 16 * VYRE_POLL_PERIOD };
// A launch whose worst case is less than this has no need to be cut, and so does not poll.
enum { GPU_SHORT_LAUNCH = 1 << 30, CPU_SHORT_LAUNCH = 1 << 22 };

struct cost {
    uint64_t worst;
    uint64_t variable; // The part of the worst case that a thread may well not pay.
};

struct analysis {
    const struct vyre_body *body;
    // Unlike the ranges that the code relies on, these use this launch's sizes.
    struct vyre_range *ranges;
    bool *from_data;
    bool may_have_left; // A jump that was taken earlier may skip what comes now.
};

static void deduce(const struct analysis *a, vyre_value x) {
    const struct vyre_instr *instr = &a->body->instrs[x];
    struct vyre_range *range = &a->ranges[x];
    *range = vyre_deduce_range(a->body->instrs, x, a->ranges, a->body->group);
    if (instr->op == VYRE_OP_EXTENT && vyre_type_is_word(instr->type))
        range->low = range->high = (uint32_t)instr->attrs[0];
    if (instr->op == VYRE_OP_GROUP_ID)
        range->high = a->body->groups[0] - 1;

    a->from_data[x] = vyre_op_has(instr->op, VYRE_TRAIT_PARAMETER | VYRE_TRAIT_MEMORY) ||
                      instr->op == VYRE_OP_VAR;
    for (unsigned i = 0; i < instr->arg_count; i++)
        a->from_data[x] |= a->from_data[instr->args[i]];
}

static uint64_t repeated(uint64_t cost, uint64_t trips, uint64_t most) {
    return VYRE_MIN(VYRE_MIN(cost, UINT32_MAX) * trips, cost + most);
}

static uint64_t min_trip_count(const struct vyre_instr *loop, const struct vyre_range *ranges) {
    if (loop->op != VYRE_OP_FOR)
        return 0;
    uint32_t start = ranges[loop->args[0]].high, stop = ranges[loop->args[1]].low;
    return stop > start ? (stop - start) / VYRE_MAX(ranges[loop->args[2]].high, 1) : 0;
}

// The cost of a branch or a loop, from that of its contents.
static struct cost construct_cost(const struct analysis *a, vyre_value opener, struct cost inside) {
    const struct vyre_instr *instr = &a->body->instrs[opener];
    if (!vyre_is_loop(instr->op))
        return (struct cost){inside.worst, a->from_data[opener] ? inside.worst : inside.variable};
    uint64_t trips = vyre_max_trip_count(instr, a->ranges);
    // A loop whose length varies counts for one period at most, since it polls within that. One
    // whose length is steady counts for more, so that its launch is sliced to fit the time limit,
    // and need not be stopped.
    if (a->may_have_left || trips > 4 * (min_trip_count(instr, a->ranges) + 1)) {
        uint64_t cost = repeated(inside.worst, trips, VYRE_POLL_PERIOD);
        return (struct cost){cost, cost};
    }
    return (struct cost){repeated(inside.worst, trips, MOST_FOR_A_LOOP),
                         repeated(inside.variable, trips, MOST_FOR_A_LOOP)};
}

static struct cost thread_cost(struct analysis *a) {
    struct {
        vyre_value opener;
        struct cost cost;
    } open[VYRE_MAX_DEPTH + 1] = {{0}};
    uint32_t depth = 0;
    for (vyre_value x = 1; x < a->body->count; x++) {
        unsigned op = a->body->instrs[x].op;
        deduce(a, x);
        struct cost cost = {.worst = vyre_cost_of(a->body->instrs, x)};
        // What an atomic costs depends on how many threads contend for it.
        cost.variable = a->may_have_left || vyre_is_atomic(op) ? cost.worst : 0;
        // A return that depends only on the thread's position usually just ends the threads past
        // the last element, so it does not count as a variation.
        for (uint32_t i = 1; vyre_op_has(op, VYRE_TRAIT_JUMP) && i <= depth; i++)
            a->may_have_left |=
                a->from_data[open[i].opener] || vyre_is_loop(a->body->instrs[open[i].opener].op);
        if (vyre_is_opener(op)) {
            open[++depth].opener = x;
            open[depth].cost = (struct cost){0};
        } else if (op == VYRE_OP_END && depth) {
            cost = construct_cost(a, open[depth].opener, open[depth].cost);
            depth--;
        }
        open[depth].cost.worst += cost.worst;
        open[depth].cost.variable += cost.variable;
    }
    return open[0].cost;
}

void vyre_bound_worst_case(struct vyre_arena *arena, const struct vyre_target *target,
                           struct vyre_kernel *kernel) {
    const struct vyre_body *body = kernel->body;
    struct analysis a = {.body = body,
                         .ranges = VYRE_NEW(arena, struct vyre_range, body->count),
                         .from_data = VYRE_NEW(arena, bool, body->count)};
    if (arena->failed)
        return;
    struct cost thread = thread_cost(&a);
    uint64_t group = VYRE_MAX(thread.worst, 1) * body->group[0];
    uint64_t short_launch = target->is_cpu ? CPU_SHORT_LAUNCH : GPU_SHORT_LAUNCH;
    kernel->polls_at_start =
        thread.variable > SMALL_VARIATION && group > short_launch / body->groups[0];
    kernel->group_cost = kernel->polls_at_start ? 0 : group;
}
