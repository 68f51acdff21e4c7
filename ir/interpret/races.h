// Finds races on shared memory.
#pragma once

#include "ir/program.h"

enum vyre_touch_kind { VYRE_TOUCH_READ, VYRE_TOUCH_WRITE, VYRE_TOUCH_ATOMIC, VYRE_TOUCH_KINDS };

// One thread's access to one element.
struct vyre_touch {
    vyre_value instr; // VYRE_NO_VALUE if there was none.
    uint32_t thread;
};

// What has happened to one element since the last barrier. Two threads of each kind are enough,
// since whoever comes next differs from one of them. Starts zeroed.
struct vyre_history {
    uint64_t epoch;
    struct vyre_touch touches[VYRE_TOUCH_KINDS][2];
};

// Adds a touch, and gives an earlier one that races with it, or NULL. `epoch` changes at each
// barrier and each new group.
const struct vyre_touch *vyre_note_touch(struct vyre_history *history, uint64_t epoch,
                                         const struct vyre_body *body, struct vyre_touch touch);

vyre_status vyre_report_race(const vyre_program *program, const struct vyre_body *body,
                             uint64_t index, struct vyre_touch earlier, struct vyre_touch later,
                             struct vyre_error *error);
