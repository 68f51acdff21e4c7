// Joins the daemon's parts, and takes them through starting, reloading, stopping and restarting.
#include "daemon/daemon.h"

#include "daemon/config/paths.h"
#include "daemon/log/log.h"
#include "daemon/process/launch.h"
#include "daemon/process/restart.h"
#include "daemon/process/systemd.h"
#include "daemon/server/idle.h"
#include "daemon/server/state/connection.h"
#include "daemon/server/transport.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ACCEPTS_AT_ONCE = 4, // A burst of new clients must not hold up the jobs of connected ones.
    RESET_SECONDS = 2,   // Time for the kernel to reset a lost device, before it is opened again.
    // The daemon gives up at this many device losses in a row, each within so long of a start.
    MOST_LOSSES = 5,
    STABLE_MINUTES = 5,
};

struct daemon {
    const struct daemon_params *params;
    struct config config;
    struct restart_state restart; // What was kept across the last restart.
    struct monitor monitor;
    struct listener listener;
    struct server server;
    struct idle_watch idle;
    int launcher; // Where to report how the start went, or -1.
    bool closed;

    uv_loop_t loop;
    uv_poll_t listener_poll;
    uv_timer_t drain_timer, watchdog_timer;
};

// --- Stopping

static const struct vyre_error stopped = {
    .code = VYRE_E_DISCONNECTED,
    .cause = "the daemon was stopped",
    .fix = "Connect again once it is back, and make your buffers again."};

// The drain timer's callback. It closes everything that keeps the loop running.
static void close_all(uv_timer_t *timer) {
    struct daemon *daemon = timer->data;
    struct server *server = &daemon->server;
    daemon->closed = true;
    EACH (connection, &server->connections, struct connection, link)
        connection_end(connection, &stopped);
    transport_run(server);
    handoffs_withdraw_offers(&server->handoffs);
    publications_clear(&server->publications);
    uv_close((uv_handle_t *)&daemon->watchdog_timer, NULL);
    idle_close(&daemon->idle);
    uv_close((uv_handle_t *)&daemon->drain_timer, NULL);
    uv_close((uv_handle_t *)&server->next_iteration, NULL);
    if (server->engine)
        engine_close(server->engine);
}

// Closes from a timer, because the engine cannot be closed from within its own callback.
static void close_soon(void *context) {
    struct daemon *daemon = context;
    if (!daemon->closed)
        uv_timer_start(&daemon->drain_timer, close_all, 0, 0);
}

// Takes no more clients or requests, and closes when the queued jobs have ended or `drain_time` has
// passed. A second call does not wait.
static void stop(void *context, const char *message) {
    struct daemon *daemon = context;
    if (daemon->server.stopping || daemon->closed) {
        close_soon(daemon);
        return;
    }
    monitor_set_deadline(&daemon->monitor, daemon->config.drain_ns, false);
    log_info("%s", message);
    daemon->server.stopping = true;
    systemd_stopping();
    uv_close((uv_handle_t *)&daemon->listener_poll, NULL);
    pthread_mutex_lock(&daemon->monitor.lock);
    listener_close(&daemon->listener);
    pthread_mutex_unlock(&daemon->monitor.lock);
    uv_timer_start(&daemon->drain_timer, close_all, daemon->config.drain_ns / MILLISECOND, 0);
    engine_drain(daemon->server.engine, close_soon);
}

static void on_stop_signal(void *daemon) {
    stop(daemon, "stopping");
}

static void reset_idle_timer(void *context) {
    struct daemon *daemon = context;
    idle_reset(&daemon->idle);
}

// --- Exiting and restarting on the monitor's thread, which holds the lock and must not block

static void cut_stop_short(void *context, const char *cause) {
    struct daemon *daemon = context;
    if (!log_would_block())
        log_warning("%s; exiting without waiting for the driver", cause);
    transport_abandon(&daemon->server, &stopped);
    listener_close(&daemon->listener);
}

static void give_up(struct daemon *daemon, struct vyre_error *why) {
    if (!log_would_block())
        log_error(why, NULL);
    transport_abandon(&daemon->server, why);
    why->code = VYRE_E_NO_DAEMON;
    listener_reject_all(&daemon->listener, why);
}

