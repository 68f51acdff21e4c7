// Starts a user's own daemon in the background, for a client that found none.
#pragma once

#include <vyre/error.h>

// Returns only in the daemon, with the descriptor for launch_report(). Those below it are the
// standard three and the pinned libraries. The calling process waits for the report, prints it and
// exits. It prints nothing if a daemon listens at `socket` already, which must be an absolute path.
int launch(const char *socket);

// Leaves the caller's working directory, and unsets the variables that belong to its login session
// or service, as launch() does.
void forget_session(void);

// How the start went.
struct launch_report {
    struct vyre_error error; // If this is set, the rest is not.
    char device[256];
    char warning[512]; // May be empty.
};

// Closes the descriptor, and sets it to -1. Does nothing if it is -1.
void launch_report(int *fd, const struct launch_report *report);
