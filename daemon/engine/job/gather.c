// Gathers the buffers and the memory that a job needs, and builds its command list.
#include "daemon/engine/job/jobs.h"

// Replays of one recording that may be under way at once, to keep the device busy between them.
#define MAX_COMMAND_LISTS 4

static bool is_usable(const struct job *job, struct buffer *buffer, struct vyre_error *error) {
    if (buffer->failed) {
        vyre_pass_on(error, buffer->error);
        return false;
    }
    // In its own stream, the job that zeroes the buffer has been submitted ahead of this one.
    if (!buffer->creator || buffer->creator == job->stream->id)
        return true;
    buffer->awaited = true;
    return false;
}

static bool has_host_chunk(struct job *job, uint64_t size, struct vyre_chunk **chunk) {
    return pool_allocate_host(job->stream->account->memory, size, chunk, &job->waiter);
}

static bool has_buffers(struct job *job, struct vyre_error *error) {
    if (job->kind == JOB_CREATE)
        return job->buffer->kind != BUFFER_SHARED ||
               has_host_chunk(job, job->buffer->size, &job->buffer->chunk);
    for (size_t i = 0; i < job->recording->use_count; i++)
        if (!is_usable(job, job->recording->uses[i].buffer, error))
            return false;
    return true;
}

// A shortage fails a job only once the jobs ahead of it have given back what they hold.
static struct vyre_error *if_first(const struct job *job, struct vyre_error *error) {
    return job_is_first(job) ? error : NULL;
}

static bool has_list(struct job *job, struct vyre_error *error) {
    struct recording *recording = job->task ? job->task : job->recording;
    if (!job->list)
        job->list = OWNER(list_pop(&recording->idle_lists), struct command_list, link);
    if (!job->list && recording->list_count < MAX_COMMAND_LISTS)
        command_list_create(recording, &job->list, if_first(job, error));
    return job->list;
}

static bool has_scratch(struct job *job, struct vyre_error *error) {
    struct stream *stream = job->stream;
    struct scratch *scratch = &job->list->scratch;
    for (uint32_t i = 0; i < scratch->held; i++)
        if (!is_usable(job, scratch->buffers[i], error))
            return false;
    // The job that zeroes a new buffer becomes the stream's next, and this one must wait for it.
    return scratch_obtain(&stream->scratch, scratch, if_first(job, error)) == VYRE_OK &&
           stream->next == job;
}

bool job_gather(struct job *job, struct vyre_error *error) {
    if (!has_buffers(job, error) || !has_list(job, error))
        return false;
    if (job->profile && !has_host_chunk(job, PROFILE_STAMP_BYTES, &job->profile->stamps))
        return false;
    struct command_list *list = job->list;
    return list->built ||
           (has_scratch(job, error) &&
            (!list->transfer_bytes || has_host_chunk(job, list->transfer_bytes, &list->transfer)));
}

bool job_bind(struct job *job, struct vyre_error *error) {
    struct command_list *list = job->list;
    if (job->claim.state == CLAIM_NONE)
        job->claim =
            (struct claim){.set = &job->stream->working_set,
                           .uses = list->recording->uses,
                           .use_count = list->touches_buffers ? list->recording->use_count : 0,
                           .scratch = &list->scratch,
                           .arguments = &list->arguments,
                           .argument_bytes = list->argument_bytes};
    if (!claim_acquire(&job->claim, &list->check))
        return false;
    if (list->built && list->placement >= job->claim.placement)
        return true;
    list->placement = job->claim.placement;
    return command_list_build(list, job->stream->jobs->transfers, error) == VYRE_OK;
}

void job_drop_list(struct job *job) {
    struct command_list *list = job->list;
    claim_release(&job->claim);
    if (list && list->built && list->recording->stream_id) {
        secondaries_drop(list, false);
        list_insert(&list->recording->idle_lists, NULL, &list->link);
    } else if (list) {
        command_list_destroy(list);
    }
    job->list = NULL;
    job->at = (struct position){0};
}

// A job that reads data back is not split, since that comes from one command list.
bool job_split(struct job *job) {
    if (job->task || job->recording->task_count < 2 || job->list->read_bytes ||
        !(job->task = malloc(sizeof *job->task)))
        return false;
    job_drop_list(job);
    *job->task = recording_of_task(job->recording, 0);
    return true;
}

bool job_has_next_task(const struct job *job) {
    return job->task && job->task->tasks + 1 < job->recording->tasks + job->recording->task_count;
}

void job_next_task(struct job *job) {
    job_drop_list(job);
    size_t done = (size_t)(job->task->tasks - job->recording->tasks);
    *job->task = recording_of_task(job->recording, done + 1);
}
