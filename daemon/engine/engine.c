// Creates and destroys the engine, and deals with the loss of its device.
#include "daemon/engine/core.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#define DEFAULT_CACHE_BYTES (UINT64_C(1) << 30)
// The drivers' compilers recurse, and the default is the process's limit, which may be small.
#define THREAD_STACK_BYTES (64 << 20)

vyre_status engine_start_thread(pthread_t *thread, void *(*run)(void *), void *argument,
                                struct vyre_error *error) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    int failure = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return failure ? vyre_fail(error, VYRE_E_LIMIT, "Raise the limit on threads.",
                               "a thread could not be started: %s", strerror(failure))
                   : VYRE_OK;
}

__attribute__((format(printf, 2, 3))) static void warn(const struct vyre_engine *engine,
                                                       const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (engine->params.warn)
        engine->params.warn(engine->params.context, message);
}

void engine_warn_of_disk(struct vyre_engine *engine, int cause) {
    if (!atomic_exchange(&engine->warned_of_disk, true))
        warn(engine, "cannot write to the cache in %s (%s), so a restart will compile again",
             engine->disk.path ? engine->disk.path : "its folder", strerror(cause));
}

// Nothing is mended in place, since any call to the driver may now hang.
void engine_lose_device(struct vyre_engine *engine, VkResult result) {
    char cause[64];
    snprintf(cause, sizeof cause, "the device was lost (VkResult %d)", (int)result);
    if (engine->params.lost)
        engine->params.lost(engine->params.context, cause);
    abort();
}

static void hold_clocks(struct vyre_engine *engine) {
    const struct vyre_adapter *adapter = &engine->device->adapter;
    if (adapter->properties.vendorID != VYRE_VENDOR_NVIDIA)
        return;
    struct vyre_error error;
    if (vyre_clocks_hold(&engine->clocks, "libcuda.so.1", adapter->uuid, &error))
        warn(engine,
             "%s, so jobs may run several times slower after a pause. Fix: %s "
             "Or set `hold_clocks = no`.",
             error.cause, error.fix);
}

void vyre_engine_set_limits(struct vyre_engine *engine, const struct vyre_engine_limits *limits) {
    const struct vyre_adapter *adapter = &engine->device->adapter;
    // Any other kind of device shares its memory with the system.
    bool discrete = adapter->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    double percent = limits->memory_percent ? limits->memory_percent : discrete ? 90 : 50;
    engine->stats.memory_limit =
        limits->memory_bytes ? limits->memory_bytes
                             : (uint64_t)((double)adapter->info.memory_bytes * percent / 100);
    engine->disk.limit = limits->cache_bytes ? limits->cache_bytes : DEFAULT_CACHE_BYTES;
    if (limits->lets_clocks_fall)
        vyre_clocks_release(&engine->clocks);
    else
        hold_clocks(engine);
}

// All that follows from the choice of device.
static void adapt(struct vyre_engine *engine) {
    const struct vyre_adapter *adapter = &engine->device->adapter;
    bool is_cpu = adapter->info.is_cpu;
    tuning_complete(&engine->tuning, is_cpu);
    engine->target = adapter->target;
    engine->target.cpu_layouts &= !engine->tuning.gpu_layouts;
    engine->target.choose_tiling = tuner_choose;
    engine->target.context = &engine->tuner;
    engine->stats.device = &adapter->info;
    engine->stats.imports_memory = adapter->can & VYRE_CAN_IMPORT;
    engine->stats.max_binding_bytes = engine->target.max_binding_bytes =
        VYRE_MIN(adapter->target.max_binding_bytes, engine->tuning.binding_bytes);
    engine->stats.max_buffer_bytes =
        VYRE_MIN(adapter->max_allocation / VYRE_IMPORT_ALIGNMENT * VYRE_IMPORT_ALIGNMENT,
                 engine->tuning.buffer_bytes);
    vyre_engine_set_limits(engine, &engine->params.limits);

    // In GB/s: low guesses, until the first large transfers have been timed.
    engine->transfers[TRANSFER_FILL] = pace_of_transfer(is_cpu ? 1 : 50);
    engine->transfers[TRANSFER_COPY] = pace_of_transfer(is_cpu ? 1 : 50);
    engine->transfers[TRANSFER_HOST] = pace_of_transfer(is_cpu ? 1 : 5);
    plans_init(engine);
    pipelines_init(engine);
    pools_create(engine);
}

static vyre_status start(struct vyre_engine *engine, struct vyre_error *error) {
    const struct vyre_engine_params *params = &engine->params;
    struct vyre_device_params device = {
        .choice = params->device, .context = params->context, .warn = params->warn};
    vyre_status status = tuning_parse(params->testing, &engine->tuning, &device, error);
    if (status != VYRE_OK)
        return status;
    crew_create(&engine->crew, engine);
    status = vyre_device_open(&device, &engine->device, error);
    if (status != VYRE_OK)
        return status;

    adapt(engine);
    if (!disk_open(&engine->disk, params->cache_dir))
        engine_warn_of_disk(engine, errno);
    status = lanes_open(engine, error);
    if (status == VYRE_OK)
        status = crew_start(&engine->crew, error);
    // Last, since only a turn of the loop can undo it.
    return status == VYRE_OK ? engine_attach(engine, error) : status;
}

vyre_status vyre_engine_create(uv_loop_t *loop, const struct vyre_engine_params *params,
                               struct vyre_engine **out, struct vyre_error *error) {
    if (sodium_init() < 0)
        return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "libsodium did not start");
    struct vyre_engine *engine = calloc(1, sizeof *engine);
    if (!engine)
        return vyre_out_of_memory(error);
    engine->loop = loop;
    engine->params = *params;
    engine->policy.tuning = &engine->tuning;
    engine->tidy_at = engine->watchdog_at = engine->tuner_at = NEVER;
    tuner_init(&engine->tuner, engine);
    errors_init(engine);

    vyre_status status = start(engine, error);
    if (status == VYRE_OK)
        *out = engine;
    else
        vyre_engine_destroy(engine);
    return status;
}

bool vyre_engine_destroy(struct vyre_engine *engine) {
    if (!engine)
        return true;
    crew_destroy(&engine->crew);
    lanes_close(engine);
    cache_clear(&engine->plans);
    cache_clear(&engine->pipelines);
    pools_destroy(engine);
    disk_close(&engine->disk);
    vyre_clocks_release(&engine->clocks);
    bool clean = vyre_device_close(engine->device);
    free(engine);
    return clean;
}

void vyre_engine_stats(const struct vyre_engine *engine, struct vyre_engine_stats *stats) {
    *stats = engine->stats;
    stats->allocated_bytes = engine->device->allocated_bytes;
    stats->cache_bytes = engine->disk.bytes;
}
