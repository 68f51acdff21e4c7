// The compile pool: workers that plan and compile, shared fairly between accounts.
//
// The first worker is reserved for small tasks, so that no number of large ones can keep a small
// one waiting. Those take turns on it. The other workers take any task, and run it to its end.
#pragma once

#include "daemon/engine/compile/worker.h"

#define MAX_WORKERS 12

// One account's tasks. It starts zeroed but for the first two.
struct compile_queue {
    struct compile_pool *pool;
    struct account *account;
    struct link link; // In the pool's list, while any tasks are queued.
    struct list tasks;
    uint32_t queued, queued_compiles; // The second counts those that need a child.
    uint32_t running;                 // On workers other than the reserved one.
    uint64_t last_job_at;             // When the account last sent a job.

    // How many of its tasks have held the reserved worker for a quantum. It halves every minute.
    uint32_t slow_attempts;
    uint64_t minute; // Up to which it has been halved.
};

struct compile_pool {
    struct environment *env;
    void (*task_done)(void *context); // Is called after each task's own `done`.
    void *context;
    struct worker workers[MAX_WORKERS];
    uint32_t size;
    uint32_t running, starting; // Workers that have a task, and those that start their child.
    struct list queues;
    bool aborted;
    uint64_t dispatch_at; // When an idle child is next due to end, or NEVER.

    uint64_t child_start_ns; // How long the reserved worker's latest child took to start.
    bool prefers_latest;     // How that worker breaks ties...
    uint64_t preferred_ns;   // ...and for how long it has done so.
};

// Starts the first child, which warms up while the device opens. `pool` starts zeroed.
void compile_pool_init(struct compile_pool *pool, struct environment *env,
                       void (*task_done)(void *context), void *context);
// Starts the threads, once the device is open. They get no work before the first dispatch.
vyre_status compile_pool_start(struct compile_pool *pool, struct vyre_error *error);
// Gives work to the idle workers. Call it once the mailbox is open, and at `dispatch_at`.
void compile_pool_dispatch(struct compile_pool *pool);
// Makes the tasks that are under way, and all later ones, fail soon.
void compile_pool_abort(struct compile_pool *pool);
void compile_pool_stop(struct compile_pool *pool); // Ends the threads and the children.

void compile_task_submit(struct compile_task *task, struct compile_queue *queue);
// Says that nobody wants the task any more. Returns true if it had not started, and is withdrawn.
// Otherwise it is interrupted if it takes long, and its `done` is still called.
bool compile_task_abandon(struct compile_task *task);
// Says that another account needs the task too. It moves to that queue if it would start sooner.
void compile_task_share(struct compile_task *task, struct compile_queue *queue);
