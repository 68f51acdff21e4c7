// Gathers the statistics and the progress of the engine's layers.
#include "daemon/engine/layers.h"

// Names what the device has, and the build's shaderc or Vulkan headers are too old for, or is NULL.
static const char *build_lacks(const struct compiler *compiler) {
    const struct vyre_device_properties *device = compiler->env->properties;
    if (device->headers_lack & VYRE_CAN_MATRICES ||
        (compiler->matrices_lack && !device->matrices_lack))
        return "tensor cores";
    bool has_bf16 = device->target.bf16_matrices || device->headers_lack & VYRE_CAN_BFLOAT16;
    if (!compiler->matrices_lack && has_bf16 && !compiler->target.bf16_matrices)
        return "tensor cores for bf16";
    return NULL;
}

void engine_stats(const struct engine *engine, struct engine_stats *stats) {
    const struct memory *memory = &engine->memory;
    const struct compiler *compiler = &engine->compiler;
    *stats =
        (struct engine_stats){.device = &engine->env.properties->info,
                              .matrices_lack = compiler->matrices_lack,
                              .imports_memory = memory->imports,
                              .max_buffer_bytes = memory->max_buffer_bytes,
                              .max_binding_bytes = compiler->target.max_binding_bytes,
                              .build_lacks = build_lacks(compiler),
                              .memory_limit = memory->bounds.device,
                              .swap_limit = memory->bounds.swap,
                              .host_limit = memory->bounds.host,
                              .buffer_bytes = memory->totals.buffer_bytes,
                              .scratch_bytes = memory->totals.scratch_bytes,
                              .allocated_bytes = vyre_device_allocated_bytes(engine->env.device),
                              .swapped_bytes = memory->swapped_bytes,
                              .swap_held_bytes = memory->pools[VYRE_MEMORY_SWAP].heap.bytes,
                              .host_bytes = memory->host_charges,
                              .compacted_bytes = engine->swapper.compacted_bytes,
                              .jobs_queued = memory->totals.jobs_queued,
                              .jobs_done = memory->totals.jobs_done,
                              .jobs_failed = memory->totals.jobs_failed,
                              .launches = memory->totals.launches,
                              .submissions = engine->scheduler.submissions,
                              .device_ns = engine->scheduler.device_ns,
                              .interleaved = engine->scheduler.interleaved,
                              .plans_made = compiler->plans_made,
                              .pipelines_compiled = compiler->pipelines_compiled,
                              .pipelines_from_disk = compiler->pipelines_from_disk,
                              .cache_bytes = compiler->disk.bytes,
                              .matmuls_tuned = compiler->matmuls_tuned};
}

struct progress engine_progress(struct engine *engine) {
    return scheduler_progress(&engine->scheduler);
}

bool engine_is_in_slow_call(const struct engine *engine) {
    return engine->env.background.running_count > 0 ||
           vyre_device_is_making_pipelines(engine->env.device);
}
