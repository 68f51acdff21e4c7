// Makes submissions: batches of whole jobs for the short lane, and slices for the long one.
#include "daemon/engine/core.h"

static struct vyre_stream *pick(struct vyre_engine *engine, enum lane_id id) {
    // Work that waits behind a runaway must not hold up the other lane too.
    struct lane *other = engine->lanes[id].other;
    const struct flight *oldest = lane_oldest(other);
    bool stuck = oldest && (double)(engine->now - other->started_at) >
                               4 * oldest->estimate + (double)engine->tuning.ahead_ns;
    return OWNER(policy_pick(&engine->policy, id, !stuck, engine->now), struct vyre_stream, share);
}

static struct cut cut_for(const struct vyre_stream *stream) {
    const struct vyre_engine *engine = stream->engine;
    const struct tuning *tuning = &engine->tuning;
    uint64_t slice = policy_slice(&engine->policy, &stream->share, engine->now);
    struct cut cut = {.slice_ns = slice, .turn_ns = slice, .alone = slice == tuning->slice_ns};
    if (cut.alone && policy_is_contested(&engine->policy, &stream->share, engine->now))
        cut.slice_ns = cut.turn_ns = VYRE_MIN(slice, tuning->turn_ns);
    // With one queue, short jobs get in only between submissions.
    else if (!cut.alone && (engine->device->adapter.can & VYRE_CAN_SECOND_QUEUE))
        cut.turn_ns = VYRE_MAX(slice, tuning->turn_ns);

    // The time limit is watched by the submission.
    uint64_t most = account_time_limit(stream->account) / 16;
    cut.slice_ns = VYRE_MIN(cut.slice_ns, most);
    cut.turn_ns = VYRE_MIN(cut.turn_ns, most);
    return cut;
}

static struct flight *open_flight(struct lane *lane) {
    struct flight *flight = &lane->flights[(lane->queue.submitted + 1) % VYRE_QUEUE_DEPTH];
    flight->part_count = flight->stops = 0;
    flight->estimate = 0;
    flight->timed = flight->loops = flight->is_probe = false;
    return flight;
}

