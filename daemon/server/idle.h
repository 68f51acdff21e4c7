// Decides when a daemon that its next client would start again should exit.
#pragma once

#include "daemon/server/listener.h"
#include "daemon/server/state/server.h"

struct idle_watch {
    // Set by the daemon.
    const struct server *server;
    const struct listener *listener;
    void (*stop)(void *context, const char *message);
    void *context;

    uv_timer_t timer, upkeep_timer;
};

void idle_open(struct idle_watch *watch);
void idle_close(struct idle_watch *watch);

// Counts `idle_exit` from now. Call it when the daemon is ready, and whenever it may have become
// idle.
void idle_reset(struct idle_watch *watch);

// Stops a user's own daemon that has nothing left to serve, because vyre was upgraded or removed,
// or its socket was. Returns whether it did.
bool idle_stop_if_obsolete(struct idle_watch *watch);
