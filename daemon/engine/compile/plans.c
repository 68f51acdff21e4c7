// Makes plans, with their shaders, estimates and scratch layout, and asks for their pipelines.
#include "daemon/engine/compile/compiler.h"

#include "ir/base/map.h"

// Frees what make() has made, which may be only a part.
static void discard_work(struct plan *plan) {
    for (uint32_t i = 0; i < plan->shader_count; i++) {
        free(plan->shaders[i].glsl);
        if (plan->shaders[i].pipeline)
            artifact_release(&plan->shaders[i].pipeline->artifact);
    }
    plan->shader_count = 0;
    vyre_plan_destroy(plan->ir);
    plan->ir = NULL;
}

static void clear(struct artifact *artifact) {
    struct plan *plan = OWNER(artifact, struct plan, artifact);
    discard_work(plan);
    executable_unref(plan->author);
    memory_note_freed(artifact->compiler->memory);
}

// Finds the shaders that a plan has so far. They are numbered from 1, so that 0 can mean none.
struct shader_index {
    struct vyre_arena arena;
    struct vyre_map by_kernel, by_key;
};

// Adds the kernel's shader unless an equal one is there. Returns its number, or 0 without memory.
static uint32_t shader_for(struct plan *plan, struct shader_index *index,
                           const struct vyre_kernel *kernel) {
    const struct compiler *compiler = plan->artifact.compiler;
    uintptr_t address = (uintptr_t)kernel;
    uint32_t *known = vyre_map_at(&index->by_kernel, &index->arena, &address, sizeof address);
    if (!known || *known)
        return known ? *known : 0;

    char *glsl = vyre_glsl_generate(kernel, &compiler->target);
    if (!glsl)
        return 0;
    struct hash key = hash_bytes(&compiler->toolchain, glsl, strlen(glsl));
    uint32_t *number = vyre_map_at(&index->by_key, &index->arena, &key, sizeof key);
    if (number && !*number && vyre_meter_take(index->arena.meter, strlen(glsl))) {
        plan->shaders[plan->shader_count] = (struct plan_shader){key, kernel, glsl, NULL};
        *number = ++plan->shader_count;
    } else {
        free(glsl);
    }
    return *known = number ? *number : 0;
}

static bool prepare_launch(struct plan *plan, struct shader_index *index,
                           const struct vyre_step *launch, struct plan_step *step) {
    const struct vyre_kernel *kernel = launch->kernel;
    const struct environment *env = plan->artifact.compiler->env;
    uint32_t multiprocessors = env->properties->target.multiprocessors;
    uint32_t number = shader_for(plan, index, kernel);
    step->shader = number - 1;
    step->traffic = vyre_step_traffic(launch);
    step->scales = kernel->can_stop && kernel->uses_scalars;
    size_t count = step->scales ? SCALES : 1;
    step->estimates = VYRE_NEW(&plan->ir->arena, struct estimate, count);
    struct estimate first =
        estimate_of_launch(multiprocessors, env->properties->multiprocessor_threads,
                           kernel->group_size, kernel->uses_matrices);
    first.floor_ns = (double)kernel->group_cost / multiprocessors / (double)env->settings.most_work;
    for (size_t i = 0; step->estimates && i < count; i++)
        step->estimates[i] = first;
    return number && step->estimates;
}

static bool prepare_mergeable(struct plan *plan, struct shader_index *index,
                              const struct vyre_mergeable *mergeable, struct plan_step *step) {
    struct plan_mergeable *own = step->mergeable =
        VYRE_NEW(&plan->ir->arena, struct plan_mergeable, 1);
    if (!own)
        return false;
    own->matmul = hash_bodies(&mergeable->matmul, 1);
    for (uint32_t i = 0; i < mergeable->matmul.param_count - VYRE_MERGED_WEIGHTS; i++)
        own->matmul = hash_bytes(&own->matmul, &plan->placements[mergeable->slots[i]],
                                 sizeof *plan->placements);
    return prepare_launch(plan, index, &mergeable->gather, &own->gather) &&
           prepare_launch(plan, index, &mergeable->scatter, &own->scatter);
}

// Places the plan's scratch slots in as many buffers as they need. A buffer is only as large as its
// slots, so starting another wastes nothing. A slot that is too large for any buffer gets one to
// itself, which is refused when a job asks for it.
static bool lay_out_scratch(struct plan *plan) {
    struct vyre_plan *ir = plan->ir;
    uint64_t largest = plan->artifact.compiler->memory->max_buffer_bytes;
    plan->scratch_places = VYRE_NEW(&ir->arena, struct scratch_place, ir->scratch_count);
    if (!plan->scratch_places)
        return false;
    struct scratch_place next = {0};
    for (uint32_t i = 0; i < ir->scratch_count; i++) {
        uint64_t size = vyre_chunk_size(ir->scratch_sizes[i]);
        if (next.offset && next.offset + size > largest)
            next = (struct scratch_place){.buffer = next.buffer + 1};
        plan->scratch_places[i] = next;
        next.offset += size;
    }
    plan->scratch_buffer_count = ir->scratch_count ? next.buffer + 1 : 0;
    plan->scratch_bytes = VYRE_NEW(&ir->arena, uint64_t, plan->scratch_buffer_count);
    for (uint32_t i = 0; plan->scratch_bytes && i < ir->scratch_count; i++)
        plan->scratch_bytes[plan->scratch_places[i].buffer] +=
            vyre_chunk_size(ir->scratch_sizes[i]);
    return plan->scratch_bytes;
}

