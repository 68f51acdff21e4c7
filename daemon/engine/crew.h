// The threads that plan and compile, shared fairly between accounts. Each has a compile child.
//
// The first worker is reserved for small chores, so that no amount of large ones can keep a small
// one waiting. They take turns on it. The others take any chore, and run it to its end.
#pragma once

#include "daemon/engine/child.h"
#include "daemon/engine/engine.h"
#include "ir/base/arena.h"
#include "ir/base/link.h"

#include <pthread.h>

#define CREW_MAX 12

struct chore {
    void (*run)(struct chore *chore, struct child *child); // On one of the threads.
    void (*done)(struct chore *chore);                     // Then on the loop.
    uint64_t size;                                         // Its input, as bytes of GLSL.
    bool compiles; // Each `run` but the first may use the child.
    // Set by a `run` that needs the child and may not use it, or whose child was told to give up.
    // The meter sets it too, when it refuses memory in order to interrupt `run`. The chore then
    // runs again from the beginning, unless nobody wants it any more.
    bool unfinished;

    struct vyre_account *account; // From crew_submit() until it is done or withdrawn.
    struct link link;             // In that account's queue, until it starts.
    uint64_t attempted_ns;        // On the reserved worker, in attempts that were interrupted.
    uint32_t slow_attempts;       // Its account's, since it was submitted.
    bool needs_child, abandoned;
    struct worker *worker;   // While it runs.
    struct vyre_meter meter; // For what `run` allocates. The account pays until it is done.
};

// An account's chores.
struct docket {
    struct link link; // Among the crew's, while any are queued.
    struct list queue;
    uint32_t queued, queued_compiles; // The second counts those that need a child.
    uint32_t running;                 // On workers other than the reserved one.
    uint64_t last_job_at;             // When the account last sent a job.

    // Chores that have held the reserved worker for a quantum. It halves every minute.
    uint32_t slow_attempts;
    uint64_t minute; // Up to which it has been halved.
};

// The loop takes a worker out of WORKER_IDLE and back. Its thread does the step in between.
enum worker_state { WORKER_IDLE, WORKER_STARTING_CHILD, WORKER_RUNNING, WORKER_FINISHED };

// A child that has failed to start, perhaps because the device is full, gets only the compiles that
// the reserved worker would not take. They try again, and their clients learn the cause.
enum child_state { CHILD_ABSENT, CHILD_FAILED, CHILD_READY };

struct worker {
    struct crew *crew;
    struct child child;
    pthread_t thread;
    bool started;
    struct chore *chore;
    uint64_t began_at; // When it got the chore, or was told to start its child.

    // Under the crew's lock.
    enum worker_state state;
    enum child_state child_state;
    size_t granted, wanted; // Bytes that the chore may use, and that its thread waits for.
    struct vyre_error refusal;
    pthread_cond_t wake;
};

struct crew {
    struct vyre_engine *engine;
    struct worker workers[CREW_MAX];
    uint32_t size;
    uint32_t running, starting; // Workers that have a chore, and those that start their child.
    uint64_t child_start_ns;    // How long the reserved worker's latest child took to start.
    bool prefers_latest;        // How that worker breaks ties...
    uint64_t preferred_ns;      // ...and for how long it has worked that way.
    struct list dockets;
    pthread_mutex_t lock;
    bool stopping;
};

// --- workers.c

// Starts the first child, which warms up while the device opens.
void crew_create(struct crew *crew, struct vyre_engine *engine);
// Once the device is open.
vyre_status crew_start(struct crew *crew, struct vyre_error *error);
// Makes the compiles that are under way, and all later ones, fail soon.
void crew_abort(struct crew *crew);
void crew_destroy(struct crew *crew);

// --- crew.c

void crew_submit(struct crew *crew, struct chore *chore, struct vyre_account *account);
// Nobody wants the chore any more. True if it had not started, and has been taken back. Otherwise
// it is cut short if it takes long, and `done` is still called.
bool crew_abandon(struct crew *crew, struct chore *chore);
// `account` needs the chore too: it moves to that queue if it would start sooner there.
void crew_adopt(struct crew *crew, struct chore *chore, struct vyre_account *account);
// Calls `done` for the chores that have run, and answers those that ask for memory.
void crew_collect(struct crew *crew);
// Gives work to the workers that are idle.
void crew_dispatch(struct crew *crew);

// --- grants.c

void grants_open(struct worker *worker, struct chore *chore); // Before the thread gets the chore.
void grants_answer(struct worker *worker);                    // Under the lock.
void grants_close(struct chore *chore);
// For a `run` that has failed with `error`: that, or its meter's refusal if there was one.
const struct vyre_error *chore_failure(const struct chore *chore, const struct vyre_error *error);
