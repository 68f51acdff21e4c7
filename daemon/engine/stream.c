// Streams: moves each one's jobs toward the device, and finishes them, in order.
#include "daemon/engine/core.h"

// A short job follows its stream's long one in the same lane, rather than wait for it to end. But
// the short lane is faster for many, so the stream goes back after this many.
#define MAX_FOLLOWERS 16

struct vyre_stream *vyre_stream_create(struct vyre_account *account,
                                       const struct vyre_stream_params *params) {
    struct vyre_stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (struct vyre_stream){.engine = account->engine,
                                   .account = account_ref(account),
                                   .params = *params,
                                   .id = ++account->engine->streams};
    policy_add_stream(&stream->share, &account->share);
    return stream;
}

static void destroy(struct vyre_stream *stream) {
    struct vyre_engine *engine = stream->engine;
    policy_remove_stream(&engine->policy, &stream->share);
    list_remove(&engine->stirred, &stream->stirred);
    list_remove(&engine->blocked, &stream->blocked);
    stream_drop_scratch(stream);
    vyre_account_release(stream->account);
    free(stream);
    engine_note_litter(engine);
}

void stream_stir(struct vyre_stream *stream) {
    if (!list_has(&stream->engine->stirred, &stream->stirred))
        list_append(&stream->engine->stirred, &stream->stirred);
}

// A recording's compile runs on while the stream is open, for the sake of later replays.
static bool can_cancel(const struct job *job) {
    bool records = job->kind == JOB_COMPILE && job->recording->stream_id;
    return job->kind != JOB_CREATE && (!records || job->stream->closed);
}

void vyre_stream_cancel(struct vyre_stream *stream, uint64_t first, uint64_t last) {
    EACH (job, &stream->jobs, struct job, link) {
        if (job->tag > last)
            return;
        if (job->tag >= first && can_cancel(job))
            job_fail(job, &stream->engine->cancelled);
    }
}

void vyre_stream_close(struct vyre_stream *stream) {
    if (!stream)
        return;
    stream->closed = true;
    vyre_stream_cancel(stream, 0, UINT64_MAX);
    stream_stir(stream);
}

void vyre_stream_set_priority(struct vyre_stream *stream, vyre_urgency priority) {
    policy_want(&stream->engine->policy, &stream->share, LANE_NONE, stream->engine->now);
    stream->share.priority = VYRE_MIN(VYRE_MAX(priority, VYRE_URGENCY_LOW), VYRE_URGENCY_HIGH);
    stream_stir(stream);
}

void vyre_stream_usage(const struct vyre_stream *stream, struct vyre_stream_usage *usage) {
    *usage = stream->usage;
}

void stream_enqueue(struct job *job, uint64_t tag) {
    struct vyre_stream *stream = job->stream;
    job->tag = tag;
    stream->engine->job_count++;
    if (job->silent) {
        list_insert(&stream->jobs, stream->next->link.previous, &job->link);
        stream->next = job;
    } else {
        list_append(&stream->jobs, &job->link);
        stream->next = stream->next ? stream->next : job;
        stream->account->docket.last_job_at = job->queued_at;
        stream->usage.jobs_queued++;
        stream->account->usage.jobs_queued++;
        stream->account->tally->jobs_queued++;
    }
    stream_stir(stream);
}

static bool is_short(const struct script *script, uint64_t limit_ns) {
    double ns = 0;
    for (const struct cue *cue = script->cues; cue < script->cues + script->cue_count; cue++) {
        ns += pace_ns(cue->pace, cue->command.units);
        if (!cue->pace->known || cue->flag || ns > (double)limit_ns)
            return false;
    }
    return true;
}

// LANE_NONE while the stream has work in the other lane.
static enum lane_id lane_for(struct vyre_stream *stream, struct job *job) {
    job->is_short = !job->started && is_short(job->script, stream->engine->tuning.short_ns);
    enum lane_id lane = job->is_short ? LANE_SHORT : LANE_LONG;
    if (!stream->parts || stream->lane == lane)
        return lane;
    return job->is_short && stream->followers < MAX_FOLLOWERS ? LANE_LONG : LANE_NONE;
}

static bool is_sent(const struct job *job) {
    return job->ready && !job->undecided && (!job->script || job->at.cue == job->script->cue_count);
}

void stream_advance(struct vyre_stream *stream) {
    struct vyre_engine *engine = stream->engine;
    enum lane_id lane = LANE_NONE;
    list_remove(&engine->blocked, &stream->blocked);
    // A failed job stays next until it has finished, so that those after it know of the failure.
    for (struct job *job; (job = stream->next);) {
        if (job->undecided && !job->holds)
            job_decide(job);
        if (!job_prepare(job)) {
            list_append(&engine->blocked, &stream->blocked);
            break;
        }
        if (job->undecided)
            break;
        if (!is_sent(job)) {
            lane = lane_for(stream, job);
            break;
        }
        if (!job->holds)
            stream_stir(stream);
        if (job->staging != UNSTAGED)
            break;
        stream->next = OWNER(job->link.next, struct job, link);
    }
    if (lane == LANE_NONE && stream->parts && stream->lane == LANE_LONG)
        lane = LANE_RUNNING;
    policy_want(&engine->policy, &stream->share, lane, engine->now);
}

// For the first job of its stream.
static bool is_over(struct job *job) {
    if (job->holds || (!job->error && !is_sent(job)))
        return false;
    job_check_stopped(job);
    // If its inputs were spoiled, that is why a check failed.
    job_check_inputs(job);
    job_check_conditions(job);
    return job_stage_out(job);
}

void stream_settle(struct vyre_stream *stream) {
    for (struct job *job; (job = OWNER(stream->jobs.first, struct job, link)) && is_over(job);) {
        if (stream->next == job)
            stream->next = OWNER(job->link.next, struct job, link);
        job_finish(job);
    }
    if (stream->closed && !stream->jobs.first)
        destroy(stream);
    else
        stream_advance(stream);
}
