// Makes the long lane's flights: slices of one connection's work.
#include "daemon/engine/core.h"

// In one submission, since short jobs wait while the loop records it.
#define MOST_SLICES 4

struct cut lane_cut_for(const struct vyre_stream *stream) {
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

struct slicer {
    struct lane *lane;
    struct flight *flight;
    struct vyre_encoder *encoder;
    struct cut cut;
    double probe_ns; // What a wave that has not been measured is taken to cost, if it loops.
    bool whole;      // Cut nothing.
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
        s->used_ns = ns = s->probe_ns / (cue->loops ? 1 : 4);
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
// others wait, unless they are small. Even a second is left out behind one that is long against the
// time limit, or others could wait for two limits.
static bool has_room(const struct vyre_engine *engine, const struct lane *lane) {
    if (lane->pending_ns > (double)engine->tuning.time_limit_ns / 4)
        return false;
    bool own_queue = engine->device->adapter.can & VYRE_CAN_SECOND_QUEUE;
    return lane_depth(lane) < 2 || (own_queue && lane_depth(lane) < VYRE_QUEUE_DEPTH &&
                                    lane->pending_ns < (double)engine->tuning.ahead_ns);
}

bool lane_issue_slices(struct vyre_engine *engine) {
    struct lane *lane = &engine->lanes[LANE_LONG];
    enum weave_outcome woven = lane_issue_weave(engine);
    if (woven != NOTHING_TO_WEAVE)
        return woven == WOVEN;
    struct vyre_stream *stream = has_room(engine, lane) ? lane_pick(engine, LANE_LONG) : NULL;
    if (!stream)
        return false;

    struct slicer s = {.lane = lane,
                       .flight = flight_open(lane),
                       .encoder = vyre_queue_begin(&lane->queue, lane->queue.submitted + 1, true),
                       .cut = lane_cut_for(stream),
                       .whole = engine->tuning.no_slicing};
    s.probe_ns = (double)s.cut.turn_ns;
    s.cut.turn_ns = VYRE_MIN(s.cut.turn_ns, MOST_SLICES * s.cut.slice_ns);
    s.flight->timed = true;
    lane->piece_ns = (double)s.cut.slice_ns;
    while (!s.full && s.flight->part_count < FLIGHT_PARTS && stream->share.lane == LANE_LONG) {
        struct job *job = stream->next;
        struct position to = job->at;
        double before = s.used_ns;
        while (!s.full && to.cue < job->script->cue_count)
            encode_piece(&s, job->script, &to);
        if (to.cue != job->at.cue || to.unit != job->at.unit)
            flight_add_part(s.flight, LANE_LONG, job, to, s.used_ns - before);
    }
    flight_submit(lane, flight_close(lane, s.flight));
    return true;
}
