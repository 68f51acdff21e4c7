// Typical uses of vyre, each of which checks its results.
#include "tests/faults/runs.h"

#include "client/lib/profile.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <stdlib.h>
#include <string.h>
#include <vyre/files.h>
#include <vyre/interpret.h>
#include <vyre/ops.h>

#define TRY(call)                     \
    do {                              \
        vyre_status status_ = (call); \
        if (status_)                  \
            return status_;           \
    } while (0)

enum { PATIENCE_MS = 60 * 1000, LENGTH = 8 };

// It needs scratch memory.
#define SUMS "tensor sums(x: in u32[8], y: out u32[8], by: u32) { y = cumsum(x * by) + sum(x) }"
// Large enough to be decoded on a worker.
#define TWICE(text) text text
#define LARGE "kernel large() { var v = 0" TWICE(TWICE(TWICE(TWICE(TWICE(TWICE("; v += v")))))) "}"

// All that a run holds.
struct run {
    const struct test_daemon *daemon;
    vyre_client *client, *other;
    vyre_program *program;
    vyre_signature *signature;
    vyre_file *file;
    char *text;
};

static vyre_status perform(vyre_status (*steps)(struct run *, struct vyre_error *),
                           const struct test_daemon *daemon, struct vyre_error *error) {
    struct run run = {.daemon = daemon};
    vyre_status status = steps(&run, error);
    // A handle that the daemon had no room for is not found, and the advice is to ask why.
    if (status && run.client && strstr(error->fix, "vyre_sync()")) {
        vyre_sync(run.client, PATIENCE_MS, error);
        if (run.other)
            vyre_sync(run.other, PATIENCE_MS, error);
        status = error->code;
    }
    vyre_disconnect(run.client);
    vyre_disconnect(run.other);
    vyre_program_destroy(run.program);
    vyre_signature_destroy(run.signature);
    vyre_file_close(run.file);
    free(run.text);
    return status;
}

static vyre_status expect(bool holds, const char *what, struct vyre_error *error) {
    return holds ? VYRE_OK : vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "wrong: %s", what);
}

// The text must hold `words`. It is freed.
static vyre_status expect_text(struct run *run, const char *words, struct vyre_error *error) {
    vyre_status status = expect(strstr(run->text, words), words, error);
    free(run->text);
    run->text = NULL;
    return status;
}

static vyre_status expect_last(vyre_buffer *buffer, uint32_t wanted, struct vyre_error *error) {
    uint32_t word;
    TRY(vyre_buffer_read(buffer, vyre_buffer_size(buffer) - 4, &word, 4, error));
    return expect(word == wanted, "a buffer's last word", error);
}

static vyre_status connect_to(const struct run *run, vyre_client **out, struct vyre_error *error) {
    struct vyre_connect_params params = {
        .socket = run->daemon->socket, .name = "typical", .timeout_ms = PATIENCE_MS};
    return vyre_connect(&params, out, error);
}

static vyre_status create(struct run *run, uint64_t size, bool shared, vyre_buffer **out,
                          struct vyre_error *error) {
    struct vyre_buffer_params params = {.size = size, .shared = shared};
    return vyre_buffer_create(run->client, &params, out, error);
}

static vyre_status load(struct run *run, const char *text, vyre_module **out,
                        struct vyre_error *error) {
    vyre_program_destroy(run->program);
    run->program = NULL;
    TRY(vyre_parse(text, strlen(text), NULL, 0, &run->program, error));
    return vyre_module_load(run->client, run->program, out, error);
}

// --- Every kind of request

static vyre_status compute(struct run *run, vyre_buffer *x, struct vyre_error *error) {
    vyre_module *large, *sums;
    vyre_buffer *y, *shared;
    TRY(load(run, LARGE, &large, error));
    TRY(load(run, SUMS, &sums, error));
    TRY(create(run, 4 * LENGTH, false, &y, error));
    TRY(create(run, 4 * LENGTH, true, &shared, error));
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), vyre_arg_buffer(y, 0), vyre_arg_cell(2)};
    struct vyre_task tasks[] = {
        {.module = sums, .args = args, .arg_count = VYRE_LEN(args)},
        {.kind = VYRE_TASK_COPY, .to = shared, .from = y, .size = 4 * LENGTH}};
    vyre_job job;
    struct vyre_job_times times;
    TRY(vyre_submit(run->client, tasks, 2, &(struct vyre_job_params){.timed = true}, &job, error));
    TRY(vyre_job_times(run->client, job, &times, error));
    TRY(expect_last(shared, 3 * 36, error));

    vyre_recording *recording;
    args[2] = vyre_arg_slot(0);
    TRY(vyre_record(run->client, tasks, 2, &recording, error));
    for (vyre_cell by = 3; by < 6; by++) {
        TRY(vyre_replay(recording, &by, 1, NULL, NULL, error));
        TRY(expect_last(shared, (uint32_t)(by + 1) * 36, error));
    }
    return VYRE_OK;
}

