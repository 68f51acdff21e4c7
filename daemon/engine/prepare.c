// Gathers what a job needs before it can go to the device. Each step may be taken many times.
#include "daemon/engine/core.h"

// Plays of one recording that may be under way at once, to keep the device busy between them.
#define MAX_SCRIPTS 4

static bool await_plans(struct job *job) {
    struct vyre_recording *recording = job->recording;
    if (recording->error) {
        job_fail(job, recording->error);
        return false;
    }
    if (job->awaits_room && !job_is_first(job))
        return false;
    struct vyre_error error;
    vyre_status status = recording_poll(recording, &error);
    uint64_t now = job->stream->engine->now;
    if (status == VYRE_OK && !recording_is_ready(recording)) {
        job->waiting_since = job->waiting_since ? job->waiting_since : now;
        return false;
    }
    if (job->waiting_since)
        job->compile_ns += now - job->waiting_since;
    job->waiting_since = 0;
    job->awaits_room = status == VYRE_E_QUOTA && !job_is_first(job);
    if (job->awaits_room)
        recording_drop_plans(recording);
    else if (status != VYRE_OK)
        job_fail(job, &error);
    return status == VYRE_OK;
}

static bool await_buffers(struct job *job) {
    for (size_t i = 0; i < job->recording->touch_count; i++)
        if (!buffer_is_usable(job->recording->touches[i].buffer, job))
            return false;
    return true;
}

// A shortage fails the job only once the jobs ahead of it have given back what they hold.
static bool obtained(struct job *job, vyre_status status, const struct vyre_error *error) {
    if (status != VYRE_OK && job_is_first(job))
        job_fail(job, error);
    return status == VYRE_OK;
}

static bool obtain_script(struct job *job) {
    struct vyre_recording *recording = job->recording;
    if (!job->script)
        job->script = OWNER(list_pop(&recording->scripts), struct script, link);
    if (job->script)
        return true;
    struct vyre_error error;
    return recording->script_count < MAX_SCRIPTS &&
           obtained(job, script_create(recording, &job->script, &error), &error);
}

static bool obtain_scratch(struct job *job) {
    if (!job->script->scratch_count)
        return true;
    struct vyre_error error;
    bool ready = false;
    return obtained(job, scratch_obtain(job, &ready, &error), &error) && ready;
}

static bool complete_script(struct job *job) {
    struct script *script = job->script;
    if (script->written)
        return true;
    if (!obtain_scratch(job) ||
        (script->argument_bytes &&
         !pool_claim(job, VYRE_MEMORY_ARGUMENTS, script->argument_bytes, &script->arguments)) ||
        (script->transfer_bytes &&
         !pool_claim(job, VYRE_MEMORY_HOST, script->transfer_bytes, &script->transfer)))
        return false;
    struct vyre_error error;
    if (script_write(script, &error) != VYRE_OK)
        job_fail(job, &error);
    return script->written;
}

static bool prepare(struct job *job) {
    switch (job->kind) {
    case JOB_EXPLAIN:
        return job_explain(job);
    case JOB_COMPILE:
        return await_plans(job);
    case JOB_CREATE:
        return buffer_prepare(job) &&
               (job->buffer->imported || (obtain_script(job) && complete_script(job)));
    case JOB_PLAY:
        return job_check_inputs(job) && await_plans(job) && await_buffers(job) &&
               obtain_script(job) && complete_script(job) && job_stage_in(job);
    }
    return false;
}

bool job_prepare(struct job *job) {
    if (!job->ready && !job->error && !job->holds && prepare(job)) {
        job->ready = true;
        if (job->script)
            script_load(job->script, job->slots);
    }
    return job->ready && !job->error;
}
