// Publications that expire: what keeps them, and what is left when they go.
#include "tests/daemon/fixture.h"

enum { SHORT_MS = 20, HOUR_MS = 3600 * 1000 };

// Publishes `buffer` as the one tensor.
static vyre_status publish(vyre_client *owner, vyre_buffer *buffer,
                           struct vyre_publish_params params, struct vyre_error *error) {
    struct vyre_tensor tensor = {.name = "w", .type = VYRE_U32, .buffer = buffer};
    params.tensors = &tensor;
    params.tensor_count = 1;
    return vyre_publish(owner, &params, error);
}
#define PUBLISH(owner, buffer, ...) \
    publish(owner, buffer, (struct vyre_publish_params){__VA_ARGS__}, &error)

// Listing attaches nothing, so it does not restart any time.
static bool is_listed(const char *words) {
    char *json;
    ck_assert_ok(vyre_list_published(client, &json, &error));
    bool found = strstr(json, words);
    free(json);
    return found;
}

// Check's time-out bounds the wait.
static void await_gone(const char *words) {
    while (is_listed(words))
        usleep(2000);
}

// Returns once any running time of SHORT_MS would have ended, by the daemon's own clock.
static void outwait(void) {
    struct vyre_publish_params params = {.name = "marker", .expire_after_ms = 2 * SHORT_MS};
    ck_assert_ok(vyre_publish(client, &params, &error));
    await_gone("marker");
}

static void publish_and_stay(vyre_client *own, int fd) {
    ck_assert_ok(PUBLISH(own, new_buffer(own, KIB), .name = "model", .expire_after_ms = SHORT_MS));
    signal_ready(fd);
    pause();
}

static void attach_and_stay(vyre_client *own, int fd) {
    vyre_publication *model;
    ck_assert_ok(vyre_attach(own, "model", &model, &error));
    signal_ready(fd);
    pause();
}

START_TEST(it_goes_after_its_publisher_and_its_last_attacher) {
    start(NULL, NULL);
    struct child publisher = spawn(publish_and_stay, 0);
    await_ready(publisher.fd);
    outwait();
    ck_assert(is_listed("\"expire_after_ns\":20000000,\"expires_in_ns\":null"));

    struct child attacher = spawn(attach_and_stay, 0);
    await_ready(attacher.fd);
    vyre_publication *model;
    ck_assert_ok(vyre_attach(client, "model", &model, &error));
    kill_child(publisher);
    vyre_publication_close(model);
    await_status("connections", 2);
    outwait();
    ck_assert(is_listed("model"));

    kill_child(attacher);
    await_status("tenants.0.memory_bytes", 0);
    ck_assert_status(vyre_attach(client, "model", &model, &error), VYRE_E_NOT_FOUND);
    ck_assert_ok(vyre_attach_or_claim(client, "model", 0, &model, &error));
    ck_assert_ptr_null(model);
}
END_TEST

static int64_t remaining_ms(void) {
    char *json;
    ck_assert_ok(vyre_list_published(client, &json, &error));
    const char *field = strstr(json, "expires_in_ns");
    ck_assert_ptr_nonnull(field);
    int64_t ns = strtoll(strchr(field, ':') + 1, NULL, 10);
    free(json);
    return ns / 1000000;
}

// The daemon stops with the timer running.
START_TEST(the_time_starts_again_at_the_last_detach) {
    start(NULL, NULL);
    struct vyre_publish_params params = {.name = "model", .expire_after_ms = HOUR_MS};
    ck_assert_ok(vyre_publish(client, &params, &error));
    // Without a restart, what is left would only fall.
    for (int64_t before = HOUR_MS; remaining_ms() <= before;) {
        outwait();
        before = remaining_ms();
        ck_assert(before > 0 && before < HOUR_MS);
        vyre_publication *model;
        ck_assert_ok(vyre_attach(client, "model", &model, &error));
        ck_assert(is_listed("\"expires_in_ns\":null"));
        vyre_publication_close(model);
    }
}
END_TEST

START_TEST(any_buffer_of_the_publisher_keeps_all_that_it_is_in) {
    start(NULL, NULL);
    vyre_buffer *a = new_buffer(client, KIB), *b = new_buffer(client, KIB);
    struct vyre_tensor both[] = {{.name = "a", .type = VYRE_U8, .buffer = a},
                                 {.name = "b", .type = VYRE_U8, .buffer = b}};
    struct vyre_publish_params params = {
        .name = "both", .tensors = both, .tensor_count = 2, .expire_after_ms = SHORT_MS};
    ck_assert_ok(vyre_publish(client, &params, &error));
    ck_assert_ok(PUBLISH(client, a, .name = "first", .expire_after_ms = SHORT_MS));
    ck_assert_ok(PUBLISH(client, b, .name = "second", .expire_after_ms = SHORT_MS));
    vyre_buffer_destroy(a);
    await_gone("first");
    outwait();
    ck_assert(is_listed("both") && is_listed("second"));
    vyre_buffer_destroy(b);
    await_status("tenants.0.memory_bytes", 0);
}
END_TEST

