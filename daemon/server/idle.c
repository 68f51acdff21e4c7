// Decides when a daemon that its next client would start again should exit.
#include "daemon/server/idle.h"

#include "daemon/log/log.h"
#include "ir/base/math.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#define OWN_IDLE_EXIT_NS (5 * MINUTE)
#define FIRST_CLIENT_NS (10 * SECOND) // How long the client that started it may take to connect.
#define UPKEEP_MS 10000

// Buffers and jobs end with their connections. Only publications and offers can outlast those.
static bool is_idle(const struct server *server) {
    return !server->connection_count && !server->publications.published.first &&
           !server->handoffs.offers.first;
}

// 0 for never.
static uint64_t idle_exit_ns(const struct idle_watch *watch) {
    const struct server *server = watch->server;
    uint64_t ns = server->config->idle_exit_ns;
    if (!server->on_demand)
        return watch->listener->inherited && ns != CONFIG_UNSET ? ns : 0;
    if (ns == CONFIG_UNSET)
        return OWN_IDLE_EXIT_NS;
    return ns && !server->last_connection_id ? VYRE_MAX(ns, FIRST_CLIENT_NS) : ns;
}

// A client that connects just now finds its connection closed, and tries again.
static void on_timer(uv_timer_t *timer) {
    struct idle_watch *watch = timer->data;
    if (is_idle(watch->server))
        watch->stop(watch->context, "stopping, having been idle");
    else if (!idle_stop_if_obsolete(watch))
        idle_reset(watch); // Nothing tells of an offer's end.
}

void idle_reset(struct idle_watch *watch) {
    const struct server *server = watch->server;
    uint64_t ms = vyre_div_up(idle_exit_ns(watch), MILLISECOND);
    uv_timer_stop(&watch->timer);
    if (ms && !server->stopping && !server->connection_count)
        uv_timer_start(&watch->timer, on_timer, ms, 0);
}

// The link names the file that was run, even if another has taken its place.
static bool executable_was_removed(void) {
    char path[PATH_MAX];
    return !realpath("/proc/self/exe", path) && errno == ENOENT;
}

bool idle_stop_if_obsolete(struct idle_watch *watch) {
    const struct server *server = watch->server;
    if (!server->on_demand || server->stopping || server->connection_count)
        return false;
    if (!listener_owns_file(watch->listener))
        watch->stop(watch->context, "stopping, since its socket was removed");
    else if (is_idle(server) && server->last_connection_id && executable_was_removed())
        watch->stop(watch->context, "stopping, since vyre was upgraded or removed");
    return server->stopping;
}

static void on_upkeep(uv_timer_t *timer) {
    log_trim();
    idle_stop_if_obsolete(timer->data);
}

void idle_open(struct idle_watch *watch) {
    uv_timer_init(watch->server->loop, &watch->timer);
    uv_timer_init(watch->server->loop, &watch->upkeep_timer);
    watch->timer.data = watch->upkeep_timer.data = watch;
    if (watch->server->on_demand)
        uv_timer_start(&watch->upkeep_timer, on_upkeep, UPKEEP_MS, UPKEEP_MS);
}

void idle_close(struct idle_watch *watch) {
    uv_close((uv_handle_t *)&watch->timer, NULL);
    uv_close((uv_handle_t *)&watch->upkeep_timer, NULL);
}
