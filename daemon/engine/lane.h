// The two lanes to the device, one for short jobs and one for long, and what is under way in them.
#pragma once

#include "daemon/engine/job.h"
#include "daemon/engine/policy.h"
#include "vulkan/queue.h"

#define FLIGHT_PARTS 64

struct part {
    struct job *job;
    struct position from, to;
    double estimate;
};

// One submission.
struct flight {
    struct part parts[FLIGHT_PARTS];
    uint32_t part_count;
    double estimate;
    bool timed, loops;
    bool is_probe;  // It is one piece of a cue that has never been measured.
    uint32_t stops; // Places where work in the other lane can hold it up.
    uint64_t sent_at;
    uint64_t other_finished; // The other lane's count when it was sent.
};

// A thread that sleeps on a queue, and wakes the loop when a submission has finished.
struct waiter {
    const struct vyre_queue *queue;
    uv_async_t *wake;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t wanted;
    bool started, stopping;
};

vyre_status waiter_start(struct waiter *waiter, const struct vyre_queue *queue, uv_async_t *wake,
                         struct vyre_error *error);
void waiter_watch(struct waiter *waiter, uint64_t serial);
void waiter_stop(struct waiter *waiter);

struct lane {
    struct vyre_queue queue;
    struct waiter waiter;
    struct lane *other;
    struct flight flights[VYRE_QUEUE_DEPTH]; // By serial.
    uint64_t retired;

    double pending_ns;    // The estimates of its flights.
    double since_barrier; // At the end of the last one.
    double piece_ns;      // The longest stretch between barriers in that one.
    uint64_t started_at;  // When the oldest could begin...
    double other_used_ns; // ...and what the other lane had used by then.
    double used_ns;
};

static inline uint64_t lane_depth(const struct lane *lane) {
    return lane->queue.submitted - lane->retired;
}

static inline struct flight *lane_oldest(struct lane *lane) {
    return lane_depth(lane) ? &lane->flights[(lane->retired + 1) % VYRE_QUEUE_DEPTH] : NULL;
}

static inline void lane_restart_clock(struct lane *lane, uint64_t now) {
    lane->started_at = now;
    lane->other_used_ns = lane->other->used_ns;
}

// Sends ready work to the lanes that have room.
void lanes_issue(struct vyre_engine *engine);
// Takes in what has finished, and learns from it. If the device is lost, everything has.
void lanes_retire(struct vyre_engine *engine);

// Finds and stops the job that keeps a submission running past its time limit.
struct watchdog {
    struct job *suspect; // Its cancel word is set, to see whether it is the one that runs.
    uint32_t tries;
    uint64_t verdict_at;
};

// Returns when it next needs to be called, or NEVER.
uint64_t watchdog_check(struct vyre_engine *engine);
// Fails the suspect if it has stopped, and otherwise lets it be.
void watchdog_release(struct vyre_engine *engine);
