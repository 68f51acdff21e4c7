// A thread that never calls the driver, and so can always restart or end the daemon.
//
// It takes the signals, watches for a stall, and enforces the deadline of a stop. While the event
// loop is busy, the monitor pings it four times a second. Otherwise the monitor sleeps.
#pragma once

#include "daemon/config/config.h"
#include "daemon/process/stall.h"

#include <pthread.h>
#include <stdatomic.h>

struct monitor_params {
    uv_loop_t *loop;
    const struct config *config; // Read under the lock.
    void *context;

    // Called from the loop, for SIGTERM or SIGINT and for SIGHUP.
    void (*stop)(void *context);
    void (*reload)(void *context);
    // Called on the monitor's thread with the lock held, while the loop may be blocked. If either
    // returns, the process exits.
    void (*cut_stop_short)(void *context, const char *cause);
    void (*restart)(void *context, const char *cause);
};

struct monitor {
    // The loop holds this lock to send, and to change the listener, the config or the list of
    // connections; but never in a call that may block. The monitor's owner initialises it.
    pthread_mutex_t lock;
    struct monitor_params params;
    struct engine *engine;
    pthread_t thread;
    int wake_fd, signal_fd;
    int parent_death_signal;

    // Under the lock.
    struct stall_sample sample;
    char loss[128];   // Why the device is lost, or empty.
    uint64_t exit_at; // The deadline of a stop, or 0.
    bool failed;      // The stop follows a failure, which the exit status must show.
    bool attached;    // The libuv handles below are open.
    bool finished;

    atomic_bool awake, pinged, loop_in_slow_call;
    atomic_uint stops, reloads; // Signals that the loop has not taken yet.

    uv_async_t call;
    uv_check_t after_poll;
    uv_prepare_t before_poll;
};

// Call before any other thread starts, since all threads must inherit the signal mask.
void monitor_block_signals(void);

// The remaining calls belong on the loop's thread.

// Until monitor_watch(), the loop counts as being in a slow call.
vyre_status monitor_start(struct monitor *monitor, const struct monitor_params *params,
                          struct vyre_error *error);
void monitor_watch(struct monitor *monitor, struct engine *engine);
// Call once the loop has ended. From then on only the deadline is enforced.
void monitor_detach(struct monitor *monitor);
// Ends the thread. If the process is about to exit, a timer goes on enforcing the deadline.
void monitor_finish(struct monitor *monitor, bool process_exits);

// Tells the monitor that the loop is busy. It costs one atomic load, unless the monitor sleeps.
void monitor_wake(struct monitor *monitor);
// Brackets a call that may take seconds without being a stall, such as looking up a user's name.
void monitor_set_slow_call(struct monitor *monitor, bool begins);
// Makes the process exit soon after `ns` from now, whatever it is doing then.
void monitor_set_deadline(struct monitor *monitor, uint64_t ns, bool failed);
// Has the monitor restart or end the daemon, and blocks until it does.
_Noreturn void monitor_report_loss(struct monitor *monitor, const char *cause);
