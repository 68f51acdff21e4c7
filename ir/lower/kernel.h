// What the compiler tells a code generator about a lowered kernel.
//
// Its body has u32 indices, no 16-bit floats, no bools in memory and no group reductions, and its
// only positions are GROUP_ID and LOCAL_ID on axis 0.
#pragma once

#include "ir/passes/range.h"
#include "ir/plan.h"

// A number that varies between the launches of one pipeline.
struct vyre_word {
    uint32_t value;
    uint32_t place; // Its push constant. 0 if none was left, and the value is part of the code.
};

// How a kernel reaches a buffer through one binding, in elements.
struct vyre_window {
    // The binding holds the indices first..first + length, and they start `skew` elements into it.
    struct vyre_word first, length, skew;
};

// How a loop looks for a request to stop.
enum vyre_poll {
    VYRE_POLL_NEVER,  // The loop is short.
    VYRE_POLL_THREAD, // Each thread breaks out by itself.
    VYRE_POLL_GROUP,  // A barrier may follow, so the whole workgroup returns together.
};

// What the compiler has worked out about one instruction.
struct vyre_note {
    struct vyre_range range;
    uint32_t place;            // A BUFFER's first binding, or a SCALAR's place among the job's.
    uint32_t binding_count;    // A BUFFER's. Its windows follow each other, without overlap.
    struct vyre_word words[2]; // An EXTENT's low and high halves.
    enum vyre_poll poll;       // How a loop or an atomic polls, and what one iteration costs.
    uint32_t iteration_cost;
    bool read, written; // Whether the kernel reads and writes this memory.
};

struct vyre_kernel_detail {
    const struct vyre_note *notes;     // For each instruction.
    const struct vyre_window *windows; // For each binding.
    bool checks_for_cuts; // It must check whether the driver ended one of its loops early.
    bool fills_shared;    // It leaves no word of shared memory for a poll.
};

// Whether the atomics on this memory are loops that compare and swap, for want of an instruction.
static inline bool vyre_atomics_loop(const struct vyre_instr *memory,
                                     const struct vyre_target *target) {
    return vyre_type_size(memory->type) < 4 ||
           (memory->type == VYRE_F32 && !(target->atomic_float && memory->op == VYRE_OP_BUFFER));
}

// A loop polls after about the cost of this many simple instructions.
enum { VYRE_POLL_PERIOD = 32768 };
