// Makes and keeps the plans of merged matmuls, which no job waits for.
#include "daemon/engine/compile/compiler.h"

#define MAX_MERGED_PLANS 128

// Few numbers of rows get a plan: powers of two, from as many as one row's kernel has room for.
static uint32_t planned_rows(const struct vyre_step *step, uint32_t rows) {
    return (uint32_t)VYRE_MAX(vyre_power_of_2_up(rows), step->kernel->uses_matrices ? 8 : 4);
}

static void destroy(struct compiler *compiler, struct merged_plan *merged) {
    list_remove(&compiler->merged_plans, &merged->link);
    plan_release(merged->plan);
    executable_unref(merged->executable);
    free(merged);
}

static struct plan *acquire(struct compile_queue *queue, const struct plan *plan,
                            const struct vyre_mergeable *mergeable, struct executable *executable) {
    struct vyre_placement placements[VYRE_MAX_PARAMETERS] = {0};
    for (uint32_t i = VYRE_MERGED_WEIGHTS; i < mergeable->matmul.param_count; i++)
        placements[i].skew = plan->placements[mergeable->slots[i - VYRE_MERGED_WEIGHTS]].skew;
    return plan_acquire(queue, executable, placements);
}

static struct merged_plan *create(struct compile_queue *queue, const struct plan *plan,
                                  uint32_t step, uint32_t rows) {
    const struct vyre_mergeable *mergeable = plan->ir->steps[step].mergeable;
    struct merged_plan *merged = malloc(sizeof *merged);
    if (!merged)
        return NULL;
    *merged = (struct merged_plan){.key = plan->steps[step].mergeable->matmul, .rows = rows};
    vyre_program *program;
    if (vyre_merged_matmul(mergeable, rows, &program, NULL) == VYRE_OK &&
        (merged->executable = executable_create(program)) &&
        (merged->plan = acquire(queue, plan, mergeable, merged->executable)))
        return merged;
    destroy(compiler_of(queue), merged);
    return NULL;
}

static void poll(struct merged_plan *merged, struct compile_queue *queue) {
    const struct vyre_error *error;
    if (merged->is_ready || merged->has_failed ||
        !plan_poll(&merged->plan, merged->executable, queue, &error))
        return;
    const struct vyre_plan *ir = merged->plan->ir;
    bool is_one_launch = !error && ir->step_count == 1 && !ir->scratch_count;
    merged->is_ready = is_one_launch && plan_poll_pipelines(merged->plan, queue, &error) && !error;
    merged->has_failed = !is_one_launch || error;
}

// The list starts with the one that was asked for least recently.
static bool make_room(struct compiler *compiler, const struct merged_plan *kept) {
    struct merged_plan *unused = NULL;
    uint32_t count = 0;
    EACH (merged, &compiler->merged_plans, struct merged_plan, link) {
        unused = unused || merged->users || merged == kept ? unused : merged;
        count++;
    }
    if (count >= MAX_MERGED_PLANS && unused)
        destroy(compiler, unused);
    return count < MAX_MERGED_PLANS || unused;
}

static struct merged_plan *look_up(struct compiler *compiler, const struct hash *key,
                                   uint32_t rows) {
    EACH (merged, &compiler->merged_plans, struct merged_plan, link)
        if (merged->rows == rows && hash_equal(&merged->key, key))
            return merged;
    return NULL;
}

struct merged_plan *merged_plan_find(struct compile_queue *queue, const struct plan *plan,
                                     uint32_t step, uint32_t rows) {
    struct compiler *compiler = compiler_of(queue);
    const struct hash *key = &plan->steps[step].mergeable->matmul;
    rows = planned_rows(&plan->ir->steps[step], rows);
    struct merged_plan *merged = look_up(compiler, key, rows),
                       *larger = look_up(compiler, key, 2 * rows);
    if (larger && !larger->is_ready)
        larger = NULL;
    if (!merged && make_room(compiler, larger))
        merged = create(queue, plan, step, rows);
    if (merged) {
        poll(merged, queue);
        merged->used = !merged->has_failed; // The cause of a failure may pass.
        list_remove(&compiler->merged_plans, &merged->link);
        list_append(&compiler->merged_plans, &merged->link);
        memory_schedule_trim(compiler->memory);
    }
    return merged && merged->is_ready ? merged : larger;
}

void merged_plans_trim(struct compiler *compiler, bool all) {
    EACH (merged, &compiler->merged_plans, struct merged_plan, link) {
        if (!merged->users && (all || !merged->used))
            destroy(compiler, merged);
        else
            merged->used = false;
    }
    if (compiler->merged_plans.first)
        memory_schedule_trim(compiler->memory);
}
