// Speaks systemd's protocols for socket activation and readiness. Without systemd they do nothing.
#pragma once

#include <uv.h>
#include <vyre/error.h>

// Gives the listening socket that systemd has passed, or -1.
vyre_status systemd_take_socket(int *socket, struct vyre_error *error);

// Call after starting and after each reload. If the unit has a watchdog, `timer` starts feeding it.
void systemd_ready(const char *device_name, uv_timer_t *timer);
void systemd_reloading(void);
void systemd_restarting(void);
void systemd_stopping(void);
