// Finds the daemon to connect to.
#pragma once

#include "client/lib/vyred.h"

#include <sys/socket.h>

struct vyre_endpoint {
    struct sockaddr_un address;
    int socket;
};

// Connects a socket, as `struct vyre_connect_params` describes. If that starts a daemon, `message`
// gets what to tell the user. VYRE_E_DISCONNECTED means that another try may succeed.
vyre_status vyre_find_daemon(const struct vyre_connect_params *params, vyre_deadline deadline,
                             struct vyre_endpoint *out, struct vyre_output *message,
                             struct vyre_error *error);

// The file that shows that the system has a daemon, even one that is down. NULL if there is none.
const char *vyre_system_daemon_file(void);

// Who listens at the other end of a connected socket. If that is unknown, the ids are -1.
struct ucred vyre_listener_of(int socket);
