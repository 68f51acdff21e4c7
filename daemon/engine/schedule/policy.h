// The scheduler's policy: whose work goes next, and how finely it is cut. It has no clock, device
// or memory of its own, so it can be tested by simulation.
#pragma once

#include "daemon/engine/base/settings.h"
#include "daemon/engine/schedule/api.h"

enum queue_id {
    QUEUE_SHORT,
    QUEUE_LONG,
    QUEUE_COUNT,
    // A stream's demand may also be for no queue. With QUEUE_RUNNING it is not picked but keeps its
    // place, so that a client with few jobs queued does not lose its turn to one with many.
    QUEUE_NONE = QUEUE_COUNT,
    QUEUE_RUNNING
};

#define PRIORITY_COUNT (PRIORITY_HIGH - PRIORITY_LOW + 1)

// A share of the device's time. The root's members are accounts, and their members are streams.
struct share {
    struct share *parent;
    uint32_t weight;
    enum priority priority; // A stream's may change only with no demand.

    double vtime;        // Its virtual time: what it has used, divided by its weight.
    uint64_t since;      // When a stream last got work, or was picked.
    struct link link;    // Among its parent's members, while it has work.
    enum queue_id queue; // What a stream's work waits for.
    // It has earned more credit than it may keep, and has not yet used that up.
    bool is_light;
    bool is_bulk; // A stream that never counts as light, whatever its account's credit.

    struct list members;                 // Least virtual time first.
    uint32_t members_at[PRIORITY_COUNT]; // How many there are of each priority.
    // How far the members with work have all come. One that is behind this has credit.
    double min_vtime;
    double min_weight; // The weight of the member that last moved it on.

    unsigned timeouts;
    uint64_t last_timeout, suspended_until;
};

// Starts zeroed but for the settings.
struct policy {
    const struct settings *settings;
    struct share root;
    // The last two streams that ran short jobs, for each priority; the last two that ran light long
    // jobs; and the last two with long work. Two tell any stream whether another contends with it.
    struct contender {
        const struct share *stream;
        uint64_t until;
    } with_short_jobs[PRIORITY_COUNT][2], with_light_jobs[2], with_long_work[2];
};

// A new share has no credit, so nothing is gained by making many.
void policy_add_account(struct policy *policy, struct share *account);
void policy_add_stream(struct share *stream, struct share *account);
void policy_remove_stream(struct policy *policy, struct share *stream);

// Says which queue a stream's next job is ready for, if any.
void policy_set_demand(struct policy *policy, struct share *stream, enum queue_id queue,
                       uint64_t now);

// The stream to serve next in a queue, or NULL. If `strict`, it picks none that is far ahead of
// another that has work, even in the other queue.
struct share *policy_pick(struct policy *policy, enum queue_id queue, bool strict, uint64_t now);
// A stream to interleave with the one that was picked. It may be further ahead, since it costs that
// one little, and since a stream that is owed time would otherwise always run alone.
struct share *policy_pick_to_interleave(struct policy *policy, uint64_t now);
// By how much device time a stream with work, or its account, is past its share. It is infinite if
// the account is suspended.
double policy_lead(const struct share *stream, uint64_t now);
// Whether another stream has long work, or had some a moment ago.
bool policy_is_contested(const struct policy *policy, const struct share *stream, uint64_t now);

// Charges device time. A negative time corrects an estimate that was too high.
void policy_charge(struct policy *policy, struct share *stream, double ns);
// Takes up to so much of a stream's credit, for a wait in which it was not idle by choice.
void policy_take_credit(struct share *stream, double ns);

void policy_note_short_job(struct policy *policy, const struct share *stream, uint64_t now);
static inline bool policy_is_light(const struct share *stream) {
    return !stream->is_bulk && (stream->is_light || stream->parent->is_light);
}
// Says that a light stream has started a job in the long queue.
void policy_note_light_job(struct policy *policy, const struct share *stream, uint64_t now);
// Whether this stream's work should keep the long queue short, for a light one that may come.
bool policy_expects_light_job(const struct policy *policy, const struct share *stream,
                              uint64_t now);
// For how long a stream's work may run between barriers.
uint64_t policy_slice(const struct policy *policy, const struct share *stream, uint64_t now);

// Counts a time-out against an account, and suspends the account after several in a short time.
void policy_note_timeout(struct share *account, uint64_t time_limit, uint64_t now);
// When the next account with ready work comes out of suspension, or NEVER.
uint64_t policy_next_resumption(const struct policy *policy, uint64_t now);
