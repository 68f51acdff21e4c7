// A client that dies, stalls or stops reading affects only itself.
#include "tests/daemon/raw.h"

#include <poll.h>

static void hold_everything(vyre_client *own, int fd) {
    vyre_buffer *x = new_buffer(own, 8 * MIB);
    new_shared_buffer(own, MIB);
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), {0}};
    struct vyre_task task = {.module = load(own, LONG_JOB), .args = args, .arg_count = 2};
    vyre_recording *recording;
    vyre_publication *claimed;
    struct vyre_token token;
    ck_assert_ok(vyre_record(own, &task, 1, &recording, &error));
    ck_assert_ok(vyre_attach_or_claim(own, "claimed", VYRE_FOREVER, &claimed, &error));
    ck_assert_ok(vyre_handoff_offer(x, 0, &token, &error));
    ck_assert_ok(vyre_sync(own, VYRE_FOREVER, &error));
    for (int i = 0; i < 10; i++)
        ck_assert_ok(vyre_replay(recording, NULL, 0, NULL, NULL, &error));
    ck_assert_ok(vyre_handoff_pass(x, &error));
    signal_ready(fd);
    await_ready(fd);
}

static void await_nothing_held(void) {
    await_status("connections", 1);
    await_status("jobs.queued", 0);
    await_status("memory.buffer_bytes", 0);
    await_status("tenants.0.memory_bytes", 0);
    while (daemon_mappings_of("memfd:vyre"))
        usleep(1000);
}

START_TEST(everything_comes_back_after_an_exit_or_a_kill) {
    start(NULL, NULL);
    size_t files = 0;
    for (int round = 0; round < 3; round++) {
        struct child child = spawn(hold_everything, 0);
        await_ready(child.fd);
        await_device_time("jobs.device_ns");
        ck_assert_int_eq(test_status_number(client, "memory.buffer_bytes"), 9 * MIB);
        ck_assert_uint_gt(daemon_mappings_of("memfd:vyre"), 0);
        if (round % 2) {
            signal_ready(child.fd);
            join_child(child);
        } else {
            kill_child(child);
        }
        await_nothing_held();
        // The first round starts the compiler, which has files of its own.
        files = round ? files : daemon_open_files();
        while (daemon_open_files() > files)
            usleep(1000);
    }
}
END_TEST

static void leave_a_child_with_the_socket(vyre_client *own, int fd) {
    new_buffer(own, MIB);
    ck_assert_ok(vyre_sync(own, VYRE_FOREVER, &error));
    char byte;
    if (fork() == 0)
        _exit(read(fd, &byte, 1) < 0); // Keeps the socket open until the test is over.
}

START_TEST(a_connection_ends_with_its_process_though_a_child_has_the_socket) {
    start(NULL, NULL);
    struct child child = spawn(leave_a_child_with_the_socket, 0);
    int fd = dup(child.fd);
    join_child(child);
    await_nothing_held();
    close(fd);
}
END_TEST

// Asks for far more than the socket holds, and reads none of it.
static void ask_too_much(struct raw *raw) {
    raw_greet(raw);
    Vyre__CreateBuffer create = VYRE__CREATE_BUFFER__INIT;
    Vyre__Read read = VYRE__READ__INIT;
    create.size = read.size = VYRE_MAX_READ;
    raw_send(raw, VYRE_REQUEST(CREATE_BUFFER, 1, .create_buffer = &create));
    for (int i = 0; i < 4000; i++, raw->last++)
        vyre_channel_put(&raw->channel, &VYRE_REQUEST(READ, 1, .read = &read)->base, NULL);
    ck_assert(vyre_channel_send(&raw->channel));
    poll(&(struct pollfd){.fd = raw->channel.socket, .events = POLLIN}, 1, -1);
}

START_TEST(a_client_that_never_reads_is_held_back) {
    start(NULL, NULL);
    struct raw leaver, reader;
    ask_too_much(&leaver);
    ask_too_much(&reader);
    assert_works(client);
    ck_assert_int_lt(test_status_number(client, "tenants.0.memory_bytes"), 4 * MIB);

    vyre_channel_close(&leaver.channel); // In the middle of a reply.
    await_status("connections", 2);
    reader.last = 200;
    ck_assert_ok(raw_outcome(&reader, &error));
    vyre_channel_close(&reader.channel);
    await_nothing_held();
}
END_TEST

static void stall_in_every_way(vyre_client *own, int fd) {
    (void)own;
    struct raw silent, mid_hello, mid_message;
    raw_open(&silent);
    raw_open(&mid_hello);
    raw_send_bytes(&mid_hello, "\x08\0", 2);
    raw_greet(&mid_message);
    raw_send_bytes(&mid_message, "\0\0\x40\0\x3a", 5); // The start of 4 MiB.
    signal_ready(fd);
    raise(SIGSTOP);
}

START_TEST(nobody_waits_on_a_stalled_client) {
    start("[tenant default]\nconnections = 5", NULL);
    struct child child = spawn(stall_in_every_way, 0);
    await_ready(child.fd);
    await_status("tenants.0.host_bytes", 4 * MIB);
    assert_works(client);

    vyre_client *extra;
    struct vyre_connect_params params = {.socket = vyred.socket};
    ck_assert_refused(vyre_connect(&params, &extra, &error), VYRE_E_QUOTA, "its limit is 5");
    kill_child(child);
    await_nothing_held();
    vyre_disconnect(test_daemon_connect(&vyred));
}
END_TEST

static void assert_can_be_killed(vyre_client *victim) {
    vyre_job job = run_on(load(victim, LONG_JOB), new_buffer(victim, 4));
    uint64_t id = vyre_connection_id(victim);
    ck_assert_ok(vyre_kill(client, id, &error));
    ck_assert_refused(vyre_wait(victim, job, VYRE_FOREVER, &error), VYRE_E_DISCONNECTED, "killed");
    ck_assert_status(vyre_kill(client, id, &error), VYRE_E_NOT_FOUND);
    vyre_disconnect(victim);
    await_nothing_held();
}

START_TEST(a_connection_can_be_killed_by_its_user) {
    start(NULL, NULL);
    assert_can_be_killed(test_daemon_connect(&vyred));
}
END_TEST

START_TEST(only_root_can_kill_another_users_connection) {
    start(NULL, NULL);
    vyre_client *victim = connect_as(ALICE), *bob = connect_as(BOB);
    ck_assert_status(vyre_kill(bob, vyre_connection_id(victim), &error), VYRE_E_PERMISSION);
    ck_assert_int_eq(test_status_number(bob, "clients.0.id"), vyre_connection_id(bob));
    ck_assert_int_eq(test_status_number(bob, "connections"), 3);
    ck_assert_ok(vyre_kill(bob, vyre_connection_id(bob), &error));
    vyre_disconnect(bob);
    assert_can_be_killed(victim);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        everything_comes_back_after_an_exit_or_a_kill,
        a_connection_ends_with_its_process_though_a_child_has_the_socket,
        a_client_that_never_reads_is_held_back,
        nobody_waits_on_a_stalled_client,
        a_connection_can_be_killed_by_its_user,
        NULL,
    };
    const TTest *root_tests[] = {only_root_can_kill_another_users_connection, NULL};
    return with_root_tests(fixture_suite("client death", tests), root_tests);
}
