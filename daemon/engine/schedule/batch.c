// Makes the short queue's submissions: batches of whole jobs, from any streams.
#include "daemon/engine/schedule/scheduler.h"

#include <math.h>

static void add_spans(struct submission *batch, const struct job *job, bool with_secondary) {
    struct command_list *list = job->list;
    struct command_span rest = {list->commands, list->commands + list->count};
    uint64_t whole = 4 * batch->queue->scheduler->env->settings.short_ns;
    double ns;
    const struct secondary *secondary =
        with_secondary ? secondary_find(list, 0, &(struct slicing){whole, whole}, &ns) : NULL;
    if (secondary) {
        submission_add_span(batch, stream_of(job),
                            (struct command_span){.secondary = secondary->encoder});
        rest.first += secondary->end;
    }
    submission_add_span(batch, stream_of(job), rest);
}

// Whether the batch should go to the submit thread. A lone job is faster without that step, and a
// few jobs are not worth waking the thread for. Batches must be encoded in order, so one also goes
// there if an earlier one still waits.
static bool is_burst(struct scheduler *scheduler, const struct submission *batch) {
    const struct settings *settings = &scheduler->env->settings;
    struct device_queue *queue = batch->queue;
    if (scheduler->env->now - queue_at(queue, queue->issued)->sent_at > settings->spin_ns)
        scheduler->burst = 0;
    if (batch->part_count == 1 && !queue_depth(queue))
        scheduler->burst /= 2;
    else
        scheduler->burst = VYRE_MIN(scheduler->burst + batch->part_count, 4 * settings->burst_jobs);
    return scheduler->submit_thread.thread_count &&
           (scheduler->burst >= settings->burst_jobs ||
            vyre_command_queue_submitted(queue->handle) < queue->issued);
}

static void encode_on_submit_thread(struct work *work) {
    submission_encode(OWNER(work, struct submission, work), 0);
}

bool issue_batch(struct scheduler *scheduler) {
    struct device_queue *queue = &scheduler->queues[QUEUE_SHORT];
    const struct settings *settings = &scheduler->env->settings;
    bool room = queue_depth(queue) < VYRE_MIN(settings->short_depth, VYRE_QUEUE_DEPTH);
    struct scheduled_stream *stream = room ? queue_pick(queue) : NULL;
    if (!stream)
        return false;

    struct submission *batch = submission_begin(queue, SUBMISSION_BATCH);
    uint64_t now = scheduler->env->now;
    uint64_t slice = policy_slice(&scheduler->policy, &stream->share, now);
    double budget = (double)VYRE_MIN(settings->batch_ns, slice);
    do {
        struct position end = {stream->base.next->list->count};
        policy_note_short_job(&scheduler->policy, &stream->share, now);
        submission_add_part(batch, stream, end, stream->short_ns);
    } while (batch->part_count < MAX_PARTS && batch->estimate < budget &&
             (stream = queue_pick(queue)));

    // Timestamps add to a tiny job's latency, and the time of one without loops varies little.
    // Beside long work they tell less still.
    uint64_t every = settings->timed_every * (queue_depth(queue->other) ? 32 : 1);
    batch->timed = batch->can_stop || queue->issued % every == 0;
    batch->slice_ns = INFINITY;
    bool burst = is_burst(scheduler, batch);
    for (uint32_t i = 0; i < batch->part_count; i++)
        add_spans(batch, batch->parts[i].job, !burst);
    submission_end(batch);
    batch->work.run = encode_on_submit_thread;
    if (burst)
        work_submit(&scheduler->submit_thread, &batch->work);
    else
        submission_encode(batch, 0);
    return true;
}
