// Hand-off: taking turns with a buffer, and what happens when the other side fails.
#include "tests/daemon/fixture.h"

static vyre_buffer *accept_from(vyre_client *taker, vyre_buffer *offered) {
    struct vyre_token token;
    vyre_buffer *taken, *again;
    ck_assert_ok(vyre_handoff_offer(offered, 0, &token, &error));
    ck_assert_ok(vyre_handoff_accept(taker, &token, &taken, &error));
    ck_assert_status(vyre_handoff_accept(taker, &token, &again, &error), VYRE_E_NOT_FOUND);
    return taken;
}

static void bump_and_hand_back(vyre_client *own, int fd) {
    struct vyre_token token;
    vyre_buffer *x;
    receive_all(fd, &token, sizeof token);
    ck_assert_ok(vyre_handoff_accept(own, &token, &x, &error));
    ck_assert_uint_eq(vyre_buffer_size(x), 12);
    vyre_module *bump = load(own, BUMP);
    for (int i = 0; i < 50; i++) {
        ck_assert_ok(vyre_handoff_wait(x, VYRE_FOREVER, &error));
        run_on(bump, x);
        ck_assert_ok(vyre_handoff_pass(x, &error));
    }
    ck_assert_ok(vyre_handoff_wait(x, VYRE_FOREVER, &error));
    signal_ready(fd);
    pause();
}

START_TEST(two_users_take_turns_until_one_is_killed) {
    start(NULL, NULL);
    struct child other = spawn(bump_and_hand_back, ALICE);
    vyre_buffer *x = new_buffer(client, 12);
    vyre_module *bump = load(client, BUMP);
    struct vyre_token token;
    ck_assert_ok(vyre_handoff_offer(x, 0, &token, &error));
    send_all(other.fd, &token, sizeof token);
    for (int i = 0; i < 50; i++) {
        run_on(bump, x);
        ck_assert_ok(vyre_handoff_pass(x, &error));
        ck_assert_ok(vyre_handoff_wait(x, VYRE_FOREVER, &error));
    }
    ck_assert_uint_eq(word_at(x, 0), 100);

    ck_assert_ok(vyre_handoff_pass(x, &error));
    await_ready(other.fd);
    ck_assert_status(vyre_handoff_wait(x, 5, &error), VYRE_E_TIMEOUT);
    kill_child(other);
    ck_assert_status(vyre_handoff_wait(x, VYRE_FOREVER, &error), VYRE_E_DISCONNECTED);
    ck_assert_uint_eq(word_at(x, 0), 100);
    ck_assert_ok(vyre_handoff_offer(x, 0, &token, &error));
}
END_TEST

START_TEST(only_the_side_with_the_turn_may_use_it) {
    start(NULL, NULL);
    vyre_client *taker = test_daemon_connect(&vyred);
    vyre_buffer *mine = new_buffer(client, 4), *theirs = accept_from(taker, mine);
    struct vyre_task fill = {.kind = VYRE_TASK_FILL, .to = mine, .size = 4, .pattern = 3};
    vyre_recording *recording;
    ck_assert_ok(vyre_record(client, &fill, 1, &recording, &error));
    ck_assert_ok(vyre_replay(recording, NULL, 0, NULL, NULL, &error));
    uint32_t word;
    struct vyre_token token;
    ck_assert_refused(vyre_buffer_read(theirs, 0, &word, 4, &error), VYRE_E_PERMISSION, "turn");
    ck_assert_status(vyre_handoff_pass(theirs, &error), VYRE_E_PERMISSION);
    ck_assert_status(vyre_handoff_offer(mine, 0, &token, &error), VYRE_E_EXISTS);

    ck_assert_ok(vyre_handoff_pass(mine, &error));
    ck_assert_ok(vyre_handoff_wait(theirs, VYRE_FOREVER, &error));
    vyre_job job;
    ck_assert_ok(vyre_replay(recording, NULL, 0, NULL, &job, &error));
    ck_assert_refused(vyre_wait(client, job, VYRE_FOREVER, &error), VYRE_E_PERMISSION, "turn");
    ck_assert_uint_eq(word_at(theirs, 0), 3);

    ck_assert_ok(vyre_handoff_pass(theirs, &error));
    ck_assert_ok(vyre_handoff_wait(mine, VYRE_FOREVER, &error));
    ck_assert_ok(vyre_replay(recording, NULL, 0, NULL, &job, &error));
    ck_assert_ok(vyre_wait(client, job, VYRE_FOREVER, &error));
    vyre_disconnect(taker);
}
END_TEST

