// Keeps the classes of product and their verdicts, and runs the trials.
#include "daemon/engine/core.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>
#include <vyre/builder.h>

enum {
    ROUNDS = 9,        // A tiling must win most of them to replace the default...
    MARGIN = 33,       // ...and by one part in this many.
    MEMORY_SHARE = 32, // A trial may take one part in this many of the device's memory.
    LEFT = 0,
    RIGHT,
    RESULT,
    ARRAYS
};
// Ordinary numbers in every float type, since a device may run faster on zeros.
#define FILLING 0x3c5ebb27u

void tuner_init(struct tuner *tuner, struct vyre_engine *engine) {
    *tuner = (struct tuner){.engine = engine, .lock = PTHREAD_MUTEX_INITIALIZER, .due_at = NEVER};
}

// --- Classes

static struct hash key_of(const struct vyre_engine *engine, struct vyre_matmul_shape p,
                          unsigned count) {
    const uint64_t class[] = {p.type,
                              vyre_power_of_2_up(p.batches),
                              vyre_power_of_2_up(p.rows),
                              vyre_power_of_2_up(p.depth),
                              vyre_power_of_2_up(p.columns),
                              p.left_transposed,
                              p.right_transposed,
                              count};
    struct hash key;
    crypto_generichash(key.bytes, sizeof key.bytes, (const unsigned char *)class, sizeof class,
                       engine->toolchain.bytes, sizeof engine->toolchain.bytes);
    return key;
}

static uint64_t bytes_of(const struct vyre_matmul_shape *p, int array) {
    uint64_t lines = array == RIGHT ? p->depth : p->rows;
    return p->batches * lines * (array == LEFT ? p->depth : p->columns) * vyre_type_size(p->type);
}

static bool is_worth_a_trial(const struct vyre_engine *engine, const struct vyre_matmul_shape *p) {
    uint64_t bytes = bytes_of(p, LEFT) + bytes_of(p, RIGHT) + bytes_of(p, RESULT);
    return engine->tuning.tune_bytes && bytes >= engine->tuning.tune_bytes &&
           bytes <= engine->device->adapter.info.memory_bytes / MEMORY_SHARE;
}

static void recall(const struct vyre_engine *engine, struct tuned_class *class) {
    struct disk_entry entry;
    if (!disk_load(&engine->disk, &class->key, &entry))
        return;
    class->settled = entry.saved_size == sizeof class->best;
    if (class->settled)
        memcpy(&class->best, entry.saved, sizeof class->best);
    free(entry.memory);
}

// With the lock held.
static const struct tuned_class *find(const struct tuner *tuner, const struct hash *key) {
    for (uint32_t i = 0; i < tuner->class_count; i++)
        if (memcmp(&tuner->classes[i].key, key, sizeof *key) == 0)
            return &tuner->classes[i];
    return NULL;
}

unsigned tuner_choose(void *context, const struct vyre_matmul_shape *product, unsigned count) {
    struct tuner *tuner = context;
    if (!is_worth_a_trial(tuner->engine, product))
        return 0;
    struct tuned_class class = {key_of(tuner->engine, *product, count), *product,
                                VYRE_MIN(count, TUNER_TILINGS)};
    recall(tuner->engine, &class);

    pthread_mutex_lock(&tuner->lock);
    const struct tuned_class *known = find(tuner, &class.key);
    if (known) {
        class = *known;
    } else if (!class.settled && tuner->class_count < TUNER_CLASSES) {
        tuner->classes[tuner->class_count++] = class;
        tuner->unsettled++;
    }
    pthread_mutex_unlock(&tuner->lock);
    return class.best;
}

struct verdict {
    struct errand errand;
    struct hash key;
    unsigned best;
};

static void store_verdict(struct errand *errand) {
    const struct verdict *verdict = OWNER(errand, struct verdict, errand);
    struct disk_entry entry = {.saved = &verdict->best, .saved_size = sizeof verdict->best};
    if (!disk_store(&errand->engine->disk, &verdict->key, &entry))
        engine_warn_of_disk(errand->engine, errno);
}

// A class whose trial failed, for want of memory perhaps, keeps its default until the next start.
static void settle(struct tuner *tuner, unsigned best) {
    struct tuned_class *class = tuner->trial.subject;
    pthread_mutex_lock(&tuner->lock);
    class->best = tuner->trial.failed ? 0 : best;
    class->settled = true;
    tuner->unsettled--;
    pthread_mutex_unlock(&tuner->lock);

    struct verdict *verdict = tuner->trial.failed ? NULL : malloc(sizeof *verdict);
    if (!verdict)
        return;
    *verdict =
        (struct verdict){{.engine = tuner->engine, .run = store_verdict}, class->key, class->best};
    errand_start(&verdict->errand);
    tuner->engine->stats.products_tuned++;
}

// --- Trials

static vyre_value operand(vyre_builder *b, const char *name, const struct vyre_matmul_shape *p,
                          uint32_t rows, uint32_t columns, bool transposed) {
    vyre_value x = vyre_param_buffer(
        b, name, VYRE_IN, p->type,
        VYRE_SHAPE(p->batches, transposed ? columns : rows, transposed ? rows : columns));
    return transposed ? vyre_transpose(b, x, (int[]){0, 2, 1}) : x;
}

