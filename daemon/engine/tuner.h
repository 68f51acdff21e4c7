// Finds the fastest tiling for each class of large matrix product, by timing them on the device.
//
// The tuner is a client of its own engine, with a low priority, and starts a trial only when the
// device has been left alone for a while. Plans made after a verdict follow it.
#pragma once

#include "daemon/engine/cache.h"
#include "daemon/engine/engine.h"
#include "ir/plan.h"

#include <pthread.h>

#define TUNER_CLASSES 256 // Any more keep their default.
#define TUNER_TILINGS 4

struct tuned_class {
    struct hash key;
    struct vyre_matmul_shape sample; // The first product of the class that was planned.
    unsigned tilings, best;
    bool settled;
};

struct trial {
    struct tuned_class *subject;
    struct vyre_stream *stream; // While it is under way.
    uint64_t first_run, last_tag;
    bool failed;
    unsigned wins[TUNER_TILINGS];
    unsigned leader; // In this round.
    uint64_t leader_ns;
};

struct tuner {
    struct vyre_engine *engine;

    pthread_mutex_t lock; // For the classes, which planning threads use.
    struct tuned_class classes[TUNER_CLASSES];
    uint32_t class_count;
    _Atomic uint32_t unsettled;

    uint64_t due_at;
    struct vyre_engine_stats own_work; // Kept apart from the clients'.

    struct trial trial;
};

void tuner_init(struct tuner *tuner, struct vyre_engine *engine);
// For a target's `choose_tiling`, with the tuner as its context. Safe on any thread.
unsigned tuner_choose(void *context, const struct vyre_matmul_shape *product, unsigned count);
// For each turn of the loop: starts a trial if one is due, and abandons it once a client has a job.
// Gives the time at which to call it again, or NEVER.
uint64_t tuner_check(struct tuner *tuner);
// Abandons the trial that is under way.
void tuner_stop(struct tuner *tuner);
