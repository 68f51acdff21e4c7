// Requests that the library would never send get an error, and the daemon keeps serving.
#include "proto/program.h"
#include "tests/daemon/raw.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <vyre/builder.h>

#define SYNC VYRE_REQUEST(SYNC, 0, .sync = VYRE_EMPTY)

static void assert_still_served(struct raw *raw) {
    ck_assert_ok(raw_ask(raw, SYNC, &error));
    vyre_channel_close(&raw->channel);
    await_status("connections", 1);
}

START_TEST(a_bad_greeting_ends_the_connection) {
    start(NULL, NULL);
    struct raw raw;
    raw_open(&raw);
    Vyre__Hello hello = VYRE__HELLO__INIT;
    hello.least_version = hello.most_version = 99;
    ck_assert_refused(raw_ask(&raw, VYRE_REQUEST(HELLO, 0, .hello = &hello), &error),
                      VYRE_E_PROTOCOL, "versions 99 to 99");
    raw_await_end(&raw);

    raw_open(&raw);
    ck_assert_refused(raw_ask(&raw, SYNC, &error), VYRE_E_PROTOCOL, "hello");
    raw_await_end(&raw);

    raw_open(&raw);
    raw_send_bytes(&raw, "GET / HTTP/1.1\r\n\r\n", 18);
    ck_assert_refused(raw_outcome(&raw, &error), VYRE_E_PROTOCOL, "over the limit");
    raw_await_end(&raw);

    raw_greet(&raw);
    raw_send_bytes(&raw, "\xff\xff\xff\xff", 4);
    ck_assert_refused(raw_outcome(&raw, &error), VYRE_E_PROTOCOL, "over the limit of 67108864");
    raw_await_end(&raw);
    await_status("connections", 1);
}
END_TEST

START_TEST(a_malformed_or_unknown_request_fails_alone) {
    start(NULL, NULL);
    struct raw raw;
    raw_greet(&raw);
    raw_send_bytes(&raw, "\x03\0\0\0\x22\x7f\x01", 7); // A Submit that is cut short.
    raw.last++;
    ck_assert_refused(raw_outcome(&raw, &error), VYRE_E_PROTOCOL, "malformed");
    raw_send_bytes(&raw, "\x03\0\0\0\xa2\x06\0", 7); // Field 100, from some later version.
    raw.last++;
    ck_assert_refused(raw_outcome(&raw, &error), VYRE_E_UNSUPPORTED, "Request.kind");
    ck_assert_refused(raw_ask(&raw, VYRE_REQUEST(SET_PRIORITY, 0, .set_priority = 9), &error),
                      VYRE_E_ARGUMENT, "set_priority");
    assert_still_served(&raw);
}
END_TEST

START_TEST(handles_resolve_only_where_they_were_made) {
    start(NULL, NULL);
    set_word(new_buffer(client, 4), 0, 1); // The library's first handle is 1.
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    struct raw raw;
    raw_greet(&raw);
    Vyre__Read read = VYRE__READ__INIT;
    Vyre__CreateBuffer create = VYRE__CREATE_BUFFER__INIT;
    read.size = create.size = 4;
    const uint32_t handles[] = {0, 1, 1000, UINT32_MAX};
    for (size_t i = 0; i < VYRE_LEN(handles); i++)
        ck_assert_status(raw_ask(&raw, VYRE_REQUEST(READ, handles[i], .read = &read), &error),
                         VYRE_E_NOT_FOUND);
    ck_assert_status(
        raw_ask(&raw, VYRE_REQUEST(CREATE_BUFFER, UINT32_MAX, .create_buffer = &create), &error),
        VYRE_E_LIMIT);
    Vyre__Request *make = VYRE_REQUEST(CREATE_BUFFER, 7, .create_buffer = &create);
    raw_send(&raw, make);
    ck_assert_status(raw_ask(&raw, make, &error), VYRE_E_EXISTS);
    ck_assert_refused(raw_ask(&raw, VYRE_REQUEST(EXPLAIN, 7, .explain = VYRE_EMPTY), &error),
                      VYRE_E_NOT_FOUND, "no module");
    ck_assert_ok(raw_ask(&raw, VYRE_REQUEST(READ, 7, .read = &read), &error));
    read.offset = UINT64_MAX - 1;
    ck_assert_status(raw_ask(&raw, VYRE_REQUEST(READ, 7, .read = &read), &error), VYRE_E_ARGUMENT);
    read.size = UINT32_MAX;
    ck_assert_status(raw_ask(&raw, VYRE_REQUEST(READ, 7, .read = &read), &error), VYRE_E_LIMIT);
    assert_still_served(&raw);
}
END_TEST

