// The daemon's life: starting, accepting, reloading and stopping.
#include "daemon/server/server.h"

#include "daemon/config/paths.h"
#include "daemon/engine/units.h"
#include "daemon/log/log.h"
#include "daemon/server/connection.h"
#include "daemon/server/handoff.h"
#include "daemon/server/publish.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

// A burst of new clients must not hold up the jobs of those that are here.
enum { ACCEPTS_AT_ONCE = 4 };
// For the kernel to reset a lost device, before the next attempt to open it.
enum { RESET_SECONDS = 2 };

bool server_is_admin(const struct server *server, const struct peer *peer) {
    return peer->uid == 0 || peer->uid == geteuid() ||
           peer_in_any(peer, &server->config->admin_groups);
}

const char *server_health(const struct server *server) {
    return vyre_engine_overdue_ns(server->engine) > SECOND ? "stalled" : "ready";
}

// --- The config

// It reads `copy` in place of the file, if that is not NULL.
static struct config *load_config(const struct server_params *params, FILE *copy,
                                  struct vyre_error *error) {
    char found[PATH_MAX];
    const char *path = params->looks_for_config ? default_config(found) : params->config_path;
    struct config *config = malloc(sizeof *config);
    vyre_status status = !config ? vyre_out_of_memory(error)
                         : copy  ? config_read(copy, config, error)
                                 : config_load(path, config, error);
    if (status) {
        log_error(error, path);
        free(config);
        return NULL;
    }
    return config;
}

// A restart keeps the settings that were in force, whatever has become of their file.
static struct config *load_first_config(const struct server *server, struct vyre_error *error) {
    int fd = server->handover.config_fd;
    FILE *copy = fd >= 0 ? fdopen(fd, "re") : NULL;
    struct config *config = load_config(server->params, copy, error);
    if (copy)
        fclose(copy);
    return config;
}

static void destroy_config(struct config *config) {
    if (config)
        config_free(config);
    free(config);
}

static struct vyre_engine_limits engine_limits(const struct config *config) {
    // To the engine 0 means the default, and one byte of cache is as good as none.
    uint64_t cache = config->cache_bytes == CONFIG_UNSET ? 0 : VYRE_MAX(config->cache_bytes, 1);
    return (struct vyre_engine_limits){.cache_bytes = cache,
                                       .memory_bytes = config->memory.bytes,
                                       .memory_percent = config->memory.percent,
                                       .lets_clocks_fall = config->hold_clocks == SWITCH_NO};
}

static void reload(struct server *server) {
    struct vyre_error error;
    struct config *old = server->config, *config = load_config(server->params, NULL, &error);
    if (config && listener_set_access(&server->listener, &config->socket, &old->socket, &error)) {
        log_error(&error, NULL);
        destroy_config(config);
        config = NULL;
    }
    if (!config) {
        log_warning("keeping the old settings");
        return;
    }
    pthread_mutex_lock(&server->monitor.lock);
    server->config = config;
    pthread_mutex_unlock(&server->monitor.lock);
    struct vyre_engine_limits limits = engine_limits(config);
    vyre_engine_set_limits(server->engine, &limits);
    tenants_reconfigure(server);
    destroy_config(old);
    EACH (connection, &server->connections, struct connection, link)
        connection_unsettle(connection); // Its queue may have room now.
    connections_settle(server);
    log_info("reloaded the config");
}

void server_reload(struct server *server) {
    if (server->ending.code || server->closed)
        return;
    service_reloading();
    monitor_set_slow_call(&server->monitor, true);
    reload(server);
    monitor_set_slow_call(&server->monitor, false);
    service_ready(server);
}

// --- Stopping

static void close_all(struct server *server) {
    if (server->closed)
        return;
    server->closed = true;
    EACH (connection, &server->connections, struct connection, link)
        connection_end(connection, &server->ending);
    connections_settle(server);
    offers_close(server);
    publications_free(server);
    service_close(server);
    uv_close((uv_handle_t *)&server->drain_timer, NULL);
    uv_close((uv_handle_t *)&server->next_turn, NULL);
    if (server->engine)
        vyre_engine_close(server->engine);
}

