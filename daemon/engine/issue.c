// Fills flights with work, and hands them to the driver in order.
#include "daemon/engine/core.h"

#include <unistd.h>

struct vyre_stream *lane_pick(struct vyre_engine *engine, enum lane_id id) {
    // Work that waits behind a runaway must not hold up the other lane too.
    struct lane *other = engine->lanes[id].other;
    const struct flight *oldest = lane_oldest(other);
    bool stuck = oldest && (double)(engine->now - other->started_at) >
                               4 * oldest->estimate + (double)engine->tuning.ahead_ns;
    return OWNER(policy_pick(&engine->policy, id, !stuck, engine->now), struct vyre_stream, share);
}

struct flight *flight_open(struct lane *lane) {
    struct flight *flight = &lane->flights[(lane->queue.submitted + 1) % VYRE_QUEUE_DEPTH];
    flight->part_count = flight->stops = 0;
    flight->estimate = 0;
    flight->timed = flight->loops = flight->is_probe = flight->is_woven = false;
    return flight;
}

void flight_add_part(struct flight *flight, enum lane_id id, struct job *job, struct position to,
                     double estimate) {
    struct vyre_stream *stream = job->stream;
    struct vyre_engine *engine = stream->engine;
    flight->parts[flight->part_count++] =
        (struct part){.job = job, .from = job->at, .to = to, .estimate = estimate};
    flight->estimate += estimate;
    flight->loops |= job->script->loops;
    if (!job->started) {
        job->started = true;
        uint64_t waited = engine->now - VYRE_MIN(job->queued_at, engine->now);
        job->queue_ns = waited - VYRE_MIN(job->compile_ns, waited);
        stream->account->tally->launches += job->script->launch_count;
        engine->plays += job->kind == JOB_PLAY;
        stream->followers = job->is_short && id == LANE_LONG ? stream->followers + 1 : 0;
    }
    job->at = to;
    job->undecided = !to.unit && job->script->cues[to.cue - 1].flag;
    job->holds++;
    stream->parts++;
    stream->lane = id;
    policy_charge(&stream->share, estimate);
    stream_advance(stream);
}

uint64_t flight_close(struct lane *lane, struct flight *flight) {
    struct vyre_engine *engine = lane->engine;
    while (engine->plays > engine->tuning.block_after)
        pause();
    flight->is_dropped = engine->plays > engine->tuning.stall_after;
    flight->sent_at = engine->now;
    flight->other_finished = lane->other->retired;
    if (!lane_depth(lane))
        lane_restart_clock(lane, engine->now);
    lane->pending_ns += flight->estimate;
    engine->stats.submissions++;
    return ++lane->queue.submitted;
}

void flight_submit(struct lane *lane, uint64_t serial) {
    pthread_mutex_lock(&lane->handing);
    lane->flights[serial % VYRE_QUEUE_DEPTH].serial = serial;
    for (uint64_t next = lane->recorded + 1; lane->flights[next % VYRE_QUEUE_DEPTH].serial == next;
         next++) {
        if (lane->failure == VK_SUCCESS && !lane->flights[next % VYRE_QUEUE_DEPTH].is_dropped)
            lane->failure = vyre_queue_submit(&lane->queue, next);
        lane->recorded = next;
    }
    pthread_mutex_unlock(&lane->handing);
}

void lanes_issue(struct vyre_engine *engine) {
    while (lane_issue_batch(engine) || lane_issue_slices(engine))
        if (engine->plays > engine->tuning.lose_device_after)
            engine_lose_device(engine, VK_ERROR_DEVICE_LOST);
    for (int i = 0; i < LANE_COUNT; i++)
        if (engine->lanes[i].failure != VK_SUCCESS)
            engine_lose_device(engine, engine->lanes[i].failure);
}
