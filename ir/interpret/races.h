// Finds races on shared memory.
#pragma once

#include "ir/program.h"

enum vyre_access_kind {
    VYRE_ACCESS_READ,
    VYRE_ACCESS_WRITE,
    VYRE_ACCESS_ATOMIC,
    VYRE_ACCESS_KINDS
};

// One thread's access to one element.
struct vyre_shared_access {
    vyre_value instr; // VYRE_NO_VALUE if there was none.
    uint32_t thread;
};

// The accesses to one element since the last barrier. Two threads for each kind are enough, since
// the next thread must differ from at least one of them. Starts zeroed.
struct vyre_history {
    uint64_t epoch;
    struct vyre_shared_access accesses[VYRE_ACCESS_KINDS][2];
};

// Records an access, and returns an earlier one that races with it, or NULL. `epoch` must change at
// each barrier and for each new workgroup.
const struct vyre_shared_access *vyre_record_access(struct vyre_history *history, uint64_t epoch,
                                                    const struct vyre_body *body,
                                                    struct vyre_shared_access access);

vyre_status vyre_report_race(const vyre_program *program, const struct vyre_body *body,
                             uint64_t index, struct vyre_shared_access earlier,
                             struct vyre_shared_access later, struct vyre_error *error);
