// Keeps track of the streams whose jobs have merge points, and holds a job back for company.
//
// Clients that wait for each result would take turns for ever, if each job started as soon as the
// other's had ended. So a job waits for a client that has been prompt, as in anticipatory
// scheduling.
#include "daemon/engine/schedule/scheduler.h"

#define MAX_EXPECTED 8
#define MAX_BACKOFF 64

// For how long after a job's end its client's next is worth waiting for.
static uint64_t patience(const struct scheduled_stream *stream) {
    return VYRE_MIN((uint64_t)(stream->sharer.weights_ns / 2),
                    stream->scheduler->env->settings.contention_ns);
}

static void estimate_job(struct sharer *sharer, struct command_list *list) {
    sharer->job_ns = sharer->weights_ns = 0;
    for (struct command *command = list->commands; command < list->commands + list->count;
         command++) {
        command->at_ns = sharer->job_ns;
        sharer->job_ns += command_plan(command);
    }
    for (uint32_t i = 0; i < list->point_count; i++)
        sharer->weights_ns += list->commands[list->points[i].command].planned_ns;
}

// Any other job does better to be interleaved straight past its points.
static bool gains_much(const struct sharer *sharer) {
    return 8 * sharer->weights_ns >= sharer->job_ns;
}

// Jobs with the same point may still never merge, as when their rows are too many together.
static void back_off(struct sharer *sharer) {
    if (sharer->was_merged)
        sharer->backoff = sharer->jobs_to_skip = 0;
    else if (sharer->has_waited)
        sharer->jobs_to_skip = sharer->backoff = VYRE_MIN(2 * sharer->backoff + 1, MAX_BACKOFF);
    else
        sharer->jobs_to_skip -= sharer->jobs_to_skip > 0;
    sharer->has_waited = sharer->was_merged = false;
}

static void begin_job(struct scheduled_stream *stream, const struct job *job) {
    struct scheduler *scheduler = stream->scheduler;
    struct sharer *own = &stream->sharer;
    own->is_prompt =
        list_has(&scheduler->sharers, &own->link) &&
        (!own->finished_at || scheduler->env->now <= own->finished_at + patience(stream));
    own->tag = job->tag;
    own->key = job->list->points->key;
    own->finished_at = 0;
    own->has_company = own->waits = false;
    back_off(own);
    estimate_job(own, job->list);
    list_remove(&scheduler->sharers, &own->link);
    EACH (other, &scheduler->sharers, struct sharer, link) {
        if (hash_equal(&other->key, &own->key)) {
            own->has_company = gains_much(own);
            other->has_company = gains_much(other);
            break;
        }
    }
    list_append(&scheduler->sharers, &own->link);
}

void sharer_update(struct scheduled_stream *stream, const struct job *job) {
    struct sharer *own = &stream->sharer;
    const struct job *first = OWNER(stream->base.queue.first, struct job, link);
    if (!own->finished_at && (!first || first->tag > own->tag))
        own->finished_at = stream->scheduler->env->now;
    if (job && job->list->point_count && !job->profile && job->tag != own->tag)
        begin_job(stream, job);
}

static bool has_its_job_next(const struct scheduled_stream *stream) {
    const struct job *job = stream->base.next;
    return job && job->tag == stream->sharer.tag &&
           list_has(&stream->scheduler->sharers, &stream->sharer.link);
}

const struct merge_point *sharer_point(const struct scheduled_stream *stream, struct position at) {
    return has_its_job_next(stream)
               ? merge_point_from(stream->base.next->list, at.command + (at.unit != 0))
               : NULL;
}

// For each key, the client that is expected for longest.
struct expected {
    const struct scheduled_stream *streams[MAX_EXPECTED];
    uint32_t count;
};

// When the wait for a stream ends, for one that has this much patience.
static uint64_t expected_until(const struct scheduled_stream *stream, uint64_t patience_ns) {
    uint64_t finished_at = stream->sharer.finished_at;
    return finished_at ? finished_at + VYRE_MIN(patience(stream), patience_ns) : NEVER;
}

static uint32_t place_of(const struct expected *expected, const struct sharer *sharer) {
    uint32_t i = 0;
    while (i < expected->count && !hash_equal(&expected->streams[i]->sharer.key, &sharer->key))
        i++;
    return i;
}

static void expect(struct expected *expected, const struct scheduled_stream *stream) {
    uint32_t i = place_of(expected, &stream->sharer);
    if (i == expected->count && i < MAX_EXPECTED)
        expected->streams[expected->count++] = stream;
    else if (i < expected->count &&
             expected_until(stream, NEVER) > expected_until(expected->streams[i], NEVER))
        expected->streams[i] = stream;
}

// Returns 0 if its job should not wait at all.
static uint64_t waits_until(const struct expected *expected,
                            const struct scheduled_stream *stream) {
    if (!has_its_job_next(stream) || stream->base.next->state != JOB_READY ||
        sharer_is_light(stream) || stream->sharer.jobs_to_skip)
        return 0;
    uint32_t i = place_of(expected, &stream->sharer);
    return i < expected->count ? expected_until(expected->streams[i], patience(stream)) : 0;
}

void sharers_review(struct scheduler *scheduler) {
    uint64_t now = scheduler->env->now;
    struct expected expected = {.count = 0};
    EACH (stream, &scheduler->sharers, struct scheduled_stream, sharer.link) {
        const struct sharer *sharer = &stream->sharer;
        if (sharer->finished_at &&
            now > sharer->finished_at + scheduler->env->settings.contention_ns)
            list_remove(&scheduler->sharers, &stream->sharer.link);
        else if (sharer->is_prompt && !stream->base.closed &&
                 (sharer->finished_at || !stream->base.next ||
                  stream->base.next->tag > sharer->tag))
            expect(&expected, stream);
    }
    scheduler->waits_end_at = NEVER;
    EACH (stream, &scheduler->sharers, struct scheduled_stream, sharer.link) {
        uint64_t until = waits_until(&expected, stream);
        if (now < until)
            scheduler->waits_end_at = VYRE_MIN(scheduler->waits_end_at, until);
        if (stream->sharer.waits != (now < until)) {
            stream->sharer.waits = now < until;
            stream->sharer.has_waited = true;
            stream_reschedule(stream);
        }
    }
}
