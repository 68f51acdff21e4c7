// A thread that never calls the driver, and so can always restart or end the daemon.
#include "daemon/server/monitor.h"

#include "daemon/engine/units.h"
#include "daemon/log/log.h"
#include "daemon/server/connection.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <unistd.h>

// A stop may take two seconds after its drain: one to close in order, and one for the kernel.
#define CLOSING_NS SECOND

// The daemon gives up at this many losses in a row, each within so many minutes of a start.
enum { MOST_LOSSES = 5, SOUND_MINUTES = 5 };

static sigset_t handled_signals(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    return signals;
}

// A blocked signal stays pending across an exec, so a restart loses none.
void monitor_block_signals(void) {
    sigset_t signals = handled_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

// --- Leaving, with the lock held and without the loop's help

static _Noreturn void exit_now(struct server *server, const char *cause) {
    if (!log_would_block())
        log_warning("%s; exiting without waiting for the driver", cause);
    struct vyre_error why;
    server_describe_stop(&why);
    connections_abandon(server, &why);
    listener_close(&server->listener);
    _exit(server->monitor.failed ? EXIT_FAILURE : EXIT_SUCCESS);
}

static _Noreturn void give_up(struct server *server, const struct vyre_error *why) {
    if (!log_would_block())
        log_error(why, NULL);
    connections_abandon(server, why);
    struct vyre_error refusal = *why;
    refusal.code = VYRE_E_NO_DAEMON;
    listener_turn_all_away(&server->listener, &refusal);
    _exit(EXIT_FAILURE);
}

static _Noreturn void restart(struct server *server, const char *cause) {
    const struct monitor *monitor = &server->monitor;
    const char *fix = "Have an administrator check the device and the kernel's log, and start "
                      "vyred again.";
    struct handover next = server->handover;
    bool was_sound = uv_hrtime() - server->started_ns > SOUND_MINUTES * MINUTE;
    next.losses = was_sound ? 1 : next.losses + 1;
    struct vyre_error why;
    if (next.losses >= MOST_LOSSES || !server->params->argv) {
        vyre_fail(&why, VYRE_E_DEVICE_LOST, fix,
                  "%s; the daemon gave up after %u restarts, and all buffers are gone", cause,
                  next.losses - 1);
        give_up(server, &why);
    }

    if (!log_would_block())
        log_warning("%s; restarting", cause);
    vyre_fail(&why, VYRE_E_DEVICE_LOST, "Connect again, and make your buffers again.",
              "%s, so the daemon restarted, and all buffers are gone", cause);
    connections_abandon(server, &why);
    if (monitor->reloads)
        kill(getpid(), SIGHUP);
    prctl(PR_SET_PDEATHSIG, monitor->parent_death_signal); // Only the first thread had it.
    next.restarts++;
    next.socket = server->listener.socket;
    next.inherited = server->listener.inherited;
    next.inode = server->listener.inode;
    const char *config_text = server->config->text.text;
    restart_exec(server->params->argv, next, config_text ? config_text : "");
    vyre_fail(&why, VYRE_E_DEVICE_LOST, fix, "%s, and the daemon could not restart: %s", cause,
              strerror(errno));
    give_up(server, &why);
}

// --- The thread, which holds the lock except while it waits

static void advance_deadline(struct monitor *monitor, uint64_t ns) {
    uint64_t at = uv_hrtime() + VYRE_MIN(ns, UINT64_MAX / 2) + CLOSING_NS;
    monitor->exit_at = monitor->exit_at ? VYRE_MIN(monitor->exit_at, at) : at;
}

static void call_loop(struct monitor *monitor) {
    if (monitor->attached)
        uv_async_send(&monitor->call);
}

static void take_signals(struct server *server) {
    struct monitor *monitor = &server->monitor;
    for (struct signalfd_siginfo info; read(monitor->signal_fd, &info, sizeof info) > 0;) {
        if (info.ssi_signo == SIGHUP) {
            monitor->reloads++;
        } else {
            // A second signal does not wait for the drain.
            advance_deadline(monitor, monitor->exit_at ? 0 : server->config->drain_ns);
            monitor->stops++;
        }
        call_loop(monitor);
    }
}

static void take_sample(struct server *server, struct stall_detector *detector) {
    struct monitor *monitor = &server->monitor;
    struct stall_sample *sample = &monitor->sample;
    sample->in_slow_call =
        monitor->loop_in_slow_call || vyre_engine_is_in_slow_call(server->engine);
    if (!*monitor->loss)
        stall_detect(detector, sample, monitor->loss, sizeof monitor->loss);
    sample->answered = false;
    monitor->asked = true;
    call_loop(monitor);
}

// Until there is news, or until `due` unless that is NEVER.
static void await_news(struct monitor *monitor, uint64_t due) {
    uint64_t left_ms = vyre_div_up(due - VYRE_MIN(uv_hrtime(), due), MILLISECOND);
    struct pollfd fds[] = {{.fd = monitor->wake_fd, .events = POLLIN},
                           {.fd = monitor->signal_fd, .events = POLLIN}};
    pthread_mutex_unlock(&monitor->lock);
    poll(fds, VYRE_LEN(fds), due == NEVER ? -1 : (int)VYRE_MIN(left_ms, INT32_MAX));
    eventfd_t unused;
    eventfd_read(monitor->wake_fd, &unused);
    pthread_mutex_lock(&monitor->lock);
}

static void *run(void *argument) {
    struct server *server = argument;
    struct monitor *monitor = &server->monitor;
    struct stall_detector detector = {0};
    prctl(PR_SET_NAME, "vyred-monitor");
    pthread_mutex_lock(&monitor->lock);
    for (uint64_t sample_at = NEVER; !monitor->finished;) {
        uint64_t now = uv_hrtime();
        if (!monitor->awake || !monitor->attached) {
            sample_at = NEVER;
        } else if (sample_at == NEVER || now >= sample_at) {
            if (now >= sample_at)
                take_sample(server, &detector);
            sample_at = now + STALL_SAMPLE_MS * MILLISECOND;
        }
        take_signals(server);
        if (monitor->exit_at && (*monitor->loss || now >= monitor->exit_at))
            exit_now(server, *monitor->loss ? monitor->loss : "the stop has run out of time");
        if (*monitor->loss)
            restart(server, monitor->loss);
        await_news(monitor, monitor->exit_at ? VYRE_MIN(sample_at, monitor->exit_at) : sample_at);
    }
    pthread_mutex_unlock(&monitor->lock);
    return NULL;
}

// --- The loop's side

void monitor_wake(struct monitor *monitor) {
    if (!monitor->awake) {
        monitor->awake = true;
        eventfd_write(monitor->wake_fd, 1);
    }
}

static void after_poll(uv_check_t *handle) {
    struct server *server = handle->data;
    monitor_wake(&server->monitor);
}

static void answer(struct server *server) {
    struct monitor *monitor = &server->monitor;
    struct vyre_progress progress = vyre_engine_progress(server->engine);
    pthread_mutex_lock(&monitor->lock);
    monitor->asked = false;
    monitor->sample = (struct stall_sample){.answered = true, .progress = progress};
    monitor->awake = !progress.is_idle;
    pthread_mutex_unlock(&monitor->lock);
}

static void before_poll(uv_prepare_t *handle) {
    struct server *server = handle->data;
    if (server->monitor.asked)
        answer(server);
}

static void on_call(uv_async_t *handle) {
    struct server *server = handle->data;
    struct monitor *monitor = &server->monitor;
    monitor_wake(monitor);
    for (; monitor->stops; monitor->stops--)
        server_stop(server, "stopping");
    if (atomic_exchange(&monitor->reloads, 0))
        server_reload(server);
}

void monitor_set_slow_call(struct monitor *monitor, bool begins) {
    monitor->loop_in_slow_call = begins;
    monitor_wake(monitor);
}

void monitor_set_deadline(struct monitor *monitor, uint64_t ns, bool failed) {
    pthread_mutex_lock(&monitor->lock);
    advance_deadline(monitor, ns);
    monitor->failed |= failed;
    pthread_mutex_unlock(&monitor->lock);
    eventfd_write(monitor->wake_fd, 1);
}

void monitor_report_loss(struct monitor *monitor, const char *cause) {
    pthread_mutex_lock(&monitor->lock);
    snprintf(monitor->loss, sizeof monitor->loss, "%s", cause);
    pthread_mutex_unlock(&monitor->lock);
    eventfd_write(monitor->wake_fd, 1);
    for (;;)
        pause();
}

// --- Starting and finishing

static void close_fds(const struct monitor *monitor) {
    if (monitor->wake_fd >= 0)
        close(monitor->wake_fd);
    if (monitor->signal_fd >= 0)
        close(monitor->signal_fd);
}

// Gives an errno.
static int start(struct server *server) {
    struct monitor *monitor = &server->monitor;
    sigset_t signals = handled_signals();
    monitor->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    monitor->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (monitor->wake_fd < 0 || monitor->signal_fd < 0)
        return errno;
    int failure = -uv_async_init(&server->loop, &monitor->call, on_call);
    if (failure)
        return failure;
    uv_check_init(&server->loop, &monitor->after_poll);
    uv_prepare_init(&server->loop, &monitor->before_poll);
    monitor->call.data = monitor->after_poll.data = monitor->before_poll.data = server;
    uv_unref((uv_handle_t *)&monitor->call);
    uv_unref((uv_handle_t *)&monitor->after_poll);
    uv_unref((uv_handle_t *)&monitor->before_poll);

    prctl(PR_GET_PDEATHSIG, &monitor->parent_death_signal);
    monitor->sample.progress.asleep_bound_ns = UINT64_MAX;
    monitor->attached = true;
    monitor_set_slow_call(monitor, true);
    return pthread_create(&monitor->thread, NULL, run, server);
}

vyre_status monitor_start(struct server *server, struct vyre_error *error) {
    int failure = start(server);
    if (!failure)
        return VYRE_OK;
    close_fds(&server->monitor);
    return vyre_fail(error, VYRE_E_LIMIT, "Raise the limits on threads and open files.",
                     "the daemon's monitor could not be started: %s", strerror(failure));
}

// libuv runs the newest handles first, so the monitor is awake before the engine takes its turn.
void monitor_watch(struct server *server) {
    struct monitor *monitor = &server->monitor;
    uv_check_start(&monitor->after_poll, after_poll);
    uv_prepare_start(&monitor->before_poll, before_poll);
    answer(server);
    monitor_set_slow_call(monitor, false);
}

void monitor_detach(struct server *server) {
    struct monitor *monitor = &server->monitor;
    pthread_mutex_lock(&monitor->lock);
    monitor->attached = false;
    pthread_mutex_unlock(&monitor->lock);
    uv_close((uv_handle_t *)&monitor->call, NULL);
    uv_close((uv_handle_t *)&monitor->after_poll, NULL);
    uv_close((uv_handle_t *)&monitor->before_poll, NULL);
    uv_run(&server->loop, UV_RUN_DEFAULT);
}

static void exit_on_alarm(int number) {
    (void)number;
    _exit(EXIT_SUCCESS);
}

void monitor_finish(struct server *server) {
    struct monitor *monitor = &server->monitor;
    pthread_mutex_lock(&monitor->lock);
    monitor->finished = true;
    pthread_mutex_unlock(&monitor->lock);
    eventfd_write(monitor->wake_fd, 1);
    pthread_join(monitor->thread, NULL);
    close_fds(monitor);

    // The driver's exit handlers are still to run, and may hang too.
    if (server->params->argv && !monitor->failed) {
        uint64_t us = (monitor->exit_at - VYRE_MIN(uv_hrtime(), monitor->exit_at)) / 1000 + 1;
        struct itimerval timer = {.it_value = {(time_t)(us / 1000000), (long)(us % 1000000)}};
        signal(SIGALRM, exit_on_alarm);
        setitimer(ITIMER_REAL, &timer, NULL);
    }
}
