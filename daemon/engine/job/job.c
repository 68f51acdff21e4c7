// A job's state machine. No other file changes a job's state.
#include "daemon/engine/job/jobs.h"

// A step may fail the job on its way, and then the failure stands.
static void set_state(struct job *job, enum job_state state) {
    if (job->state != JOB_FAILED)
        job->state = state;
}

static bool has_started(const struct job *job) {
    return job->list && job->state >= JOB_RUNNING && job->state != JOB_FAILED;
}

void job_fail(struct job *job, const struct vyre_error *error) {
    if (job->state == JOB_FAILED)
        return;
    if (has_started(job) && job->list->can_stop)
        control_set_stop(job->list, true);
    if (job->state == JOB_PAUSED)
        claim_keep_scratch(&job->claim, false);
    if (job->claim.state != CLAIM_GRANTED)
        claim_release(&job->claim);
    job->state = JOB_FAILED;
    job->error = error_keep(job->stream->account, error);
    // Nobody would poll these plans now.
    if (job == job->stream->next && !recording_is_ready(job->recording))
        recording_drop_plans(job->recording);
    if (job->explanation)
        explanation_cancel(job->explanation);
    stream_mark_runnable(job->stream);
}

// Other streams may be waiting for the same work, such as the growth of a pool.
static void resume(struct waiter *waiter, const struct vyre_error *error) {
    struct job *job = OWNER(waiter, struct job, waiter);
    if (error)
        job_fail(job, error);
    stream_mark_runnable(job->stream);
    jobs_wake_blocked(job->stream->jobs);
}

void job_resume_claim(struct claim *claim, const struct vyre_error *error) {
    struct job *job = OWNER(claim, struct job, claim);
    if (error && !(job->state == JOB_ALLOCATING && job_split(job)))
        job_fail(job, error);
    stream_mark_runnable(job->stream);
}

// An internal job goes ahead of the one that needs it.
static void enqueue(struct job *job) {
    struct stream *stream = job->stream;
    stream->jobs->count++;
    if (!stream->queue.first)
        working_set_note_jobs(&stream->working_set, true, job->queued_at);
    if (job_is_internal(job)) {
        list_insert(&stream->queue, stream->next->link.previous, &job->link);
        stream->next = job;
    } else {
        list_append(&stream->queue, &job->link);
        stream->next = stream->next ? stream->next : job;
        stream->compile_queue->last_job_at = job->queued_at;
        stream->usage.jobs_queued++;
        stream->account->usage.jobs_queued++;
        stream->account->totals->jobs_queued++;
    }
    stream_mark_runnable(stream);
}

vyre_status job_create(const struct job *model, const vyre_cell *slots, size_t slot_count,
                       struct job **out, struct vyre_error *error) {
    size_t size = sizeof *model + slot_count * sizeof *slots;
    void *block;
    vyre_status status = account_allocate(model->stream->account, size, 0, &block, error);
    if (status != VYRE_OK) {
        recording_unref(model->recording);
        return status;
    }
    struct job *job = block;
    *job = *model;
    job->state = JOB_QUEUED;
    job->waiter.resume = resume;
    job->charged = size;
    job->queued_at = uv_hrtime();
    job->swap_mark = working_set_waited(&job->stream->working_set, job->queued_at);
    job->profile = job_is_internal(job) ? job->stream->next->profile : job->stream->profile;
    if (job->profile)
        job->profile->refs++;
    if (slot_count)
        memcpy(job->slots, slots, slot_count * sizeof *slots);
    enqueue(job);
    if (out)
        *out = job;
    return VYRE_OK;
}

// --- What the kernels report

void job_check_stopped(struct job *job) {
    uint32_t status = has_started(job) && job->list->can_stop ? control_status(job->list) : 0;
    if (!(status & (VYRE_STOPPED_BY_CANCEL | VYRE_STOPPED_BY_DRIVER)))
        return;
    // The job has not failed, so an order to stop can have come only from the watchdog.
    struct vyre_error error;
    if (status & VYRE_STOPPED_BY_CANCEL) {
        vyre_fail(&error, VYRE_E_TIME_LIMIT,
                  "Check that its loops end, spread the work over more groups, or ask the "
                  "administrator for a longer `time_limit`. If new data has made a kernel much "
                  "slower, send it again.",
                  "a slice of the job ran past the time limit of %g ms",
                  (double)account_time_limit(job->stream->account) / MILLISECOND);
        job->stream->jobs->timed_out(job->stream);
    } else {
        vyre_fail(&error, VYRE_E_TIME_LIMIT,
                  "Check that its loops end, spread the work over more threads, or use a GPU.",
                  "the software driver cut a thread's loops short at its limit of 65,535 turns");
    }
    job_fail(job, &error);
}

