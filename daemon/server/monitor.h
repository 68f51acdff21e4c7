// A thread that never calls the driver, and so can always restart or end the daemon.
//
// It takes the signals, watches for a stall, and enforces the deadline of a stop. While the event
// loop is busy it asks it for an answer four times a second, and otherwise it sleeps.
#pragma once

#include "daemon/server/stall.h"

#include <pthread.h>
#include <stdatomic.h>

struct server;

struct monitor {
    // The loop holds this while it changes the listener, the config or the list of connections, and
    // while it sends; never in a call that may block. The monitor takes it for good to leave.
    pthread_mutex_t lock;
    pthread_t thread;
    int wake_fd, signal_fd;
    int parent_death_signal;

    // Under the lock.
    struct stall_sample sample;
    char loss[128];   // Why the device is lost, or empty.
    uint64_t exit_at; // The deadline of a stop, or 0.
    bool failed;      // That stop follows a failure.
    bool attached;    // The handles are open.
    bool finished;

    atomic_bool awake, asked, loop_in_slow_call;
    atomic_uint stops, reloads; // Signals that the loop has not taken yet.

    uv_async_t call;
    uv_check_t after_poll;
    uv_prepare_t before_poll;
};

// Call before any other thread starts, since all must inherit the mask.
void monitor_block_signals(void);

// These belong on the loop's thread.

// Until monitor_watch(), the loop counts as being in a slow call.
vyre_status monitor_start(struct server *server, struct vyre_error *error);
// Call once the engine exists.
void monitor_watch(struct server *server);
// Call once the loop has ended. From then on only the deadline is enforced.
void monitor_detach(struct server *server);
void monitor_finish(struct server *server);

// Says that the loop is busy. It costs one load, unless the monitor sleeps.
void monitor_wake(struct monitor *monitor);
// Surrounds a call that may rightly take seconds, such as a look-up of a user's name.
void monitor_set_slow_call(struct monitor *monitor, bool begins);
// The process ends soon after `ns` from now, whatever it is doing then.
void monitor_set_deadline(struct monitor *monitor, uint64_t ns, bool failed);
// Has the daemon restarted, or ended.
_Noreturn void monitor_report_loss(struct monitor *monitor, const char *cause);