static void on_drain_timer(uv_timer_t *timer) {
    close_all(timer->data);
}

// Closes from a timer, so as not to pull the engine from under its own callback.
static void close_soon(void *context) {
    struct server *server = context;
    if (!server->closed)
        uv_timer_start(&server->drain_timer, on_drain_timer, 0, 0);
}

// Takes no more clients or requests, and gives the jobs under way some time to end.
static void drain(struct server *server) {
    service_stopping();
    uv_close((uv_handle_t *)&server->listener_poll, NULL);
    pthread_mutex_lock(&server->monitor.lock);
    listener_close(&server->listener);
    pthread_mutex_unlock(&server->monitor.lock);
    uv_timer_start(&server->drain_timer, on_drain_timer, server->config->drain_ns / MILLISECOND, 0);
    vyre_engine_drain(server->engine, close_soon);
}

void server_describe_stop(struct vyre_error *why) {
    vyre_fail(why, VYRE_E_DISCONNECTED,
              "Connect again once it is back, and make your buffers again.",
              "the daemon was stopped");
}

void server_stop(struct server *server, const char *news) {
    if (server->ending.code || server->closed) {
        close_soon(server);
        return;
    }
    monitor_set_deadline(&server->monitor, server->config->drain_ns, false);
    log_info("%s", news);
    server_describe_stop(&server->ending);
    drain(server);
}

// --- The engine's callbacks

static void on_lost(void *context, const char *cause) {
    struct server *server = context;
    monitor_report_loss(&server->monitor, cause);
}

static void on_warning(void *context, const char *message) {
    (void)context;
    log_warning("%s", message);
}

static void on_flush(void *context) {
    connections_settle(context);
}

// --- Starting

static void on_listener(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct server *server = poll->data;
    // A new user's name may have to come from a directory server.
    monitor_set_slow_call(&server->monitor, true);
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        pthread_mutex_lock(&server->monitor.lock);
        int socket = listener_accept(&server->listener);
        pthread_mutex_unlock(&server->monitor.lock);
        if (socket < 0)
            break;
        connection_open(server, socket);
    }
    monitor_set_slow_call(&server->monitor, false);
}

// A connection takes two descriptors, and a tenant may have three quarters of all.
static size_t raise_file_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return (setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised : limit).rlim_cur / 8 * 3;
}

static void announce(const struct server *server) {
    struct vyre_engine_stats stats;
    vyre_engine_stats(server->engine, &stats);
    if (stats.device->is_cpu && strcmp(server->params->device, "auto") == 0)
        log_warning("there is no usable GPU, so jobs will run slowly on a CPU device");
    log_info("using the %s device %s (%s)", stats.device->is_cpu ? "CPU" : "GPU",
             stats.device->name, stats.device->driver);
    log_info("listening on %s",
             server->listener.inherited ? "the service manager's socket" : server->params->socket);
}

static vyre_status start(struct server *server, struct vyre_error *error) {
    const struct server_params *params = server->params;
    char *device = server->handover.device;
    struct vyre_engine_params engine_params = {.device = *device ? device : params->device,
                                               .cache_dir = params->cache_dir,
                                               .limits = engine_limits(server->config),
                                               .testing = params->testing,
                                               .context = server,
                                               .warn = on_warning,
                                               .flush = on_flush,
                                               .lost = on_lost};
    vyre_status status = vyre_engine_create(&server->loop, &engine_params, &server->engine, error);
    if (status)
        return status;
    struct vyre_engine_stats stats;
    vyre_engine_stats(server->engine, &stats);
    pthread_mutex_lock(&server->monitor.lock);
    snprintf(device, sizeof server->handover.device, "%s", stats.device->uuid);
    pthread_mutex_unlock(&server->monitor.lock);

    if (uv_poll_init(&server->loop, &server->listener_poll, server->listener.socket) != 0)
        return vyre_out_of_memory(error);
    server->listener_poll.data = server;
    uv_poll_start(&server->listener_poll, UV_READABLE, on_listener);
    announce(server);
    service_ready(server);
    monitor_watch(server);
    return VYRE_OK;
}

