// The compile layer: turns programs into plans and pipelines, and caches them for everyone.
#pragma once

#include "daemon/engine/compile/api.h"
#include "daemon/engine/compile/disk.h"
#include "daemon/engine/compile/estimate.h"
#include "daemon/engine/compile/pool.h"

#define MAX_MATMUL_CLASSES 256 // Any more keep their default tiling.
#define MAX_TILINGS 4

// Matmuls of one type and layout, whose sizes round up to the same powers of two.
struct matmul_class {
    struct hash key;
    struct vyre_matmul_shape sample; // The first of them that was planned.
    unsigned tilings, best;
    bool tuned;
};

struct compiler {
    struct compile_pool pool;
    struct environment *env;
    struct memory *memory;
    struct vyre_target target; // What both the device and the shader compiler can do.
    const char *matrices_lack; // Why the target has no cooperative matrices, or NULL.
    struct hash toolchain;     // Of all that goes into a pipeline besides its GLSL.

    struct cache plans, pipelines;
    struct list merged_plans;
    struct disk disk;
    struct work first_trim;
    uint64_t plans_made, pipelines_compiled, pipelines_from_disk, matmuls_tuned;

    pthread_mutex_t classes_lock; // Planners use the classes on their own threads.
    struct matmul_class classes[MAX_MATMUL_CLASSES];
    uint32_t class_count;
    _Atomic uint32_t untuned_count;
};

// --- lifecycle.c

// For a compiler that is zeroed but for its pool and its disk, once the device is open.
vyre_status compiler_start(struct compiler *compiler, struct memory *memory,
                           struct vyre_error *error);
void compiler_destroy(struct compiler *compiler);

static inline struct compiler *compiler_of(const struct compile_queue *queue) {
    return OWNER(queue->pool, struct compiler, pool);
}

// --- executable.c

struct executable {
    uint32_t refs;
    vyre_program *program;
    struct hash hash;
    struct account *payer; // Or NULL.
    uint64_t charged;
    bool has_tiling; // Its matmuls take this tiling, whatever autotuning has found.
    unsigned tiling;
};

// The bytes of GLSL that would take about as long to compile as the program takes to plan.
uint64_t executable_size(const struct executable *executable);
struct hash hash_bodies(const struct vyre_body *bodies, uint32_t count);
void executable_fix_tiling(struct executable *executable, unsigned tiling); // Before its first use.

// --- artifact.c

// A plan or a pipeline: a cache entry that a compile task makes once for all who want it.
struct artifact {
    struct compile_task task; // While it has a queue, the task counts as one of the users.
    void (*made)(struct artifact *artifact);  // On the loop, if the task succeeds.
    void (*clear)(struct artifact *artifact); // Frees all that it holds, before it is freed itself.
    struct compiler *compiler;
    struct cache *cache;
    struct cache_entry entry;
    bool failed;
    struct vyre_error *error; // Why it failed, unless there was no memory to keep that.
};

// The caller becomes its user. It is the start of a block from malloc(), zeroed but for its two
// callbacks and for what its task needs besides a `done`.
void artifact_start(struct artifact *artifact, struct cache *cache, const struct hash *key,
                    struct compile_queue *queue);
void artifact_fail(struct artifact *artifact, const struct vyre_error *error); // From its task.
// Returns false until its task is done. Then `error` is NULL, or says why it failed.
bool artifact_poll(struct artifact *artifact, struct compile_queue *queue,
                   const struct vyre_error **error);
void artifact_release(struct artifact *artifact);
void artifact_destroy(struct cache_entry *entry); // For the caches.

// --- pipelines.c

struct pipeline {
    struct artifact artifact;
    struct vyre_pipeline_layout layout;
    char *glsl; // Until it is made.
    struct vyre_pipeline *handle;
    bool from_disk;
};

// Takes `glsl` over. Returns NULL if memory ran out.
struct pipeline *pipeline_acquire(struct compile_queue *queue, const struct hash *key, char *glsl,
                                  const struct vyre_kernel *kernel);

