// Turns the tasks of a request into the engine's, resolving their handles.
#pragma once

#include "daemon/server/request.h"

struct use {
    struct grant *grant;
    bool writes;
};

// All in the request's pool.
struct task_list {
    struct vyre_task *tasks;
    size_t count;

    // The first thing wrong with them, if `refusal.code` is set. The rest are still resolved, so
    // that the engine can fail whatever depends on them.
    struct vyre_error refusal;

    // Only for a recording.
    VYRE_LIST(struct use) uses; // Each buffer once.
    size_t slot_count;
};

// Fails only if the tasks cannot be held.
vyre_status resolve_tasks(struct request *request, Vyre__Task *const *messages, size_t count,
                          bool for_recording, struct task_list *out, struct vyre_error *error);