// Returns only if the daemon gives up.
static void restart(void *context, const char *cause) {
    struct daemon *daemon = context;
    const char *fix = "Have an administrator check the device and the kernel's log, and start "
                      "vyred again.";
    struct restart_state next = daemon->restart;
    bool was_stable = uv_hrtime() - daemon->server.started_ns > STABLE_MINUTES * MINUTE;
    next.losses = was_stable ? 1 : next.losses + 1;
    struct vyre_error why;
    if (next.losses >= MOST_LOSSES || !daemon->params->argv) {
        vyre_fail(&why, VYRE_E_DEVICE_LOST, fix,
                  "%s; the daemon gave up after %u restarts, and all buffers are gone", cause,
                  next.losses - 1);
        give_up(daemon, &why);
        return;
    }

    if (!log_would_block())
        log_warning("%s; restarting", cause);
    vyre_fail(&why, VYRE_E_DEVICE_LOST, "Connect again, and make your buffers again.",
              "%s, so the daemon restarted, and all buffers are gone", cause);
    transport_abandon(&daemon->server, &why);
    next.restarts++;
    next.socket = daemon->listener.socket;
    next.inherited = daemon->listener.inherited;
    next.inode = daemon->listener.inode;
    const char *config_text = daemon->config.text.text;
    restart_exec(daemon->params->argv, next, config_text ? config_text : "");
    vyre_fail(&why, VYRE_E_DEVICE_LOST, fix, "%s, and the daemon could not restart: %s", cause,
              strerror(errno));
    give_up(daemon, &why);
}

// --- Loading and reloading the config

// Logs its own failure. If `fd` is not -1, it is read in place of the config file, and closed.
static vyre_status load_config(const struct daemon_params *params, int fd, struct config *config,
                               struct vyre_error *error) {
    char found[PATH_MAX];
    const char *path =
        params->config_path ? params->config_path : default_config(params->on_demand, found);
    FILE *copy = fd >= 0 ? fdopen(fd, "re") : NULL;
    vyre_status status = copy ? config_read(copy, config, error) : config_load(path, config, error);
    if (copy)
        fclose(copy);
    if (status)
        log_error(error, path);
    else if (params->on_demand)
        config->socket = (struct socket_access){.mode = S_IRUSR | S_IWUSR};
    return status;
}

static struct memory_limits memory_limits(const struct config *config) {
    const struct memory_setting *swap = &config->swap;
    return (struct memory_limits){.device = {config->memory.bytes, config->memory.percent},
                                  .swap = {swap->bytes, swap->percent},
                                  .has_no_swap = swap->is_set && !swap->bytes && !swap->percent,
                                  .host = {config->host_memory.bytes, config->host_memory.percent}};
}

static struct engine_limits engine_limits(const struct config *config) {
    // The engine takes 0 for its default, so a cache size of 0 is passed as one byte.
    uint64_t cache = config->cache_bytes == CONFIG_UNSET ? 0 : VYRE_MAX(config->cache_bytes, 1);
    return (struct engine_limits){.cache_bytes = cache,
                                  .memory = memory_limits(config),
                                  .lets_clocks_fall = config->hold_clocks == SWITCH_NO};
}

// Tells systemd that the daemon is ready, and warns of settings that cannot apply.
static void report_ready(struct daemon *daemon) {
    uv_update_time(&daemon->loop); // Opening the device may have left the loop's clock far behind.
    systemd_ready(daemon->server.device->name, &daemon->watchdog_timer);
    uint64_t idle_ns = daemon->config.idle_exit_ns;
    if (idle_ns && idle_ns != CONFIG_UNSET && !daemon->listener.inherited &&
        !daemon->server.on_demand)
        log_warning("idle_exit is ignored, since no socket unit would start the daemon again");
    const struct socket_access *access = &daemon->config.socket;
    if (daemon->listener.inherited && (access->mode != CONFIG_UNSET || access->group))
        log_warning("socket_mode and socket_group are ignored, since the socket is its unit's. Set "
                    "SocketMode and SocketGroup there");
    reset_idle_timer(daemon);
}

// Returns false, having logged why, if the old config stays in force.
static bool reload(struct daemon *daemon) {
    struct server *server = &daemon->server;
    struct vyre_error error;
    struct config old = daemon->config, config;
    if (load_config(daemon->params, -1, &config, &error))
        return false;
    if (listener_set_access(&daemon->listener, &config.socket, &old.socket, &error)) {
        log_error(&error, NULL);
        config_free(&config);
        return false;
    }
    pthread_mutex_lock(&daemon->monitor.lock);
    daemon->config = config;
    pthread_mutex_unlock(&daemon->monitor.lock);
    struct engine_limits limits = engine_limits(&config);
    engine_set_limits(server->engine, &limits);
    tenants_reconfigure(&server->tenants);
    config_free(&old);
    EACH (connection, &server->connections, struct connection, link)
        connection_mark_runnable(connection); // Its `queue_depth` may have grown.
    transport_run(server);
    return true;
}

static void on_reload_signal(void *context) {
    struct daemon *daemon = context;
    if (daemon->server.stopping || daemon->closed)
        return;
    systemd_reloading();
    monitor_set_slow_call(&daemon->monitor, true);
    if (reload(daemon))
        log_info("reloaded the config");
    else
        log_warning("keeping the old settings");
    monitor_set_slow_call(&daemon->monitor, false);
    report_ready(daemon);
}

