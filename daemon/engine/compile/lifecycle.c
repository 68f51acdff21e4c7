// Starts the compile layer, and finds out what it can compile for this device.
#include "daemon/engine/compile/compiler.h"

#include <sodium.h>

// Raise it when the same GLSL makes another pipeline, the tilings change their numbers, or the
// files change their form.
#define CACHE_FORMAT 3

static void identify_toolchain(struct compiler *compiler) {
    struct vyre_string text = {0};
    vyre_append(&text, "%d ", CACHE_FORMAT);
    vyre_device_identify(compiler->env->device, &text);
    if (text.failed)
        randombytes_buf(&compiler->toolchain, sizeof compiler->toolchain);
    else
        compiler->toolchain = hash_bytes(NULL, text.text, text.length);
    vyre_string_free(&text);
}

static bool compiles(struct compiler *compiler, const char *probe) {
    struct vyre_binary binary;
    void *memory;
    vyre_status status =
        child_compile(&compiler->pool.workers[0].child, probe, NULL, &binary, &memory, NULL);
    free(memory);
    return status == VYRE_OK;
}

static void choose_target(struct compiler *compiler) {
    const struct environment *env = compiler->env;
    struct vyre_target *target = &compiler->target;
    *target = env->properties->target;
    target->cpu_layouts &= !env->settings.gpu_layouts;
    if (env->settings.split_fma || env->settings.fallbacks)
        target->fma = VYRE_FMA_SPLITS;
    target->max_binding_bytes = VYRE_MIN(target->max_binding_bytes, env->settings.binding_bytes);
    target->least_merged_bytes = env->settings.merge_bytes;
    target->choose_tiling = tiling_choose;
    target->context = compiler;

    target->bfloat16 = target->bfloat16 && compiles(compiler, vyre_glsl_probe_bfloat16);
    target->bf16_matrices &= target->bfloat16;
    compiler->matrices_lack = env->properties->matrices_lack;
    if (target->matrix_size && !compiles(compiler, vyre_glsl_probe_matrices)) {
        target->f16_matrices = target->bf16_matrices = false;
        compiler->matrices_lack = "this build's shaderc is too old for cooperative matrices";
    }
}

// If the probe does not compile, the kernels do without the layouts.
static vyre_status measure_fragments(struct compiler *compiler, struct vyre_error *error) {
    if (!compiler->target.f16_matrices || compiler->target.pieces.m ||
        compiler->env->settings.no_fragments)
        return VYRE_OK;
    char *glsl = vyre_glsl_fragment_probe(&compiler->target);
    struct vyre_binary binary;
    void *memory = NULL;
    vyre_status status = glsl ? VYRE_OK : vyre_out_of_memory(error);
    if (glsl && child_compile(&compiler->pool.workers[0].child, glsl, NULL, &binary, &memory,
                              NULL) == VYRE_OK)
        status = vyre_measure_fragments(compiler->env->device, binary, &compiler->target, error);
    free(memory);
    free(glsl);
    return status;
}

static void trim_disk(struct work *work) {
    disk_trim(&OWNER(work, struct compiler, first_trim)->disk);
}

vyre_status compiler_start(struct compiler *compiler, struct memory *memory,
                           struct vyre_error *error) {
    compiler->env = memory->env;
    compiler->memory = memory;
    compiler->first_trim.run = trim_disk;
    pthread_mutex_init(&compiler->classes_lock, NULL);
    identify_toolchain(compiler);
    choose_target(compiler);
    compiler->plans.capacity = memory->env->settings.plan_cache_bytes;
    compiler->pipelines.capacity = memory->env->settings.pipeline_cache_count;
    compiler->plans.destroy = compiler->pipelines.destroy = artifact_destroy;
    vyre_status status = measure_fragments(compiler, error);
    if (status == VYRE_OK)
        status = compile_pool_start(&compiler->pool, error);
    if (status == VYRE_OK)
        work_submit(&compiler->pool.workers[0].thread, &compiler->first_trim);
    return status;
}

void compiler_destroy(struct compiler *compiler) {
    compile_pool_stop(&compiler->pool);
    merged_plans_trim(compiler, true);
    cache_shrink(&compiler->plans, 0);
    cache_shrink(&compiler->pipelines, 0);
    free(compiler->disk.path);
}
