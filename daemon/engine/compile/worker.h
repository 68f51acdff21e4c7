// A worker of the compile pool: a thread, its compile child, and the task that it runs.
#pragma once

#include "daemon/engine/compile/child.h"
#include "daemon/engine/memory/memory.h"

// Something to plan, explain or compile. It starts zeroed but for the first four.
struct compile_task {
    void (*run)(struct compile_task *task);  // On a worker's thread.
    void (*done)(struct compile_task *task); // Then on the loop.
    uint64_t size;                           // Of its input, as bytes of GLSL.
    bool compiles;                           // Each `run` but the first may use the child.

    // `run` sets this if it needs the child and may not use it, or if its compile was interrupted.
    // The meter sets it when it refuses memory in order to interrupt `run`. The task then runs
    // again from the beginning, unless it has been abandoned.
    bool unfinished;
    bool needs_child, abandoned;
    struct worker *worker;   // While it runs.
    struct vyre_meter meter; // For what `run` allocates. The account pays until `run` ends.

    struct compile_queue *queue; // From its submission until it is done or withdrawn.
    struct link link;            // In that queue, until it starts.
    uint64_t attempted_ns;       // Its time on the reserved worker, in interrupted attempts.
    uint32_t slow_attempts;      // Its account's, since it was submitted.
};

enum worker_state { WORKER_IDLE, WORKER_STARTING_CHILD, WORKER_RUNNING, WORKER_ENDING_CHILD };

// A child may fail to start, for example because the device is full. Its worker then gets only the
// compiles that the reserved worker would not take. Those try again, and report the cause.
enum child_state { CHILD_ABSENT, CHILD_FAILED, CHILD_READY };

// Unless its state is WORKER_IDLE, its child and `child_state` belong to its thread.
struct worker {
    struct compile_pool *pool;
    bool is_reserved;
    struct work_queue thread;
    struct work step; // Its `run` is worker_run_step().
    enum worker_state state;
    uint64_t since;         // When its latest step began.
    uint64_t child_used_at; // Planning does not count, since it needs no child.
    struct child child;
    enum child_state child_state;

    struct compile_task *task;
    struct account *payer;  // Of the task's memory.
    size_t granted, wanted; // Bytes that the task may use, and more that its thread waits for.
    struct work request;    // Asks the loop for those.
    uv_sem_t answered;
    struct vyre_error refusal; // Why it got no more, if its account could not pay.
};

void worker_run_step(struct work *step); // Does what the worker's state says.
// These two run on the loop, before and after the step that runs the task.
void worker_take_task(struct worker *worker, struct compile_task *task, struct account *payer);
void worker_drop_task(struct worker *worker);
// For a `run` that has failed with `error`: returns that, or the meter's refusal if there was one.
const struct vyre_error *compile_task_failure(const struct compile_task *task,
                                              const struct vyre_error *error);
