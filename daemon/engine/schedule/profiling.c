// Puts timestamps between the commands of a profiled submission, and reads them when it has ended.
#include "daemon/engine/schedule/scheduler.h"

#include <assert.h>
#include <math.h>

static_assert(MAX_SPANS < VYRE_MAX_TIMESTAMPS, "each span lies between two timestamps");

// All profiled submissions are in the long queue, so no two of those under way share a place.
static uint64_t stamps_offset(const struct submission *s) {
    return s->serial % VYRE_QUEUE_DEPTH * (PROFILE_STAMP_BYTES / VYRE_QUEUE_DEPTH);
}

void profiled_encode(struct submission *submission, struct vyre_encoder *encoder) {
    struct device_queue *queue = submission->queue;
    vyre_command_queue_stamp(queue->handle, submission->serial, 0);
    for (uint32_t i = 0; i < submission->span_count; i++) {
        struct command_span span = submission->spans[i], *chain = &span;
        span.next = NULL;
        encode_chains(encoder, &chain, 1, INFINITY, &(double){0});
        vyre_command_queue_stamp(queue->handle, submission->serial, i + 1);
    }
    vyre_command_queue_copy_stamps(queue->handle, submission->serial, submission->span_count + 1,
                                   submission->profile->stamps, stamps_offset(submission));
    submission->barriers = submission->span_count;
    queue->since_barrier = 0;
}

// Whether the other queue had work at some time since the submission was sent. With only one of
// the device's queues, that work ran between submissions.
static bool was_contended(const struct submission *s) {
    return has_two_queues(s->queue->scheduler) && s->queue->other->issued != s->other_retired;
}

void profiled_retire(const struct submission *submission) {
    struct profile *profile = submission->profile;
    uint64_t ticks[VYRE_MAX_TIMESTAMPS];
    memcpy(ticks, vyre_chunk_bytes(profile->stamps) + stamps_offset(submission),
           (submission->span_count + 1) * sizeof *ticks);
    const struct part *part = submission->parts;
    for (uint32_t i = 0; i < submission->span_count; i++) {
        const struct command_span *span = &submission->spans[i];
        uint64_t ns = (uint64_t)vyre_command_queue_elapsed_ns(submission->queue->handle, ticks[i],
                                                              ticks[i + 1]);
        // A stopped kernel skips its work, and would seem fast.
        if (!part->job->error) {
            profile_add(part->job, span->first, span->first_unit, span->units, ns);
            profile->contended_ns += was_contended(submission) ? ns : 0;
        }
        // Only the last part can end before its job does.
        const struct command_list *list = part->job->list;
        part += span->end == list->commands + list->count &&
                span->first_unit + span->units == span->first->base.units;
    }
}