// Adds the job's work up to `to`, which it then has behind it.
static void add_part(struct flight *flight, enum lane_id id, struct job *job, struct position to,
                     double estimate) {
    struct vyre_stream *stream = job->stream;
    struct vyre_engine *engine = stream->engine;
    flight->parts[flight->part_count++] = (struct part){job, job->at, to, estimate};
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

// Counts it as submitted, and gives its serial.
static uint64_t close_flight(struct lane *lane, struct flight *flight) {
    struct vyre_engine *engine = lane->engine;
    flight->sent_at = engine->now;
    flight->other_finished = lane->other->retired;
    if (!lane_depth(lane))
        lane_restart_clock(lane, engine->now);
    lane->pending_ns += flight->estimate;
    engine->stats.submissions++;
    return ++lane->queue.submitted;
}

static void submit(struct lane *lane, uint64_t serial) {
    if (lane->failure == VK_SUCCESS)
        lane->failure = vyre_queue_submit(&lane->queue, serial);
    lane->recorded = serial;
}

// --- The short lane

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
    submit(lane, serial);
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

static bool issue_batch(struct vyre_engine *engine) {
    struct lane *lane = &engine->lanes[LANE_SHORT];
    const struct tuning *tuning = &engine->tuning;
    bool room = lane_depth(lane) < VYRE_MIN(tuning->short_depth, VYRE_QUEUE_DEPTH);
    struct vyre_stream *stream = room ? pick(engine, LANE_SHORT) : NULL;
    if (!stream)
        return false;

    struct flight *flight = open_flight(lane);
    uint64_t slice = policy_slice(&engine->policy, &stream->share, engine->now);
    double budget = (double)VYRE_MIN(tuning->batch_ns, slice);
    do {
        struct job *job = stream->next;
        policy_note_short_job(&engine->policy, &stream->share, engine->now);
        add_part(flight, LANE_SHORT, job, (struct position){job->script->cue_count, 0},
                 script_ns(job->script));
    } while (flight->part_count < FLIGHT_PARTS && flight->estimate < budget &&
             (stream = pick(engine, LANE_SHORT)));

    // Timestamps add to a tiny job's latency, and the time of one without loops varies little.
    // Beside long work they tell less still.
    uint64_t every = tuning->timed_every * (lane_depth(lane->other) ? 32 : 1);
    flight->timed = flight->loops || lane->queue.submitted % every == 0;
    bool rush = is_rush(lane, flight);
    uint64_t serial = close_flight(lane, flight);
    if (rush)
        aide_tell(&lane->scribe, serial);
    else
        lane_record_batch(lane, true);
    return true;
}

// --- The long lane

struct slicer {
    struct lane *lane;
    struct flight *flight;
    struct vyre_encoder *encoder;
    struct cut cut;
    bool whole; // Cut nothing.
    double used_ns;
    bool full;
};

// The first piece always fits.
static bool make_room(struct slicer *s, double ns) {
    s->full = s->used_ns > 0 && s->used_ns + ns > PACE_LEEWAY * (double)s->cut.turn_ns;
    s->used_ns += s->full ? 0 : ns;
    return !s->full;
}

static void encode_piece(struct slicer *s, struct script *script, struct position *at) {
    double ns;
    const struct clip *clip = at->unit ? NULL : script_clip(script, at->cue, &s->cut, &ns);
    if (clip) {
        if (make_room(s, ns)) {
            vyre_encode_clip(s->encoder, &clip->encoder);
            at->cue = clip->end;
        }
        return;
    }

    const struct cue *cue = &script->cues[at->cue];
    uint64_t left = cue->command.units - at->unit;
    uint64_t units = s->whole ? left : pace_slice(cue->pace, left, s->cut.slice_ns, s->cut.alone);
    if (!cue->pace->known) {
        // It goes alone, to be measured. Only a loop is likely to make one wave take long.
        s->full = true;
        if (s->used_ns > 0)
            return;
        s->flight->is_probe = true;
        s->used_ns = ns = (double)s->cut.turn_ns / (cue->loops ? 1 : 4);
    } else if (!make_room(s, ns = pace_ns(cue->pace, units))) {
        return;
    }
    s->lane->piece_ns = VYRE_MAX(s->lane->piece_ns, ns);
    cue_encode(s->encoder, cue, at->unit, units, s->cut.slice_ns, &s->lane->since_barrier);
    s->full |= cue->flag != NULL; // What comes next is not known yet.
    *at = units == left ? (struct position){at->cue + 1, 0}
                        : (struct position){at->cue, at->unit + units};
}

// A second submission keeps the device busy while the first is replaced; more would only make
// others wait, unless they are small.
static bool has_room(const struct vyre_engine *engine, const struct lane *lane) {
    bool own_queue = engine->device->adapter.can & VYRE_CAN_SECOND_QUEUE;
    return lane_depth(lane) < 2 || (own_queue && lane_depth(lane) < VYRE_QUEUE_DEPTH &&
                                    lane->pending_ns < (double)engine->tuning.ahead_ns);
}

static bool issue_slices(struct vyre_engine *engine) {
    struct lane *lane = &engine->lanes[LANE_LONG];
    struct vyre_stream *stream = has_room(engine, lane) ? pick(engine, LANE_LONG) : NULL;
    if (!stream)
        return false;

    struct slicer s = {.lane = lane,
                       .flight = open_flight(lane),
                       .encoder = vyre_queue_begin(&lane->queue, lane->queue.submitted + 1, true),
                       .cut = cut_for(stream),
                       .whole = engine->tuning.no_slicing};
    s.flight->timed = true;
    lane->piece_ns = (double)s.cut.slice_ns;
    while (!s.full && s.flight->part_count < FLIGHT_PARTS && stream->share.lane == LANE_LONG) {
        struct job *job = stream->next;
        struct position to = job->at;
        double before = s.used_ns;
        while (!s.full && to.cue < job->script->cue_count)
            encode_piece(&s, job->script, &to);
        if (to.cue != job->at.cue || to.unit != job->at.unit)
            add_part(s.flight, LANE_LONG, job, to, s.used_ns - before);
    }
    submit(lane, close_flight(lane, s.flight));
    return true;
}

void lanes_issue(struct vyre_engine *engine) {
    while (!engine->stats.lost && (issue_batch(engine) || issue_slices(engine)))
        if (engine->plays > engine->tuning.lose_device_after)
            engine_lose_device(engine, VK_ERROR_DEVICE_LOST);
    for (int i = 0; i < LANE_COUNT; i++)
        if (engine->lanes[i].failure != VK_SUCCESS)
            engine_lose_device(engine, engine->lanes[i].failure);
}
