// Copies shared buffers that the device cannot reach, before and after each job that uses them.
#include "daemon/engine/core.h"

#include <string.h>

#define EACH_STAGED(touch, job)                                                      \
    for (const struct touch *touch = (job)->recording->touches;                      \
         touch < (job)->recording->touches + (job)->recording->touch_count; touch++) \
        if (buffer_is_staged(touch->buffer))

static void copy_in(struct errand *errand) {
    EACH_STAGED (touch, errand->job) {
        if (touch->size && !touch->replaced)
            memcpy(vyre_chunk_bytes(touch->buffer->chunk) + touch->offset,
                   touch->buffer->mapping + touch->offset, touch->size);
    }
}

static void copy_out(struct errand *errand) {
    EACH_STAGED (touch, errand->job) {
        if (touch->size && touch->written)
            memcpy(touch->buffer->mapping + touch->offset,
                   vyre_chunk_bytes(touch->buffer->chunk) + touch->offset, touch->size);
    }
}

// A staged job runs alone: after all that came before it, and with its buffers to itself.
bool job_stage_in(struct job *job) {
    if (job->staging != UNSTAGED)
        return true;
    bool staged = false;
    EACH_STAGED (touch, job) {
        if (touch->buffer->stager || !job_is_first(job))
            return false;
        staged = true;
    }
    if (!staged)
        return true;
    EACH_STAGED (touch, job) {
        touch->buffer->stager = job;
    }
    job->staging = STAGED_IN;
    job_start_errand(job, copy_in, NULL);
    return false;
}

bool job_stage_out(struct job *job) {
    if (job->staging != STAGED_IN || job->error)
        return true;
    job->staging = STAGED_OUT;
    job_start_errand(job, copy_out, NULL);
    return false;
}

void job_unstage(struct job *job) {
    if (job->staging == UNSTAGED)
        return;
    EACH_STAGED (touch, job) {
        touch->buffer->stager = NULL;
    }
    engine_wake_blocked(job->stream->engine);
}
