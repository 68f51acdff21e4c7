// Three processes pass an array round a ring, each adding one, and it never leaves the device.
//
//     ring [LAPS]
//
// Each link of the ring is a buffer that two neighbours take turns with: one fills it and passes
// it on, and the other reads it and hands it back. If a process dies, the others' waits fail.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vyre/builder.h>
#include <vyre/client.h>

enum { WORKERS = 3, LENGTH = 1 << 16 };

struct worker {
    int number;
    vyre_client *client;
    vyre_module *add_one;
    vyre_buffer *in, *out;
    struct vyre_error error;
};

static vyre_status load_add_one(struct worker *w) {
    vyre_builder *b = vyre_builder_create(VYRE_KERNEL, "add_one");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_U32, VYRE_SHAPE(LENGTH));
    vyre_value y = vyre_param_buffer(b, "y", VYRE_OUT, VYRE_U32, VYRE_SHAPE(LENGTH));
    vyre_value i = vyre_global_id(b, 0);
    vyre_store(b, y, i, vyre_add(b, vyre_load(b, x, i), vyre_int(b, 1)));

    vyre_program *program;
    vyre_status status = vyre_builder_finish(b, &program, &w->error);
    if (!status)
        status = vyre_module_load(w->client, program, &w->add_one, &w->error);
    vyre_program_destroy(program);
    return status;
}

// Offers a buffer to the next worker, and accepts the one that the previous worker offers.
static bool join_ring(struct worker *w, int to_next, int from_previous) {
    struct vyre_buffer_params params = {.size = LENGTH * sizeof(uint32_t)};
    struct vyre_token token;
    return !vyre_connect(NULL, &w->client, &w->error) && !load_add_one(w) &&
           !vyre_buffer_create(w->client, &params, &w->out, &w->error) &&
           !vyre_handoff_offer(w->out, 0, &token, &w->error) &&
           write(to_next, &token, sizeof token) == sizeof token &&
           read(from_previous, &token, sizeof token) == sizeof token &&
           !vyre_handoff_accept(w->client, &token, &w->in, &w->error);
}

// Neither the job nor the passes are waited for: the daemon passes the buffers when the job ends.
static bool take_step(struct worker *w) {
    struct vyre_arg args[] = {vyre_arg_buffer(w->in, 0), vyre_arg_buffer(w->out, 0)};
    return !vyre_handoff_wait(w->in, VYRE_FOREVER, &w->error) &&
           !vyre_handoff_wait(w->out, VYRE_FOREVER, &w->error) &&
           !vyre_run(w->add_one, args, 2, NULL, &w->error) &&
           !vyre_handoff_pass(w->in, &w->error) && !vyre_handoff_pass(w->out, &w->error);
}

static bool check_result(struct worker *w, long laps) {
    uint32_t last, expected = (uint32_t)(laps * WORKERS);
    if (vyre_handoff_wait(w->in, VYRE_FOREVER, &w->error) ||
        vyre_buffer_read(w->in, (LENGTH - 1) * sizeof last, &last, sizeof last, &w->error))
        return false;
    printf("after %ld laps the array holds %u, and should hold %u\n", laps, last, expected);
    return last == expected;
}

static bool go_round(struct worker *w, long laps) {
    // The last worker's buffer, still full of zeros, sets the ring going.
    if (w->number == WORKERS - 1 && vyre_handoff_pass(w->out, &w->error))
        return false;
    for (long lap = 0; lap < laps; lap++) {
        if (!take_step(w))
            return false;
        if (lap == 0)
            printf("worker %d is process %d\n", w->number, getpid());
    }
    // Disconnecting would cancel the last job, and the passes behind it.
    return !vyre_sync(w->client, VYRE_FOREVER, &w->error) &&
           (w->number != 0 || check_result(w, laps));
}

static int work(int number, long laps, int pipes[WORKERS][2]) {
    int next = (number + 1) % WORKERS;
    for (int i = 0; i < WORKERS; i++)
        if (i != next)
            close(pipes[i][1]); // So that a read fails if its writer has died.

    struct worker w = {.number = number};
    bool ok = join_ring(&w, pipes[next][1], pipes[number][0]) && go_round(&w, laps);
    char text[1024];
    if (w.error.code)
        fprintf(stderr, "worker %d: %s\n", number,
                vyre_error_format(&w.error, NULL, text, sizeof text));
    vyre_disconnect(w.client);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
    char *rest = "";
    long laps = argc > 1 ? strtol(argv[1], &rest, 10) : 1000;
    if (argc > 2 || *rest || laps < 1 || laps > INT32_MAX) {
        fputs("Usage: ring [LAPS]\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);

    int pipes[WORKERS][2]; // Each carries a token to one worker.
    for (int i = 0; i < WORKERS; i++)
        if (pipe(pipes[i]) != 0)
            return EXIT_FAILURE;
    for (int i = 0; i < WORKERS; i++)
        if (fork() == 0)
            return work(i, laps, pipes);
    for (int i = 0; i < WORKERS; i++)
        close(pipes[i][1]);

    int succeeded = 0;
    for (int status; wait(&status) > 0;)
        succeeded += status == 0;
    return succeeded == WORKERS ? EXIT_SUCCESS : EXIT_FAILURE;
}
