// The scheduler's policy: whose work goes next, and how finely it is cut. It has no clock, device
// or memory of its own.
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/engine/tuning.h"
#include "ir/base/link.h"

enum lane_id {
    LANE_SHORT,
    LANE_LONG,
    LANE_COUNT,
    // What else a stream may want. While its long work runs it keeps its claim, so that a client
    // with few jobs queued does not lose its turn to one with many.
    LANE_NONE = LANE_COUNT,
    LANE_RUNNING
};

#define PRIORITY_COUNT (VYRE_URGENCY_HIGH - VYRE_URGENCY_LOW + 1)

// A claim on the device's time. The root's members are accounts, and theirs are streams.
struct share {
    struct share *parent;
    uint32_t weight;
    vyre_urgency priority; // A stream's changes only while it wants no lane.

    double time;       // What it has used, divided by its weight.
    uint64_t left_at;  // When it last ran out of work.
    uint64_t since;    // When a stream last got work, or a turn.
    struct link link;  // Among its parent's members, while it has work.
    enum lane_id lane; // That a stream's work waits for.

    struct list members; // Least time first.
    uint32_t members_at[PRIORITY_COUNT];
    double floor; // How far its members have come, for placing one that returns.

    unsigned strikes;
    uint64_t last_strike, suspended_until;
};

// Starts zeroed but for the tuning.
struct policy {
    const struct tuning *tuning;
    struct share root;
    // The last two streams that ran short jobs, for each priority; and that had long ones.
    struct sighting {
        const struct share *stream;
        uint64_t until;
    } company[PRIORITY_COUNT][2], rivals[2];
};

void policy_add_stream(struct share *stream, struct share *account);
void policy_remove_stream(struct policy *policy, struct share *stream);

// Says which lane a stream's next job is ready for, if any.
void policy_want(struct policy *policy, struct share *stream, enum lane_id lane, uint64_t now);

// The stream to serve next in a lane, or NULL. If `strict`, none that is far ahead of another
// that has work.
struct share *policy_pick(struct policy *policy, enum lane_id lane, bool strict, uint64_t now);
// A stream to weave with the one that was picked. It may be further ahead, since it costs that one
// little, and one that is owed time would otherwise always go alone.
struct share *policy_pick_rider(struct policy *policy, uint64_t now);
// Whether another stream has long work, or had some a moment ago.
bool policy_is_contested(const struct policy *policy, const struct share *stream, uint64_t now);

// Charges device time; a negative time corrects an estimate.
void policy_charge(struct share *stream, double ns);

void policy_note_short_job(struct policy *policy, const struct share *stream, uint64_t now);
// For how long a stream's work may run between barriers.
uint64_t policy_slice(const struct policy *policy, const struct share *stream, uint64_t now);

// Counts a time-out against an account, and suspends it if they have become a habit.
void policy_strike(struct share *account, uint64_t time_limit, uint64_t now);
// When the next account with ready work comes out of suspension, or NEVER.
uint64_t policy_next_resumption(const struct policy *policy, uint64_t now);
