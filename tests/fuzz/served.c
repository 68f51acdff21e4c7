// Runs the daemon on a thread.
#include "tests/fuzz/served.h"

#include "daemon/daemon.h"
#include "daemon/process/monitor.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_t thread;
static struct daemon_params params = {.device = "cpu"};

static void *serve(void *unused) {
    if (!daemon_run(&params))
        abort();
    return unused;
}

void serve_here(const char *socket, const char *config_path) {
    params.socket = socket;
    params.config_path = config_path;
    params.testing = getenv("VYRE_TESTING");
    monitor_block_signals(); // This thread must not take the daemon's either.
    if (pthread_create(&thread, NULL, serve, NULL) != 0)
        abort();
}

void stop_serving(void) {
    kill(getpid(), SIGTERM);
    pthread_join(thread, NULL);
}

void compile_if_asked(int argc, char **argv) {
    if (is_compile_child(argc, argv))
        _exit(compile_child_main());
}
