// Makes plans, and asks for their pipelines.
#include "daemon/engine/core.h"

#include "ir/base/map.h"
#include "vulkan/glsl/generate.h"

#include <sodium.h>
#include <string.h>

static struct plan *plan_of(struct chore *chore) {
    return OWNER(chore, struct plan, product.chore);
}

// Frees what make() has made, which may be only a part.
static void clear(struct plan *plan) {
    for (uint32_t i = 0; i < plan->shader_count; i++) {
        free(plan->shaders[i].glsl);
        if (plan->shaders[i].pipeline)
            product_release(&plan->shaders[i].pipeline->product);
    }
    plan->shader_count = 0;
    vyre_plan_destroy(plan->ir);
    plan->ir = NULL;
}

static void destroy(struct cached *entry) {
    struct plan *plan = OWNER(entry, struct plan, product.cached);
    clear(plan);
    engine_note_litter(plan->product.engine);
    vyre_executable_unref(plan->author);
    free(plan->product.error);
    free(plan->skews);
    free(plan);
}

void plans_init(struct vyre_engine *engine) {
    engine->plans.capacity = engine->tuning.plan_cache_bytes;
    engine->plans.destroy = destroy;
}

// Numbers are from 1, so that 0 can mean none.
struct shader_index {
    struct vyre_arena arena;
    struct vyre_map by_kernel, by_key;
};

// The number of the kernel's shader, which is added unless an equal one is there; 0 without memory.
static uint32_t shader_for(struct plan *plan, struct shader_index *index,
                           const struct vyre_kernel *kernel) {
    const struct vyre_engine *engine = plan->product.engine;
    uintptr_t address = (uintptr_t)kernel;
    uint32_t *known = vyre_map_at(&index->by_kernel, &index->arena, &address, sizeof address);
    if (!known || *known)
        return known ? *known : 0;

    char *glsl = vyre_glsl_generate(kernel, &engine->target);
    if (!glsl)
        return 0;
    struct hash key = pipeline_key(engine, glsl);
    uint32_t *number = vyre_map_at(&index->by_key, &index->arena, &key, sizeof key);
    if (number && !*number && vyre_meter_take(index->arena.meter, strlen(glsl))) {
        plan->shaders[plan->shader_count] = (struct plan_shader){key, kernel, glsl, NULL};
        *number = ++plan->shader_count;
    } else {
        free(glsl);
    }
    return *known = number ? *number : 0;
}

static bool furnish_launch(struct plan *plan, struct shader_index *index,
                           const struct vyre_kernel *kernel, struct plan_step *step) {
    const struct vyre_engine *engine = plan->product.engine;
    const struct vyre_adapter *adapter = &engine->device->adapter;
    uint32_t number = shader_for(plan, index, kernel);
    step->shader = number - 1;
    step->scales = kernel->can_stop && kernel->uses_scalars;
    size_t count = step->scales ? SCALES : 1;
    step->paces = VYRE_NEW(&plan->ir->arena, struct pace, count);
    struct pace pace =
        pace_of_launch(adapter->processors, adapter->processor_threads, kernel->group_size);
    pace.floor_ns =
        (double)kernel->group_cost / adapter->processors / (double)engine->tuning.most_work;
    for (size_t i = 0; step->paces && i < count; i++)
        step->paces[i] = pace;
    return number && step->paces;
}

static bool furnish(struct plan *plan) {
    struct vyre_plan *ir = plan->ir;
    plan->steps = VYRE_NEW(&ir->arena, struct plan_step, ir->step_count);
    plan->shaders = VYRE_NEW(&ir->arena, struct plan_shader, ir->step_count);
    if (!plan->steps || !plan->shaders || !scratch_lay_out(plan))
        return false;

    struct shader_index index = {.arena.meter = ir->arena.meter};
    bool ok = true;
    for (uint32_t i = 0; ok && i < ir->step_count; i++)
        if (ir->steps[i].kind == VYRE_STEP_LAUNCH)
            ok = furnish_launch(plan, &index, ir->steps[i].kernel, &plan->steps[i]);
    vyre_arena_free(&index.arena);
    return ok;
}

static unsigned fixed_tiling(void *context, const struct vyre_matmul_shape *product,
                             unsigned count) {
    (void)product;
    (void)count;
    return ((const struct vyre_executable *)context)->tiling;
}

