// One workgroup of a launch, as the interpreter runs it.
//
// A block is a workgroup of one thread, whose values may be vectors.
#pragma once

#include "ir/interpret/races.h"
#include "ir/interpret/run.h"

// What one instruction holds while the group runs.
struct vyre_slot {
    vyre_cell *cells; // One for each thread, or for each element of a vector.

    // For memory. Each thread's copy of an ARRAY follows the last one's.
    void *bytes;
    uint64_t length;
    struct vyre_history *histories; // For each element of shared memory.

    // For control flow: the ELSE or END of a construct, or the construct of an END, BREAK or
    // CONTINUE.
    vyre_value partner;
};

struct vyre_thread {
    vyre_value next; // The instruction that it runs next.
    uint64_t turns;
};

struct vyre_workgroup {
    const struct vyre_interpreter *interpreter;
    const struct vyre_body *body;
    uint32_t id[3];
    uint32_t size;
    struct vyre_slot *slots;
    struct vyre_thread *threads;
    uint32_t *active; // The threads that run the current instruction together, in order.
    uint32_t active_count;
    uint64_t epoch; // Counts barriers and groups.
};

// Runs an instruction that does not branch, on the active threads.
vyre_status vyre_execute(struct vyre_workgroup *group, vyre_value at);
