// Makes the short lane's flights: batches of whole jobs.
#include "daemon/engine/core.h"

static double script_ns(const struct script *script) {
    double ns = 0;
    for (const struct cue *cue = script->cues; cue < script->cues + script->cue_count; cue++)
        ns += pace_ns(cue->pace, cue->command.units);
    return ns;
}

// Records from `*next` on, as far as it can without a barrier. True if that was to the end. With a
// `cut`, it may use a clip.
static bool encode_until_barrier(struct vyre_encoder *encoder, struct script *script,
                                 uint32_t *next, const struct cut *cut) {
    double ns;
    const struct clip *clip = *next || !cut ? NULL : script_clip(script, 0, cut, &ns);
    if (clip) {
        vyre_encode_clip(encoder, &clip->encoder);
        *next = clip->end;
    }
    for (; *next < script->cue_count; ++*next) {
        const struct vyre_command *command = &script->cues[*next].command;
        if (!vyre_encode(encoder, command, 0, command->units))
            return false;
    }
    return true;
}

// In rounds: every stream goes as far as it can, and then one barrier serves them all.
void lane_record_batch(struct lane *lane, bool on_loop) {
    uint64_t serial = lane->recorded + 1;
    struct flight *flight = &lane->flights[serial % VYRE_QUEUE_DEPTH];
    struct vyre_encoder *encoder = vyre_queue_begin(&lane->queue, serial, flight->timed);
    uint64_t whole = 4 * lane->engine->tuning.short_ns;
    const struct cut uncut = {.slice_ns = whole, .turn_ns = whole};
    uint32_t next[FLIGHT_PARTS] = {0};
    for (bool held = true; held;) {
        uint64_t round = ++lane->rounds;
        held = false;
        for (uint32_t i = 0; i < flight->part_count; i++) {
            struct job *job = flight->parts[i].job;
            if (job->stream->held_in_round != round &&
                !encode_until_barrier(encoder, job->script, &next[i], on_loop ? &uncut : NULL)) {
                job->stream->held_in_round = round;
                held = true;
            }
        }
        if (held)
            vyre_encode_barrier(encoder);
        flight->stops++;
    }
    flight_submit(lane, serial);
}

// A lone job is faster without the hand-over, and a few are not worth waking the scribe for.
static bool is_rush(struct lane *lane, const struct flight *flight) {
    const struct vyre_engine *engine = lane->engine;
    uint64_t enough = engine->tuning.rush_jobs;
    if (engine->now - lane->flights[lane->queue.submitted % VYRE_QUEUE_DEPTH].sent_at >
        engine->tuning.spin_ns)
        lane->rush = 0;
    bool lone = flight->part_count == 1 && !lane_depth(lane);
    lane->rush = lone ? lane->rush / 2 : VYRE_MIN(lane->rush + flight->part_count, 4 * enough);
    return lane->scribe.started && (lane->rush >= enough || lane->recorded < lane->queue.submitted);
}

bool lane_issue_batch(struct vyre_engine *engine) {
    struct lane *lane = &engine->lanes[LANE_SHORT];
    const struct tuning *tuning = &engine->tuning;
    bool room = lane_depth(lane) < VYRE_MIN(tuning->short_depth, VYRE_QUEUE_DEPTH);
    struct vyre_stream *stream = room ? lane_pick(engine, LANE_SHORT) : NULL;
    if (!stream)
        return false;

    struct flight *flight = flight_open(lane);
    uint64_t slice = policy_slice(&engine->policy, &stream->share, engine->now);
    double budget = (double)VYRE_MIN(tuning->batch_ns, slice);
    do {
        struct job *job = stream->next;
        policy_note_short_job(&engine->policy, &stream->share, engine->now);
        flight_add_part(flight, LANE_SHORT, job, (struct position){job->script->cue_count, 0},
                        script_ns(job->script));
    } while (flight->part_count < FLIGHT_PARTS && flight->estimate < budget &&
             (stream = lane_pick(engine, LANE_SHORT)));

    // Timestamps add to a tiny job's latency, and the time of one without loops varies little.
    // Beside long work they tell less still.
    uint64_t every = tuning->timed_every * (lane_depth(lane->other) ? 32 : 1);
    flight->timed = flight->loops || lane->queue.submitted % every == 0;
    bool rush = is_rush(lane, flight);
    uint64_t serial = flight_close(lane, flight);
    if (rush)
        aide_tell(&lane->scribe, serial);
    else
        lane_record_batch(lane, true);
    return true;
}
