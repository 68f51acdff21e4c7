// The client library in its host: threads, fork, event loops, and a daemon that is not there.
#include "tests/daemon/fixture.h"

#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/wait.h>

// Check's assertions are not thread-safe, so threads report failure through their return value.
struct thread {
    pthread_t id;
    vyre_module *bump;
    vyre_buffer *common;
    vyre_job job;
    uint32_t number;
    vyre_status status;
};

enum { THREADS = 6, ROUNDS = 100 };

static vyre_status one_round(struct thread *t, uint32_t *words, size_t size) {
    vyre_buffer *own;
    vyre_job job;
    struct vyre_buffer_params params = {.size = size, .shared = t->number == 1};
    vyre_status status = vyre_buffer_create(client, &params, &own, NULL);
    struct vyre_arg on_own[] = {vyre_arg_buffer(own, size - 4), vyre_arg_cell(t->number)};
    struct vyre_arg on_common[] = {vyre_arg_buffer(t->common, 0), {0}};
    uint32_t before = words[size / 4 - 1];
    if (status || (status = vyre_buffer_write(own, 0, words, size, NULL)) ||
        (status = vyre_run(t->bump, on_own, 2, NULL, NULL)) ||
        (status = vyre_run(t->bump, on_common, 2, &job, NULL)) ||
        (status = vyre_wait(client, job, VYRE_FOREVER, NULL)) ||
        (status = vyre_buffer_read(own, 0, words, size, NULL)))
        return status;
    vyre_buffer_destroy(own);
    return words[size / 4 - 1] == before + t->number ? VYRE_OK : VYRE_E_INTERNAL;
}

static void *work(void *context) {
    struct thread *t = context;
    uint32_t *words = calloc(MIB, 1);
    for (int round = 0; round < ROUNDS && !t->status; round++)
        t->status = one_round(t, words, (size_t[]){4, 100 * KIB, 4, 600 * KIB}[round % 4]);
    free(words);
    return NULL;
}

START_TEST(threads_share_a_client) {
    start("[tenant default]\nqueue_depth = 4", NULL);
    struct thread threads[THREADS];
    struct thread model = {.bump = load(client, BUMP), .common = new_buffer(client, 4)};
    for (uint32_t i = 0; i < THREADS; i++) {
        threads[i] = model;
        threads[i].number = i + 1;
        ck_assert_int_eq(pthread_create(&threads[i].id, NULL, work, &threads[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i].id, NULL);
        ck_assert_str_eq(vyre_status_name(threads[i].status), "OK");
    }
    ck_assert_uint_eq(word_at(model.common, 0), THREADS * ROUNDS);
}
END_TEST

static void *flood(void *context) {
    struct thread *t = context;
    struct vyre_arg args[] = {vyre_arg_buffer(t->common, 0), {0}};
    for (int i = 0; i < 1000 && !t->status; i++)
        t->status = vyre_run(t->bump, args, 2, NULL, NULL);
    return NULL;
}

START_TEST(a_cancel_passes_a_thread_that_waits_for_room) {
    start("[tenant default]\nqueue_depth = 8", NULL);
    struct thread t = {.bump = load(client, BUMP), .common = new_buffer(client, 4)};
    vyre_buffer *x = new_buffer(client, 4);
    vyre_module *long_job = load(client, LONG_JOB);
    ck_assert_ok(vyre_sync(client, VYRE_FOREVER, &error));
    vyre_job job = run_on(long_job, x);
    ck_assert_int_eq(pthread_create(&t.id, NULL, flood, &t), 0);
    await_device_time("jobs.device_ns");
    ck_assert_int_le(test_status_number(client, "jobs.queued"), 8);
    ck_assert_ok(vyre_cancel(client, job, &error));
    pthread_join(t.id, NULL);
    ck_assert_int_eq(t.status, VYRE_OK);
    ck_assert_uint_eq(word_at(t.common, 0), 1000);
}
END_TEST

START_TEST(a_forked_child_needs_its_own_connection) {
    start(NULL, NULL);
    vyre_buffer *x = new_buffer(client, 4);
    set_word(x, 0, 7); // Still unsent at the fork.
    pid_t pid = check_fork();
    if (pid == 0) {
        uint32_t word;
        ck_assert_refused(vyre_buffer_read(x, 0, &word, 4, &error), VYRE_E_DISCONNECTED, "parent");
        ck_assert_status(vyre_sync(client, 0, &error), VYRE_E_DISCONNECTED);
        vyre_buffer_destroy(x);
        vyre_disconnect(client);
        assert_works(test_daemon_connect(&vyred));
        _exit(EXIT_SUCCESS);
    }
    join_child((struct child){pid, -1});
    ck_assert_uint_eq(word_at(x, 0), 7);
}
END_TEST

struct tally {
    vyre_job last;
    int succeeded, failed;
    vyre_status failure;
};

static void count(void *user, vyre_job job, const struct vyre_error *error) {
    struct tally *tally = user;
    ck_assert_uint_gt(job, tally->last);
    tally->last = job;
    ++*(error ? &tally->failed : &tally->succeeded);
    tally->failure = error ? error->code : tally->failure;
}

static bool is_readable(int timeout_ms) {
    return poll(&(struct pollfd){.fd = vyre_fd(client), .events = POLLIN}, 1, timeout_ms) == 1;
}

START_TEST(callbacks_come_through_the_fd) {
    start(NULL, NULL);
    struct tally tally = {0};
    struct vyre_job_params params = {.callback = count, .user = &tally};
    struct vyre_task good = {.kind = VYRE_TASK_FILL, .to = new_buffer(client, 4), .size = 4};
    struct vyre_task bad = {.kind = VYRE_TASK_FILL, .to = good.to, .size = 8};
    vyre_job first = 0, job;
    for (int i = 0; i < 3000; i++) { // More failures than the client remembers for waits.
        ck_assert_ok(vyre_submit(client, i % 2 ? &good : &bad, 1, &params, &job, &error));
        first = first ? first : job;
    }
    while (tally.last != job && is_readable(-1))
        ck_assert_ok(vyre_dispatch(client, &error));
    ck_assert(tally.succeeded == 1500 && tally.failed == 1500);
    ck_assert_refused(vyre_wait(client, first, 0, &error), VYRE_E_NOT_FOUND, "too long ago");

    // A wait has emptied the socket, and the callback is still due.
    ck_assert_ok(vyre_submit(client, &good, 1, &params, &job, &error));
    ck_assert_ok(vyre_wait(client, job, VYRE_FOREVER, &error));
    ck_assert(is_readable(0));
    ck_assert_ok(vyre_dispatch(client, &error));
    ck_assert_int_eq(tally.succeeded, 1501);
    ck_assert(!is_readable(0));
}
END_TEST

START_TEST(the_daemons_death_fails_every_call_and_callback) {
    start(NULL, NULL);
    struct tally tally = {0};
    vyre_buffer *x = new_buffer(client, 4);
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), {0}};
    struct vyre_task task = {.module = load(client, LONG_JOB), .args = args, .arg_count = 2};
    struct vyre_job_params params = {.callback = count, .user = &tally};
    vyre_job job;
    ck_assert_ok(vyre_submit(client, &task, 1, &params, &job, &error));
    kill(vyred.pid, SIGKILL);
    waitpid(vyred.pid, NULL, 0);
    vyred.pid = 0;

    ck_assert(is_readable(-1));
    ck_assert_status(vyre_wait(client, job, VYRE_FOREVER, &error), VYRE_E_DISCONNECTED);
    ck_assert_status(vyre_dispatch(client, &error), VYRE_E_DISCONNECTED);
    ck_assert(tally.failed == 1 && tally.failure == VYRE_E_DISCONNECTED);
    ck_assert_status(vyre_submit(client, &task, 1, NULL, NULL, &error), VYRE_E_DISCONNECTED);
    vyre_buffer_destroy(x);

    vyre_client *late;
    ck_assert_refused(
        vyre_connect(&(struct vyre_connect_params){.socket = vyred.socket}, &late, &error),
        VYRE_E_NO_DAEMON, vyred.socket);
}
END_TEST

