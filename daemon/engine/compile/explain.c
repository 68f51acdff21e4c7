// Describes how a program would run. It makes a plan of its own, so that nothing is compiled.
#include "daemon/engine/compile/compiler.h"

#define MAX_TEXT_BYTES (8 << 20)

static void describe(struct explanation *e, const struct vyre_plan *plan) {
    if (plan->step_count == 0)
        vyre_append(&e->text, "There is nothing to run.\n");
    for (uint32_t i = 0; i < plan->step_count; i++) {
        if (e->text.length > MAX_TEXT_BYTES) {
            vyre_append(&e->text, "%u more steps are left out.\n", plan->step_count - i);
            return;
        }
        vyre_step_explain(plan, i, e->program, &e->text);
        if (!e->with_code || plan->steps[i].kind != VYRE_STEP_LAUNCH)
            continue;
        char *glsl = vyre_glsl_generate(plan->steps[i].kernel, &e->compiler->target);
        e->text.failed |= !glsl;
        vyre_append(&e->text, "\n%.*s\n", MAX_TEXT_BYTES / 2, glsl ? glsl : "");
        free(glsl);
    }
}

static void explain(struct compile_task *task) {
    struct explanation *e = OWNER(task, struct explanation, task);
    struct vyre_target target = e->compiler->target;
    struct vyre_plan *plan = NULL;
    target.meter = &task->meter;
    e->error.code = vyre_plan_create(e->program, &target, NULL, &plan, &e->error);
    if (e->error.code == VYRE_OK)
        describe(e, plan);
    else
        e->error = *compile_task_failure(task, &e->error);
    vyre_plan_destroy(plan);
}

static void finish(struct compile_task *task) {
    struct explanation *e = OWNER(task, struct explanation, task);
    if (e->text.failed)
        vyre_out_of_memory(&e->error);
    memory_note_freed(e->compiler->memory);
    waiter_resume(e->waiter, e->error.code ? &e->error : NULL);
}

struct explanation *explanation_start(struct compile_queue *queue, struct executable *executable,
                                      bool with_code, struct waiter *waiter) {
    struct explanation *e = malloc(sizeof *e);
    if (!e)
        return NULL;
    struct compile_task task = {explain, finish, executable_size(executable)};
    *e = (struct explanation){task, waiter, compiler_of(queue), executable->program, with_code};
    waiter->pending++;
    compile_task_submit(&e->task, queue);
    return e;
}

void explanation_cancel(struct explanation *explanation) {
    if (compile_task_abandon(&explanation->task))
        finish(&explanation->task);
}

void explanation_destroy(struct explanation *explanation) {
    if (explanation)
        vyre_string_free(&explanation->text);
    free(explanation);
}