START_TEST(the_time_does_not_pass_to_another_publication_of_the_name) {
    start(NULL, NULL);
    vyre_buffer *old = new_buffer(client, KIB), *new = new_buffer(client, KIB);
    vyre_publication *attached;
    ck_assert_ok(PUBLISH(client, old, .name = "model", .expire_after_ms = SHORT_MS));
    ck_assert_ok(vyre_unpublish(client, "model", &error));
    ck_assert_ok(PUBLISH(client, old, .name = "model", .expire_after_ms = SHORT_MS));
    ck_assert_ok(vyre_attach(client, "model", &attached, &error));
    ck_assert_ok(PUBLISH(client, new, .name = "model", .replace = true));
    ck_assert_status(PUBLISH(client, new, .name = "model", .expire_after_ms = 1), VYRE_E_EXISTS);
    vyre_publication_close(attached);
    vyre_buffer_destroy(old);
    vyre_buffer_destroy(new);
    outwait();
    ck_assert(is_listed("\"expire_after_ns\":null,\"expires_in_ns\":null"));
    await_status("memory.buffer_bytes", KIB);
}
END_TEST

static void publish_version(const char *version, vyre_publication **attached) {
    vyre_buffer *buffer = new_buffer(client, KIB);
    ck_assert_ok(PUBLISH(client, buffer, .name = "model", .version = version, .replace = true,
                         .expire_after_ms = SHORT_MS));
    if (attached)
        ck_assert_ok(vyre_attach(client, "model", attached, &error));
    vyre_buffer_destroy(buffer);
}

START_TEST(versions_expire_one_by_one) {
    start(NULL, NULL);
    vyre_publication *old, *again;
    publish_version("1", &old);
    publish_version("2", NULL);
    await_gone("model");
    await_status("memory.buffer_bytes", KIB);

    // Attaching the replaced version makes it current again, with its own time.
    ck_assert_ok(vyre_attach_version(client, "model", "1", 0, &again, &error));
    ck_assert_ptr_nonnull(again);
    ck_assert(is_listed("model"));
    vyre_publication_close(old);
    vyre_publication_close(again);
    await_status("tenants.0.memory_bytes", 0);
}
END_TEST

START_TEST(a_claim_keeps_the_version_that_it_was_for) {
    start(NULL, NULL);
    vyre_publication *none;
    ck_assert_ok(vyre_attach_version(client, "model", "1", 0, &none, &error));
    publish_version("1", NULL);
    outwait();
    ck_assert(is_listed("model"));
    ck_assert_ok(vyre_unclaim(client, "model", &error));
    await_status("tenants.0.memory_bytes", 0);
}
END_TEST

static void wait_and_stay(vyre_client *own, int fd) {
    vyre_publication *model;
    ck_assert_ok(vyre_attach_or_claim(own, "model", VYRE_FOREVER, &model, &error));
    ck_assert_ptr_nonnull(model);
    signal_ready(fd);
    pause();
}

START_TEST(one_who_waited_for_it_keeps_it) {
    start(NULL, NULL);
    vyre_publication *none;
    ck_assert_ok(vyre_attach_or_claim(client, "model", 0, &none, &error));
    struct child waiter = spawn(wait_and_stay, 0);
    await_status("connections", 2);
    outwait(); // It is most likely waiting by now. If not, the buffer keeps the name for it.
    vyre_buffer *buffer = new_buffer(client, KIB);
    ck_assert_ok(PUBLISH(client, buffer, .name = "model", .expire_after_ms = SHORT_MS));
    await_ready(waiter.fd);
    vyre_buffer_destroy(buffer);
    outwait();
    ck_assert(is_listed("model"));
    kill_child(waiter);
    await_status("tenants.0.memory_bytes", 0);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        it_goes_after_its_publisher_and_its_last_attacher,
        the_time_starts_again_at_the_last_detach,
        any_buffer_of_the_publisher_keeps_all_that_it_is_in,
        the_time_does_not_pass_to_another_publication_of_the_name,
        versions_expire_one_by_one,
        a_claim_keeps_the_version_that_it_was_for,
        one_who_waited_for_it_keeps_it,
        NULL,
    };
    return fixture_suite("expiry", tests);
}
