// Turns a connection's input into requests.
#pragma once

#include "daemon/server/connection.h"

// Carries out all that have arrived, in order, until one has to wait or the connection has had
// its share of the loop; either sets `stalled`.
void intake_run(struct connection *connection);
// For a connection that is closing.
void intake_abandon(struct connection *connection);
