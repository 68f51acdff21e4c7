// What a worker does on its thread, and how it pays for the memory that its task takes.
#include "daemon/engine/compile/worker.h"

// Memory is granted in steps of this. The daemon pays for the first, which is all that most need.
#define GRANT_BYTES (4 << 20)

// A child opens the device, and loads the driver's compiler, for its first pipeline. The daemon's
// own first pipeline is slow too, so the reserved worker makes one here.
static enum child_state warm_up(struct worker *worker) {
    struct vyre_device *device = worker->child.env->device;
    struct vyre_pipeline_layout layout = {0};
    struct vyre_pipeline *pipeline = NULL;
    struct vyre_binary binary;
    void *memory;
    bool ready = !child_compile(&worker->child, vyre_glsl_idle, &layout, &binary, &memory, NULL);
    if (ready && worker->is_reserved)
        vyre_pipeline_create(device, layout, binary, &pipeline, NULL);
    vyre_pipeline_destroy(device, pipeline);
    free(memory);
    return ready ? CHILD_READY : CHILD_FAILED;
}

void worker_run_step(struct work *step) {
    struct worker *worker = OWNER(step, struct worker, step);
    if (worker->state == WORKER_STARTING_CHILD) {
        worker->child_state = warm_up(worker);
    } else if (worker->state == WORKER_ENDING_CHILD) {
        child_kill(&worker->child);
        worker->child_state = CHILD_ABSENT;
    } else {
        worker->task->run(worker->task);
        if (worker->task->needs_child && !worker->child.pid)
            worker->child_state = CHILD_ABSENT;
    }
}

static void grant_memory(struct work *request) {
    struct worker *worker = OWNER(request, struct worker, request);
    if (account_charge_plan(worker->payer, worker->wanted, &worker->refusal) == VYRE_OK)
        worker->granted += worker->wanted;
    uv_sem_post(&worker->answered);
}

// Accounts belong to the loop, so the thread asks the loop and waits. A planner allocates often, so
// this is also where one is interrupted.
static bool ask_for_memory(struct vyre_meter *meter, size_t needed) {
    struct compile_task *task = OWNER(meter, struct compile_task, meter);
    struct worker *worker = task->worker;
    if (worker->refusal.code)
        return false;
    task->unfinished |= uv_hrtime() - worker->since >= worker->child.yield_after_ns;
    if (!task->unfinished && needed > worker->granted) {
        worker->wanted = vyre_round_up(needed - worker->granted, GRANT_BYTES);
        worker->request.done = grant_memory;
        mailbox_post(worker->thread.mailbox, &worker->request);
        uv_sem_wait(&worker->answered);
    }
    return !task->unfinished && needed <= worker->granted;
}

void worker_take_task(struct worker *worker, struct compile_task *task, struct account *payer) {
    task->worker = worker;
    task->unfinished = false;
    task->meter = (struct vyre_meter){.ask = ask_for_memory};
    worker->task = task;
    worker->payer = payer;
    worker->granted = GRANT_BYTES;
    worker->refusal.code = VYRE_OK;
}

void worker_drop_task(struct worker *worker) {
    account_refund_plan(worker->payer, worker->granted - GRANT_BYTES);
    worker->task->worker = NULL;
    worker->task = NULL;
}

const struct vyre_error *compile_task_failure(const struct compile_task *task,
                                              const struct vyre_error *error) {
    return task->worker->refusal.code ? &task->worker->refusal : error;
}
