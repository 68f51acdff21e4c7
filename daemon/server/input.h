// Turns a connection's input into requests.
#pragma once

#include "daemon/server/state/connection.h"

// Dispatches the requests that have arrived, in order. It sets `input_paused` if it stops early,
// because a request has to wait or the connection has used up its time in this loop iteration.
void input_run(struct connection *connection);
// Drops the unread input of a closed connection, and lets its tenant's next connection decode.
void input_abandon(struct connection *connection);
