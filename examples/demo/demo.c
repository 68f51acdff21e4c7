// What ./dev demo shows: five processes that use one daemon at once, and what came of each.
#include "client.h"

#include <err.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vyre/client.h>

static const char *const programs[] = {"softmax", "gradient", "histogram", "stray", "mandelbrot"};
enum { CLIENTS = sizeof programs / sizeof *programs, PICTURE_ROWS = 19, PICTURE_COLUMNS = 72 };

static void complain(const struct vyre_error *error, const char *file) {
    char text[1024];
    warnx("%s", vyre_error_format(error, file, text, sizeof text));
}

static json_t *daemon_status(void) {
    struct vyre_error error;
    vyre_client *client;
    char *text;
    if (vyre_connect(NULL, &client, &error) || vyre_daemon_status(client, &text, &error)) {
        complain(&error, NULL);
        exit(EXIT_FAILURE);
    }
    json_t *status = json_loads(text, 0, NULL);
    free(text);
    vyre_disconnect(client);
    return status;
}

static json_t *field(const json_t *status, const char *group, const char *name) {
    return json_object_get(json_object_get(status, group), name);
}

static void introduce(void) {
    json_t *status = daemon_status();
    printf("\n%d processes share one daemon, on %s (%s).\n\n", CLIENTS,
           json_string_value(field(status, "device", "name")),
           json_string_value(field(status, "device", "kind")));
    printf("  %7s  %-10s  %-38s  %9s  %9s  %s\n", "process", "program", "", "first run",
           "next runs", "result");
    fflush(stdout);
    json_decref(status);
}

static pid_t start_client(const char *program, struct report *report) {
    pid_t pid = fork();
    if (pid < 0)
        err(EXIT_FAILURE, "cannot start a client");
    if (pid > 0)
        return pid;

    char path[4096];
    snprintf(path, sizeof path, "%s/%s.vyre", DEMO_FOLDER, program);
    srand48(getpid());
    struct vyre_error error;
    vyre_status status = run_client(path, report, &error);
    if (status)
        complain(&error, path);
    exit(status ? EXIT_FAILURE : EXIT_SUCCESS);
}

static void draw(const unsigned char *shades) {
    static const char ink[] = " .:-=+*#%%@";
    for (int row = 0; row < PICTURE_ROWS; row++) {
        printf("\n  ");
        for (int column = 0; column < PICTURE_COLUMNS; column++)
            putchar(ink[*shades++ % (sizeof ink - 1)]);
    }
    printf("\n");
}

static void conclude(void) {
    json_t *status = daemon_status();
    printf("\nThe daemon ran %lld jobs, and every result matches the reference interpreter's.\n",
           json_integer_value(field(status, "jobs", "done")));
    printf("Next, try: ./dev run vyre-client run softmax 'x=[1,2,3]'\n");
    json_decref(status);
}

int main(void) {
    struct report *reports = mmap(NULL, CLIENTS * sizeof *reports, PROT_READ | PROT_WRITE,
                                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (reports == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map memory");
    introduce();

    pid_t pids[CLIENTS];
    for (int i = 0; i < CLIENTS; i++)
        pids[i] = start_client(programs[i], &reports[i]);

    bool all_right = true;
    for (int i = 0; i < CLIENTS; i++) {
        int status;
        bool right = waitpid(pids[i], &status, 0) == pids[i] && status == 0;
        printf("  %7d  %-10s  %-38s  %6.0f ms  %6.2f ms  %s\n", pids[i], programs[i],
               reports[i].summary, reports[i].first_run_ms, reports[i].repeat_ms,
               right ? "right" : "FAILED");
        all_right &= right;
    }
    if (!all_right)
        return EXIT_FAILURE;
    draw(reports[CLIENTS - 1].output);
    conclude();
    return EXIT_SUCCESS;
}
