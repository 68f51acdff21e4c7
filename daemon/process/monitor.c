// A thread that never calls the driver, and so can always restart or end the daemon.
#include "daemon/process/monitor.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "ir/base/units.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <unistd.h>

// A stop may take two seconds after its drain: this one to close down, and one for the kernel.
#define CLOSING_NS SECOND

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

// --- The thread, which holds the lock except while it waits

static void advance_deadline(struct monitor *monitor, uint64_t ns) {
    uint64_t at = uv_hrtime() + VYRE_MIN(ns, UINT64_MAX / 2) + CLOSING_NS;
    monitor->exit_at = monitor->exit_at ? VYRE_MIN(monitor->exit_at, at) : at;
}

static void call_loop(struct monitor *monitor) {
    if (monitor->attached)
        uv_async_send(&monitor->call);
}

static void take_signals(struct monitor *monitor) {
    for (struct signalfd_siginfo info; read(monitor->signal_fd, &info, sizeof info) > 0;) {
        if (info.ssi_signo == SIGHUP) {
            monitor->reloads++;
        } else {
            // A second signal does not wait for the drain.
            advance_deadline(monitor, monitor->exit_at ? 0 : monitor->params.config->drain_ns);
            monitor->stops++;
        }
        call_loop(monitor);
    }
}

static void take_sample(struct monitor *monitor, struct stall_detector *detector) {
    struct stall_sample *sample = &monitor->sample;
    sample->in_slow_call = monitor->loop_in_slow_call || engine_is_in_slow_call(monitor->engine);
    if (!*monitor->loss)
        stall_detect(detector, sample, monitor->loss, sizeof monitor->loss);
    sample->answered = false;
    monitor->pinged = true;
    call_loop(monitor);
}

// Sleeps until a signal or a wake-up arrives, or until the time `due`, which may be NEVER.
static void await_event(struct monitor *monitor, uint64_t due) {
    uint64_t left_ms = vyre_div_up(vyre_sub_or_0(due, uv_hrtime()), MILLISECOND);
    struct pollfd fds[] = {{.fd = monitor->wake_fd, .events = POLLIN},
                           {.fd = monitor->signal_fd, .events = POLLIN}};
    pthread_mutex_unlock(&monitor->lock);
    poll(fds, VYRE_LEN(fds), due == NEVER ? -1 : (int)VYRE_MIN(left_ms, INT32_MAX));
    eventfd_t unused;
    eventfd_read(monitor->wake_fd, &unused);
    pthread_mutex_lock(&monitor->lock);
}

static _Noreturn void restart(const struct monitor *monitor) {
    // The exec would lose a pending reload, and the parent-death signal of the main thread.
    if (monitor->reloads)
        kill(getpid(), SIGHUP);
    prctl(PR_SET_PDEATHSIG, monitor->parent_death_signal);
    monitor->params.restart(monitor->params.context, monitor->loss);
    _exit(EXIT_FAILURE);
}

