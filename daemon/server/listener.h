// The socket that clients connect to.
#pragma once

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
vyre_status listener_open(struct listener *listener, const char *path, mode_t mode,
                          struct vyre_error *error);
// Takes over a socket that is listening already.
void listener_adopt(struct listener *listener, int socket);
void listener_close(struct listener *listener); // May be repeated.

// A new connection, or -1 if there is none.
int listener_accept(struct listener *listener);
// Says why, and closes the socket.
void turn_away(int socket, const struct vyre_error *why);
