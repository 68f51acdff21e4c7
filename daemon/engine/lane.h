// The two lanes to the device, one for short jobs and one for long, and what is under way in them.
#pragma once

#include "daemon/engine/aide.h"
#include "daemon/engine/job.h"
#include "daemon/engine/policy.h"
#include "vulkan/queue.h"

#define FLIGHT_PARTS 64
#define MOST_WEAVERS (VYRE_QUEUE_DEPTH - 2)

// What the watchdog has seen of a part whose submission is late.
struct watch {
    bool called, running;
    bool spent; // It has used up its time.
    uint32_t echo;
    uint64_t ran_ns, counted_to;
};

struct part {
    struct job *job;
    struct position from, to;
    double estimate;
    struct watch watch;
};

// One submission.
struct flight {
    struct part parts[FLIGHT_PARTS];
    uint32_t part_count;
    double estimate;
    bool timed, loops;
    bool is_probe; // It is one piece of a cue that has never been measured.
    bool is_woven;
    bool is_dropped; // A test keeps it from the device, so that it never finishes.
    uint32_t stops;  // Places where work in the other lane can hold it up.
    uint64_t sent_at;
    uint64_t other_finished; // The other lane's count when it was sent.
    uint64_t serial;         // Its own, once it has been recorded.
};

// A thread that records woven flights.
struct weaver {
    struct lane *lane;
    struct aide aide;
    struct vyre_hazards hazards;
    double slice_ns, since_barrier;
    atomic_bool busy;
};

struct lane {
    struct vyre_engine *engine;
    struct vyre_queue queue;
    struct aide waiter; // Wakes a sleeping loop when a submission has finished.

    // In a rush of short jobs, the driver's share of the work goes to a thread of its own.
    struct aide scribe;
    struct weaver weavers[MOST_WEAVERS]; // For the long lane.
    uint32_t weaver_count;
    pthread_mutex_t handing;       // Held while flights go to the driver.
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

// Whether its oldest flight was sent before the other lane's. In one turn, short goes first.
static inline bool lane_is_ahead(struct lane *lane, bool is_short) {
    const struct flight *own = lane_oldest(lane), *other = lane_oldest(lane->other);
    return own && (!other || own->sent_at < other->sent_at ||
                   (own->sent_at == other->sent_at && is_short));
}

static inline void lane_restart_clock(struct lane *lane, uint64_t now) {
    lane->started_at = now;
    lane->other_used_ns = lane->other->used_ns;
}

vyre_status lanes_open(struct vyre_engine *engine, struct vyre_error *error);
void lanes_stop(struct vyre_engine *engine); // All their threads.
void lanes_close(struct vyre_engine *engine);

// --- Making flights. Each lane_issue call sends one, if it can.

// The stream whose work should go next, or NULL.
struct vyre_stream *lane_pick(struct vyre_engine *engine, enum lane_id id);
struct cut lane_cut_for(const struct vyre_stream *stream);

struct flight *flight_open(struct lane *lane);
// Adds the job's work up to `to`, which it then has behind it.
void flight_add_part(struct flight *flight, enum lane_id id, struct job *job, struct position to,
                     double estimate);
// Counts it as submitted, and gives its serial.
uint64_t flight_close(struct lane *lane, struct flight *flight);
// Once it is recorded, on any thread. The driver gets it after all earlier ones.
void flight_submit(struct lane *lane, uint64_t serial);

bool lane_issue_batch(struct vyre_engine *engine);
bool lane_issue_slices(struct vyre_engine *engine);
enum weave_outcome { NOTHING_TO_WEAVE, LOOM_FULL, WOVEN };
enum weave_outcome lane_issue_weave(struct vyre_engine *engine);
bool weaver_record(void *context, uint64_t serial); // For a weaver's aide.

// Records and submits the short lane's next batch. Only the loop may use clips.
void lane_record_batch(struct lane *lane, bool on_loop);

// --- The loop's turn

// Sends ready work to the lanes that have room.
void lanes_issue(struct vyre_engine *engine);
// Takes in what has finished, and learns from it.
void lanes_retire(struct vyre_engine *engine);

// Finds and stops the job that keeps a submission running past its time limit.
struct watchdog {
    uint32_t calls;
    uint64_t called_at, heard_at;
    struct job *suspect; // It has been told to stop, to see whether it is the one that runs.
    uint32_t tries;
    uint64_t verdict_at;
};

// Returns when it next needs to be called, or NEVER.
uint64_t watchdog_check(struct vyre_engine *engine);
// For a lane's oldest flight, when it has finished.
void watchdog_dismiss(struct vyre_engine *engine, const struct flight *flight);
