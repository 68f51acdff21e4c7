// Reaches each limit of docs/limits.md, and goes one past it.
#include "tests/daemon/raw.h"
#include "tests/limits/floods.h"
#include "tests/support/process.h"

#include <inttypes.h>
#include <vyre/ops.h>

// --- Programs

static vyre_status parse(const char *text, struct vyre_error *error) {
    vyre_program *program = NULL;
    vyre_status status = vyre_parse(text, strlen(text), NULL, 0, &program, error);
    vyre_program_destroy(program);
    return status;
}

START_TEST(a_text_may_reach_each_limit_and_not_pass_it) {
    for (const struct flood *flood = floods; flood < floods + flood_count; flood++) {
        struct vyre_string fine = flood_text(flood, flood->most);
        struct vyre_string past = flood_text(flood, flood->most + 1);
        struct vyre_error why = {0};
        ck_assert_msg(parse(fine.text, &why) == VYRE_OK, "%s: %s", flood->name, why.cause);
        ck_assert_msg(parse(past.text, &why) == VYRE_E_LIMIT && strstr(why.cause, flood->limit),
                      "%s: %s", flood->name, why.cause);
        vyre_string_free(&fine);
        vyre_string_free(&past);
    }
}
END_TEST

START_TEST(a_size_may_reach_each_limit_and_not_pass_it) {
    static const struct {
        const char *before, *after;
        int64_t most;
    } sizes[] = {
        {"tensor t(x: in u8[", "]) {}", 2147483647},
        {"kernel k() group(", ") {}", 1024},
        {"kernel k() groups(", ") group(1) {}", 2147483647},
        {"block b() groups(1) { let a = iota(", ") }", 65536},
        {"tensor t(q: in f32[1, 1, 1, ", "]) { let a = attention(q, q, q) }", 1024},
    };
    for (size_t i = 0; i < VYRE_LEN(sizes); i++) {
        char fine[128], past[128], limit[32];
        snprintf(limit, sizeof limit, "%" PRId64, sizes[i].most);
        snprintf(fine, sizeof fine, "%s%s%s", sizes[i].before, limit, sizes[i].after);
        snprintf(past, sizeof past, "%s%s + 1%s", sizes[i].before, limit, sizes[i].after);
        ck_assert_ok(parse(fine, &error));
        ck_assert_refused(parse(past, &error), VYRE_E_LIMIT, limit);
    }
}
END_TEST

// --- Requests. Each of these sends one of the given size, with a buffer as handle 1.

static void *repeated(void *item, size_t count) {
    void **items = malloc(count * sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = item;
    return items;
}

static void make_buffer(struct raw *raw, uint32_t handle, uint64_t size) {
    Vyre__CreateBuffer create = VYRE__CREATE_BUFFER__INIT;
    create.size = size;
    raw_send(raw, VYRE_REQUEST(CREATE_BUFFER, handle, .create_buffer = &create));
}

static void use_handle(struct raw *raw, uint32_t number) {
    make_buffer(raw, number, 4);
}

static void read_bytes(struct raw *raw, uint32_t size) {
    Vyre__Read read = VYRE__READ__INIT;
    read.size = size;
    raw_send(raw, VYRE_REQUEST(READ, 1, .read = &read));
}

static void submit_writes(struct raw *raw, uint32_t count, uint32_t size) {
    Vyre__Write write = VYRE__WRITE__INIT;
    write.to = 1;
    write.data = (ProtobufCBinaryData){size, calloc(size + 1, 1)};
    Vyre__Task task = VYRE__TASK__INIT;
    task.kind_case = VYRE__TASK__KIND_WRITE;
    task.write = &write;
    Vyre__Submit submit = VYRE__SUBMIT__INIT;
    submit.tasks = repeated(&task, submit.n_tasks = count);
    raw_send(raw, VYRE_REQUEST(SUBMIT, 0, .submit = &submit));
    free(submit.tasks);
    free(write.data.data);
}

static void submit_tasks(struct raw *raw, uint32_t count) {
    submit_writes(raw, count, 0);
}

static void write_bytes(struct raw *raw, uint32_t size) {
    submit_writes(raw, 1, size);
}

static void publish(struct raw *raw, const char *name, uint32_t count) {
    Vyre__Tensor *tensors = calloc(count, sizeof *tensors);
    char(*names)[12] = calloc(count, sizeof *names);
    Vyre__Publish message = VYRE__PUBLISH__INIT;
    message.name = (char *)name;
    message.tensors = repeated(NULL, message.n_tensors = count);
    for (uint32_t i = 0; i < count; i++) {
        vyre__tensor__init(message.tensors[i] = &tensors[i]);
        snprintf(tensors[i].name = names[i], sizeof *names, "%u", i);
        tensors[i].type = VYRE_U8;
        tensors[i].buffer = 1;
    }
    raw_send(raw, VYRE_REQUEST(PUBLISH, 0, .publish = &message));
    free(message.tensors);
    free(names);
    free(tensors);
}

static void publish_tensors(struct raw *raw, uint32_t count) {
    publish(raw, "many", count);
}

static void claim_names(struct raw *raw, uint32_t count) {
    char name[12];
    Vyre__Attach attach = VYRE__ATTACH__INIT;
    attach.name = name;
    attach.claim = true;
    for (uint32_t i = 0; i < count; i++) {
        snprintf(name, sizeof name, "%u", i);
        raw_send(raw, VYRE_REQUEST(ATTACH, 2 + i, .attach = &attach));
    }
}

static void publish_names(struct raw *raw, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        char name[12];
        snprintf(name, sizeof name, "%u", i);
        make_buffer(raw, 1, 1); // Refused the first time, since there is one.
        publish(raw, name, 1);
        if (i + 1 == count)
            return;
        ck_assert_ok(raw_outcome(raw, &error));
        raw_send(raw, VYRE_REQUEST(RELEASE, 1, .release = VYRE_EMPTY));
    }
}

