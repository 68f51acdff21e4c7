// Drives an engine for the tests.
#include "tests/engine/rig.h"

#include "ir/base/string.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vyre/ops.h>

struct executable *rig_variant(struct rig *rig, int shift, const char *name) {
    char text[256];
    snprintf(text, sizeof text,
             "kernel %s(%s: inout u32[1]) group(1) { %s[0] = (%s[0] + 1) << %d }", name, name, name,
             name, shift);
    return rig_program(rig, text, -1);
}

void user_run_variant(struct user *user, int shift) {
    struct buffer *x = user_buffer(user, 4);
    user_run(user, rig_variant(user->rig, shift, "x"), BINDINGS(ON(x)));
    ck_assert_uint_eq(user_word(user, x, 0), 1u << shift);
}

const char rig_advance[] = "kernel advance(x: inout u32[N], by: u32) threads(N) {\n"
                           "    let i = global_id.x\n"
                           "    x[i] = x[i] * 3 + by + i\n"
                           "}\n";

const char rig_endless[] = "kernel endless(x: inout u32[1]) groups(N) group(1024) {\n"
                           "    var v = f32(global_id.x)\n"
                           "    while x[0] != 12345 {\n"
                           "        v = sin(exp(cos(v))) + tanh(log(abs(v) + 2.0)) + erf(v)\n"
                           "    }\n"
                           "    x[0] = u32(v)\n"
                           "}\n";

int main(int argc, char **argv) {
    if (is_compile_child(argc, argv))
        return compile_child_main();
    signal(SIGPIPE, SIG_IGN);
    return test_run_suite();
}

static void on_warning(void *context, const char *message) {
    ((struct rig *)context)->warnings++;
    fprintf(stderr, "engine: %s\n", message);
}

static void on_lost(void *context, const char *cause) {
    (void)context;
    ck_abort_msg("%s", cause);
}

void rig_start(struct rig *rig, const struct engine_params *params) {
    *rig = (struct rig){0};
    struct engine_params own = params ? *params : (struct engine_params){0};
    const char *inherited = getenv("VYRE_TESTING"), *device = getenv("VYRE_TEST_DEVICE");
    struct vyre_string testing = {0};
    vyre_append(&testing, "%s,%s", inherited ? inherited : "", own.testing ? own.testing : "");
    own.testing = testing.text;
    own.device = device ? device : "cpu";
    own.context = rig;
    own.warn = on_warning;
    own.lost = on_lost;
    ck_assert_int_eq(uv_loop_init(&rig->loop), 0);
    ck_assert_ok(engine_create(&rig->loop, &own, &rig->engine, &error));
    vyre_string_free(&testing);
}

void rig_stop(struct rig *rig) {
    for (struct user *user = rig->users; user < rig->users + rig->user_count; user++) {
        user_leave(user);
        account_release(user->account);
        for (uint64_t tag = 1; tag <= user->finished; tag++) {
            free(user->outcomes[tag].cause);
            free(user->outcomes[tag].data);
        }
        free(user->outcomes);
    }
    for (size_t i = 0; i < rig->buffer_count; i++)
        buffer_unref(rig->buffers[i]);
    for (size_t i = 0; i < rig->executable_count; i++)
        executable_unref(rig->executables[i]);
    engine_close(rig->engine);
    uv_run(&rig->loop, UV_RUN_DEFAULT);
    ck_assert_uint_eq(rig_stats(rig).buffer_bytes + rig_stats(rig).scratch_bytes, 0);
    ck_assert_msg(engine_destroy(rig->engine), "the validation layers found a fault");
    ck_assert_int_eq(uv_loop_close(&rig->loop), 0);
}

struct engine_stats rig_stats(const struct rig *rig) {
    struct engine_stats stats;
    engine_stats(rig->engine, &stats);
    return stats;
}

static void on_completion(void *context, const struct completion *completion) {
    struct user *user = context;
    if (completion->tag != ++user->finished || completion->tag >= RIG_MAX_TAGS)
        ck_abort_msg("a completion came out of order");
    const struct vyre_error *error = completion->error;
    struct outcome *outcome = &user->outcomes[completion->tag];
    *outcome = (struct outcome){.status = error ? error->code : VYRE_OK,
                                .cause = strdup(error ? error->cause : ""),
                                .data = calloc(1, completion->size + 1),
                                .size = completion->size,
                                .was_merged = completion->was_merged,
                                .device_ns = completion->device_ns,
                                .swap_ns = completion->swap_ns,
                                .order = ++user->rig->completions};
    if (completion->size)
        memcpy(outcome->data, completion->data, completion->size);
}

