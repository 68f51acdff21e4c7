// The threads that plan and compile, shared fairly between accounts. Each has a compile child.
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

    struct vyre_account *account; // From crew_submit() until it is done or withdrawn.
    struct link link;             // In that account's queue, until it starts.
    struct worker *worker;        // While it runs.
    struct vyre_meter meter;      // For what `run` allocates. The account pays until it is done.
};

// An account's chores.
struct docket {
    struct link link; // Among the crew's, while any are queued.
    struct list queue;
    uint32_t queued, running;
};

struct worker {
    struct crew *crew;
    struct child child;
    pthread_t thread;
    bool started;
    struct chore *chore; // The loop sets and clears this...
    bool finished;       // ...and the thread this, both under the lock.
    size_t wanted;       // Bytes that the thread waits to be granted, also under the lock.
    struct vyre_error refusal;
    pthread_cond_t wake;
};

struct crew {
    struct vyre_engine *engine;
    struct worker workers[CREW_MAX];
    uint32_t size, running;
    struct list dockets;
    pthread_mutex_t lock;
    int stop_fd;
    bool stopping;
};

// Starts the first child, which warms up while the device opens. Destroy it even if this fails.
vyre_status crew_create(struct crew *crew, struct vyre_engine *engine, struct vyre_error *error);
// Once the device is open.
vyre_status crew_start(struct crew *crew, struct vyre_error *error);
// Makes the compiles that are under way fail soon.
void crew_abort(struct crew *crew);
void crew_destroy(struct crew *crew);

void crew_submit(struct crew *crew, struct chore *chore, struct vyre_account *account);
// Takes back a chore that has not started; false if it has.
bool crew_withdraw(struct crew *crew, struct chore *chore);
// `account` needs the chore too: it moves to that queue if it would start sooner there.
void crew_adopt(struct crew *crew, struct chore *chore, struct vyre_account *account);
// Calls `done` for the chores that have run, and answers those that ask for memory.
void crew_collect(struct crew *crew);

// --- grants.c

void grants_open(struct worker *worker, struct chore *chore); // Before the thread gets the chore.
void grants_answer(struct worker *worker);                    // Under the lock.
void grants_close(struct chore *chore);
// For a `run` that has failed with `error`: that, or its meter's refusal if there was one.
const struct vyre_error *chore_failure(const struct chore *chore, const struct vyre_error *error);