static vyre_status ask(void (*send)(struct raw *, uint32_t), uint32_t size,
                       struct vyre_error *error) {
    struct raw raw;
    raw_greet(&raw);
    make_buffer(&raw, 1, 17 * MIB);
    send(&raw, size);
    uint64_t last = raw.last;
    raw_send(&raw, VYRE_REQUEST(SYNC, 0, .sync = VYRE_EMPTY)); // Or success might be silent.
    raw.last = last;
    vyre_status status = raw_outcome(&raw, error);
    vyre_channel_close(&raw.channel);
    await_status("connections", 1);
    return status;
}

START_TEST(a_request_may_reach_each_limit_and_not_pass_it) {
    static const struct {
        void (*send)(struct raw *raw, uint32_t size);
        uint32_t most;
    } requests[] = {{use_handle, 1048576},   {read_bytes, 65536},      {submit_tasks, 65536},
                    {write_bytes, 16777216}, {publish_tensors, 65536}, {claim_names, 4096}};
    start(NULL, NULL);
    for (size_t i = 0; i < VYRE_LEN(requests); i++) {
        char limit[12];
        snprintf(limit, sizeof limit, "%u", requests[i].most);
        ck_assert_refused(ask(requests[i].send, requests[i].most + 1, &error), VYRE_E_LIMIT, limit);
        ck_assert_ok(ask(requests[i].send, requests[i].most, &error));
    }
}
END_TEST

START_TEST(a_user_may_publish_so_many_names) {
    start(NULL, NULL);
    ck_assert_refused(ask(publish_names, 4097, &error), VYRE_E_LIMIT, "4096");
    ck_assert_ok(vyre_unpublish(client, "4095", &error));
}
END_TEST

START_TEST(what_is_far_too_large_takes_no_memory) {
    start("[daemon]\nmemory = 1TiB", NULL);
    assert_works(client);
    int64_t peak = process_memory(vyred.pid, "VmHWM:");
    ck_assert_status(ask(use_handle, UINT32_MAX, &error), VYRE_E_LIMIT);
    ck_assert_status(ask(read_bytes, UINT32_MAX, &error), VYRE_E_LIMIT);
    new_buffer(client, (uint64_t)test_status_number(client, "limits.buffer_bytes") + 1);
    ck_assert_refused(vyre_sync(client, VYRE_FOREVER, &error), VYRE_E_LIMIT, "device's limit");
    new_buffer(client, UINT64_C(2) << 40);
    ck_assert_status(vyre_sync(client, VYRE_FOREVER, &error), VYRE_E_QUOTA);
    // Two of ask()'s buffers, and as much again.
    ck_assert_int_lt(process_memory(vyred.pid, "VmHWM:") - peak, 68 * MIB);
}
END_TEST

START_TEST(many_large_answers_stay_within_the_quota) {
    enum { WAITERS = 1000 }; // Each is owed a list of about 1 MiB.
    start("[tenant default]\nmemory = 64MiB", NULL);
    struct raw raw;
    raw_greet(&raw);
    make_buffer(&raw, 1, 1);
    Vyre__Attach attach = VYRE__ATTACH__INIT;
    attach.name = (char *)"many";
    attach.claim = true;
    for (uint32_t i = 0; i <= WAITERS; i++)
        raw_send(&raw, VYRE_REQUEST(ATTACH, 2 + i, .attach = &attach));
    uint64_t last_waiter = raw.last;
    publish_tensors(&raw, 65536);
    raw.last = last_waiter;
    ck_assert_status(raw_outcome(&raw, &error), VYRE_E_QUOTA);
    assert_works(client);
    vyre_channel_close(&raw.channel);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        a_text_may_reach_each_limit_and_not_pass_it,
        a_size_may_reach_each_limit_and_not_pass_it,
        a_request_may_reach_each_limit_and_not_pass_it,
        a_user_may_publish_so_many_names,
        what_is_far_too_large_takes_no_memory,
        many_large_answers_stay_within_the_quota,
        NULL,
    };
    return fixture_suite("limits", tests);
}