static void make(struct chore *chore, struct child *child) {
    (void)child;
    struct plan *plan = plan_of(chore);
    const struct vyre_engine *engine = plan->product.engine;
    struct vyre_target target = engine->target;
    if (plan->author->has_tiling) {
        target.choose_tiling = fixed_tiling;
        target.context = plan->author;
    }
    target.meter = &chore->meter;
    plan->maker = chore->account;
    struct vyre_error error = engine->out_of_memory;
    bool ok = !vyre_plan_create(plan->author->program, &target, plan->skews, &plan->ir, &error) &&
              furnish(plan);
    if (chore->unfinished)
        clear(plan);
    else if (!ok)
        product_fail(&plan->product, chore_failure(chore, &error));
}

static void made(struct chore *chore) {
    struct plan *plan = plan_of(chore);
    struct product *product = &plan->product;
    if (chore->unfinished)
        product_fail(product, &product->engine->cancelled);
    if (!product->failed) {
        product->engine->stats.plans_made++;
        product->cached.weight = plan->ir->arena.total;
        for (uint32_t i = 0; i < plan->shader_count; i++)
            product->cached.weight +=
                product->engine->tuning.pipeline_bytes + strlen(plan->shaders[i].glsl);
        vyre_executable_unref(plan->author);
        plan->author = NULL;
    }
    product_finish(product);
}

static struct plan *create(struct vyre_account *account, struct vyre_executable *executable,
                           const uint32_t *skews, const struct hash *key) {
    size_t size = vyre_entry(executable->program)->param_count * sizeof *skews;
    struct plan *plan = calloc(1, sizeof *plan);
    if (!plan || (skews && !(plan->skews = malloc(size)))) {
        free(plan);
        return NULL;
    }
    if (skews)
        memcpy(plan->skews, skews, size);
    plan->author = vyre_executable_ref(executable);
    plan->product.chore =
        (struct chore){.run = make, .done = made, .size = executable_size(executable)};
    product_start(&plan->product, &account->engine->plans, key, account);
    return plan;
}

struct plan *plan_acquire(struct vyre_account *account, struct vyre_executable *executable,
                          const uint32_t *skews) {
    struct hash key = executable->hash;
    if (skews)
        crypto_generichash(key.bytes, sizeof key.bytes, (const unsigned char *)skews,
                           vyre_entry(executable->program)->param_count * sizeof *skews,
                           executable->hash.bytes, sizeof executable->hash.bytes);
    struct cached *entry = cache_find(&account->engine->plans, &key);
    return entry ? OWNER(entry, struct plan, product.cached)
                 : create(account, executable, skews, &key);
}

// Asks for all of them at once, so that they compile side by side.
static bool acquire_pipelines(struct plan *plan, struct vyre_account *account) {
    bool ok = true;
    for (uint32_t i = 0; i < plan->shader_count; i++) {
        struct plan_shader *shader = &plan->shaders[i];
        if (shader->glsl)
            shader->pipeline =
                pipeline_acquire(account, &shader->key, shader->glsl, shader->kernel);
        shader->glsl = NULL;
        ok = ok && shader->pipeline;
    }
    return ok;
}

bool plan_poll_pipelines(struct plan *plan, struct vyre_account *account,
                         const struct vyre_error **error) {
    if (plan->shaders_ready == 0 && !acquire_pipelines(plan, account))
        *error = &account->engine->out_of_memory;
    while (!*error && plan->shaders_ready < plan->shader_count) {
        if (!product_poll(&plan->shaders[plan->shaders_ready].pipeline->product, account, error))
            return false;
        plan->shaders_ready += !*error;
    }
    if (*error)
        cache_unlist(plan->product.cache, &plan->product.cached);
    return true;
}

bool plan_poll(struct plan **plan, struct vyre_executable *executable, struct vyre_account *account,
               const struct vyre_error **error) {
    while (product_poll(&(*plan)->product, account, error)) {
        if (!*error || ((*plan)->author == executable && (*plan)->maker == account))
            return true;
        // That error carries the names in someone else's program, or tells of their quota.
        struct plan *own = plan_acquire(account, executable, (*plan)->skews);
        if (!own) {
            *error = &account->engine->out_of_memory;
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
    // An unfinished plan is not kept, since it would keep its pipelines in the crew's queue.
    struct product *product = &plan->product;
    if (product->cached.users == 1 && plan->shaders_ready < plan->shader_count)
        cache_unlist(product->cache, &product->cached);
    product_release(product);
}
