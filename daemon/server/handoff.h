// Hand-off: two connections take turns with one buffer.
#pragma once

#include "daemon/server/grant.h"
#include "daemon/server/server.h"

// For a grant that is in a hand-off.
bool handoff_has_turn(const struct grant *grant);
// Takes the grant out of its hand-off, if it is in one, and tells the other side.
void handoff_leave(struct grant *grant);

// Withdraws every offer that has not been accepted.
void offers_close(struct server *server);
