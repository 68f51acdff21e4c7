// Published buffers: sharing, permissions, replacing, and one uploader among many.
#include "tests/daemon/fixture.h"

// Publishes one tensor, "w", whose first word is `word`.
static vyre_status publish_word(vyre_client *owner, struct vyre_publish_params params,
                                uint32_t word, struct vyre_error *error) {
    struct vyre_tensor tensor = {
        .name = "w", .type = VYRE_U32, .shape = {1, {256}}, .buffer = new_buffer(owner, KIB)};
    set_word(tensor.buffer, 0, word);
    params.tensors = &tensor;
    params.tensor_count = 1;
    vyre_status status = vyre_publish(owner, &params, error);
    vyre_buffer_destroy(tensor.buffer);
    return status;
}
#define PUBLISH(owner, word, ...) \
    publish_word(owner, (struct vyre_publish_params){__VA_ARGS__}, word, &error)

static uint32_t first_word(const vyre_publication *publication) {
    const struct vyre_tensor *w;
    ck_assert_ok(vyre_publication_find(publication, "w", &w, &error));
    return word_at(w->buffer, w->offset / 4);
}

static void publish_a_model(vyre_client *own, int fd) {
    (void)fd;
    vyre_buffer *packed = new_buffer(own, 64), *alone = new_buffer(own, 0);
    set_word(packed, 4, 77);
    struct vyre_tensor tensors[] = {
        {.name = "bias", .type = VYRE_BF16, .shape = {2, {2, 4}}, .buffer = packed},
        {.name = "empty", .type = VYRE_F32, .shape = {1, {0}}, .buffer = alone},
        {.name = "w", .type = VYRE_U32, .buffer = packed, .offset = 16},
    };
    struct vyre_publish_params params = {.name = "modèle", .tensors = tensors, .tensor_count = 3};
    ck_assert_ok(vyre_publish(own, &params, &error));
}

START_TEST(a_publication_outlives_its_publisher_and_then_its_name) {
    start(NULL, NULL);
    join_child(spawn(publish_a_model, 0));
    await_status("connections", 1);
    vyre_publication *model;
    ck_assert_ok(vyre_attach(client, "modèle", &model, &error));
    ck_assert_uint_eq(vyre_publication_count(model), 3);
    const struct vyre_tensor *tensor = vyre_publication_tensor(model, 0);
    ck_assert(strcmp(tensor->name, "bias") == 0 && tensor->type == VYRE_BF16);
    ck_assert(vyre_shape_equal(&tensor->shape, VYRE_SHAPE(2, 4)));
    ck_assert_ptr_null(vyre_publication_tensor(model, 3));
    ck_assert_status(vyre_publication_find(model, "nope", &tensor, &error), VYRE_E_NOT_FOUND);

    char *json;
    ck_assert_ok(vyre_list_published(client, &json, &error));
    ck_assert_msg(strstr(json, "\"mode\":\"0600\",\"bytes\":64,\"tensors\":3,\"attached\":1"), "%s",
                  json);
    free(json);

    ck_assert_ok(vyre_unpublish(client, "modèle", &error));
    ck_assert_status(vyre_unpublish(client, "modèle", &error), VYRE_E_NOT_FOUND);
    ck_assert_uint_eq(first_word(model), 77);
    ck_assert_int_eq(test_status_number(client, "memory.buffer_bytes"), 64);
    ck_assert_int_gt(test_status_number(client, "tenants.0.memory_bytes"), 64);
    vyre_publication_close(model);
    await_status("tenants.0.memory_bytes", 0);
    ck_assert_status(vyre_attach(client, "modèle", &model, &error), VYRE_E_NOT_FOUND);
}
END_TEST

START_TEST(nobody_can_write_it_not_even_an_old_recording) {
    start(NULL, NULL);
    vyre_module *bump = load(client, BUMP);
    struct vyre_tensor tensor = {.name = "w", .type = VYRE_U32, .buffer = new_buffer(client, 4)};
    struct vyre_arg args[] = {vyre_arg_buffer(tensor.buffer, 0), {0}};
    vyre_recording *recording;
    ck_assert_ok(vyre_record(client,
                             &(struct vyre_task){.module = bump, .args = args, .arg_count = 2}, 1,
                             &recording, &error));
    ck_assert_ok(vyre_replay(recording, NULL, 0, NULL, NULL, &error));
    struct vyre_publish_params params = {.name = "m", .tensors = &tensor, .tensor_count = 1};
    ck_assert_ok(vyre_publish(client, &params, &error));
    vyre_publication *attached;
    ck_assert_ok(vyre_attach(client, "m", &attached, &error));
    vyre_buffer *theirs = vyre_publication_tensor(attached, 0)->buffer;

    vyre_job jobs[3] = {run_on(bump, tensor.buffer), run_on(bump, theirs)};
    ck_assert_ok(vyre_replay(recording, NULL, 0, NULL, &jobs[2], &error));
    for (size_t i = 0; i < VYRE_LEN(jobs); i++)
        ck_assert_refused(vyre_wait(client, jobs[i], VYRE_FOREVER, &error), VYRE_E_PERMISSION,
                          "read-only");
    set_word(theirs, 0, 9);
    ck_assert_status(vyre_sync(client, VYRE_FOREVER, &error), VYRE_E_PERMISSION);
    struct vyre_token token;
    ck_assert_status(vyre_handoff_offer(theirs, 0, &token, &error), VYRE_E_PERMISSION);

    vyre_buffer *y = new_buffer(client, 4);
    struct vyre_arg reading[] = {vyre_arg_buffer(theirs, 0), vyre_arg_buffer(y, 0)};
    vyre_module *twice = load(client, "kernel k(x: in u32[1], y: out u32[1]) { y[0] = 2 * x[0] }");
    ck_assert_ok(vyre_run(twice, reading, 2, NULL, &error));
    ck_assert_uint_eq(word_at(y, 0), 2);
}
END_TEST

