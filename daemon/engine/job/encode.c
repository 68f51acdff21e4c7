// The one loop that encodes commands, for every kind of submission and for secondaries.
//
// It works in rounds. Each chain goes as far as it can without a barrier, and then one barrier
// serves them all.
#include "daemon/engine/job/commands.h"

// Returns false if it stopped at a command that needs a barrier.
static bool encode_span(struct vyre_encoder *encoder, struct command_span *span, double slice_ns,
                        double *since_barrier) {
    if (span->secondary) {
        vyre_encode_secondary(encoder, span->secondary);
        return true;
    }
    for (; span->first < span->end; span->first++) {
        const struct vyre_command *command = &span->first->base;
        double ns = span->units ? span->slice_ns : span->first->planned_ns;
        // The other queue's short jobs get in only at barriers.
        if (*since_barrier + ns > SLICE_LEEWAY * slice_ns) {
            vyre_encode_barrier(encoder);
            *since_barrier = 0;
        }
        if (!vyre_encode(encoder, command, span->first_unit,
                         span->units ? span->units : command->units))
            return false;
        *since_barrier += ns;
    }
    return true;
}

uint32_t encode_chains(struct vyre_encoder *encoder, struct command_span **chains, uint32_t count,
                       double slice_ns, double *since_barrier) {
    for (uint32_t barriers = 0;; barriers++) {
        bool more = false;
        for (struct command_span **chain = chains; chain < chains + count; chain++) {
            while (*chain && encode_span(encoder, *chain, slice_ns, since_barrier))
                *chain = (*chain)->next;
            more |= *chain != NULL;
        }
        if (!more)
            return barriers;
        vyre_encode_barrier(encoder);
        *since_barrier = 0;
    }
}