// --- Starting

static void on_lost(void *context, const char *cause) {
    struct daemon *daemon = context;
    monitor_report_loss(&daemon->monitor, cause);
}

static void on_warning(void *context, const char *message) {
    (void)context;
    log_warning("%s", message);
}

static void on_flush(void *context) {
    struct daemon *daemon = context;
    transport_run(&daemon->server);
}

static void on_listener(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct daemon *daemon = poll->data;
    if (idle_stop_if_obsolete(&daemon->idle))
        return; // The client will start the new version.
    // A new user's name may have to come from a directory server.
    monitor_set_slow_call(&daemon->monitor, true);
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        pthread_mutex_lock(&daemon->monitor.lock);
        int socket = listener_accept(&daemon->listener);
        pthread_mutex_unlock(&daemon->monitor.lock);
        if (socket < 0)
            break;
        transport_add_client(&daemon->server, socket);
    }
    monitor_set_slow_call(&daemon->monitor, false);
}

// Logs which device is in use and what will make it slow, and tells the launcher.
static void announce_device(struct daemon *daemon, const struct engine_stats *stats) {
    const struct vyre_device_info *device = stats->device;
    struct launch_report report = {0};
    snprintf(report.device, sizeof report.device, "%s", device->name);
    if (device->is_cpu && strcmp(daemon->params->device, "auto") == 0)
        snprintf(report.warning, sizeof report.warning,
                 "there is no usable GPU, so jobs will run slowly on a CPU device. `vyre-client "
                 "doctor` says why");
    else if (stats->build_lacks)
        snprintf(report.warning, sizeof report.warning,
                 "this device has %s, and this build of vyre cannot use them, so matmuls will be "
                 "slow. `vyre-client doctor` says how to mend that",
                 stats->build_lacks);
    if (*report.warning)
        log_warning("%s", report.warning);
    log_info("using the %s device %s (%s)", device->is_cpu ? "CPU" : "GPU", device->name,
             device->driver);
    launch_report(&daemon->launcher, &report);
}

// Opens the device, and starts to accept clients.
static vyre_status start(struct daemon *daemon, struct vyre_error *error) {
    const struct daemon_params *params = daemon->params;
    struct server *server = &daemon->server;
    char *uuid = daemon->restart.device;
    struct engine_params engine_params = {.device = *uuid ? uuid : params->device,
                                          .cache_dir = params->cache_dir,
                                          .limits = engine_limits(&daemon->config),
                                          .testing = params->testing,
                                          .context = daemon,
                                          .warn = on_warning,
                                          .flush = on_flush,
                                          .lost = on_lost};
    if (engine_create(&daemon->loop, &engine_params, &server->engine, error))
        return error->code;
    struct engine_stats stats;
    engine_stats(server->engine, &stats);
    server->device = stats.device;
    server->tenants.engine = server->engine;
    pthread_mutex_lock(&daemon->monitor.lock);
    snprintf(uuid, sizeof daemon->restart.device, "%s", stats.device->uuid);
    pthread_mutex_unlock(&daemon->monitor.lock);

    if (uv_poll_init(&daemon->loop, &daemon->listener_poll, daemon->listener.socket) != 0)
        return vyre_out_of_memory(error);
    daemon->listener_poll.data = daemon;
    uv_poll_start(&daemon->listener_poll, UV_READABLE, on_listener);
    announce_device(daemon, &stats);
    log_info("listening on %s",
             daemon->listener.inherited ? "the service manager's socket" : params->socket);
    report_ready(daemon);
    monitor_watch(&daemon->monitor, server->engine);
    return VYRE_OK;
}

// After a failed start, clients left waiting would make a service manager start the daemon again.
static void reject_waiting_clients(struct daemon *daemon, const struct vyre_error *failure) {
    struct vyre_error why;
    vyre_fail(&why, VYRE_E_NO_DAEMON,
              daemon->server.on_demand
                  ? failure->fix
                  : "Have its administrator read its log: `journalctl -u vyred`.",
              "the daemon could not start: %s", failure->cause);
    pthread_mutex_lock(&daemon->monitor.lock);
    listener_reject_all(&daemon->listener, &why);
    pthread_mutex_unlock(&daemon->monitor.lock);
    launch_report(&daemon->launcher, &(struct launch_report){.error = *failure});
}