struct user *rig_user(struct rig *rig, const struct account_limits *limits) {
    ck_assert_uint_lt(rig->user_count, RIG_MAX_USERS);
    struct user *user = &rig->users[rig->user_count++];
    user->rig = rig;
    user->outcomes = calloc(RIG_MAX_TAGS, sizeof *user->outcomes);
    user->account = account_create(rig->engine, limits);
    user_reconnect(user);
    return user;
}

void user_reconnect(struct user *user) {
    stream_close(user->stream);
    user->finished = user->sent;
    user->stream = stream_create(
        user->account, &(struct stream_params){.context = user, .completed = on_completion});
}

void user_leave(struct user *user) {
    stream_close(user->stream);
    user->stream = NULL;
}

struct account_usage user_usage(const struct user *user) {
    struct account_usage usage;
    account_usage(user->account, &usage);
    return usage;
}

struct executable *rig_program(struct rig *rig, const char *text, int64_t n) {
    struct vyre_given size = {.name = "N", .size = n};
    vyre_program *program = NULL;
    ck_assert_ok(vyre_parse(text, strlen(text), &size, n >= 0, &program, &error));
    ck_assert_uint_lt(rig->executable_count, RIG_MAX_HELD);
    return rig->executables[rig->executable_count++] = executable_create(program);
}

struct buffer *user_buffer(struct user *user, uint64_t size) {
    struct rig *rig = user->rig;
    ck_assert_uint_lt(rig->buffer_count, RIG_MAX_HELD);
    struct buffer **buffer = &rig->buffers[rig->buffer_count++];
    ck_assert_ok(buffer_allocate(user->stream, ++user->sent, size, buffer, &error));
    return *buffer;
}

static uint64_t submit(struct user *user, struct job_params job) {
    job.heard = user->heard;
    ck_assert_ok(stream_submit(user->stream, ++user->sent, &job, &error));
    return user->sent;
}

uint64_t user_submit(struct user *user, const struct task *tasks, size_t count) {
    return submit(user, (struct job_params){.tasks = tasks, .task_count = count});
}

uint64_t user_replay(struct user *user, struct recording *recording, const vyre_cell *slots,
                     size_t slot_count) {
    return submit(user, (struct job_params){
                            .recording = recording, .slots = slots, .slot_count = slot_count});
}

struct recording *user_record(struct user *user, const struct task *tasks, size_t count,
                              size_t slot_count) {
    struct recording *recording = NULL;
    ck_assert_ok(
        recording_create(user->stream, ++user->sent, tasks, count, slot_count, &recording, &error));
    return recording;
}

uint64_t user_run(struct user *user, struct executable *executable,
                  const struct binding *bindings) {
    size_t count = vyre_program_param_count(executable_program(executable));
    struct task run = {.executable = executable, .bindings = bindings, .binding_count = count};
    return user_submit(user, &run, 1);
}

uint64_t user_write(struct user *user, struct buffer *buffer, const void *data, size_t size) {
    struct task task = {.kind = TASK_WRITE, .to = {buffer}, .size = size, .data = data};
    return user_submit(user, &task, 1);
}

const struct outcome *user_wait(struct user *user, uint64_t tag) {
    rig_run_until(user->rig, user->finished >= tag);
    user->heard = VYRE_MAX(user->heard, tag);
    return &user->outcomes[tag];
}

const struct outcome *user_expect(struct user *user, uint64_t tag, vyre_status status) {
    const struct outcome *outcome = user_wait(user, tag);
    ck_assert_msg(outcome->status == status, "job %d gave %s, not %s: %s", (int)tag,
                  vyre_status_name(outcome->status), vyre_status_name(status), outcome->cause);
    return outcome;
}

const void *user_read(struct user *user, struct buffer *buffer, uint64_t offset, size_t size) {
    struct task task = {.kind = TASK_READ, .from = {buffer, offset}, .size = size};
    const struct outcome *outcome = user_expect(user, user_submit(user, &task, 1), VYRE_OK);
    ck_assert_uint_eq(outcome->size, size);
    return outcome->data;
}

uint32_t user_word(struct user *user, struct buffer *buffer, uint64_t index) {
    return *(const uint32_t *)user_read(user, buffer, 4 * index, 4);
}
