// Keeps four jobs in flight from a poll loop. Each uploads an array and sums its squares.
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <vyre/client.h>
#include <vyre/ops.h>

enum { LENGTH = 1000, IN_FLIGHT = 4, JOBS = 8 };

struct app {
    vyre_client *client;
    vyre_module *module;
    vyre_buffer *x; // In device memory. Jobs run in order, so all of them can use it.
    int submitted, finished;
    struct vyre_error error;
};

struct request {
    struct app *app;
    int number;
    vyre_buffer *host; // Shared memory: LENGTH inputs, and then the result.
};

static vyre_job_callback on_finished;

static vyre_status submit(struct request *request) {
    struct app *app = request->app;
    request->number = ++app->submitted;
    float *data = vyre_buffer_data(request->host);
    for (int i = 0; i < LENGTH; i++)
        data[i] = (float)request->number;

    uint64_t size = LENGTH * sizeof(float);
    struct vyre_arg args[] = {vyre_arg_buffer(app->x, 0), vyre_arg_buffer(request->host, size)};
    struct vyre_task tasks[] = {
        {.kind = VYRE_TASK_COPY, .to = app->x, .from = request->host, .size = size},
        {.kind = VYRE_TASK_RUN, .module = app->module, .args = args, .arg_count = 2},
    };
    struct vyre_job_params params = {.callback = on_finished, .user = request};
    return vyre_submit(app->client, tasks, 2, &params, NULL, &app->error);
}

static void on_finished(void *user, vyre_job job, const struct vyre_error *error) {
    (void)job;
    struct request *request = user;
    struct app *app = request->app;
    app->finished++;
    if (error) {
        if (!app->error.code)
            app->error = *error; // The pointer is valid only during this call.
        return;
    }
    const float *data = vyre_buffer_data(request->host);
    printf("job %d: %g\n", request->number, data[LENGTH]);
    if (app->submitted < JOBS && !app->error.code)
        submit(request); // If this fails, it sets app->error, which ends the loop.
}

static bool start(struct app *app, struct request requests[IN_FLIGHT]) {
    const char *text = "tensor squares(x: in f32[1000], y: out f32[]) { y = sum(x * x) }";
    struct vyre_buffer_params device = {.size = LENGTH * sizeof(float)};
    struct vyre_buffer_params shared = {.size = device.size + sizeof(float), .shared = true};
    vyre_program *program = NULL;
    bool ok = !vyre_parse(text, strlen(text), NULL, 0, &program, &app->error) &&
              !vyre_connect(NULL, &app->client, &app->error) &&
              !vyre_module_load(app->client, program, &app->module, &app->error) &&
              !vyre_buffer_create(app->client, &device, &app->x, &app->error);
    vyre_program_destroy(program);
    for (int i = 0; ok && i < IN_FLIGHT; i++) {
        requests[i].app = app;
        ok = !vyre_buffer_create(app->client, &shared, &requests[i].host, &app->error) &&
             !submit(&requests[i]);
    }
    return ok;
}

int main(void) {
    struct app app = {0};
    struct request requests[IN_FLIGHT];
    bool ok = start(&app, requests);
    while (ok && app.finished < JOBS) {
        // A server would poll its own descriptors here too.
        struct pollfd watch = {.fd = vyre_fd(app.client), .events = POLLIN};
        ok = watch.fd >= 0 && (poll(&watch, 1, -1) >= 0 || errno == EINTR) &&
             !vyre_dispatch(app.client, &app.error) && !app.error.code;
    }

    char message[1024];
    if (app.error.code)
        fprintf(stderr, "%s\n", vyre_error_format(&app.error, NULL, message, sizeof message));
    else if (!ok)
        perror("poll");
    vyre_disconnect(app.client); // Frees the module and the buffers too.
    return !ok;
}
