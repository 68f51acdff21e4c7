// The two lanes to the device, one for short jobs and one for long, and what is under way in them.
#pragma once

#include "daemon/engine/aide.h"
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

struct lane {
    struct vyre_engine *engine;
    struct vyre_queue queue;
    struct aide waiter; // Wakes a sleeping loop when a submission has finished.

    // In a rush of short jobs, the driver's share of the work goes to a thread of its own.
    struct aide scribe;
    atomic_uint_fast64_t recorded; // The last serial that the driver has been given.
    _Atomic VkResult failure;
    uint64_t rush;   // How many jobs have lately come close together.
    uint64_t rounds; // It belongs to whichever thread is recording.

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

vyre_status lanes_open(struct vyre_engine *engine, struct vyre_error *error);
void lanes_stop(struct vyre_engine *engine); // Their threads.
void lanes_close(struct vyre_engine *engine);

// Records and submits the short lane's next batch. Only the loop may use clips.
void lane_record_batch(struct lane *lane, bool on_loop);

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
