// Tells whether the device is making progress, for those who must notice a stall.
#include "daemon/engine/core.h"

// Either lane may be waiting for the other, so the longest limit in both counts. Twice that leaves
// time for a late job to be stopped.
static uint64_t explained_ns(struct vyre_engine *engine) {
    uint64_t limit = 0;
    for (struct lane *lane = engine->lanes; lane < engine->lanes + LANE_COUNT; lane++) {
        const struct flight *flight = lane_oldest(lane);
        for (uint32_t i = 0; flight && i < flight->part_count; i++)
            limit = VYRE_MAX(limit, account_time_limit(flight->parts[i].job->stream->account));
    }
    return 2 * limit;
}

// The last sign of progress in the lane that has gone longest without one. NEVER if both are idle.
static uint64_t last_progress(const struct vyre_engine *engine) {
    uint64_t at = NEVER;
    for (const struct lane *lane = engine->lanes; lane < engine->lanes + LANE_COUNT; lane++)
        if (lane_depth(lane))
            at = VYRE_MIN(at, VYRE_MAX(lane->started_at, engine->watchdog.heard_at));
    return at;
}

uint64_t vyre_engine_overdue_ns(struct vyre_engine *engine) {
    uint64_t now = uv_hrtime(), since = VYRE_MIN(last_progress(engine), now);
    return now - VYRE_MIN(since + explained_ns(engine), now);
}

struct vyre_progress vyre_engine_progress(struct vyre_engine *engine) {
    const struct tuning *tuning = &engine->tuning;
    uint64_t at = last_progress(engine);
    // A low limit must not shorten the bound: lavapipe compiles inside a kernel's first launch.
    struct vyre_progress progress = {
        .is_idle = at == NEVER,
        .at = at,
        .bound_ns = VYRE_MAX(explained_ns(engine), 2 * tuning->time_limit_ns) + tuning->stall_ns,
        .asleep_bound_ns = engine->target.is_cpu ? tuning->stall_ns : NEVER};
    for (const struct lane *lane = engine->lanes; lane < engine->lanes + LANE_COUNT; lane++)
        progress.awaits_submit |= lane_depth(lane) && lane->recorded <= lane->retired;
    return progress;
}

bool vyre_engine_is_in_slow_call(const struct vyre_engine *engine) {
    return engine->device->slow_calls > 0;
}
