// Describes how a program would run. It plans for itself, so that it compiles nothing.
#include "daemon/engine/core.h"

#include "vulkan/glsl/generate.h"

#define MAX_TEXT_BYTES (8 << 20)

struct explanation {
    struct chore chore;
    struct job *job;
    struct vyre_target target;
    const vyre_program *program;
    bool with_code;

    struct vyre_string text;
    vyre_status status;
    struct vyre_error error;
};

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
        char *glsl = vyre_glsl_generate(plan->steps[i].kernel, &e->target);
        e->text.failed |= !glsl;
        vyre_append(&e->text, "\n%.*s\n", MAX_TEXT_BYTES / 2, glsl ? glsl : "");
        free(glsl);
    }
}

static void explain(struct chore *chore, struct child *child) {
    (void)child;
    struct explanation *e = OWNER(chore, struct explanation, chore);
    struct vyre_plan *plan = NULL;
    e->target.meter = &chore->meter;
    e->status = vyre_plan_create(e->program, &e->target, NULL, &plan, &e->error);
    if (e->status == VYRE_OK)
        describe(e, plan);
    else
        e->error = *chore_failure(chore, &e->error);
    vyre_plan_destroy(plan);
}

static void explained(struct chore *chore) {
    struct explanation *e = OWNER(chore, struct explanation, chore);
    struct job *job = e->job;
    job->explainer = NULL;
    job->text = vyre_string_take(&e->text);
    if (e->status != VYRE_OK || !job->text)
        job_fail(job, e->status != VYRE_OK ? &e->error : &job->stream->engine->out_of_memory);
    engine_note_litter(job->stream->engine);
    job->errand_done = true;
    job->holds--;
    stream_stir(job->stream);
    free(e);
}

bool job_explain(struct job *job) {
    // One text at a time, since nobody is charged for it.
    if (job->errand_done || !job_is_first(job))
        return job->errand_done;
    struct vyre_engine *engine = job->stream->engine;
    struct explanation *e = malloc(sizeof *e);
    if (!e) {
        job_fail(job, &engine->out_of_memory);
        return false;
    }
    const struct vyre_executable *executable = job->recording->tasks[0].is.executable;
    *e = (struct explanation){
        .chore = {.run = explain, .done = explained, .size = executable_size(executable)},
        .job = job,
        .target = engine->target,
        .program = executable->program,
        .with_code = job->with_code};
    job->holds++;
    job->explainer = &e->chore;
    crew_submit(&engine->crew, &e->chore, job->stream->account);
    return false;
}

void job_abandon_explanation(struct job *job) {
    if (job->explainer && crew_abandon(&job->stream->engine->crew, job->explainer))
        explained(job->explainer);
}