// Under a service manager they would otherwise wait on, and have it start the daemon again.
static void disappoint_waiting(struct server *server, const struct vyre_error *failure) {
    struct vyre_error why;
    vyre_fail(&why, VYRE_E_NO_DAEMON, "Have its administrator read its log: `journalctl -u vyred`.",
              "the daemon could not start: %s", failure->cause);
    pthread_mutex_lock(&server->monitor.lock);
    listener_turn_all_away(&server->listener, &why);
    pthread_mutex_unlock(&server->monitor.lock);
}

static bool serve(struct server *server) {
    service_open(server);
    uv_timer_init(&server->loop, &server->drain_timer);
    uv_idle_init(&server->loop, &server->next_turn);
    server->drain_timer.data = server->next_turn.data = server;

    struct vyre_error error;
    bool started = start(server, &error) == VYRE_OK;
    if (!started) {
        log_error(&error, NULL);
        if (server->handover.restarts) {
            sleep(RESET_SECONDS);
            monitor_report_loss(&server->monitor, "the device could not be opened again");
        }
        monitor_set_deadline(&server->monitor, server->config->drain_ns, true);
        disappoint_waiting(server, &error);
        close_all(server);
    }
    uv_run(&server->loop, UV_RUN_DEFAULT);

    monitor_detach(server);
    tenants_free(server);
    bool sound = vyre_engine_destroy(server->engine);
    monitor_finish(server);
    uv_loop_close(&server->loop);
    return started && sound;
}

// Takes the socket from before a restart, or from a service manager, if there is one.
static vyre_status adopt_socket(struct server *server, struct vyre_error *error) {
    const struct handover *handover = &server->handover;
    int socket = handover->socket;
    bool is_own = socket >= 0 && !handover->inherited;
    vyre_status status = socket < 0 ? service_take_socket(&socket, error) : VYRE_OK;
    if (socket >= 0)
        listener_adopt(&server->listener, socket, is_own ? server->params->socket : NULL,
                       handover->inode);
    return status;
}

// The socket comes first, so that clients who arrive while the device opens wait their turn.
static vyre_status prepare(struct server *server, struct vyre_error *error) {
    monitor_block_signals();
    vyre_status status = server->listener.socket >= 0
                             ? VYRE_OK
                             : listener_open(&server->listener, server->params->socket,
                                             &server->config->socket, error);
    if (status)
        return status;
    int problem = uv_loop_init(&server->loop);
    if (problem)
        return vyre_fail(error, VYRE_E_LIMIT, "Raise the limit on open files.",
                         "cannot start the event loop: %s", uv_strerror(problem));
    return monitor_start(server, error);
}

bool server_run(const struct server_params *params) {
    signal(SIGPIPE, SIG_IGN);
    struct server server = {.params = params,
                            .listener.socket = -1,
                            .monitor.lock = PTHREAD_MUTEX_INITIALIZER,
                            .most_connections_each = raise_file_limit(),
                            .started_ns = uv_hrtime()};
    restart_resume(&server.handover);
    if (server.handover.restarts)
        service_restarting();
    struct vyre_error error;
    if (adopt_socket(&server, &error)) {
        log_error(&error, NULL);
        return false;
    }
    if (!(server.config = load_first_config(&server, &error))) {
        disappoint_waiting(&server, &error);
        return false;
    }
    bool prepared = prepare(&server, &error) == VYRE_OK;
    if (!prepared) {
        log_error(&error, NULL);
        disappoint_waiting(&server, &error);
    }
    bool ok = prepared && serve(&server);
    vyre_arena_free(&server.directory.arena);
    destroy_config(server.config);
    return ok;
}
