// Moves bytes between the clients' sockets and their connections.
#pragma once

#include "daemon/server/state/server.h"

// Starts serving a new client, or rejects it. Takes the socket over either way.
void transport_add_client(struct server *server, int socket);
// For each runnable connection: takes the requests that can go on, sends the replies, and closes
// the connection if it is ending.
void transport_run(struct server *server);
// For the monitor's thread, just before the process exits or restarts: tells every client why.
void transport_abandon(struct server *server, const struct vyre_error *why);
