// What a service manager hands the daemon and expects of it. Without one, all this does nothing.
#pragma once

#include <uv.h>
#include <vyre/error.h>

struct server;

struct service {
    uv_timer_t watchdog_timer, idle_timer;
};

// The listening socket that the manager has passed, or -1.
vyre_status service_take_socket(int *socket, struct vyre_error *error);

void service_open(struct server *server);
void service_close(struct server *server);

// After starting, and again after each reload.
void service_ready(struct server *server);
void service_reloading(void);
void service_restarting(void);
void service_stopping(void);

// Call whenever the daemon may have become idle. It counts `idle_exit` from now.
void service_await_idleness(struct server *server);