static void check_conditions(struct job *job) {
    struct vyre_error error;
    if (has_started(job) && control_failed_check(job->list, &error) != VYRE_OK)
        job_fail(job, &error);
}

// Only a stream's first job fails here, since a job that is ahead may yet write the buffer again.
static bool check_inputs(struct job *job) {
    const struct vyre_error *error = job_poisoned_input(job);
    if (error && job_is_first(job))
        job_fail(job, error);
    return !error;
}

// --- The steps. Each returns the job's next state, which is the same one if the job must wait.

static enum job_state start(struct job *job) {
    if (job->kind == JOB_RUN || job->kind == JOB_COMPILE)
        return JOB_COMPILING;
    if (job->kind == JOB_CREATE && job->buffer->kind != BUFFER_SHARED)
        return JOB_ALLOCATING;
    if (job->kind == JOB_CREATE) {
        buffer_map(job->buffer, &job->waiter);
        return JOB_MAPPING;
    }
    // A stream has one explanation at a time, since nobody is charged for the text.
    if (!job_is_first(job))
        return JOB_QUEUED;
    struct executable *executable = job->recording->tasks[0].given.executable;
    job->explanation =
        explanation_start(job->stream->compile_queue, executable, job->with_code, &job->waiter);
    if (!job->explanation)
        job_fail(job, &job->stream->account->memory->out_of_memory);
    return JOB_EXPLAINING;
}

static enum job_state compile(struct job *job) {
    struct recording *recording = job->recording;
    struct vyre_error error;
    vyre_status status = recording->error
                             ? vyre_pass_on(&error, recording->error)
                             : recording_poll(recording, job->stream->compile_queue, &error);
    uint64_t now = job->stream->jobs->env->now;
    if (status == VYRE_OK && !recording_is_ready(recording)) {
        job->compiling_since = job->compiling_since ? job->compiling_since : now;
        return JOB_COMPILING;
    }
    job->compile_ns += job->compiling_since ? now - job->compiling_since : 0;
    job->compiling_since = 0;
    if (status == VYRE_E_QUOTA && !recording->error && !job_is_first(job)) {
        recording_drop_plans(recording);
        return JOB_DEFERRED;
    }
    if (status != VYRE_OK)
        job_fail(job, &error);
    return job->kind == JOB_RUN ? JOB_ALLOCATING : JOB_SUBMITTED;
}

// The state of a job that has submitted its list up to a command.
static enum job_state state_at(const struct job *job, uint32_t command) {
    if (command < job->list->count)
        return JOB_RUNNING;
    return job_has_next_task(job) ? JOB_BETWEEN_TASKS : JOB_SUBMITTED;
}

static bool is_at_first_task(const struct job *job) {
    return job->list->recording->tasks == job->recording->tasks;
}

static enum job_state load(struct job *job) {
    arguments_load(job->list, job->slots);
    return job->list->count ? JOB_READY : state_at(job, 0);
}

// A staged job runs alone: after all that came before it, and with its buffers to itself.
static bool has_staged_buffers(struct job *job) {
    const struct recording *recording = job->recording;
    if (job->is_staged || job->kind != JOB_RUN ||
        !staging_is_needed(recording->uses, recording->use_count))
        return true;
    job->is_staged = job_is_first(job) && staging_lock(recording->uses, recording->use_count);
    return job->is_staged;
}

// The claim comes last, since a job that has it must not wait for another.
static enum job_state allocate(struct job *job) {
    const struct recording *recording = job->recording;
    struct vyre_error error;
    error.code = VYRE_OK;
    if (!job_gather(job, &error) || !has_staged_buffers(job) || !job_bind(job, &error)) {
        if (error.code)
            job_fail(job, &error);
        return JOB_ALLOCATING;
    }
    if (!job->is_staged || !is_at_first_task(job))
        return load(job);
    staging_copy(job->stream->account->memory, recording->uses, recording->use_count, false,
                 &job->waiter);
    return JOB_STAGING_IN;
}

// Counts the time for which the job's stream has waited for swapping since the job last did so.
static void count_swap_wait(struct job *job) {
    uint64_t waited = job->stream->working_set.waited_ns;
    job->swap_ns += vyre_sub_or_0(waited, job->swap_mark);
    job->swap_mark = waited;
}