// NULL if memory ran out.
static struct vyre_executable *make_product(const struct vyre_matmul_shape *p, unsigned tiling) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "trial");
    vyre_value left = operand(b, "left", p, p->rows, p->depth, p->left_transposed);
    vyre_value right = operand(b, "right", p, p->depth, p->columns, p->right_transposed);
    vyre_output(b, "result", vyre_matmul(b, left, right));
    vyre_program *program;
    if (vyre_builder_finish(b, &program, NULL) != VYRE_OK)
        return NULL;
    struct vyre_executable *executable = vyre_executable_create(program);
    if (executable)
        executable_fix_tiling(executable, tiling);
    return executable;
}

static bool submit(struct trial *trial, struct vyre_task task) {
    struct vyre_job_params params = {.tasks = &task, .task_count = 1};
    return vyre_stream_submit(trial->stream, ++trial->last_tag, &params, NULL) == VYRE_OK;
}

static bool add_array(struct trial *trial, int array, struct vyre_place *place) {
    uint64_t size = vyre_round_up(bytes_of(&trial->subject->sample, array), 4);
    return !vyre_buffer_allocate(trial->stream, ++trial->last_tag, size, &place->buffer, NULL) &&
           submit(trial, (struct vyre_task){VYRE_TASK_FILL, .to = *place, size, FILLING});
}

// A GPU's clock may change severalfold meanwhile, so the tilings take turns, and all are compiled
// before any runs.
static bool queue_trial(struct tuner *tuner) {
    struct trial *trial = &tuner->trial;
    unsigned tilings = trial->subject->tilings;
    struct vyre_binding bindings[ARRAYS] = {0};
    struct vyre_executable *products[TUNER_TILINGS] = {0};
    bool ok = true;
    for (unsigned i = 0; ok && i < tilings; i++)
        ok = (products[i] = make_product(&trial->subject->sample, i)) &&
             !vyre_stream_compile(trial->stream, ++trial->last_tag, products[i], NULL);
    for (int i = 0; ok && i < ARRAYS; i++)
        ok = add_array(trial, i, &bindings[i].place);
    trial->first_run = trial->last_tag + 1;
    for (unsigned i = 0; ok && i < ROUNDS * tilings; i++)
        ok = submit(trial,
                    (struct vyre_task){VYRE_TASK_RUN, products[i % tilings], bindings, ARRAYS});
    for (int i = 0; i < ARRAYS; i++)
        vyre_buffer_unref(bindings[i].place.buffer);
    for (unsigned i = 0; i < tilings; i++)
        vyre_executable_unref(products[i]);
    return ok;
}

void tuner_stop(struct tuner *tuner) {
    vyre_stream_close(tuner->trial.stream);
    tuner->trial.stream = NULL;
}

static void end_trial(struct tuner *tuner) {
    tuner_stop(tuner);
    unsigned best = 0;
    for (unsigned i = 1; i < TUNER_TILINGS; i++)
        best = 2 * tuner->trial.wins[i] > ROUNDS ? i : best;
    settle(tuner, best);
}

static void note_run(struct trial *trial, unsigned tiling, uint64_t ns) {
    if (tiling == 0 || ns + ns / MARGIN < trial->leader_ns) {
        trial->leader = tiling;
        trial->leader_ns = ns;
    }
    if (tiling + 1 == trial->subject->tilings)
        trial->wins[trial->leader]++;
}

static void on_completion(void *context, const struct vyre_completion *completion) {
    struct tuner *tuner = context;
    struct trial *trial = &tuner->trial;
    trial->failed |= completion->error != NULL;
    if (completion->tag >= trial->first_run)
        note_run(trial, (unsigned)(completion->tag - trial->first_run) % trial->subject->tilings,
                 completion->device_ns);
    if (completion->tag == trial->last_tag)
        end_trial(tuner);
}

static void start_trial(struct tuner *tuner) {
    struct trial *trial = &tuner->trial;
    *trial = (struct trial){.subject = tuner->classes};
    pthread_mutex_lock(&tuner->lock);
    while (trial->subject->settled)
        trial->subject++;
    pthread_mutex_unlock(&tuner->lock);

    struct vyre_account *account = vyre_account_create(
        tuner->engine, &(struct vyre_account_limits){.priority = VYRE_URGENCY_LOW});
    if (account) {
        account->tally = &tuner->own_work;
        trial->stream =
            vyre_stream_create(account, &(struct vyre_stream_params){tuner, on_completion});
    }
    vyre_account_release(account);
    trial->failed = !trial->stream || !queue_trial(tuner);
    if (trial->failed)
        end_trial(tuner);
}

uint64_t tuner_check(struct tuner *tuner) {
    const struct vyre_engine *engine = tuner->engine;
    // A trial that shared the device with a client would slow it and say little. It is run again.
    if (engine->stats.jobs_queued)
        tuner_stop(tuner);
    if (!tuner->unsettled || tuner->trial.stream || engine->closing || engine->drained)
        return tuner->due_at = NEVER;
    if (tuner->due_at == NEVER || engine->job_count) {
        tuner->due_at = engine->now + engine->tuning.tune_pause_ns;
    } else if (engine->now >= tuner->due_at) {
        tuner->due_at = engine->now + engine->tuning.tune_pause_ns;
        start_trial(tuner);
    }
    return tuner->due_at;
}
