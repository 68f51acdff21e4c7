// Turns a request's tasks into the engine's tasks, by resolving their handles.
#pragma once

#include "daemon/server/requests/request.h"

struct grant_use {
    struct grant *grant;
    bool writes;
};

// Its arrays are allocated from the request's pool.
struct task_list {
    struct task *tasks;
    size_t count;

    // The first error in the tasks, if its code is set. The remaining tasks are still resolved, so
    // that the engine can fail the jobs that depend on their results.
    struct vyre_error refusal;

    // Only for a recording.
    VYRE_LIST(struct grant_use) uses; // Each buffer once.
    size_t slot_count;
};

// Fails only if there are too many tasks or memory runs out. Other errors go in `out->refusal`.
vyre_status resolve_tasks(struct client_request *request, Vyre__Task *const *messages, size_t count,
                          bool for_recording, struct task_list *out, struct vyre_error *error);
