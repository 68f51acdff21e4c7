// Interleaves several connections' chains of small launches, so that they share their barriers.
//
// A chain such as a decoded token leaves the device waiting at a barrier most of the time, and
// eight of them woven together take little longer than one. The order differs each time, so nothing
// that is recorded can be kept. Recording then costs more than running, and goes to several
// threads.
#include "daemon/engine/core.h"

enum {
    MOST_STRANDS = 8,
    MOST_TRIED = 2 * MOST_STRANDS,
    LEAST_CUES = 4, // In a strand.
};

// A run of a job's cues.
struct strand {
    struct job *job;
    uint32_t end;
    double ns;
};

// Takes a quarter of a turn's worth of cues that need no cutting. False if those are too few to be
// worth weaving, unless they finish a chain.
static bool find_strand(const struct vyre_stream *stream, struct strand *strand) {
    struct job *job = stream->next;
    struct cut cut = lane_cut_for(stream);
    *strand = (struct strand){job, job->at.cue};
    while (!job->at.unit && strand->end < job->script->cue_count &&
           strand->ns < (double)cut.turn_ns / 4) {
        struct cue *cue = &job->script->cues[strand->end];
        cue->woven_ns = pace_ns(cue->pace, cue->command.units);
        if (!cue->pace->known || cue->flag || cue->woven_ns > (double)cut.slice_ns)
            break;
        strand->ns += cue->woven_ns;
        strand->end++;
    }
    uint32_t count = strand->end - job->at.cue;
    return count >= LEAST_CUES ||
           (count && job->at.cue >= LEAST_CUES && strand->end == job->script->cue_count);
}

// Takes the streams in the policy's order, and none if the first has other work.
static uint32_t gather(struct vyre_engine *engine, struct strand strands[MOST_STRANDS]) {
    struct vyre_stream *tried[MOST_TRIED];
    uint32_t count = 0, tries = 0;
    for (struct vyre_stream *stream = lane_pick(engine, LANE_LONG); stream;) {
        tried[tries++] = stream;
        count += find_strand(stream, &strands[count]);
        policy_want(&engine->policy, &stream->share, LANE_RUNNING, engine->now);
        if (!count || count == MOST_STRANDS || tries == MOST_TRIED)
            break;
        stream = OWNER(policy_pick_rider(&engine->policy, engine->now), struct vyre_stream, share);
    }
    while (tries--)
        policy_want(&engine->policy, &tried[tries]->share, LANE_LONG, engine->now);
    return count;
}

// Records a part's cues up to its next barrier, and adds others where short jobs would wait too
// long. True if it has more.
static bool encode_round(struct weaver *weaver, struct vyre_encoder *encoder,
                         const struct part *part, uint32_t *next) {
    for (; *next < part->to.cue; ++*next) {
        const struct cue *cue = &part->job->script->cues[*next];
        if (weaver->since_barrier + cue->woven_ns > PACE_LEEWAY * weaver->slice_ns) {
            vyre_encode_barrier(encoder);
            weaver->since_barrier = 0;
        }
        if (!vyre_encode(encoder, &cue->command, 0, cue->command.units))
            return true;
        weaver->since_barrier += cue->woven_ns;
    }
    return false;
}

bool weaver_record(void *context, uint64_t serial) {
    struct weaver *weaver = context;
    struct lane *lane = weaver->lane;
    const struct flight *flight = &lane->flights[serial % VYRE_QUEUE_DEPTH];
    struct vyre_encoder *encoder = vyre_queue_begin_apart(&lane->queue, serial, &weaver->hazards);
    uint32_t next[MOST_STRANDS];
    for (uint32_t i = 0; i < flight->part_count; i++)
        next[i] = flight->parts[i].from.cue;
    for (bool more = true; more;) {
        vyre_encode_barrier(encoder);
        weaver->since_barrier = 0;
        more = false;
        for (uint32_t i = 0; i < flight->part_count; i++)
            more |= encode_round(weaver, encoder, &flight->parts[i], &next[i]);
    }
    flight_submit(lane, serial);
    weaver->busy = false;
    uv_async_send(&lane->engine->wake);
    return true;
}

enum weave_outcome lane_issue_weave(struct vyre_engine *engine) {
    struct lane *lane = &engine->lanes[LANE_LONG];
    struct strand strands[MOST_STRANDS] = {0};
    bool room = lane->weaver_count && lane_depth(lane) <= lane->weaver_count + 1;
    if (!room && lane->flights[lane->queue.submitted % VYRE_QUEUE_DEPTH].is_woven)
        return LOOM_FULL;
    uint32_t count = room ? gather(engine, strands) : 0;
    if (count < 2)
        return NOTHING_TO_WEAVE;
    struct weaver *weaver = lane->weavers;
    while (weaver->busy)
        if (++weaver == lane->weavers + lane->weaver_count)
            return LOOM_FULL;

    struct flight *flight = flight_open(lane);
    flight->timed = flight->is_woven = true;
    lane->piece_ns = weaver->slice_ns = (double)lane_cut_for(strands[0].job->stream).slice_ns;
    for (const struct strand *strand = strands; strand < strands + count; strand++)
        flight_add_part(flight, LANE_LONG, strand->job, (struct position){strand->end, 0},
                        strand->ns);
    uint64_t serial = flight_close(lane, flight);
    lane->queue.hazards.unknown = serial;
    engine->stats.weaves++;
    weaver->busy = true;
    aide_tell(&weaver->aide, serial);
    return WOVEN;
}