static bool serve(struct daemon *daemon) {
    struct server *server = &daemon->server;
    uv_timer_init(&daemon->loop, &daemon->watchdog_timer);
    idle_open(&daemon->idle);
    uv_timer_init(&daemon->loop, &daemon->drain_timer);
    uv_idle_init(&daemon->loop, &server->next_iteration);
    daemon->drain_timer.data = daemon;
    server->next_iteration.data = server;

    struct vyre_error error;
    bool started = start(daemon, &error) == VYRE_OK;
    if (!started) {
        log_error(&error, NULL);
        if (daemon->restart.restarts) {
            sleep(RESET_SECONDS);
            monitor_report_loss(&daemon->monitor, "the device could not be opened again");
        }
        monitor_set_deadline(&daemon->monitor, daemon->config.drain_ns, true);
        reject_waiting_clients(daemon, &error);
        close_all(&daemon->drain_timer);
    }
    uv_run(&daemon->loop, UV_RUN_DEFAULT);

    monitor_detach(&daemon->monitor);
    tenants_free(&server->tenants);
    vyre_arena_free(&server->users.arena);
    bool passed_validation = engine_destroy(server->engine);
    monitor_finish(&daemon->monitor, daemon->params->argv != NULL);
    uv_loop_close(&daemon->loop);
    return started && passed_validation;
}

// Takes over the socket from before a restart, or from a service manager, if there is one.
static vyre_status adopt_socket(struct daemon *daemon, struct vyre_error *error) {
    int socket = daemon->restart.socket;
    bool is_own = socket >= 0 && !daemon->restart.inherited;
    vyre_status status = socket < 0 ? systemd_take_socket(&socket, error) : VYRE_OK;
    if (socket >= 0)
        listener_adopt(&daemon->listener, socket, is_own ? daemon->params->socket : NULL,
                       daemon->restart.inode);
    return status;
}

// The socket is made before the device is opened, so that clients who arrive meanwhile can wait.
static vyre_status prepare(struct daemon *daemon, struct vyre_error *error) {
    monitor_block_signals();
    if (daemon->listener.socket < 0 &&
        listener_open(&daemon->listener, daemon->params->socket, &daemon->config.socket, error))
        return error->code;
    int problem = uv_loop_init(&daemon->loop);
    if (problem)
        return vyre_fail(error, VYRE_E_LIMIT, "Raise the limit on open files.",
                         "cannot start the event loop: %s", uv_strerror(problem));
    struct monitor_params params = {.loop = &daemon->loop,
                                    .config = &daemon->config,
                                    .context = daemon,
                                    .stop = on_stop_signal,
                                    .reload = on_reload_signal,
                                    .cut_stop_short = cut_stop_short,
                                    .restart = restart};
    return monitor_start(&daemon->monitor, &params, error);
}

// Raises the limit on open files, and returns how many connections one tenant may then have. A
// connection takes two descriptors, and a tenant may take three quarters of them all.
static size_t raise_file_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return (setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised : limit).rlim_cur / 8 * 3;
}

bool daemon_run(const struct daemon_params *params) {
    signal(SIGPIPE, SIG_IGN);
    struct daemon daemon = {
        .params = params, .listener.socket = -1, .monitor.lock = PTHREAD_MUTEX_INITIALIZER};
    restart_resume(&daemon.restart);
    daemon.launcher = params->on_demand ? params->launcher : -1;
    daemon.restart.kept_below = VYRE_MAX(daemon.restart.kept_below, daemon.launcher);
    daemon.idle = (struct idle_watch){&daemon.server, &daemon.listener, stop, &daemon};
    daemon.server = (struct server){
        .loop = &daemon.loop,
        .config = &daemon.config,
        .monitor = &daemon.monitor,
        .started_ns = uv_hrtime(),
        .restarts = daemon.restart.restarts,
        .on_demand = params->on_demand,
        .disconnected = reset_idle_timer,
        .context = &daemon,
        .tenants = {.config = &daemon.config, .most_connections_each = raise_file_limit()},
        .publications = {.loop = &daemon.loop, .expired = reset_idle_timer, .context = &daemon},
        .handoffs = {.loop = &daemon.loop, .flush = on_flush, .context = &daemon},
    };
    if (daemon.restart.restarts)
        systemd_restarting();
    struct vyre_error error;
    if (adopt_socket(&daemon, &error)) {
        log_error(&error, NULL);
        return false;
    }
    // A restart keeps the settings that were in force, whatever has become of their file.
    if (load_config(params, daemon.restart.config_fd, &daemon.config, &error)) {
        reject_waiting_clients(&daemon, &error);
        return false;
    }
    bool prepared = prepare(&daemon, &error) == VYRE_OK;
    if (!prepared) {
        log_error(&error, NULL);
        reject_waiting_clients(&daemon, &error);
    }
    bool ok = prepared && serve(&daemon);
    config_free(&daemon.config);
    return ok;
}