// y = add_at(x[8, 4], index[3], update[3, 4]), as a message to be damaged.
static Vyre__Program *scatter_message(void) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "scatter");
    vyre_value update = vyre_param_buffer(b, "update", VYRE_IN, VYRE_F32, VYRE_SHAPE(3, 4));
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_F32, VYRE_SHAPE(8, 4));
    vyre_value index = vyre_param_buffer(b, "index", VYRE_IN, VYRE_I32, VYRE_SHAPE(3));
    vyre_output(b, "y", vyre_add_at(b, x, index, update, 0));
    vyre_program *program;
    ProtobufCBinaryData bytes;
    ck_assert_ok(vyre_builder_finish(b, &program, &error));
    ck_assert_ok(vyre_program_encode(program, &bytes, &error));
    Vyre__Program *message = vyre__program__unpack(NULL, bytes.len, bytes.data);
    vyre_program_destroy(program);
    free(bytes.data);
    return message;
}

// Loads the program, and returns the error of a job that would run it. Frees the message.
static vyre_status run_message(struct raw *raw, Vyre__Program *message, struct vyre_error *error) {
    ProtobufCBinaryData bytes;
    ck_assert(vyre_pack(&message->base, &bytes));
    raw_send(raw, VYRE_REQUEST(RELEASE, 1, .release = VYRE_EMPTY));
    raw_send(raw, VYRE_REQUEST(LOAD, 1, .load = bytes));
    free(bytes.data);
    vyre__program__free_unpacked(message, NULL);

    Vyre__Run run = VYRE__RUN__INIT;
    run.module = 1;
    Vyre__Task task = VYRE__TASK__INIT;
    task.kind_case = VYRE__TASK__KIND_RUN;
    task.run = &run;
    raw_submit(raw, &task);
    return raw_outcome(raw, error);
}

START_TEST(an_invalid_program_is_refused_before_it_runs) {
    start(NULL, NULL);
    struct raw raw;
    raw_greet(&raw);
    Vyre__Program *message = scatter_message();
    message->bodies[0]->types[1] = 77;
    ck_assert_refused(run_message(&raw, message, &error), VYRE_E_PROTOCOL, "Body.types[1] is 77");
    message = scatter_message();
    message->bodies[0]->ops[3] = 250;
    ck_assert_refused(run_message(&raw, message, &error), VYRE_E_PROTOCOL, "Body.ops[3] is 250");
    message = scatter_message();
    message->bodies[0]->attributes[2] = 4000; // The update's rows are now wider than those of x.
    ck_assert_refused(run_message(&raw, message, &error), VYRE_E_SHAPE, "4000");
    ck_assert_int_eq(test_status_number(client, "jobs.launches"), 0);
    assert_still_served(&raw);
}
END_TEST

START_TEST(a_shared_buffer_needs_a_valid_memfd) {
    start(NULL, NULL);
    size_t files = daemon_open_files();
    struct raw raw;
    raw_greet(&raw);
    Vyre__CreateBuffer create = VYRE__CREATE_BUFFER__INIT;
    create.size = 65536;
    create.shared = true;
    int unsealed = memfd_create("unsealed", 0), small = memfd_create("small", MFD_ALLOW_SEALING);
    ck_assert(ftruncate(unsealed, 65536) == 0 && ftruncate(small, 4096) == 0);
    ck_assert_int_eq(fcntl(small, F_ADD_SEALS, F_SEAL_SHRINK), 0);
    const int fds[] = {-1, unsealed, small, open("/dev/null", O_RDWR)};
    for (uint32_t i = 0; i < VYRE_LEN(fds); i++) {
        raw.channel.outgoing_fd = fds[i];
        ck_assert_refused(
            raw_ask(&raw, VYRE_REQUEST(CREATE_BUFFER, i + 1, .create_buffer = &create), &error),
            i ? VYRE_E_ARGUMENT : VYRE_E_PROTOCOL, "");
    }

    // Descriptors that no request uses end the connection, and are closed.
    for (int i = 0; i <= VYRE_MAX_WAITING_FDS; i++) {
        raw.channel.outgoing_fd = open("/dev/null", O_RDONLY);
        raw_send(&raw, SYNC);
    }
    raw_await_end(&raw);
    while (daemon_open_files() > files)
        usleep(1000);
}
END_TEST