START_TEST(the_wait_covers_the_job_that_fills_it) {
    start(NULL, NULL);
    vyre_client *taker = test_daemon_connect(&vyred);
    vyre_buffer *mine = new_buffer(client, 4), *theirs = accept_from(taker, mine);
    vyre_job job = run_on(load(client, LONG_JOB), mine);
    ck_assert_ok(vyre_handoff_pass(mine, &error));
    ck_assert_status(vyre_handoff_wait(theirs, 20, &error), VYRE_E_TIMEOUT);
    ck_assert_ok(vyre_cancel(client, job, &error));
    ck_assert_status(vyre_handoff_wait(theirs, VYRE_FOREVER, &error), VYRE_E_DEPENDENCY);

    // The other side's failure does not make this side's jobs on the buffer fail.
    set_word(theirs, 0, 8);
    ck_assert_uint_eq(word_at(theirs, 0), 8);
    run_on(load(taker, LONG_JOB), theirs);
    ck_assert_ok(vyre_handoff_pass(theirs, &error));
    await_device_time("clients.1.device_ns");
    vyre_disconnect(taker);
    ck_assert_status(vyre_handoff_wait(mine, VYRE_FOREVER, &error), VYRE_E_DISCONNECTED);
}
END_TEST

START_TEST(an_offer_lapses_or_outlives_its_maker) {
    start(NULL, NULL);
    vyre_buffer *x = new_buffer(client, 4), *taken;
    struct vyre_token token;
    ck_assert_ok(vyre_handoff_pass(x, &error));
    ck_assert_refused(vyre_handoff_wait(x, VYRE_FOREVER, &error), VYRE_E_ARGUMENT, "no hand-off");
    ck_assert_status(vyre_sync(client, VYRE_FOREVER, &error), VYRE_E_ARGUMENT);
    ck_assert_ok(vyre_handoff_offer(x, 10, &token, &error));
    ck_assert_ok(vyre_handoff_pass(x, &error));
    ck_assert_refused(vyre_handoff_wait(x, VYRE_FOREVER, &error), VYRE_E_DISCONNECTED,
                      "never came");
    ck_assert_status(vyre_handoff_accept(client, &token, &taken, &error), VYRE_E_NOT_FOUND);

    // Two buffers are passed. The taker accepts one, and the daemon frees the other as it stops.
    vyre_client *maker = test_daemon_connect(&vyred);
    for (int i = 0; i < 2; i++) {
        set_word(x = new_buffer(maker, 4), 0, 6);
        ck_assert_ok(vyre_handoff_offer(x, 0, &token, &error));
        ck_assert_ok(vyre_handoff_pass(x, &error));
    }
    ck_assert_ok(vyre_sync(maker, VYRE_FOREVER, &error));
    vyre_disconnect(maker);
    await_status("connections", 1);
    struct vyre_token guess = token;
    guess.text[0] ^= 1;
    ck_assert_status(vyre_handoff_accept(client, &guess, &taken, &error), VYRE_E_NOT_FOUND);
    ck_assert_ok(vyre_handoff_accept(client, &token, &taken, &error));
    ck_assert_ok(vyre_handoff_wait(taken, VYRE_FOREVER, &error));
    ck_assert_uint_eq(word_at(taken, 0), 6);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        two_users_take_turns_until_one_is_killed,
        only_the_side_with_the_turn_may_use_it,
        the_wait_covers_the_job_that_fills_it,
        an_offer_lapses_or_outlives_its_maker,
        NULL,
    };
    return fixture_suite("hand-off", tests);
}