START_TEST(replacing_leaves_the_old_one_to_those_who_have_it) {
    start(NULL, NULL);
    vyre_publication *old, *new;
    ck_assert_ok(PUBLISH(client, 1, .name = "m"));
    ck_assert_ok(vyre_attach(client, "m", &old, &error));
    ck_assert_status(PUBLISH(client, 2, .name = "m"), VYRE_E_EXISTS);
    ck_assert_ok(PUBLISH(client, 3, .name = "m", .replace = true));
    ck_assert_ok(vyre_attach(client, "m", &new, &error));
    ck_assert_uint_eq(first_word(old), 1);
    ck_assert_uint_eq(first_word(new), 3);
    vyre_publication_close(old);
    await_status("memory.buffer_bytes", KIB);
}
END_TEST

START_TEST(a_faulty_set_publishes_nothing) {
    start(NULL, NULL);
    const char *const names[] = {"", "a/b", "a\nb", "\xff", "x:y:z"};
    for (size_t i = 0; i < VYRE_LEN(names); i++)
        ck_assert_status(PUBLISH(client, 1, .name = names[i]), VYRE_E_ARGUMENT);
    ck_assert_status(PUBLISH(client, 1, .name = "somebody:m"), VYRE_E_PERMISSION);
    ck_assert_status(PUBLISH(client, 1, .name = "m", .mode = 644), VYRE_E_ARGUMENT);

    vyre_buffer *x = new_buffer(client, 16), *unfilled = new_buffer(client, 4);
    struct vyre_task too_long = {.kind = VYRE_TASK_FILL, .to = unfilled, .size = 8};
    ck_assert_ok(vyre_submit(client, &too_long, 1, NULL, NULL, &error));
    const struct {
        struct vyre_tensor tensor;
        vyre_status expected;
    } cases[] = {
        {{.name = "a", .type = VYRE_U8, .buffer = x}, VYRE_E_EXISTS},
        {{.name = "b", .type = 99, .buffer = x}, VYRE_E_TYPE},
        {{.name = "b", .type = VYRE_U8, .shape = {1, {-1}}, .buffer = x}, VYRE_E_SHAPE},
        {{.name = "b", .type = VYRE_U8, .shape = {1, {17}}, .buffer = x}, VYRE_E_ARGUMENT},
        {{.name = "b", .type = VYRE_F32, .buffer = x, .offset = 2}, VYRE_E_ARGUMENT},
        {{.name = "b", .type = VYRE_U8, .buffer = new_shared_buffer(client, 4)}, VYRE_E_ARGUMENT},
        {{.name = "b", .type = VYRE_U8, .buffer = unfilled}, VYRE_E_DEPENDENCY},
    };
    for (size_t i = 0; i < VYRE_LEN(cases); i++) {
        struct vyre_tensor both[] = {{.name = "a", .type = VYRE_U8, .buffer = x}, cases[i].tensor};
        struct vyre_publish_params params = {.name = "m", .tensors = both, .tensor_count = 2};
        ck_assert_status(vyre_publish(client, &params, &error), cases[i].expected);
    }
    vyre_publication *none;
    ck_assert_status(vyre_attach(client, "m", &none, &error), VYRE_E_NOT_FOUND);
    set_word(x, 0, 5); // The failed publish has not left the buffer read-only.
    ck_assert_uint_eq(word_at(x, 0), 5);
}
END_TEST

