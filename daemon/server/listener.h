// The socket that clients connect to.
#pragma once

#include "daemon/config/config.h"

struct listener {
    int socket;
    int spare;      // Closed briefly when descriptors run out, to accept a client and tell it so.
    bool inherited; // A service manager passed the socket, keeps it open and owns its file.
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
// Whether its path still leads to it. The file may have been removed, or be another daemon's by
// now.
bool listener_owns_file(const struct listener *listener);
void listener_close(struct listener *listener); // May be repeated.

// Returns a new client's socket, or -1 if there is none.
int listener_accept(struct listener *listener);
// Tells the waiting clients why they will not be served, and closes the listener.
void listener_reject_all(struct listener *listener, const struct vyre_error *why);
// Sends an error that ends the connection, if the socket has room.
void send_last_error(int socket, const struct vyre_error *why);
// Sends the error, and closes the socket.
void reject_client(int socket, const struct vyre_error *why);
