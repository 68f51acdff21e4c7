// The socket that clients connect to.
#pragma once

#include <sys/types.h>
#include <vyre/error.h>

struct listener {
    int socket;
    int spare; // Given up for a moment when descriptors run out, to tell a client so.
    const char *path;
    ino_t inode;
};

// Replaces a socket file that a dead daemon left, and refuses one that is in use. Borrows `path`.
vyre_status listener_open(struct listener *listener, const char *path, mode_t mode,
                          struct vyre_error *error);
void listener_close(struct listener *listener); // May be repeated.

// A new connection, or -1 if there is none.
int listener_accept(struct listener *listener);
// Says why, and closes the socket.
void turn_away(int socket, const struct vyre_error *why);
