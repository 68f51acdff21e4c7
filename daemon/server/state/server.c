// Answers questions about the server as a whole.
#include "daemon/server/state/server.h"

#include "daemon/engine/units.h"

#include <unistd.h>

bool server_is_admin(const struct server *server, const struct peer *peer) {
    return peer->uid == 0 || peer->uid == geteuid() ||
           peer_in_any(peer, &server->config->admin_groups);
}

bool server_is_stalled(const struct server *server) {
    return vyre_engine_overdue_ns(server->engine) > SECOND;
}

// Buffers and jobs end with their connections, so only publications can outlast those.
bool server_is_idle(const struct server *server) {
    return !server->connection_count && !server->publications.published.first;
}
