// Hands chores to threads: the account with the fewest running goes first, and none gets them all.
#include "daemon/engine/core.h"

#include "vulkan/shader.h"

#include <sys/eventfd.h>
#include <unistd.h>

// Fewer cores than this are better spent on the first request than on warming every child.
#define CORES_TO_WARM_ALL 8

static void warm_up(struct worker *worker) {
    struct vyre_engine *engine = worker->crew->engine;
    if (worker != worker->crew->workers) {
        if (worker->crew->size >= CORES_TO_WARM_ALL)
            child_start(&worker->child);
        return;
    }
    disk_trim(&engine->disk);
    // A GPU's driver loads its own compiler for the first pipeline.
    struct vyre_string spirv = {0};
    if (!engine->target.is_cpu &&
        child_compile(&worker->child, vyre_glsl_idle, &spirv, NULL) == VYRE_OK) {
        struct vyre_pipeline pipeline = {0};
        struct vyre_pipeline_params params = {.spirv = spirv.text, .spirv_size = spirv.length};
        vyre_pipeline_create(engine->device, &params, &pipeline, NULL);
        vyre_pipeline_destroy(engine->device, &pipeline);
    }
    vyre_string_free(&spirv);
}

static void *work(void *argument) {
    struct worker *worker = argument;
    struct crew *crew = worker->crew;
    warm_up(worker);
    pthread_mutex_lock(&crew->lock);
    while (!crew->stopping) {
        if (!worker->chore || worker->finished) {
            pthread_cond_wait(&worker->wake, &crew->lock);
            continue;
        }
        struct chore *chore = worker->chore;
        pthread_mutex_unlock(&crew->lock);
        chore->run(chore, &worker->child);
        pthread_mutex_lock(&crew->lock);
        worker->finished = true;
        uv_async_send(&crew->engine->wake);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

vyre_status crew_create(struct crew *crew, struct vyre_engine *engine, struct vyre_error *error) {
    *crew = (struct crew){.engine = engine,
                          .size = VYRE_MIN(VYRE_MAX(uv_available_parallelism(), 3), CREW_MAX),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .stop_fd = eventfd(0, EFD_CLOEXEC)};
    if (crew->stop_fd < 0)
        return vyre_fail(error, VYRE_E_LIMIT, "Raise the limit on open files.",
                         "the engine could not open a descriptor");
    for (uint32_t i = 0; i < crew->size; i++)
        crew->workers[i] = (struct worker){
            .crew = crew, .child = {.stop_fd = crew->stop_fd}, .wake = PTHREAD_COND_INITIALIZER};
    child_start(&crew->workers[0].child);
    return VYRE_OK;
}

static bool compiles(struct child *child, const char *probe) {
    struct vyre_string spirv = {0};
    vyre_status status = child_compile(child, probe, &spirv, NULL);
    vyre_string_free(&spirv);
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
    struct vyre_engine *engine = crew->engine;
    for (uint32_t i = 0; i < crew->size; i++) {
        crew->workers[i].child.time_limit_ns = engine->tuning.compile_limit_ns;
        crew->workers[i].child.optimize = engine->tuning.optimize;
    }
    fit_target(engine, &crew->workers[0].child);

    for (uint32_t i = 0; i < crew->size; i++) {
        struct worker *worker = &crew->workers[i];
        vyre_status status = engine_start_thread(&worker->thread, work, worker, error);
        if (status != VYRE_OK)
            return status;
        worker->started = true;
    }
    return VYRE_OK;
}

void crew_abort(struct crew *crew) {
    eventfd_write(crew->stop_fd, 1);
}

void crew_destroy(struct crew *crew) {
    if (!crew->engine || crew->stop_fd < 0)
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
    close(crew->stop_fd);
}

static void dequeue(struct crew *crew, struct chore *chore) {
    struct docket *docket = &chore->account->docket;
    list_remove(&docket->queue, &chore->link);
    list_remove(&crew->dockets, &docket->link);
    if (--docket->queued)
        list_append(&crew->dockets, &docket->link);
}

static struct docket *next_docket(const struct crew *crew) {
    struct docket *best = NULL;
    EACH (docket, &crew->dockets, struct docket, link) {
        if (docket->running < (best ? best->running : crew->size - 1))
            best = docket;
    }
    return best;
}

// The first workers get most of the chores, so that the others seldom need a child.
static void dispatch(struct crew *crew) {
    for (struct worker *worker = crew->workers; worker < crew->workers + crew->size; worker++) {
        struct docket *docket = worker->chore ? NULL : next_docket(crew);
        if (!docket)
            continue;
        struct chore *chore = OWNER(docket->queue.first, struct chore, link);
        dequeue(crew, chore);
        docket->running++;
        crew->running++;
        grants_open(worker, chore);
        pthread_mutex_lock(&crew->lock);
        worker->chore = chore;
        pthread_mutex_unlock(&crew->lock);
        pthread_cond_signal(&worker->wake);
    }
}

void crew_submit(struct crew *crew, struct chore *chore, struct vyre_account *account) {
    struct docket *docket = &account->docket;
    chore->account = account_ref(account);
    list_append(&docket->queue, &chore->link);
    if (docket->queued++ == 0)
        list_append(&crew->dockets, &docket->link);
    dispatch(crew);
}

bool crew_withdraw(struct crew *crew, struct chore *chore) {
    if (!chore->account || !list_has(&chore->account->docket.queue, &chore->link))
        return false;
    dequeue(crew, chore);
    vyre_account_release(chore->account);
    chore->account = NULL;
    return true;
}

void crew_adopt(struct crew *crew, struct chore *chore, struct vyre_account *account) {
    if (chore->account && account->docket.queued + 1 < chore->account->docket.queued &&
        crew_withdraw(crew, chore))
        crew_submit(crew, chore, account);
}

void crew_collect(struct crew *crew) {
    if (!crew->running)
        return;
    for (struct worker *worker = crew->workers; worker < crew->workers + crew->size; worker++) {
        pthread_mutex_lock(&crew->lock);
        grants_answer(worker);
        struct chore *chore = worker->finished ? worker->chore : NULL;
        if (chore) {
            worker->chore = NULL;
            worker->finished = false;
        }
        pthread_mutex_unlock(&crew->lock);
        if (!chore)
            continue;

        struct vyre_account *account = chore->account;
        grants_close(chore);
        account->docket.running--;
        crew->running--;
        chore->account = NULL;
        chore->done(chore);
        vyre_account_release(account);
        engine_wake_blocked(crew->engine);
    }
    dispatch(crew);
}
