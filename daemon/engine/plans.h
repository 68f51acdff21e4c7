// The caches of plans and pipelines, which every account shares and the crew fills.
#pragma once

#include "daemon/engine/cache.h"
#include "daemon/engine/crew.h"
#include "daemon/engine/pace.h"
#include "vulkan/pipeline.h"

struct vyre_executable {
    uint32_t refs;
    vyre_program *program;
    struct hash hash;
    struct vyre_account *payer; // Or NULL.
    uint64_t charged;
    bool has_tiling; // For a trial: its products take this one, whatever the tuner has found.
    unsigned tiling;
};

// The bytes of GLSL that would take about as long to compile as it takes to plan.
uint64_t executable_size(const struct vyre_executable *executable);
// Before its first use.
void executable_fix_tiling(struct vyre_executable *executable, unsigned tiling);

// Something that the crew makes once for everyone who wants it.
struct product {
    struct cached cached;
    struct cache *cache;
    struct vyre_engine *engine;
    struct chore chore;       // While it has an account, the chore counts as a user.
    struct vyre_error *error; // Once the chore is done: why it failed, or NULL.
    bool failed;
};

// The caller becomes its user. `product` starts zeroed but for the chore's two functions.
void product_start(struct product *product, struct cache *cache, const struct hash *key,
                   struct vyre_account *account);
// For the chore's `run`, and its `done`, which may not use the product afterwards.
void product_fail(struct product *product, const struct vyre_error *error);
void product_finish(struct product *product);
// False while the chore is not done; then `error` says how it went.
bool product_poll(struct product *product, struct vyre_account *account,
                  const struct vyre_error **error);
void product_release(struct product *product);

struct pipeline {
    struct product product;
    struct vyre_pipeline vk;
    struct vyre_layout shape;
    char *glsl; // Until it is made.
    bool from_disk;
};

// Safe on any thread.
struct hash pipeline_key(const struct vyre_engine *engine, const char *glsl);
// Takes `glsl` over. NULL if memory ran out.
struct pipeline *pipeline_acquire(struct vyre_account *account, const struct hash *key, char *glsl,
                                  const struct vyre_kernel *kernel);
void pipelines_init(struct vyre_engine *engine);

// Integer scalars, taken together, fall into this many scales, a factor of 4 apart.
#define SCALES 16

struct plan {
    struct product product;
    struct vyre_executable *author;   // Whose labels its errors carry. NULL once it has succeeded.
    const struct vyre_account *maker; // Whose quota it was made under. Only for comparing.
    uint32_t *skews;
    struct list leases;

    struct vyre_plan *ir;
    struct plan_step {
        struct pace *paces; // One; or, if its scalars may count its loops, one for each scale.
        bool scales;
        uint32_t shader;
    } * steps;
    struct plan_shader {
        struct hash key;
        const struct vyre_kernel *kernel;
        char *glsl;
        struct pipeline *pipeline;
    } * shaders;
    uint32_t shader_count, shaders_ready;

    // Where each of its scratch slots lies, and how many bytes it needs of each scratch buffer.
    struct scratch_place {
        uint32_t buffer;
        uint64_t offset;
    } * scratch_places;
    uint64_t *scratch_bytes;
    uint32_t scratch_buffer_count;
};

// `skews` is as for vyre_plan_create(). NULL if memory ran out.
struct plan *plan_acquire(struct vyre_account *account, struct vyre_executable *executable,
                          const uint32_t *skews);
// False while it is being made; then `error` says how that went. It may put another in its place.
bool plan_poll(struct plan **plan, struct vyre_executable *executable, struct vyre_account *account,
               const struct vyre_error **error);
// The same for the pipelines of a plan that has been made. The first call asks for them.
bool plan_poll_pipelines(struct plan *plan, struct vyre_account *account,
                         const struct vyre_error **error);
void plan_release(struct plan *plan); // Accepts NULL.
void plans_init(struct vyre_engine *engine);
