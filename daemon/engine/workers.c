// The crew's threads: how they start and end, and how long each keeps its compile child.
#include "daemon/engine/core.h"

#include "vulkan/shader.h"

#include <errno.h>

// A child opens the device, and loads the driver's compiler, for its first pipeline. The daemon's
// own first pipeline is slow too, so the reserved worker makes one here.
static enum child_state start_child(struct worker *worker) {
    struct vyre_engine *engine = worker->crew->engine;
    struct vyre_layout layout = {0};
    struct compiled idle = {0};
    bool ready = child_compile(&worker->child, vyre_glsl_idle, &layout, &idle, NULL) == VYRE_OK;
    if (ready && worker == worker->crew->workers) {
        struct vyre_pipeline pipeline = {0};
        struct vyre_pipeline_params params = compiled_params(&idle, layout);
        vyre_pipeline_create(engine->device, &params, &pipeline, NULL);
        vyre_pipeline_destroy(engine->device, &pipeline);
    }
    compiled_free(&idle);
    return ready ? CHILD_READY : CHILD_FAILED;
}

// The next three are called under the lock, and let go of it meanwhile.

static void do_step(struct worker *worker) {
    struct crew *crew = worker->crew;
    struct chore *chore = worker->chore;
    enum child_state child_state = worker->child_state;
    pthread_mutex_unlock(&crew->lock);
    if (chore)
        chore->run(chore, &worker->child);
    else
        child_state = start_child(worker);
    pthread_mutex_lock(&crew->lock);
    bool killed = chore && chore->needs_child && !worker->child.pid;
    worker->child_state = killed ? CHILD_ABSENT : child_state;
    worker->state = WORKER_FINISHED;
    uv_async_send(&crew->engine->wake);
}

static void end_child(struct worker *worker) {
    worker->child_state = CHILD_ABSENT;
    pthread_mutex_unlock(&worker->crew->lock);
    child_kill(&worker->child);
    pthread_mutex_lock(&worker->crew->lock);
}

// A child holds memory on the host and on the device, so only the reserved worker's stays for good.
static void wait_for_work(struct worker *worker) {
    struct crew *crew = worker->crew;
    if (worker->child_state == CHILD_ABSENT || worker == crew->workers) {
        pthread_cond_wait(&worker->wake, &crew->lock);
        return;
    }
    uint64_t at = uv_hrtime() + crew->engine->tuning.child_idle_ns;
    struct timespec deadline = {(time_t)(at / SECOND), (long)(at % SECOND)};
    if (pthread_cond_clockwait(&worker->wake, &crew->lock, CLOCK_MONOTONIC, &deadline) ==
            ETIMEDOUT &&
        worker->state == WORKER_IDLE)
        end_child(worker);
}

static void *work(void *argument) {
    struct worker *worker = argument;
    struct crew *crew = worker->crew;
    if (worker == crew->workers)
        disk_trim(&crew->engine->disk);
    pthread_mutex_lock(&crew->lock);
    while (!crew->stopping) {
        if (worker->state == WORKER_STARTING_CHILD || worker->state == WORKER_RUNNING)
            do_step(worker);
        else
            wait_for_work(worker);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

void crew_create(struct crew *crew, struct vyre_engine *engine) {
    *crew = (struct crew){.engine = engine,
                          .size = VYRE_MIN(VYRE_MAX(uv_available_parallelism() + 1, 4), CREW_MAX),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    for (uint32_t i = 0; i < crew->size; i++)
        crew->workers[i] =
            (struct worker){.crew = crew,
                            .child = {.tuning = &engine->tuning, .yield_after_ns = NEVER},
                            .wake = PTHREAD_COND_INITIALIZER};
    child_start(&crew->workers[0].child);
}

static bool compiles(struct child *child, const char *probe) {
    struct compiled compiled = {0};
    vyre_status status = child_compile(child, probe, NULL, &compiled, NULL);
    compiled_free(&compiled);
    return status == VYRE_OK;
}

// Leaves in the target only what the shader compiler can do too.
static void fit_target(struct vyre_engine *engine, struct child *child) {
    struct vyre_target *target = &engine->target;
    target->bfloat16 = target->bfloat16 && compiles(child, vyre_glsl_probe_bfloat16);
    target->bf16_matrices &= target->bfloat16;
    engine->stats.matrices_lack = engine->device->adapter.matrices_lack;
    if (target->matrix_size && !compiles(child, vyre_glsl_probe_matrices)) {
        target->f16_matrices = target->bf16_matrices = false;
        engine->stats.matrices_lack = "this build's shaderc is too old for cooperative matrices";
    }
}

vyre_status crew_start(struct crew *crew, struct vyre_error *error) {
    for (uint32_t i = 0; i < crew->size; i++)
        crew->workers[i].child.device = crew->engine->device;
    fit_target(crew->engine, &crew->workers[0].child);
    for (struct worker *worker = crew->workers; worker < crew->workers + crew->size; worker++) {
        vyre_status status = engine_start_thread(&worker->thread, work, worker, error);
        if (status != VYRE_OK)
            return status;
        worker->started = true;
    }
    return VYRE_OK;
}

void crew_abort(struct crew *crew) {
    for (uint32_t i = 0; i < crew->size; i++)
        crew->workers[i].child.must_stop = true;
}

void crew_destroy(struct crew *crew) {
    if (!crew->engine)
        return;
    crew_abort(crew);
    pthread_mutex_lock(&crew->lock);
    crew->stopping = true;
    pthread_mutex_unlock(&crew->lock);
    for (struct worker *worker = crew->workers; worker < crew->workers + crew->size; worker++) {
        pthread_cond_signal(&worker->wake);
        if (worker->started)
            pthread_join(worker->thread, NULL);
        child_kill(&worker->child);
    }
}
