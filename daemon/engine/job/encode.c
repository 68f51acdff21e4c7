// The one loop that records commands, for every kind of submission and for secondaries.
//
// It works in rounds. Each chain goes as far as it can without a barrier, and then one barrier
// serves them all.
#include "daemon/engine/job/commands.h"

// Returns false if it stopped at a command that needs a barrier.
static bool encode_run(struct vyre_encoder *encoder, struct command_run *run, double slice_ns,
                       double *since_barrier) {
    if (run->secondary) {
        vyre_encode_secondary(encoder, run->secondary);
        return true;
    }
    for (; run->first < run->end; run->first++) {
        const struct vyre_command *command = &run->first->base;
        double ns = run->units ? run->slice_ns : run->first->planned_ns;
        // The other queue's short jobs get in only at barriers.
        if (*since_barrier + ns > SLICE_LEEWAY * slice_ns) {
            vyre_encode_barrier(encoder);
            *since_barrier = 0;
        }
        if (!vyre_encode(encoder, command, run->first_unit,
                         run->units ? run->units : command->units))
            return false;
        *since_barrier += ns;
    }
    return true;
}

uint32_t encode_chains(struct vyre_encoder *encoder, struct command_run **chains, uint32_t count,
                       double slice_ns, double *since_barrier) {
    for (uint32_t barriers = 0;; barriers++) {
        bool more = false;
        for (struct command_run **chain = chains; chain < chains + count; chain++) {
            while (*chain && encode_run(encoder, *chain, slice_ns, since_barrier))
                *chain = (*chain)->next;
            more |= *chain != NULL;
        }
        if (!more)
            return barriers;
        vyre_encode_barrier(encoder);
        *since_barrier = 0;
    }
}