START_TEST(a_stopped_daemon_runs_out_the_time) {
    start(NULL, NULL);
    vyre_client *hasty, *late;
    struct vyre_connect_params params = {.socket = vyred.socket, .timeout_ms = 50};
    while (vyre_connect(&params, &hasty, NULL) == VYRE_E_TIMEOUT)
        params.timeout_ms *= 2;
    vyre_buffer *x = new_buffer(hasty, 4);
    uint32_t word;
    kill(vyred.pid, SIGSTOP);
    waitpid(vyred.pid, NULL, WUNTRACED);
    ck_assert_status(vyre_buffer_read(x, 0, &word, 4, &error), VYRE_E_TIMEOUT);
    ck_assert_status(vyre_connect(&params, &late, &error), VYRE_E_TIMEOUT);
    kill(vyred.pid, SIGCONT);
    ck_assert_ok(vyre_sync(hasty, VYRE_FOREVER, &error));
    vyre_disconnect(hasty);
}
END_TEST

START_TEST(the_socket_is_found_through_the_environment) {
    start(NULL, NULL);
    char folder[128], link[160];
    snprintf(folder, sizeof folder, "%s/vyre", vyred.folder);
    snprintf(link, sizeof link, "%s/vyre.sock", folder);
    ck_assert(mkdir(folder, 0700) == 0 && symlink(vyred.socket, link) == 0);
    setenv("XDG_RUNTIME_DIR", vyred.folder, 1);
    setenv("VYRE_SOCKET", "", 1);
    vyre_client *found;
    ck_assert_ok(vyre_connect(NULL, &found, &error));
    ck_assert_uint_eq(vyre_connection_id(found), vyre_connection_id(client) + 1);
    ck_assert_str_eq(vyre_socket_path(found), link);
    vyre_disconnect(found);
    setenv("VYRE_SOCKET", vyred.log, 1);
    ck_assert_refused(vyre_connect(NULL, &found, &error), VYRE_E_NO_DAEMON, vyred.log);
}
END_TEST

START_TEST(another_connections_objects_are_refused) {
    start(NULL, NULL);
    vyre_client *other = test_daemon_connect(&vyred);
    struct vyre_arg args[] = {vyre_arg_buffer(new_buffer(other, 4), 0), {0}};
    vyre_module *bump = load(client, BUMP);
    ck_assert_refused(vyre_run(bump, args, 2, NULL, &error), VYRE_E_ARGUMENT, "another connection");
    args[0].buffer = NULL;
    ck_assert_refused(vyre_run(bump, args, 2, NULL, &error), VYRE_E_ARGUMENT, "NULL");
    ck_assert_refused(vyre_sync(NULL, 0, &error), VYRE_E_ARGUMENT, "NULL");
    vyre_disconnect(other);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        threads_share_a_client,
        a_cancel_passes_a_thread_that_waits_for_room,
        a_forked_child_needs_its_own_connection,
        callbacks_come_through_the_fd,
        the_daemons_death_fails_every_call_and_callback,
        a_stopped_daemon_runs_out_the_time,
        the_socket_is_found_through_the_environment,
        another_connections_objects_are_refused,
        NULL,
    };
    return fixture_suite("library", tests);
}
