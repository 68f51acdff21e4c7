// Keeps spans of a replayed list's commands in secondary command buffers, so that a replay need not
// encode them again.
#include "daemon/engine/job/commands.h"

// A shorter span is faster to encode afresh than to execute between two barriers.
#define LEAST_COMMANDS 8
// How often a list's commands may be held: once for each length of slice, and once more.
#define MAX_COPIES 4
// What the driver is assumed to spend on one.
#define SECONDARY_BYTES(commands) (16384 + (uint64_t)(commands)*512)

// Where a span from `first` must end: at `limit`, after `room_ns`, or at a command that has not
// been measured, must be sliced, or ends a repeat.
static uint32_t span_end(const struct command_list *list, uint32_t first, uint32_t limit,
                         const struct slicing *slicing, double room_ns, double *ns) {
    uint32_t end = first;
    for (*ns = 0; end < limit; end++) {
        struct command *command = &list->commands[end];
        uint64_t units = command->base.units;
        double own = command_plan(command);
        if (!command->estimate->known || command->repeat_if || *ns + own > room_ns ||
            (own > (double)slicing->slice_ns &&
             estimate_slice(command->estimate, units, slicing->slice_ns, slicing->may_grow) <
                 units))
            break;
        *ns += own;
    }
    return end;
}

static void destroy(struct command_list *list, struct secondary *secondary) {
    uint32_t count = secondary->end - secondary->first;
    list_remove(&list->secondaries, &secondary->link);
    list->secondary_commands -= count;
    account_refund_as(list->recording->account, CHARGE_HOST, SECONDARY_BYTES(count));
    vyre_secondary_destroy(secondary->encoder);
    free(secondary);
}

static bool is_full(const struct command_list *list) {
    return list->secondary_commands >= (uint64_t)MAX_COPIES * list->count;
}

static const struct secondary *encode(struct command_list *list, uint32_t first, uint32_t end,
                                      uint64_t slice_ns) {
    struct account *account = list->recording->account;
    struct secondary *secondary = is_full(list) ? NULL : malloc(sizeof *secondary);
    if (!secondary || account_charge(account, SECONDARY_BYTES(end - first), NULL) != VYRE_OK) {
        free(secondary);
        return NULL;
    }
    struct vyre_encoder *encoder = vyre_secondary_begin(account->memory->env->device);
    *secondary = (struct secondary){.first = first, end, slice_ns, encoder};
    list_insert(&list->secondaries, NULL, &secondary->link);
    list->secondary_commands += end - first;
    if (encoder) {
        struct command_span span = {list->commands + first, list->commands + end}, *chain = &span;
        encode_chains(encoder, &chain, 1, (double)slice_ns, &(double){0});
        if (vyre_secondary_end(encoder))
            return secondary;
    }
    destroy(list, secondary);
    return NULL;
}

const struct secondary *secondary_find(struct command_list *list, uint32_t first,
                                       const struct slicing *slicing, double *ns) {
    if (!list->recording->stream_id || list->count - first < LEAST_COMMANDS)
        return NULL;
    // Estimates drift, so one serves until it is twice as long as it should be, or half as long.
    double whole = (double)slicing->submission_ns;
    uint32_t least = span_end(list, first, list->count, slicing, whole / 2, ns);
    EACH (known, &list->secondaries, struct secondary, link) {
        if (known->first == first && known->slice_ns == slicing->slice_ns && known->end >= least &&
            span_end(list, first, known->end, slicing, 2 * whole, ns) == known->end)
            return known;
    }
    uint32_t end = span_end(list, first, list->count, slicing, whole, ns);
    return end - first >= LEAST_COMMANDS ? encode(list, first, end, slicing->slice_ns) : NULL;
}

void secondaries_drop(struct command_list *list, bool all) {
    if (!all && !is_full(list))
        return;
    EACH (secondary, &list->secondaries, struct secondary, link)
        destroy(list, secondary);
}
