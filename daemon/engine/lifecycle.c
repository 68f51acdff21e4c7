// Creates the engine's layers in order, gives them their limits, and destroys them.
#include "daemon/engine/layers.h"

#include <sodium.h>

#define DEFAULT_CACHE_BYTES (UINT64_C(1) << 30)
#define BACKGROUND_THREADS 4

static void set_other_limits(struct engine *engine, const struct engine_limits *limits) {
    engine->compiler.disk.limit = limits->cache_bytes ? limits->cache_bytes : DEFAULT_CACHE_BYTES;
    clocks_configure(&engine->clocks, !limits->lets_clocks_fall);
}

void engine_set_limits(struct engine *engine, const struct engine_limits *limits) {
    memory_set_limits(&engine->memory, &limits->memory);
    set_other_limits(engine, limits);
    engine_poke(engine);
}

static void on_compile_task_done(void *jobs) {
    jobs_wake_blocked(jobs);
}

static vyre_status open_device(struct engine *engine, struct vyre_error *error) {
    struct environment *env = &engine->env;
    vyre_status status = settings_parse(engine->params.testing, &env->settings, error);
    if (status != VYRE_OK)
        return status;
    compile_pool_init(&engine->compiler.pool, env, on_compile_task_done, &engine->jobs);
    struct vyre_device_params params = settings_for_device(&env->settings);
    params.choice = engine->params.device;
    params.context = engine->compiler.disk.context = engine->params.context;
    params.warn = engine->compiler.disk.warn = engine->params.warn;
    return vyre_device_open(&params, &env->device, error);
}

static vyre_status start_layers(struct engine *engine, struct vyre_error *error) {
    struct environment *env = &engine->env;
    env->properties = vyre_device_properties(env->device);
    settings_complete(&env->settings, env->properties->info.is_cpu);
    engine->clocks = (struct clock_holder){env, &engine->params};
    set_other_limits(engine, &engine->params.limits);
    clocks_start(&engine->clocks);
    memory_init(&engine->memory, env, &engine->params.limits.memory);
    swapper_init(&engine->swapper, &engine->memory);
    disk_open(&engine->compiler.disk, engine->params.cache_dir);
    jobs_init(&engine->jobs, &engine->swapper);
    vyre_status status = scheduler_start(&engine->scheduler, &engine->memory, &engine->jobs, error);
    if (status == VYRE_OK)
        status = work_queue_start(&env->background, &env->mailbox, BACKGROUND_THREADS, 0, error);
    if (status == VYRE_OK)
        status = mover_start(engine, error);
    return status == VYRE_OK ? compiler_start(&engine->compiler, &engine->memory, error) : status;
}

vyre_status engine_create(uv_loop_t *loop, const struct engine_params *params, struct engine **out,
                          struct vyre_error *error) {
    if (sodium_init() < 0)
        return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "libsodium did not start");
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return vyre_out_of_memory(error);
    engine->params = *params;
    vyre_status status = open_device(engine, error);
    if (status == VYRE_OK)
        status = start_layers(engine, error);
    // This comes last, since only running the loop can undo it.
    if (status == VYRE_OK)
        status = engine_attach(engine, loop, error);
    if (status == VYRE_OK)
        *out = engine;
    else
        engine_destroy(engine);
    return status;
}

bool engine_destroy(struct engine *engine) {
    if (!engine)
        return true;
    work_queue_stop(&engine->env.background);
    scheduler_destroy(&engine->scheduler);
    compiler_destroy(&engine->compiler);
    account_release(engine->mover.account);
    memory_destroy(&engine->memory);
    bool clean = vyre_device_close(engine->env.device);
    free(engine);
    return clean;
}
