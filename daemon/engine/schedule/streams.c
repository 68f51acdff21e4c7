// Connects streams to the policy: which queue each needs, who goes next, and how to cut its work.
#include "daemon/engine/schedule/merging.h"

// A short job follows its stream's long one in the long queue, rather than wait for that to end.
// The short queue is faster for many such jobs, so after this many the stream goes back to it.
#define MAX_FOLLOWERS 16

struct stream *scheduler_add_stream(struct scheduler *scheduler,
                                    struct compile_queue *compile_queue, struct share *account,
                                    const struct stream_params *params) {
    struct scheduled_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return NULL;
    stream->scheduler = scheduler;
    stream_init(&stream->base, scheduler->jobs, compile_queue, params);
    policy_add_stream(&stream->share, account);
    return &stream->base;
}

void stream_set_priority(struct stream *stream, enum priority priority) {
    struct scheduled_stream *own = OWNER(stream, struct scheduled_stream, base);
    policy_set_demand(&own->scheduler->policy, &own->share, QUEUE_NONE, own->scheduler->env->now);
    own->share.priority = VYRE_MIN(VYRE_MAX(priority, PRIORITY_LOW), PRIORITY_HIGH);
    stream->working_set.priority = own->share.priority;
    stream_mark_runnable(stream);
}

void stream_timed_out(struct stream *stream) {
    struct share *account = OWNER(stream, struct scheduled_stream, base)->share.parent;
    policy_note_timeout(account, account_time_limit(stream->account), stream->jobs->env->now);
}

static bool is_short(struct command_list *list, uint64_t limit_ns, double *ns) {
    *ns = 0;
    for (struct command *command = list->commands; command < list->commands + list->count;
         command++) {
        *ns += command_plan(command);
        if (!command->estimate->known || command->repeat_if || *ns > (double)limit_ns)
            return false;
    }
    return true;
}

// Returns QUEUE_NONE if the job must wait for the stream's work in the other queue.
static enum queue_id queue_for(struct scheduled_stream *stream, const struct job *job) {
    uint64_t limit_ns = stream->scheduler->env->settings.short_ns;
    bool may_merge = job->list->point_count && stream->sharer.has_company;
    stream->next_is_short = job->state == JOB_READY && !job->profile && !may_merge &&
                            is_short(job->list, limit_ns, &stream->short_ns);
    enum queue_id id = stream->next_is_short ? QUEUE_SHORT : QUEUE_LONG;
    if (!stream->parts || stream->queue == id)
        return id;
    return stream->next_is_short && stream->followers < MAX_FOLLOWERS ? QUEUE_LONG : QUEUE_NONE;
}

void stream_reschedule(struct scheduled_stream *stream) {
    const struct job *job = stream_advance(&stream->base);
    // Its own moves have put it behind, and that must not make it a light client.
    uint64_t waited = stream->base.working_set.waited_ns;
    if (waited != stream->swap_waited_ns) {
        policy_take_credit(&stream->share, (double)(waited - stream->swap_waited_ns));
        stream->swap_waited_ns = waited;
    }
    sharer_update(stream, job);
    bool waits = job && stream->sharer.waits && job->tag == stream->sharer.tag;
    enum queue_id id = job && !waits ? queue_for(stream, job) : QUEUE_NONE;
    if (id == QUEUE_NONE && stream->parts && stream->queue == QUEUE_LONG)
        id = QUEUE_RUNNING;
    else if (id == QUEUE_NONE && job && stream->parts && sharer_is_light(stream))
        stream->scheduler->light_job_follows = stream->scheduler->queues[QUEUE_SHORT].issued;
    policy_set_demand(&stream->scheduler->policy, &stream->share, id, stream->scheduler->env->now);
}

void scheduler_run_streams(struct scheduler *scheduler) {
    for (struct link *link; (link = list_pop(&scheduler->jobs->runnable));) {
        struct scheduled_stream *stream = OWNER(link, struct scheduled_stream, base.runnable);
        if (stream->merge && stream->base.next->error)
            merge_leave(stream);
        if (!stream->merge && stream->base.next && stream->base.next->state >= JOB_RUNNING)
            job_pause_if_recalled(stream->base.next);
        if (!stream_finish_jobs(&stream->base)) {
            stream_reschedule(stream);
            continue;
        }
        policy_remove_stream(&scheduler->policy, &stream->share);
        list_remove(&scheduler->sharers, &stream->sharer.link);
        stream_deinit(&stream->base);
        free(stream);
    }
}

struct scheduled_stream *queue_pick(struct device_queue *queue) {
    const struct environment *env = queue->scheduler->env;
    // Work that waits behind a runaway kernel must not hold up this queue too.
    const struct submission *oldest = queue_oldest(queue->other);
    bool stuck = oldest && (double)(env->now - queue->other->started_at) >
                               4 * oldest->estimate + (double)env->settings.ahead_ns;
    struct share *share = policy_pick(&queue->scheduler->policy, queue->id, !stuck, env->now);
    return OWNER(share, struct scheduled_stream, share);
}

struct slicing stream_slicing(const struct scheduled_stream *stream) {
    const struct scheduler *scheduler = stream->scheduler;
    const struct settings *settings = &scheduler->env->settings;
    uint64_t now = scheduler->env->now;
    uint64_t slice = policy_slice(&scheduler->policy, &stream->share, now), whole = slice;
    bool no_short_jobs = slice == settings->slice_ns;
    bool is_shallow = policy_expects_light_job(&scheduler->policy, &stream->share, now);
    if (no_short_jobs && policy_is_contested(&scheduler->policy, &stream->share, now))
        whole = VYRE_MIN(slice, settings->submission_ns);
    // With only one queue, short jobs get in between submissions and not between slices.
    else if (!no_short_jobs && has_two_queues(scheduler))
        whole = VYRE_MAX(slice, settings->submission_ns);
    if (is_shallow)
        whole = VYRE_MIN(whole, settings->light_slice_ns);

    // The time limit applies to a whole submission, so that must stay well below it.
    whole = VYRE_MIN(whole, account_time_limit(stream->base.account) / 16);
    return (struct slicing){VYRE_MIN(slice, whole), whole, no_short_jobs && !is_shallow,
                            is_shallow};
}