static void *run(void *argument) {
    struct monitor *monitor = argument;
    struct stall_detector detector = {0};
    prctl(PR_SET_NAME, "vyred-monitor");
    pthread_mutex_lock(&monitor->lock);
    for (uint64_t sample_at = NEVER; !monitor->finished;) {
        uint64_t now = uv_hrtime();
        if (!monitor->awake || !monitor->attached) {
            sample_at = NEVER;
        } else if (sample_at == NEVER || now >= sample_at) {
            if (now >= sample_at)
                take_sample(monitor, &detector);
            sample_at = now + STALL_SAMPLE_MS * MILLISECOND;
        }
        take_signals(monitor);
        if (monitor->exit_at && (*monitor->loss || now >= monitor->exit_at)) {
            const char *cause = *monitor->loss ? monitor->loss : "the stop has run out of time";
            monitor->params.cut_stop_short(monitor->params.context, cause);
            _exit(monitor->failed ? EXIT_FAILURE : EXIT_SUCCESS);
        }
        if (*monitor->loss)
            restart(monitor);
        await_event(monitor, monitor->exit_at ? VYRE_MIN(sample_at, monitor->exit_at) : sample_at);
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
    monitor_wake(handle->data);
}

static void answer_ping(struct monitor *monitor) {
    struct progress progress = engine_progress(monitor->engine);
    pthread_mutex_lock(&monitor->lock);
    monitor->pinged = false;
    monitor->sample = (struct stall_sample){.answered = true, .progress = progress};
    monitor->awake = !progress.is_idle;
    pthread_mutex_unlock(&monitor->lock);
}

static void before_poll(uv_prepare_t *handle) {
    struct monitor *monitor = handle->data;
    if (monitor->pinged)
        answer_ping(monitor);
}

static void on_call(uv_async_t *handle) {
    struct monitor *monitor = handle->data;
    monitor_wake(monitor);
    for (; monitor->stops; monitor->stops--)
        monitor->params.stop(monitor->params.context);
    if (atomic_exchange(&monitor->reloads, 0))
        monitor->params.reload(monitor->params.context);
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

// Returns 0 or an errno value.
static int start(struct monitor *monitor) {
    sigset_t signals = handled_signals();
    monitor->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    monitor->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (monitor->wake_fd < 0 || monitor->signal_fd < 0)
        return errno;
    int failure = -uv_async_init(monitor->params.loop, &monitor->call, on_call);
    if (failure)
        return failure;
    uv_check_init(monitor->params.loop, &monitor->after_poll);
    uv_prepare_init(monitor->params.loop, &monitor->before_poll);
    monitor->call.data = monitor->after_poll.data = monitor->before_poll.data = monitor;
    uv_unref((uv_handle_t *)&monitor->call);
    uv_unref((uv_handle_t *)&monitor->after_poll);
    uv_unref((uv_handle_t *)&monitor->before_poll);

    prctl(PR_GET_PDEATHSIG, &monitor->parent_death_signal);
    monitor->sample.progress.asleep_bound_ns = UINT64_MAX;
    monitor->attached = true;
    monitor_set_slow_call(monitor, true);
    return pthread_create(&monitor->thread, NULL, run, monitor);
}

vyre_status monitor_start(struct monitor *monitor, const struct monitor_params *params,
                          struct vyre_error *error) {
    monitor->params = *params;
    int failure = start(monitor);
    if (!failure)
        return VYRE_OK;
    close(monitor->wake_fd);
    close(monitor->signal_fd);
    return vyre_fail(error, VYRE_E_LIMIT, "Raise the limits on threads and open files.",
                     "the daemon's monitor could not be started: %s", strerror(failure));
}

// libuv runs the newest handles first, so these wake the monitor before the engine's handles run.
void monitor_watch(struct monitor *monitor, struct engine *engine) {
    monitor->engine = engine;
    uv_check_start(&monitor->after_poll, after_poll);
    uv_prepare_start(&monitor->before_poll, before_poll);
    answer_ping(monitor);
    monitor_set_slow_call(monitor, false);
}

void monitor_detach(struct monitor *monitor) {
    pthread_mutex_lock(&monitor->lock);
    monitor->attached = false;
    pthread_mutex_unlock(&monitor->lock);
    uv_close((uv_handle_t *)&monitor->call, NULL);
    uv_close((uv_handle_t *)&monitor->after_poll, NULL);
    uv_close((uv_handle_t *)&monitor->before_poll, NULL);
    uv_run(monitor->params.loop, UV_RUN_DEFAULT);
}

static void exit_on_alarm(int number) {
    (void)number;
    _exit(EXIT_SUCCESS);
}

void monitor_finish(struct monitor *monitor, bool process_exits) {
    pthread_mutex_lock(&monitor->lock);
    monitor->finished = true;
    pthread_mutex_unlock(&monitor->lock);
    eventfd_write(monitor->wake_fd, 1);
    pthread_join(monitor->thread, NULL);
    close(monitor->wake_fd);
    close(monitor->signal_fd);

    // The driver's exit handlers have yet to run, and they may hang too.
    if (process_exits && !monitor->failed) {
        uint64_t us = vyre_sub_or_0(monitor->exit_at, uv_hrtime()) / 1000 + 1;
        struct itimerval timer = {.it_value = {(time_t)(us / 1000000), (long)(us % 1000000)}};
        signal(SIGALRM, exit_on_alarm);
        setitimer(ITIMER_REAL, &timer, NULL);
    }
}