static vyre_status hand_off(struct run *run, struct vyre_error *error) {
    vyre_buffer *given, *taken;
    struct vyre_token token;
    TRY(create(run, 4, false, &given, error));
    TRY(vyre_buffer_write(given, 0, &(uint32_t){7}, 4, error));
    // A fault may leave the offer standing, so it lapses soon, and on a busy machine too soon.
    TRY(vyre_handoff_offer(given, 100, &token, error));
    vyre_status status = vyre_handoff_accept(run->other, &token, &taken, error);
    if (status)
        return status == VYRE_E_NOT_FOUND ? VYRE_OK : status;
    TRY(vyre_handoff_pass(given, error));
    TRY(vyre_sync(run->client, PATIENCE_MS, error));
    TRY(vyre_handoff_wait(taken, PATIENCE_MS, error));
    return expect_last(taken, 7, error);
}

static vyre_status publish(struct run *run, vyre_buffer *x, struct vyre_error *error) {
    vyre_publication *publication;
    TRY(vyre_attach_or_claim(run->client, RUN_PUBLICATION, PATIENCE_MS, &publication, error));
    struct vyre_tensor tensor = {"x", VYRE_U32, {1, {LENGTH}}, x};
    struct vyre_publish_params params = {RUN_PUBLICATION, &tensor, 1};
    TRY(vyre_publish(run->client, &params, error));
    TRY(vyre_attach(run->other, RUN_PUBLICATION, &publication, error));
    TRY(expect_last(vyre_publication_tensor(publication, 0)->buffer, LENGTH, error));
    TRY(vyre_list_published(run->other, &run->text, error));
    TRY(expect_text(run, RUN_PUBLICATION, error));
    return vyre_unpublish(run->client, RUN_PUBLICATION, error);
}

static vyre_status everything(struct run *run, struct vyre_error *error) {
    TRY(connect_to(run, &run->client, error));
    TRY(vyre_daemon_status(run->client, &run->text, error));
    TRY(expect_text(run, "typical", error));
    vyre_buffer *x;
    TRY(create(run, 4 * LENGTH, false, &x, error));
    TRY(vyre_buffer_write(x, 0, (uint32_t[LENGTH]){1, 2, 3, 4, 5, 6, 7, 8}, 4 * LENGTH, error));
    TRY(compute(run, x, error));
    TRY(connect_to(run, &run->other, error));
    TRY(hand_off(run, error));
    TRY(publish(run, x, error));
    return vyre_sync(run->client, PATIENCE_MS, error);
}

vyre_status run_everything(const struct test_daemon *daemon, struct vyre_error *error) {
    return perform(everything, daemon, error);
}

// --- Planning

static vyre_status planning(struct run *run, struct vyre_error *error) {
    vyre_module *sums;
    TRY(connect_to(run, &run->client, error));
    TRY(load(run, SUMS, &sums, error));
    TRY(vyre_module_explain(sums, &run->text, error));
    return expect_text(run, "void main", error);
}

vyre_status run_planning(const struct test_daemon *daemon, struct vyre_error *error) {
    return perform(planning, daemon, error);
}

// --- Profiling

// A launch that there is no memory to describe still counts, in another row.
static vyre_status profiling(struct run *run, struct vyre_error *error) {
    vyre_module *module;
    vyre_buffer *x;
    vyre_profile *profile;
    TRY(connect_to(run, &run->client, error));
    TRY(load(run, "kernel k(x: out u32[1]) threads(1) group(1) { x[0] = 1 }", &module, error));
    TRY(vyre_profile_start(run->client, error));
    TRY(create(run, 4, false, &x, error));
    struct vyre_arg arg = vyre_arg_buffer(x, 0);
    TRY(vyre_run(module, &arg, 1, NULL, error));
    TRY(vyre_sync(run->client, PATIENCE_MS, error));
    TRY(vyre_profile_fetch(run->client, &profile, error));
    uint64_t count = 0;
    for (size_t i = 0; i < profile->row_count; i++)
        count += profile->rows[i].count;
    vyre_profile_destroy(profile);
    return expect(count == 2, "the count of a clear and a launch", error);
}

vyre_status run_profiling(const struct test_daemon *daemon, struct vyre_error *error) {
    return perform(profiling, daemon, error);
}

// --- A new kernel

static vyre_status something_new(struct run *run, struct vyre_error *error) {
    static uint32_t count;
    char text[128];
    snprintf(text, sizeof text, "kernel k(x: out u32[1]) threads(1) group(1) { x[0] = %u }",
             ++count);
    vyre_module *module;
    vyre_buffer *x, *shared;
    TRY(connect_to(run, &run->client, error));
    TRY(create(run, 4, true, &shared, error));
    TRY(expect_last(shared, 0, error));
    TRY(load(run, text, &module, error));
    TRY(create(run, 5 << 20, false, &x, error));
    struct vyre_arg last = vyre_arg_buffer(x, (5 << 20) - 4);
    TRY(vyre_run(module, &last, 1, NULL, error));
    return expect_last(x, count, error);
}

