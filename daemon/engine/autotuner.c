// Runs the autotuner's trials, in which the tilings of one class of matmul race each other.
#include "daemon/engine/layers.h"

#include <vyre/builder.h>

#define ROUNDS 9  // A tiling must win most of them to replace the default...
#define MARGIN 33 // ...and by one part in this many.
// Ordinary numbers in every float type, since a device may run faster on zeros.
#define FILLING 0x3c5ebb27u

static vyre_value operand(vyre_builder *b, const char *name, const struct vyre_matmul_shape *p,
                          uint32_t rows, uint32_t columns, bool transposed) {
    vyre_value x = vyre_param_buffer(
        b, name, VYRE_IN, p->type,
        VYRE_SHAPE(p->batches, transposed ? columns : rows, transposed ? rows : columns));
    return transposed ? vyre_transpose(b, x, (int[]){0, 2, 1}) : x;
}

// NULL if memory ran out.
static struct executable *make_matmul(const struct vyre_matmul_shape *p, unsigned tiling) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "trial");
    vyre_value left = operand(b, "left", p, p->rows, p->depth, p->left_transposed);
    vyre_value right = operand(b, "right", p, p->depth, p->columns, p->right_transposed);
    vyre_output(b, "result", vyre_matmul(b, left, right));
    vyre_program *program;
    if (vyre_builder_finish(b, &program, NULL) != VYRE_OK)
        return NULL;
    struct executable *executable = executable_create(program);
    if (executable)
        executable_fix_tiling(executable, tiling);
    return executable;
}

static bool submit(struct trial *trial, struct task task) {
    struct job_params params = {.tasks = &task, .task_count = 1};
    return stream_submit(trial->stream, ++trial->last_tag, &params, NULL) == VYRE_OK;
}

static bool add_array(struct trial *trial, enum matmul_array array, struct place *place) {
    uint64_t size = vyre_round_up(matmul_bytes(&trial->subject->sample, array), 4);
    return !buffer_allocate(trial->stream, ++trial->last_tag, size, &place->buffer, NULL) &&
           submit(trial, (struct task){TASK_FILL, .to = *place, size, FILLING});
}

// A GPU's clock may change severalfold meanwhile, so the tilings take turns, and all are compiled
// before any runs.
static bool queue_trial(struct trial *trial) {
    unsigned tilings = trial->subject->tilings;
    struct binding bindings[MATMUL_ARRAYS] = {0};
    struct executable *matmuls[MAX_TILINGS] = {0};
    bool ok = true;
    for (unsigned i = 0; ok && i < tilings; i++)
        ok = (matmuls[i] = make_matmul(&trial->subject->sample, i)) &&
             !stream_compile(trial->stream, ++trial->last_tag, matmuls[i], NULL);
    for (int i = 0; ok && i < MATMUL_ARRAYS; i++)
        ok = add_array(trial, i, &bindings[i].place);
    trial->first_run = trial->last_tag + 1;
    for (unsigned i = 0; ok && i < ROUNDS * tilings; i++)
        ok = submit(trial, (struct task){TASK_RUN, matmuls[i % tilings], bindings, MATMUL_ARRAYS});
    for (int i = 0; i < MATMUL_ARRAYS; i++)
        buffer_unref(bindings[i].place.buffer);
    for (unsigned i = 0; i < tilings; i++)
        executable_unref(matmuls[i]);
    return ok;
}

void autotuner_stop(struct autotuner *autotuner) {
    stream_close(autotuner->trial.stream);
    autotuner->trial.stream = NULL;
}

// A class whose trial failed, for want of memory perhaps, keeps its default until the next start.
static void end_trial(struct engine *engine) {
    const struct trial *trial = &engine->autotuner.trial;
    autotuner_stop(&engine->autotuner);
    unsigned best = 0;
    for (unsigned i = 1; !trial->failed && i < MAX_TILINGS; i++)
        best = 2 * trial->wins[i] > ROUNDS ? i : best;
    tiling_record(&engine->compiler, trial->subject, best, !trial->failed);
}

static void note_run(struct trial *trial, unsigned tiling, uint64_t ns) {
    if (tiling == 0 || ns + ns / MARGIN < trial->leader_ns) {
        trial->leader = tiling;
        trial->leader_ns = ns;
    }
    if (tiling + 1 == trial->subject->tilings)
        trial->wins[trial->leader]++;
}

static void on_completion(void *context, const struct completion *completion) {
    struct engine *engine = context;
    struct trial *trial = &engine->autotuner.trial;
    trial->failed |= completion->error != NULL;
    if (completion->tag >= trial->first_run)
        note_run(trial, (unsigned)(completion->tag - trial->first_run) % trial->subject->tilings,
                 completion->device_ns);
    if (completion->tag == trial->last_tag)
        end_trial(engine);
}

static void start_trial(struct engine *engine) {
    struct trial *trial = &engine->autotuner.trial;
    *trial = (struct trial){.subject = tiling_next_untuned(&engine->compiler)};
    // Nobody's buffers are to be swapped for it.
    uint64_t room = memory_room(&engine->memory), used = engine->memory.device_charges;
    struct account_limits limits = {.priority = PRIORITY_LOW,
                                    .memory_bytes = room > used ? room - used : 1};
    struct account *account = account_create(engine, &limits);
    if (account) {
        account->totals = &engine->autotuner.totals;
        trial->stream = stream_create(account, &(struct stream_params){engine, on_completion});
    }
    account_release(account);
    trial->failed = !trial->stream || !queue_trial(trial);
    if (trial->failed)
        end_trial(engine);
}

void autotuner_check(struct engine *engine) {
    struct autotuner *autotuner = &engine->autotuner;
    uint64_t now = engine->env.now, later = now + engine->env.settings.tune_pause_ns;
    // A trial that shared the device with a client would slow it and say little. It is run again.
    if (engine->memory.totals.jobs_queued)
        autotuner_stop(autotuner);
    if (!engine->compiler.untuned_count || autotuner->trial.stream || engine->closing ||
        engine->drained) {
        autotuner->due_at = NEVER;
    } else if (autotuner->due_at == NEVER || engine->jobs.count) {
        autotuner->due_at = later;
    } else if (now >= autotuner->due_at) {
        autotuner->due_at = later;
        start_trial(engine);
    }
}
