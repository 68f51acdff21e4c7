// Hands work from the event loop to other threads, and brings it back.
#pragma once

#include "ir/base/link.h"

#include <pthread.h>
#include <stdatomic.h>
#include <uv.h>
#include <vyre/error.h>

// Embed it in a struct that holds the work's inputs and results.
struct work {
    void (*run)(struct work *work);  // On one of the queue's threads.
    void (*done)(struct work *work); // Then on the loop. It may be NULL.
    struct link link;
    bool is_copy;
};

// Where work waits for its `done` to be called.
struct mailbox {
    uv_async_t wake; // Any thread may send this, to wake the loop.
    pthread_mutex_t lock;
    struct list finished;
    atomic_uint expected; // How much work has yet to come back to the loop.
};

vyre_status mailbox_open(struct mailbox *mailbox, uv_loop_t *loop, struct vyre_error *error);
// From another thread: has the loop call `work->done`.
void mailbox_post(struct mailbox *mailbox, struct work *work);

#define MAX_QUEUE_THREADS 4

// Threads that start work in the order in which it was submitted.
struct work_queue {
    struct mailbox *mailbox;
    uint64_t spin_ns; // An idle thread spins for this long before it sleeps.
    pthread_t threads[MAX_QUEUE_THREADS];
    uint32_t thread_count;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list queued;
    bool stopping;
    atomic_int queued_count, running_count;
};

// Stop the queue even if this fails.
vyre_status work_queue_start(struct work_queue *queue, struct mailbox *mailbox, uint32_t threads,
                             uint64_t spin_ns, struct vyre_error *error);
// Waits for the queued work, and ends the threads. It accepts a queue that is zeroed or stopped.
void work_queue_stop(struct work_queue *queue);

// The work must stay in place until its `done` is called, or its `run` if it has no `done`.
void work_submit(struct work_queue *queue, struct work *work);
// Submits a copy of the `size` bytes that begin with `work`, and frees it afterwards. If memory
// runs out, or the queue has stopped, the caller's thread does the work at once.
void work_submit_copy(struct work_queue *queue, struct work *work, size_t size);

// Starts a thread whose stack is large enough for a driver's compiler.
vyre_status thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                         struct vyre_error *error);