START_TEST(random_requests_harm_nobody) {
    start("[tenant default]\nmemory = 64MiB", NULL);
    struct raw raw;
    raw_greet(&raw);
    uint32_t seed = 1;
    for (int i = 0; i < 5000; i++) {
        // A handle, a kind, and a body that often parses: small fields with small values.
        uint8_t frame[32] = {0}, draw[16];
        for (size_t j = 0; j < sizeof draw; j++)
            draw[j] = (uint8_t)((seed = seed * 1664525 + 1013904223) >> 24);
        unsigned kind = 4 + draw[0] % 21, fields = draw[1] % 4;
        uint8_t head[] = {8, draw[2] % 6, (uint8_t)(kind << 3 | 2) | 0x80, kind >> 4, 2 * fields};
        memcpy(frame + 4, head, sizeof head);
        for (unsigned j = 0; j < fields; j++) {
            frame[9 + 2 * j] = (uint8_t)((1 + draw[3 + j] % 4) << 3);
            frame[10 + 2 * j] = draw[8 + j] % 5;
        }
        frame[0] = (uint8_t)(sizeof head + 2 * fields);
        raw_send_bytes(&raw, frame, 4 + frame[0]);
        if (++raw.last % 100 == 0)
            ck_assert_ok(raw_ask(&raw, SYNC, &error));
    }
    assert_still_served(&raw);
    assert_works(client);
}
END_TEST

START_TEST(a_clients_name_stays_text) {
    start(NULL, NULL);
    vyre_client *odd;
    struct vyre_connect_params params = {.socket = vyred.socket, .name = "a\"}\n\x1b[2J\xff"};
    ck_assert_ok(vyre_connect(&params, &odd, &error));
    char *json;
    ck_assert_ok(vyre_daemon_status(client, &json, &error));
    ck_assert_ptr_nonnull(strstr(json, "\"name\":\"a\\\"}??[2J?\""));
    ck_assert_int_eq(test_status_number(client, "clients.1.pid"), getpid());
    free(json);
    vyre_disconnect(odd);
}
END_TEST

START_TEST(a_name_is_printable_utf8_or_is_refused) {
    start(NULL, NULL);
    static const char *const good[] = {"~", "\u00a0\u07ff", "\u0800\ud7ff\ue000", "\U0010ffff"};
    static const char *const bad[] = {"\x1f",
                                      "\x7f",
                                      "\x80",
                                      "\xc2\x9f",
                                      "\xc1\xbf",
                                      "\xe2\x82",
                                      "\xe0\x9f\xbf",
                                      "\xed\xa0\x80",
                                      "\xf0\x8f\xbf\xbf",
                                      "\xf4\x90\x80\x80",
                                      "\xf8\x90\x80\x80"};
    for (size_t i = 0; i < VYRE_LEN(good); i++)
        ck_assert_status(vyre_unpublish(client, good[i], &error), VYRE_E_NOT_FOUND);
    for (size_t i = 0; i < VYRE_LEN(bad); i++)
        ck_assert_status(vyre_unpublish(client, bad[i], &error), VYRE_E_ARGUMENT);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        a_bad_greeting_ends_the_connection,
        a_malformed_or_unknown_request_fails_alone,
        handles_resolve_only_where_they_were_made,
        an_invalid_program_is_refused_before_it_runs,
        a_shared_buffer_needs_a_valid_memfd,
        random_requests_harm_nobody,
        a_clients_name_stays_text,
        a_name_is_printable_utf8_or_is_refused,
        NULL,
    };
    return fixture_suite("protocol", tests);
}
