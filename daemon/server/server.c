// The daemon's life: starting, accepting, reloading and stopping.
#include "daemon/server/server.h"

#include "daemon/log.h"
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
enum { STALL_NS = 1000 * 1000 * 1000 };

bool server_is_admin(const struct server *server, const struct peer *peer) {
    return peer->uid == 0 || peer->uid == geteuid() ||
           peer_in_any(peer, &server->config->admin_groups);
}

const char *server_health(const struct server *server) {
    struct vyre_engine_stats stats;
    vyre_engine_stats(server->engine, &stats);
    if (stats.lost)
        return "lost";
    return vyre_engine_overdue_ns(server->engine) > STALL_NS ? "stalled" : "ready";
}

// --- The config

static struct config *load_config(const char *path, struct vyre_error *error) {
    struct config *config = malloc(sizeof *config);
    if (config ? config_load(path, config, error) : vyre_out_of_memory(error)) {
        log_error(error, path);
        free(config);
        return NULL;
    }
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
                                       .memory_percent = (unsigned)config->memory.percent,
                                       .lets_clocks_fall = config->hold_clocks == ANSWER_NO};
}

static void reload(struct server *server) {
    struct vyre_error error;
    struct config *old = server->config, *config = load_config(server->params->config_path, &error);
    if (!config) {
        log_warning("keeping the old settings");
        return;
    }
    server->config = config;
    struct vyre_engine_limits limits = engine_limits(config);
    vyre_engine_set_limits(server->engine, &limits);
    tenants_reconfigure(server);
    destroy_config(old);
    EACH (connection, &server->connections, struct connection, link)
        connection_unsettle(connection); // Its queue may have room now.
    connections_settle(server);
    log_info("reloaded the config");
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
    for (size_t i = 0; i < VYRE_LEN(server->signals); i++) {
        int number = server->signals[i].signum;
        uv_close((uv_handle_t *)&server->signals[i], NULL);
        signal(number, SIG_IGN); // One more must not turn a clean exit into a death.
    }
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
    listener_close(&server->listener);
    uv_timer_start(&server->drain_timer, on_drain_timer, server->config->drain_ns / 1000000, 0);
    vyre_engine_drain(server->engine, close_soon);
}

void server_stop(struct server *server, const char *news) {
    if (server->ending.code) {
        close_soon(server);
        return;
    }
    log_info("%s", news);
    vyre_fail(&server->ending, VYRE_E_DISCONNECTED,
              "Connect again once it is back, and make your buffers again.",
              "the daemon was stopped");
    drain(server);
}

static void on_signal(uv_signal_t *handle, int number) {
    struct server *server = handle->data;
    if (number != SIGHUP) {
        server_stop(server, "stopping");
    } else if (!server->ending.code) {
        service_reloading();
        reload(server);
        service_ready(server);
    }
}

// --- The engine's callbacks

static void on_lost(void *context) {
    struct server *server = context;
    bool draining = server->ending.code != VYRE_OK;
    vyre_fail(&server->ending, VYRE_E_DEVICE_LOST,
              "Connect again once the daemon has been restarted, and make your buffers again.",
              "the device was lost, and all buffers with it");
    log_warning("%s; exiting, to be restarted", server->ending.cause);
    if (!draining)
        drain(server);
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
    for (int i = 0, socket; i < ACCEPTS_AT_ONCE; i++) {
        if ((socket = listener_accept(&server->listener)) < 0)
            break;
        connection_open(server, socket);
    }
}

// A connection takes two descriptors, and a tenant may have three quarters of all.
static size_t raise_file_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return (setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised : limit).rlim_cur / 8 * 3;
}

static void watch_signals(struct server *server) {
    static const int numbers[VYRE_LEN(server->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < VYRE_LEN(numbers); i++) {
        uv_signal_init(&server->loop, &server->signals[i]);
        server->signals[i].data = server;
        uv_signal_start(&server->signals[i], on_signal, numbers[i]);
    }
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

// The socket comes first, so that clients who arrive while the device opens wait their turn.
static vyre_status start(struct server *server, struct vyre_error *error) {
    const struct server_params *params = server->params;
    vyre_status status = server->listener.inherited
                             ? VYRE_OK
                             : listener_open(&server->listener, params->socket,
                                             (mode_t)server->config->socket_mode, error);
    if (status)
        return status;
    struct vyre_engine_params engine = {.device = params->device,
                                        .cache_dir = params->cache_dir,
                                        .limits = engine_limits(server->config),
                                        .testing = params->testing,
                                        .context = server,
                                        .warn = on_warning,
                                        .flush = on_flush,
                                        .lost = on_lost};
    if ((status = vyre_engine_create(&server->loop, &engine, &server->engine, error)))
        return status;
    if (uv_poll_init(&server->loop, &server->listener_poll, server->listener.socket) != 0)
        return vyre_out_of_memory(error);
    server->listener_poll.data = server;
    uv_poll_start(&server->listener_poll, UV_READABLE, on_listener);
    announce(server);
    service_ready(server);
    return VYRE_OK;
}

// Under a service manager they would otherwise wait on, and have it start the daemon again.
static void disappoint_waiting(struct listener *listener, const struct vyre_error *failure) {
    struct vyre_error why;
    vyre_fail(&why, VYRE_E_NO_DAEMON, "Have its administrator read its log: `journalctl -u vyred`.",
              "the daemon could not start: %s", failure->cause);
    for (int socket; listener->socket >= 0 && (socket = listener_accept(listener)) >= 0;)
        turn_away(socket, &why);
    listener_close(listener);
}

static bool serve(struct server *server) {
    watch_signals(server);
    service_open(server);
    uv_timer_init(&server->loop, &server->drain_timer);
    uv_idle_init(&server->loop, &server->next_turn);
    server->drain_timer.data = server->next_turn.data = server;

    struct vyre_error error;
    bool started = start(server, &error) == VYRE_OK;
    if (!started) {
        log_error(&error, NULL);
        disappoint_waiting(&server->listener, &error);
        close_all(server);
    }
    uv_run(&server->loop, UV_RUN_DEFAULT);

    tenants_free(server);
    bool sound = vyre_engine_destroy(server->engine);
    uv_loop_close(&server->loop);
    return started && sound && server->ending.code != VYRE_E_DEVICE_LOST;
}

bool server_run(const struct server_params *params) {
    signal(SIGPIPE, SIG_IGN);
    struct server server = {.params = params,
                            .listener.socket = -1,
                            .most_connections_each = raise_file_limit(),
                            .started_ns = uv_hrtime()};
    struct vyre_error error;
    int inherited;
    if (service_take_socket(&inherited, &error)) {
        log_error(&error, NULL);
        return false;
    }
    if (inherited >= 0)
        listener_adopt(&server.listener, inherited);
    if (!(server.config = load_config(params->config_path, &error))) {
        disappoint_waiting(&server.listener, &error);
        return false;
    }
    int problem = uv_loop_init(&server.loop);
    if (problem)
        log_warning("cannot start the event loop: %s", uv_strerror(problem));
    bool ok = !problem && serve(&server);
    vyre_arena_free(&server.directory.arena);
    destroy_config(server.config);
    return ok;
}