vyre_status run_something_new(const struct test_daemon *daemon, struct vyre_error *error) {
    return perform(something_new, daemon, error);
}

// --- Moves

// Its scratch is 64 KiB or more.
#define RAMP "tensor ramp(y: out u32[], by: u32) { y = sum(cumsum(broadcast(by, shape=[16384]))) }"

static vyre_status replay_ramp(vyre_recording *recording, vyre_buffer *y, vyre_cell by,
                               struct vyre_error *error) {
    TRY(vyre_replay(recording, &by, 1, NULL, NULL, error));
    return expect_last(y, (uint32_t)by * (16384 * 16385 / 2), error);
}

static vyre_status swapping(struct run *run, struct vyre_error *error) {
    vyre_publication *publication;
    vyre_module *ramp;
    vyre_buffer *y;
    vyre_recording *recording;
    TRY(connect_to(run, &run->client, error));
    TRY(vyre_attach(run->client, RUN_PUBLICATION, &publication, error));
    TRY(load(run, RAMP, &ramp, error));
    TRY(create(run, 4, false, &y, error));
    struct vyre_arg args[] = {vyre_arg_buffer(y, 0), vyre_arg_slot(0)};
    struct vyre_task task = {.module = ramp, .args = args, .arg_count = VYRE_LEN(args)};
    TRY(vyre_record(run->client, &task, 1, &recording, error));
    TRY(replay_ramp(recording, y, 2, error));
    for (size_t i = 0; i < vyre_publication_count(publication); i++) {
        vyre_buffer *buffer = vyre_publication_tensor(publication, i)->buffer;
        TRY(expect_last(buffer, published_word(i, vyre_buffer_size(buffer) / 4 - 1), error));
    }
    return replay_ramp(recording, y, 3, error);
}

vyre_status run_swapping(const struct test_daemon *daemon, struct vyre_error *error) {
    return perform(swapping, daemon, error);
}

static vyre_status compacting(struct run *run, struct vyre_error *error) {
    static char bytes[3970 << 10];
    vyre_buffer *x;
    TRY(connect_to(run, &run->client, error));
    TRY(create(run, sizeof bytes, false, &x, error));
    bytes[0] = 1;
    TRY(vyre_buffer_read(x, 0, bytes, sizeof bytes, error));
    return expect(!bytes[0] && memcmp(bytes, bytes + 1, sizeof bytes - 1) == 0, "a new buffer",
                  error);
}

vyre_status run_compacting(const struct test_daemon *daemon, struct vyre_error *error) {
    return perform(compacting, daemon, error);
}

// --- No daemon

static vyre_status keep_in_file(struct run *run, const char *name, float data[2],
                                struct vyre_error *error) {
    char path[128];
    snprintf(path, sizeof path, "%s/%s", run->daemon->folder, name);
    struct vyre_host_tensor written = {"y", VYRE_F32, {1, {2}}, data};
    TRY(vyre_file_write(path, vyre_format_of(path), &written, 1, error));
    vyre_file_close(run->file);
    TRY(vyre_file_open(path, vyre_format_of(path), &run->file, error));
    const struct vyre_file_tensor *tensor;
    TRY(vyre_file_find(run->file, "y", &tensor, error));
    data[0] = data[1] = 0;
    return vyre_file_read(run->file, tensor, VYRE_F32, 0, 2, data, error);
}

static vyre_status alone(struct run *run, struct vyre_error *error) {
    static const char text[] =
        "kernel twice(x: in f32[N], y: out f32[N]) group(2) {\n"
        "    shared tile: f32[2]\n"
        "    for i in 0..2 { tile[local_id.x] += x[global_id.x] }\n"
        "    barrier()\n"
        "    y[global_id.x] = tile[local_id.x]\n"
        "}\n"
        "tensor t(x: in f32[2], y: out f32[2]) { y = twice(grad(sum(relu(x) * x), x)) }";
    TRY(vyre_signature_read(text, strlen(text), &run->signature, error));
    TRY(vyre_parse(text, strlen(text), NULL, 0, &run->program, error));
    TRY(vyre_print(run->program, &run->text, error));
    TRY(expect_text(run, "ir.call", error));
    float x[] = {-1, 3}, y[2] = {0};
    struct vyre_interpret_params params = {(struct vyre_host_argument[]){{x}, {y}}};
    TRY(vyre_interpret(run->program, &params, error));
    TRY(keep_in_file(run, "y.npy", y, error));
    TRY(keep_in_file(run, "y.safetensors", y, error));
    return expect(y[0] == 0 && y[1] == 12, "the gradient", error);
}

vyre_status run_alone(const struct test_daemon *daemon, struct vyre_error *error) {
    return perform(alone, daemon, error);
}