// --- plans.c and lease.c

// A task's integer scalars, taken together, fall into this many scales, a factor of 4 apart.
#define SCALES 16

struct plan {
    struct artifact artifact;
    struct executable *author;         // Whose labels its errors carry. NULL once it has succeeded.
    const struct account *maker;       // Whose quota it was made under. Only for comparing.
    struct vyre_placement *placements; // NULL, or they follow the plan in its allocation.
    struct list leases;

    struct vyre_plan *ir;
    struct plan_step {
        struct estimate *estimates;
        bool scales; // Its scalars may count its loops, so it has an estimate for each scale.
        uint32_t shader;
        uint64_t traffic;                 // In bytes, for profiles.
        struct plan_mergeable *mergeable; // If the step has one.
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

struct plan_mergeable {
    struct plan_step gather, scatter;
    struct hash matmul; // Of its program and its arrays' skews.
};

// Finds the plan, or starts making it, as vyre_plan_create() would. NULL without memory.
struct plan *plan_acquire(struct compile_queue *queue, struct executable *executable,
                          const struct vyre_placement *placements);
// As artifact_poll(). It may put another plan in this one's place.
bool plan_poll(struct plan **plan, struct executable *executable, struct compile_queue *queue,
               const struct vyre_error **error);
// The same for the pipelines of a plan that has been made. The first call asks for them.
bool plan_poll_pipelines(struct plan *plan, struct compile_queue *queue,
                         const struct vyre_error **error);
void plan_release(struct plan *plan); // Accepts NULL.

// An account that holds a finished plan is charged for it once, however many leases it takes.
vyre_status lease_take(struct plan *plan, struct account *account, struct vyre_error *error);
void lease_return(struct plan *plan, struct account *account);

// --- merged_plans.c

// The plan of a merged matmul for some number of rows. It is made in a member's compile queue, but
// no account pays for keeping it.
struct merged_plan {
    struct link link;
    struct hash key;
    uint32_t rows;
    struct executable *executable;
    struct plan *plan;
    bool is_ready, has_failed;
    bool used;      // Since the last trim.
    uint32_t users; // The caller counts these.
};

// Returns a plan for `rows` rows, or a few more, of the mergeable at `step` of `plan`. If none is
// ready, this takes a step toward one and returns NULL.
struct merged_plan *merged_plan_find(struct compile_queue *queue, const struct plan *plan,
                                     uint32_t step, uint32_t rows);
// Drops those that have no users, and unless `all` have not been asked for since the last call.
void merged_plans_trim(struct compiler *compiler, bool all);

// --- explain.c

struct explanation {
    struct compile_task task;
    struct waiter *waiter;
    const struct compiler *compiler;
    const vyre_program *program;
    bool with_code;
    struct vyre_string text;
    struct vyre_error error;
};

// Describes a program's steps, and resumes the waiter. Returns NULL if memory ran out.
struct explanation *explanation_start(struct compile_queue *queue, struct executable *executable,
                                      bool with_code, struct waiter *waiter);
void explanation_cancel(struct explanation *explanation);  // The waiter is still resumed.
void explanation_destroy(struct explanation *explanation); // After that. Accepts NULL.

// --- tilings.c

// A target's `choose_tiling`, with the compiler as its context. Safe on any thread.
unsigned tiling_choose(void *context, const struct vyre_matmul_shape *shape, unsigned count);
struct matmul_class *tiling_next_untuned(struct compiler *compiler); // There must be one.
// Records the class's best tiling for later plans. If it was `measured`, it goes on disk too.
void tiling_record(struct compiler *compiler, struct matmul_class *cls, unsigned best,
                   bool measured);

enum matmul_array { MATMUL_LEFT, MATMUL_RIGHT, MATMUL_RESULT, MATMUL_ARRAYS };
uint64_t matmul_bytes(const struct vyre_matmul_shape *shape, enum matmul_array array);