START_TEST(others_attach_by_owner_group_and_mode) {
    start(NULL, NULL);
    vyre_client *alice = connect_as(ALICE), *bob = connect_as(BOB), *other = connect_as(OUTSIDER);
    ck_assert_ok(PUBLISH(alice, 1, .name = "private"));
    ck_assert_ok(PUBLISH(alice, 2, .name = "team", .mode = 0640, .group = STAFF));
    ck_assert_ok(PUBLISH(alice, 3, .name = "public", .mode = 0644));
    ck_assert_ok(PUBLISH(bob, 4, .name = "public"));
    ck_assert_status(PUBLISH(other, 5, .name = "x", .group = STAFF), VYRE_E_PERMISSION);
    const struct {
        vyre_client *who;
        const char *name;
        uint32_t word; // 0 if it is forbidden.
    } cases[] = {
        {alice, "private", 1},  {alice, "61001:private", 1}, {bob, "61001:private", 0},
        {bob, "61001:team", 2}, {other, "61001:team", 0},    {other, "61001:public", 3},
        {bob, "public", 4},     {alice, "61002:public", 0},  {client, "61001:private", 1},
    };
    for (size_t i = 0; i < VYRE_LEN(cases); i++) {
        vyre_publication *attached;
        ck_assert_status(vyre_attach(cases[i].who, cases[i].name, &attached, &error),
                         cases[i].word ? VYRE_OK : VYRE_E_PERMISSION);
        ck_assert(!attached || first_word(attached) == cases[i].word);
    }
    char *json;
    ck_assert_ok(vyre_list_published(other, &json, &error));
    ck_assert(strstr(json, "public") && !strstr(json, "team") && !strstr(json, "61002"));
    free(json);
    ck_assert_int_eq(test_status_number(other, "tenants.0.device_bytes"), 0);
    ck_assert_status(vyre_unpublish(bob, "61001:team", &error), VYRE_E_PERMISSION);
    ck_assert_ok(vyre_unpublish(client, "61001:team", &error));
    vyre_disconnect(alice);
    vyre_disconnect(bob);
    vyre_disconnect(other);
}
END_TEST

static void attach_or_upload(vyre_client *own, int fd) {
    await_ready(fd);
    vyre_publication *weights;
    ck_assert_ok(vyre_attach_or_claim(own, "weights", VYRE_FOREVER, &weights, &error));
    bool uploaded = !weights;
    if (uploaded) {
        usleep(20 * 1000);
        ck_assert_ok(PUBLISH(own, 123, .name = "weights"));
        ck_assert_ok(vyre_attach(own, "weights", &weights, &error));
    }
    ck_assert_uint_eq(first_word(weights), 123);
    send_all(fd, &uploaded, sizeof uploaded);
}

static void claim_and_hang(vyre_client *own, int fd) {
    vyre_publication *weights;
    ck_assert_ok(vyre_attach_or_claim(own, "weights", 0, &weights, &error));
    ck_assert_ptr_null(weights);
    signal_ready(fd);
    pause();
}

START_TEST(of_eight_workers_one_uploads_even_after_a_claimant_dies) {
    start(NULL, NULL);
    struct child doomed = spawn(claim_and_hang, 0), workers[8];
    await_ready(doomed.fd);
    vyre_publication *weights;
    ck_assert_status(vyre_attach_or_claim(client, "weights", 5, &weights, &error), VYRE_E_TIMEOUT);
    for (size_t i = 0; i < 8; i++)
        workers[i] = spawn(attach_or_upload, 0);
    await_status("connections", 10);
    for (size_t i = 0; i < 8; i++)
        signal_ready(workers[i].fd);
    kill_child(doomed);

    int uploads = 0;
    for (size_t i = 0; i < 8; i++) {
        bool uploaded;
        receive_all(workers[i].fd, &uploaded, sizeof uploaded);
        uploads += uploaded;
        join_child(workers[i]);
    }
    ck_assert_int_eq(uploads, 1);
    await_status("memory.buffer_bytes", KIB);
}
END_TEST

START_TEST(a_claim_can_be_given_up) {
    start(NULL, NULL);
    vyre_publication *none;
    for (int i = 0; i < 2; i++) {
        ck_assert_ok(vyre_attach_or_claim(client, "m", 0, &none, &error));
        ck_assert_ptr_null(none);
        ck_assert_ok(vyre_unclaim(client, "m", &error));
    }
    ck_assert_status(vyre_unclaim(client, "m", &error), VYRE_E_NOT_FOUND);
    ck_assert_status(vyre_attach_or_claim(client, "somebody:m", 0, &none, &error),
                     VYRE_E_NOT_FOUND);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        a_publication_outlives_its_publisher_and_then_its_name,
        nobody_can_write_it_not_even_an_old_recording,
        replacing_leaves_the_old_one_to_those_who_have_it,
        a_faulty_set_publishes_nothing,
        of_eight_workers_one_uploads_even_after_a_claimant_dies,
        a_claim_can_be_given_up,
        NULL,
    };
    const TTest *root_tests[] = {others_attach_by_owner_group_and_mode, NULL};
    return with_root_tests(fixture_suite("publishing", tests), root_tests);
}
