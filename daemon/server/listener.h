// The socket that clients connect to.
#pragma once

#include "daemon/config/config.h"

#include <stdbool.h>
#include <sys/types.h>
#include <vyre/error.h>

struct listener {
    int socket;
    int spare;      // Given up for a moment when descriptors run out, to tell a client so.
    bool inherited; // From a service manager, which keeps it open and owns its file.
    const char *path;
    ino_t inode;
};

// Replaces a socket file that a dead daemon left, and refuses one that is in use. Borrows `path`.
vyre_status listener_open(struct listener *listener, const char *path,
                          const struct socket_access *access, struct vyre_error *error);
// Changes who may connect from now on. It leaves alone a file that is not the listener's.
vyre_status listener_set_access(const struct listener *listener, const struct socket_access *access,
                                const struct socket_access *old, struct vyre_error *error);
// Takes over a socket that is listening already. `path` is NULL if a service manager owns its file.
void listener_adopt(struct listener *listener, int socket, const char *path, ino_t inode);
void listener_close(struct listener *listener); // May be repeated.

// A new connection, or -1 if there is none.
int listener_accept(struct listener *listener);
// Tells the clients that wait why they will not be served, and closes the listener.
void listener_turn_all_away(struct listener *listener, const struct vyre_error *why);
// Sends an error that ends the connection, if the socket has room.
void send_last_error(int socket, const struct vyre_error *why);
// Says why, and closes the socket.
void turn_away(int socket, const struct vyre_error *why);
