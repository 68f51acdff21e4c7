// Opens and closes the scheduler's queues, and starts and stops its threads.
#include "daemon/engine/schedule/scheduler.h"

// The submit thread spins, so it needs a core beside the loop's and the clients'.
#define CORES_FOR_SUBMIT_THREAD 4

static vyre_status open_queue(struct scheduler *scheduler, enum queue_id id,
                              struct vyre_error *error) {
    struct environment *env = scheduler->env;
    struct device_queue *queue = &scheduler->queues[id];
    queue->scheduler = scheduler;
    queue->id = id;
    queue->other = &scheduler->queues[QUEUE_COUNT - 1 - id];
    vyre_status status =
        vyre_command_queue_create(env->device, id == QUEUE_SHORT, &queue->handle, error);
    return status ? status : work_queue_start(&queue->wait_thread, &env->mailbox, 1, 0, error);
}

// Threads that spin leave half of the cores to the loop and the clients.
static vyre_status start_threads(struct scheduler *scheduler, struct vyre_error *error) {
    struct environment *env = scheduler->env;
    uint64_t spin_ns = env->settings.spin_ns;
    uint32_t cores = spin_ns ? uv_available_parallelism() : UINT32_MAX;
    uint64_t wanted = env->settings.no_slicing ? 0 : env->settings.encode_threads;
    wanted = VYRE_MIN(wanted, VYRE_MIN((cores - 1) / 2, VYRE_MAX_ENCODE_THREADS));
    vyre_status status = VYRE_OK;
    if (env->settings.burst_jobs && cores >= CORES_FOR_SUBMIT_THREAD)
        status = work_queue_start(&scheduler->submit_thread, &env->mailbox, 1, spin_ns, error);
    while (status == VYRE_OK && scheduler->encoder_count < wanted) {
        struct encode_thread *encoder = &scheduler->encoders[scheduler->encoder_count];
        encoder->number = ++scheduler->encoder_count;
        status = work_queue_start(&encoder->thread, &env->mailbox, 1, spin_ns, error);
    }
    return status;
}

vyre_status scheduler_start(struct scheduler *scheduler, struct memory *memory, struct jobs *jobs,
                            struct vyre_error *error) {
    scheduler->env = jobs->env;
    scheduler->memory = memory;
    scheduler->jobs = jobs;
    scheduler->waits_end_at = NEVER;
    scheduler->policy.settings = &jobs->env->settings;
    jobs->timed_out = stream_timed_out;
    vyre_status status = open_queue(scheduler, QUEUE_SHORT, error);
    if (status == VYRE_OK)
        status = open_queue(scheduler, QUEUE_LONG, error);
    return status == VYRE_OK ? start_threads(scheduler, error) : status;
}

void scheduler_stop_threads(struct scheduler *scheduler) {
    work_queue_stop(&scheduler->submit_thread);
    for (uint32_t i = 0; i < scheduler->encoder_count; i++)
        work_queue_stop(&scheduler->encoders[i].thread);
    for (int i = 0; i < QUEUE_COUNT; i++)
        work_queue_stop(&scheduler->queues[i].wait_thread);
}

void scheduler_destroy(struct scheduler *scheduler) {
    scheduler_stop_threads(scheduler);
    for (int i = 0; i < QUEUE_COUNT; i++)
        vyre_command_queue_destroy(scheduler->queues[i].handle);
}
