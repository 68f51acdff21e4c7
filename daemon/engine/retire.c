// Takes in finished submissions: charges their time, and learns how fast their commands are.
#include "daemon/engine/core.h"

// A part's cues, and how many units of each.
static uint32_t part_end(const struct part *part) {
    return part->to.cue + (part->to.unit != 0);
}

static uint64_t part_units(const struct part *part, uint32_t cue) {
    uint64_t end = cue == part->to.cue ? part->to.unit : part->job->script->cues[cue].command.units;
    return end - (cue == part->from.cue ? part->from.unit : 0);
}

#define EACH_CUE(flight, part, i)                                                                  \
    for (const struct part *part = (flight)->parts; part < (flight)->parts + (flight)->part_count; \
         part++)                                                                                   \
        for (uint32_t i = part->from.cue; i < part_end(part); i++)

// Takes out of a measurement the time that went to the other lane.
static double own_time(const struct vyre_engine *engine, struct lane *lane,
                       const struct flight *flight, double ns) {
    struct lane *other = lane->other;
    if (lane == &engine->lanes[LANE_LONG])
        return VYRE_MAX(ns - (other->used_ns - lane->other_used_ns), ns / 4);
    if (other->queue.submitted == flight->other_finished || ns <= flight->estimate)
        return ns;
    // A batch may have waited for a slice at each of its barriers, and for any overrun there.
    const struct flight *slices = lane_oldest(other);
    double overrun = slices ? (double)(engine->now - other->started_at) - slices->estimate : 0;
    double waited = 2 * (flight->stops + 1) * other->piece_ns + VYRE_MAX(overrun, 0);
    return flight->loops ? VYRE_MAX(ns - waited, flight->estimate) : flight->estimate;
}

// False if there is only the estimate to go by. `host_ns` is what the host's clock makes of it.
static bool measure(const struct vyre_engine *engine, struct lane *lane,
                    const struct flight *flight, double host_ns, double *ns) {
    *ns = flight->estimate;
    if (!flight->timed)
        return false;
    bool idle = lane->queue.finished == lane->queue.submitted &&
                lane->other->queue.finished == lane->other->queue.submitted;
    bool stamped = (idle || !engine->device->adapter.timestamps_block) &&
                   vyre_queue_duration(&lane->queue, lane->retired + 1, ns);
    if (!stamped)
        *ns = host_ns;
    if (!stamped || (engine->device->adapter.can & VYRE_CAN_SECOND_QUEUE))
        *ns = own_time(engine, lane, flight, *ns);
    // A loop that wakes late may see a flight start and end at once. If that were believed, the
    // next slice would be all that is left of its launch.
    if (!stamped)
        *ns = VYRE_MAX(*ns, flight->estimate / 4);
    *ns = VYRE_MAX(*ns, 1);
    return true;
}

static bool overran(const struct vyre_engine *engine, const struct flight *flight, double ns) {
    return ns > 2 * flight->estimate + (double)engine->tuning.short_ns;
}

static bool is_launch(const struct cue *cue) {
    return cue->command.kind == VYRE_COMMAND_LAUNCH;
}

// Its launches are measured again, one by one.
static void forget(const struct flight *flight) {
    EACH_CUE (flight, part, i) {
        const struct cue *cue = &part->job->script->cues[i];
        if (is_launch(cue) && (part->job->script->loops || !flight->loops))
            cue->pace->known = false;
    }
}

static void learn(struct vyre_engine *engine, const struct flight *flight, double ns) {
    double expected = 0;
    uint32_t cues = 0;
    bool known = true, stopped = false;
    EACH_CUE (flight, part, i) {
        const struct pace *pace = part->job->script->cues[i].pace;
        expected += pace_ns(pace, part_units(part, i));
        known &= pace->known;
        stopped |= part->job->error && part->job->script->loops;
        cues++;
    }
    if (overran(engine, flight, ns) && (stopped || flight->part_count > 1)) {
        forget(flight);
        return;
    }
    // Woven launches overlap, so their time says nothing of any one.
    if (stopped || flight->is_woven || (!known && !flight->is_probe))
        return;

    // All transfers of a kind share a pace, which only a large one on its own can tell.
    bool telling = cues == 1 && 2 * expected >= (double)engine->tuning.short_ns;
    uint64_t lesson = ++engine->lessons;
    EACH_CUE (flight, part, i) {
        const struct cue *cue = &part->job->script->cues[i];
        if (flight->is_probe)
            pace_set(cue->pace, part_units(part, i), ns);
        else if (is_launch(cue) || telling)
            pace_adjust(cue->pace, ns / expected, lesson);
    }
}

// The parts share a difference from the estimate, except that loops are to blame for an overrun.
static void settle_parts(struct vyre_engine *engine, const struct flight *flight, double ns) {
    bool blame_loops = flight->loops && overran(engine, flight, ns);
    double sharing = 0;
    for (uint32_t i = 0; i < flight->part_count; i++)
        if (!blame_loops || flight->parts[i].job->script->loops)
            sharing += flight->parts[i].estimate;

    for (const struct part *part = flight->parts; part < flight->parts + flight->part_count;
         part++) {
        struct job *job = part->job;
        struct vyre_stream *stream = job->stream;
        bool shares = sharing > 0 && (!blame_loops || job->script->loops);
        double extra = shares ? (ns - flight->estimate) * part->estimate / sharing : 0;
        if (extra != 0)
            policy_charge(&stream->share, extra);
        uint64_t used = (uint64_t)VYRE_MAX(part->estimate + extra, 0);
        job->device_ns += used;
        stream->usage.device_ns += used;
        stream->account->usage.device_ns += used;
        engine->stats.device_ns += used;

        job->holds--;
        stream->parts--;
        stream_stir(stream);
    }
}

static void retire(struct vyre_engine *engine, struct lane *lane, double host_ns) {
    const struct flight *flight = lane_oldest(lane);
    watchdog_dismiss(engine, flight);
    double ns;
    if (measure(engine, lane, flight, host_ns, &ns))
        learn(engine, flight, ns);
    settle_parts(engine, flight, ns);

    // Later work in the other lane may have been waiting for this.
    if (lane_depth(lane->other) && lane_is_ahead(lane, lane != &engine->lanes[LANE_LONG]))
        lane->other->started_at = engine->now;
    lane->retired++;
    lane->used_ns += ns;
    lane->pending_ns = lane_depth(lane) ? lane->pending_ns - flight->estimate : 0;
}

static void retire_lane(struct vyre_engine *engine, struct lane *lane) {
    uint64_t last = lane->queue.finished;
    if (last <= lane->retired)
        return;
    double estimates = 1;
    for (uint64_t serial = lane->retired + 1; serial <= last; serial++)
        estimates += lane->flights[serial % VYRE_QUEUE_DEPTH].estimate;
    double elapsed = (double)(engine->now - lane->started_at);
    while (lane->retired < last) {
        retire(engine, lane, elapsed * lane_oldest(lane)->estimate / estimates);
        lane_restart_clock(lane, engine->now);
    }
}

void lanes_retire(struct vyre_engine *engine) {
    for (struct lane *lane = engine->lanes; lane < engine->lanes + LANE_COUNT; lane++) {
        VkResult result = vyre_queue_poll(&lane->queue);
        if (result != VK_SUCCESS)
            engine_lose_device(engine, result);
    }
    for (struct lane *lane = engine->lanes; lane < engine->lanes + LANE_COUNT; lane++)
        retire_lane(engine, lane);
}
