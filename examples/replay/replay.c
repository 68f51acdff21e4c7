// Builds a fused op, records it once, and replays it from a poll loop.
//
//     example-replay
//
// On each tick of a timer it halves a temperature, and prints the entropy of a softmax at that
// temperature. Once it has started, the only call that blocks is poll().
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <vyre/client.h>
#include <vyre/ops.h>

enum { LENGTH = 4096, TICKS = 12, TICK_NS = 20 * 1000 * 1000 };

struct app {
    vyre_client *client; // Owns all that follows.
    vyre_module *module;
    vyre_buffer *scores, *entropy;
    vyre_recording *recording;

    double temperature;
    int answered;
    bool busy; // A job owns `entropy`.
    struct vyre_error error;
};

// The builder keeps its first error, so the formula needs no checks. It becomes a single kernel.
static vyre_status load_entropy(struct app *app) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "entropy");
    vyre_value scores = vyre_param_buffer(b, "scores", VYRE_IN, VYRE_F32, VYRE_SHAPE(LENGTH));
    vyre_value temperature = vyre_param_scalar(b, "temperature", VYRE_F32, NULL);
    vyre_value log_p = vyre_log_softmax(b, vyre_div(b, scores, temperature), 0);
    vyre_value p = vyre_exp(b, log_p);
    vyre_output(b, "entropy", vyre_neg(b, vyre_sum(b, vyre_mul(b, p, log_p), 0)));

    vyre_program *program = NULL;
    vyre_status status = vyre_builder_finish(b, &program, &app->error);
    if (!status)
        status = vyre_module_load(app->client, program, &app->module, &app->error);
    vyre_program_destroy(program);
    return status;
}

static bool make_buffers(struct app *app) {
    float scores[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        scores[i] = (float)i / LENGTH;
    struct vyre_buffer_params on_device = {.size = sizeof scores};
    // The answer lands in memory that this process can read, with no call to fetch it.
    struct vyre_buffer_params shared = {.size = sizeof(float), .shared = true};
    return !vyre_buffer_create(app->client, &on_device, &app->scores, &app->error) &&
           !vyre_buffer_write(app->scores, 0, scores, sizeof scores, &app->error) &&
           !vyre_buffer_create(app->client, &shared, &app->entropy, &app->error);
}

// The temperature is left open, as a slot that each replay fills.
static vyre_status record(struct app *app) {
    struct vyre_arg args[] = {vyre_arg_buffer(app->scores, 0), vyre_arg_slot(0),
                              vyre_arg_buffer(app->entropy, 0)};
    struct vyre_task task = {.module = app->module, .args = args, .arg_count = 3};
    return vyre_record(app->client, &task, 1, &app->recording, &app->error);
}

static void on_answer(void *user, vyre_job job, const struct vyre_error *error) {
    (void)job;
    struct app *app = user;
    app->busy = false;
    if (error) {
        app->error = *error;
        return;
    }
    const float *entropy = vyre_buffer_data(app->entropy);
    printf("temperature %-14.10g entropy %.4f\n", app->temperature, *entropy);
    app->temperature /= 2;
    app->answered++;
}

static vyre_status ask(struct app *app) {
    vyre_cell temperature = vyre_cell_from_double(VYRE_F32, app->temperature);
    struct vyre_job_params params = {.callback = on_answer, .user = app};
    app->busy = true;
    return vyre_replay(app->recording, &temperature, 1, &params, NULL, &app->error);
}

// On failure, the reason is in app->error or else in errno.
static bool run_loop(struct app *app, int timer) {
    struct itimerspec ticking = {.it_value.tv_nsec = 1, .it_interval.tv_nsec = TICK_NS};
    int answers = vyre_fd(app->client);
    if (timer < 0 || answers < 0 || timerfd_settime(timer, 0, &ticking, NULL) != 0)
        return false;

    while (app->answered < TICKS && !app->error.code) {
        // A tick that comes during a job waits for its end.
        struct pollfd fds[] = {{.fd = answers, .events = POLLIN},
                               {.fd = app->busy ? -1 : timer, .events = POLLIN}};
        if (poll(fds, 2, -1) < 0 && errno != EINTR)
            return false;
        if (fds[0].revents && vyre_dispatch(app->client, &app->error))
            return false;
        uint64_t ticks;
        if (fds[1].revents && (read(timer, &ticks, sizeof ticks) < 0 || ask(app)))
            return false;
    }
    return !app->error.code;
}

int main(void) {
    struct app app = {.temperature = 1};
    int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    bool ok = !vyre_connect(NULL, &app.client, &app.error) && !load_entropy(&app) &&
              make_buffers(&app) && !record(&app) && run_loop(&app, timer);

    char text[1024];
    if (app.error.code)
        fprintf(stderr, "%s\n", vyre_error_format(&app.error, NULL, text, sizeof text));
    else if (!ok)
        perror("example-replay");
    vyre_disconnect(app.client);
    close(timer);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