// What the kernels have reported is lost with the control block, so it is read first.
static bool has_gone_well(struct job *job) {
    job_check_stopped(job);
    check_conditions(job);
    return job->state != JOB_FAILED;
}

static enum job_state end_task(struct job *job) {
    if (has_gone_well(job))
        job_next_task(job);
    return JOB_ALLOCATING;
}

static enum job_state give_up_claim(struct job *job) {
    if (!has_gone_well(job))
        return JOB_FAILED;
    claim_keep_scratch(&job->claim, true);
    claim_release(&job->claim);
    return JOB_PAUSED;
}

static enum job_state claim_again(struct job *job) {
    struct vyre_error error = {0};
    if (!job_bind(job, &error)) {
        if (error.code)
            job_fail(job, &error);
        return JOB_PAUSED;
    }
    claim_keep_scratch(&job->claim, false);
    arguments_load(job->list, job->slots);
    count_swap_wait(job);
    return JOB_RUNNING;
}

static enum job_state read_condition(struct job *job) {
    const struct command *last = &job->list->commands[job->at.command - 1];
    uint32_t condition;
    memcpy(&condition, last->repeat_if, sizeof condition);
    job->at.command = condition ? last->back_to : job->at.command;
    has_gone_well(job);
    return state_at(job, job->at.command);
}

static enum job_state step(struct job *job) {
    switch (job->state) {
    case JOB_QUEUED:
        return start(job);
    case JOB_EXPLAINING:
        return JOB_SUBMITTED;
    case JOB_MAPPING:
        return job->buffer->imported ? JOB_SUBMITTED : JOB_ALLOCATING;
    case JOB_COMPILING:
        return compile(job);
    case JOB_DEFERRED:
        return job_is_first(job) ? JOB_COMPILING : JOB_DEFERRED;
    case JOB_ALLOCATING:
        return allocate(job);
    case JOB_STAGING_IN:
        return load(job);
    case JOB_REPEATING:
        return read_condition(job);
    case JOB_BETWEEN_TASKS:
        return end_task(job);
    case JOB_PAUSING:
        return give_up_claim(job);
    case JOB_PAUSED:
        return claim_again(job);
    default:
        return job->state;
    }
}

void job_advance(struct job *job) {
    if (job->waiter.pending || (job->state < JOB_READY && !check_inputs(job)))
        return;
    enum job_state before;
    do {
        before = job->state;
        set_state(job, step(job));
    } while (job->state != before && !job->waiter.pending);
}

// --- On the device, and after

void job_pause_if_recalled(struct job *job) {
    if (job->state == JOB_REPEATING)
        job_advance(job);
    if (job->state == JOB_RUNNING && job->kind == JOB_RUN && claim_poll_recall(&job->claim))
        set_state(job, JOB_PAUSING);
}

void job_part_submitted(struct job *job, struct position to) {
    if (job->state == JOB_READY) {
        count_swap_wait(job);
        job->stream->account->totals->launches += job->list->launch_count;
    }
    if (job->state == JOB_READY && is_at_first_task(job)) {
        uint64_t now = job->stream->jobs->env->now, waited = vyre_sub_or_0(now, job->queued_at);
        waited = vyre_sub_or_0(waited, job->compile_ns);
        job->swap_ns = VYRE_MIN(job->swap_ns, waited);
        job->queue_ns = waited - job->swap_ns;
    }
    job->at = to;
    job->waiter.pending++;
    if (!to.unit && job->list->commands[to.command - 1].repeat_if)
        set_state(job, JOB_REPEATING);
    else
        set_state(job, state_at(job, to.command));
}

void job_part_done(struct job *job, uint64_t device_ns) {
    job->device_ns += device_ns;
    job->stream->usage.device_ns += device_ns;
    job->stream->account->usage.device_ns += device_ns;
    job->waiter.pending--;
    stream_mark_runnable(job->stream);
}

bool job_is_over(struct job *job) {
    if (job->waiter.pending || job->state < JOB_SUBMITTED)
        return false;
    job_check_stopped(job);
    check_inputs(job); // If an input was poisoned, that is why a condition failed.
    check_conditions(job);
    if (job->state != JOB_SUBMITTED || !job->is_staged)
        return true;
    set_state(job, JOB_STAGING_OUT);
    staging_copy(job->stream->account->memory, job->recording->uses, job->recording->use_count,
                 true, &job->waiter);
    return false;
}