// Returns false if memory ran out.
static bool prepare_steps(struct plan *plan) {
    struct vyre_plan *ir = plan->ir;
    plan->steps = VYRE_NEW(&ir->arena, struct plan_step, ir->step_count);
    size_t launches = ir->step_count;
    for (uint32_t i = 0; i < ir->step_count; i++)
        launches += ir->steps[i].mergeable ? 2 : 0;
    plan->shaders = VYRE_NEW(&ir->arena, struct plan_shader, launches);
    struct shader_index index = {.arena.meter = ir->arena.meter};
    bool ok = plan->steps && plan->shaders && lay_out_scratch(plan);
    for (uint32_t i = 0; ok && i < ir->step_count; i++) {
        const struct vyre_step *step = &ir->steps[i];
        ok =
            (step->kind != VYRE_STEP_LAUNCH ||
             prepare_launch(plan, &index, step, &plan->steps[i])) &&
            (!step->mergeable || prepare_mergeable(plan, &index, step->mergeable, &plan->steps[i]));
    }
    vyre_arena_free(&index.arena);
    return ok;
}

static unsigned fixed_tiling(void *context, const struct vyre_matmul_shape *shape, unsigned count) {
    (void)shape;
    (void)count;
    return ((const struct executable *)context)->tiling;
}

static void make(struct compile_task *task) {
    struct plan *plan = OWNER(task, struct plan, artifact.task);
    struct vyre_target target = plan->artifact.compiler->target;
    if (plan->author->has_tiling) {
        target.choose_tiling = fixed_tiling;
        target.context = plan->author;
    }
    target.meter = &task->meter;
    plan->maker = task->queue->account;
    struct vyre_error error = plan->artifact.compiler->memory->out_of_memory;
    bool ok =
        !vyre_plan_create(plan->author->program, &target, plan->placements, &plan->ir, &error) &&
        prepare_steps(plan);
    if (task->unfinished)
        discard_work(plan);
    else if (!ok)
        artifact_fail(&plan->artifact, compile_task_failure(task, &error));
}

static void made(struct artifact *artifact) {
    struct plan *plan = OWNER(artifact, struct plan, artifact);
    uint64_t pipeline_bytes = artifact->compiler->env->settings.pipeline_bytes;
    artifact->compiler->plans_made++;
    artifact->entry.weight = plan->ir->arena.total;
    for (uint32_t i = 0; i < plan->shader_count; i++)
        artifact->entry.weight += pipeline_bytes + strlen(plan->shaders[i].glsl);
    executable_unref(plan->author);
    plan->author = NULL;
}

struct plan *plan_acquire(struct compile_queue *queue, struct executable *executable,
                          const struct vyre_placement *placements) {
    struct cache *cache = &compiler_of(queue)->plans;
    size_t size = vyre_entry(executable->program)->param_count * sizeof *placements;
    struct hash key =
        placements ? hash_bytes(&executable->hash, placements, size) : executable->hash;
    struct plan *plan = OWNER(cache_find(cache, &key), struct plan, artifact.entry);
    if (plan)
        return plan;

    if (!(plan = calloc(1, sizeof *plan + (placements ? size : 0))))
        return NULL;
    plan->placements = placements ? memcpy(plan + 1, placements, size) : NULL;
    plan->author = executable_ref(executable);
    plan->artifact =
        (struct artifact){{.run = make, .size = executable_size(executable)}, made, clear};
    artifact_start(&plan->artifact, cache, &key, queue);
    return plan;
}

// Asks for all of them at once, so that they compile side by side.
static bool acquire_pipelines(struct plan *plan, struct compile_queue *queue) {
    bool ok = true;
    for (uint32_t i = 0; i < plan->shader_count; i++) {
        struct plan_shader *shader = &plan->shaders[i];
        if (shader->glsl)
            shader->pipeline = pipeline_acquire(queue, &shader->key, shader->glsl, shader->kernel);
        shader->glsl = NULL;
        ok = ok && shader->pipeline;
    }
    return ok;
}

bool plan_poll_pipelines(struct plan *plan, struct compile_queue *queue,
                         const struct vyre_error **error) {
    if (plan->shaders_ready == 0 && !acquire_pipelines(plan, queue))
        *error = &queue->account->memory->out_of_memory;
    while (!*error && plan->shaders_ready < plan->shader_count) {
        if (!artifact_poll(&plan->shaders[plan->shaders_ready].pipeline->artifact, queue, error))
            return false;
        plan->shaders_ready += !*error;
    }
    if (*error)
        cache_unlist(plan->artifact.cache, &plan->artifact.entry);
    return true;
}

bool plan_poll(struct plan **plan, struct executable *executable, struct compile_queue *queue,
               const struct vyre_error **error) {
    while (artifact_poll(&(*plan)->artifact, queue, error)) {
        if (!*error || ((*plan)->author == executable && (*plan)->maker == queue->account))
            return true;
        // That error has the names in someone else's program, or tells of their quota. Plan again.
        struct plan *own = plan_acquire(queue, executable, (*plan)->placements);
        if (!own) {
            *error = &queue->account->memory->out_of_memory;
            return true;
        }
        plan_release(*plan);
        *plan = own;
    }
    return false;
}

void plan_release(struct plan *plan) {
    if (!plan)
        return;
    // An unfinished plan is not cached, since it would keep its pipelines in the compile queue.
    struct artifact *artifact = &plan->artifact;
    if (artifact->entry.users == 1 && plan->shaders_ready < plan->shader_count)
        cache_unlist(artifact->cache, &artifact->entry);
    artifact_release(artifact);
}
