// Streams: moves each one's jobs toward the device, cancels them, and finishes them in order.
#include "daemon/engine/job/jobs.h"

void jobs_init(struct jobs *jobs, struct swapper *swapper) {
    struct environment *env = swapper->memory->env;
    bool is_cpu = env->properties->info.is_cpu;
    jobs->env = env;
    jobs->swapper = swapper;
    // In GB/s. These are low guesses, until the first large transfers have been timed.
    jobs->transfers[TRANSFER_FILL] = estimate_of_transfer(is_cpu ? 1 : 50);
    jobs->transfers[TRANSFER_COPY] = estimate_of_transfer(is_cpu ? 1 : 50);
    jobs->transfers[TRANSFER_HOST] = estimate_of_transfer(is_cpu ? 1 : 5);
}

void stream_init(struct stream *stream, struct jobs *jobs, struct compile_queue *compile_queue,
                 const struct stream_params *params) {
    *stream = (struct stream){.jobs = jobs,
                              .account = account_ref(compile_queue->account),
                              .compile_queue = compile_queue,
                              .params = *params,
                              .id = ++jobs->last_stream_id,
                              .scratch = {compile_queue->account, stream_create_scratch}};
    stream->working_set = (struct working_set){jobs->swapper, stream->account, stream->id,
                                               PRIORITY_HIGH, job_resume_claim};
}

void stream_deinit(struct stream *stream) {
    list_remove(&stream->jobs->runnable, &stream->runnable);
    list_remove(&stream->jobs->blocked, &stream->blocked);
    scratch_cache_clear(&stream->scratch);
    working_set_close(&stream->working_set);
    profile_unref(stream->profile);
    memory_note_freed(stream->account->memory);
    account_release(stream->account);
}

// A recording's compile goes on while the stream is open, for the sake of later replays.
static bool can_cancel(const struct job *job) {
    bool records = job->kind == JOB_COMPILE && job->recording->stream_id;
    return job->kind != JOB_CREATE && (!records || job->stream->closed);
}

void stream_cancel(struct stream *stream, uint64_t first, uint64_t last) {
    EACH (job, &stream->queue, struct job, link) {
        if (job->tag > last)
            return;
        if (job->tag >= first && can_cancel(job))
            job_fail(job, &stream->account->memory->cancelled);
    }
}

void stream_close(struct stream *stream) {
    if (!stream)
        return;
    stream->closed = true;
    stream_cancel(stream, 0, UINT64_MAX);
    stream_mark_runnable(stream);
}

void stream_usage(const struct stream *stream, struct stream_usage *usage) {
    *usage = stream->usage;
}

// A failed job stays next until it is finished, so that the jobs behind it know of the failure. So
// does a staged one, since it runs alone.
struct job *stream_advance(struct stream *stream) {
    list_remove(&stream->jobs->blocked, &stream->blocked);
    for (struct job *job; (job = stream->next);) {
        job_advance(job);
        if (job->state == JOB_READY || job->state == JOB_RUNNING)
            return job;
        if (job->state < JOB_READY)
            list_append(&stream->jobs->blocked, &stream->blocked);
        if (job->state != JOB_SUBMITTED)
            break;
        if (!job->waiter.pending)
            stream_mark_runnable(stream);
        if (job->is_staged)
            break;
        stream->next = OWNER(job->link.next, struct job, link);
    }
    return NULL;
}

bool stream_finish_jobs(struct stream *stream) {
    struct job *job;
    while ((job = OWNER(stream->queue.first, struct job, link)) && job_is_over(job)) {
        if (stream->next == job)
            stream->next = OWNER(job->link.next, struct job, link);
        job_finish(job);
    }
    return stream->closed && !job;
}
