// Speaks systemd's protocols: activation, readiness, the watchdog, and exiting when idle.
#include "daemon/server/service.h"

#include "daemon/engine/units.h"
#include "daemon/log/log.h"
#include "daemon/server/server.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <inttypes.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

vyre_status service_take_socket(int *socket, struct vyre_error *error) {
    int count = sd_listen_fds(true);
    *socket = -1;
    if (count == 0)
        return VYRE_OK;
    if (count != 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, true, NULL, 0) <= 0)
        return vyre_fail(error, VYRE_E_ARGUMENT,
                         "Give the socket unit one ListenStream= with a path, and no Accept=.",
                         "the service manager did not pass one listening Unix socket");
    *socket = SD_LISTEN_FDS_START;
    return VYRE_OK;
}

// The daemon deals with a stall itself, so the watchdog is for when even that fails.
static void feed_watchdog(uv_timer_t *timer) {
    (void)timer;
    sd_notify(false, "WATCHDOG=1");
}

// Buffers and jobs end with their connections, so only publications can be left.
static bool is_idle(const struct server *server) {
    return !server->connection_count && !server->publications.first;
}

static void exit_if_idle(uv_timer_t *timer) {
    if (is_idle(timer->data))
        server_stop(timer->data, "stopping, having been idle");
}

void service_await_idleness(struct server *server) {
    uint64_t ns = server->config->idle_exit_ns;
    uv_timer_stop(&server->service.idle_timer);
    if (ns && server->listener.inherited && !server->ending.code && is_idle(server))
        uv_timer_start(&server->service.idle_timer, exit_if_idle, vyre_div_up(ns, MILLISECOND), 0);
}

void service_open(struct server *server) {
    struct service *service = &server->service;
    uv_timer_init(&server->loop, &service->watchdog_timer);
    uv_timer_init(&server->loop, &service->idle_timer);
    service->watchdog_timer.data = service->idle_timer.data = server;
}

void service_close(struct server *server) {
    uv_close((uv_handle_t *)&server->service.watchdog_timer, NULL);
    uv_close((uv_handle_t *)&server->service.idle_timer, NULL);
}

void service_ready(struct server *server) {
    struct vyre_engine_stats stats;
    vyre_engine_stats(server->engine, &stats);
    sd_notifyf(false, "READY=1\nSTATUS=Serving %s", stats.device->name);

    uv_update_time(&server->loop); // Opening the device takes a while.
    uint64_t patience_us;
    if (sd_watchdog_enabled(false, &patience_us) > 0)
        uv_timer_start(&server->service.watchdog_timer, feed_watchdog, 0,
                       VYRE_MAX(patience_us / 1000 / 3, 1));
    if (server->config->idle_exit_ns && !server->listener.inherited)
        log_warning("idle_exit is ignored, since no socket unit would start the daemon again");
    const struct socket_access *access = &server->config->socket;
    if (server->listener.inherited && (access->mode != CONFIG_UNSET || access->group))
        log_warning("socket_mode and socket_group are ignored, since the socket is its unit's. Set "
                    "SocketMode and SocketGroup there");
    service_await_idleness(server);
}

void service_reloading(void) {
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
}

void service_restarting(void) {
    sd_notify(false, "STATUS=Restarting after the loss of the device\nWATCHDOG=1");
}

void service_stopping(void) {
    sd_notify(false, "STOPPING=1");
}
