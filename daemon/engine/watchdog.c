// Enforces time limits. A late submission may hold many jobs, or be stuck behind the other lane's,
// so the watchdog sets one job's cancel word at a time, and blames only a job that then stops.
#include "daemon/engine/core.h"

// Whatever else the stream has in that submission would run for as long again, each in turn.
static void stop_companions(struct vyre_engine *engine, const struct vyre_stream *stream) {
    const struct flight *flight = lane_oldest(&engine->lanes[stream->lane]);
    for (uint32_t i = 0; flight && i < flight->part_count; i++) {
        struct job *job = flight->parts[i].job;
        if (job->stream == stream && job->script->loops)
            script_set_cancel(job->script, true);
    }
}

void watchdog_release(struct vyre_engine *engine) {
    struct job *job = engine->watchdog.suspect;
    engine->watchdog.suspect = NULL;
    job_check_stopped(job);
    if (!job->error) {
        script_set_cancel(job->script, false);
        return;
    }
    stop_companions(engine, job->stream);
    engine->watchdog.tries = 0;
    for (int i = 0; i < LANE_COUNT; i++)
        engine->lanes[i].started_at = engine->now;
}

struct lineup {
    struct job *jobs[LANE_COUNT * FLIGHT_PARTS];
    uint32_t count;
    uint64_t next_due;
};

static void line_up(struct lineup *lineup, struct lane *lane, uint64_t now) {
    const struct flight *flight = lane_oldest(lane);
    for (uint32_t i = 0; flight && flight->loops && i < flight->part_count; i++) {
        struct job *job = flight->parts[i].job;
        if (!job->script->loops || job->error)
            continue;
        uint64_t due = lane->started_at + account_time_limit(job->stream->account);
        if (due <= now)
            lineup->jobs[lineup->count++] = job;
        else
            lineup->next_due = VYRE_MIN(lineup->next_due, due);
    }
}

uint64_t watchdog_check(struct vyre_engine *engine) {
    struct watchdog *watchdog = &engine->watchdog;
    if (watchdog->suspect && engine->now < watchdog->verdict_at)
        return watchdog->verdict_at;
    if (watchdog->suspect)
        watchdog_release(engine);

    struct lane *older = &engine->lanes[LANE_LONG];
    if (!lane_depth(older) || (lane_depth(older->other) &&
                               lane_oldest(older->other)->sent_at <= lane_oldest(older)->sent_at))
        older = older->other;
    struct lineup lineup;
    lineup.count = 0;
    lineup.next_due = NEVER;
    line_up(&lineup, older, engine->now);
    // With one queue, the younger has not begun.
    if (engine->device->adapter.can & VYRE_CAN_SECOND_QUEUE)
        line_up(&lineup, older->other, engine->now);
    if (!lineup.count) {
        watchdog->tries = 0;
        return lineup.next_due;
    }
    watchdog->suspect = lineup.jobs[watchdog->tries++ % lineup.count];
    script_set_cancel(watchdog->suspect->script, true);
    return watchdog->verdict_at = engine->now + engine->tuning.grace_ns;
}

// Either lane may be waiting for the other, so the longest limit in both counts. Twice that leaves
// time for a late job to be stopped.
uint64_t vyre_engine_overdue_ns(struct vyre_engine *engine) {
    uint64_t now = uv_hrtime(), since = now, limit = 0;
    for (struct lane *lane = engine->lanes; lane < engine->lanes + LANE_COUNT; lane++) {
        const struct flight *flight = lane_oldest(lane);
        for (uint32_t i = 0; flight && i < flight->part_count; i++) {
            since = VYRE_MIN(since, lane->started_at);
            limit = VYRE_MAX(limit, account_time_limit(flight->parts[i].job->stream->account));
        }
    }
    return now - VYRE_MIN(since + 2 * limit, now);
}
