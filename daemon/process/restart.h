// Restarts the daemon within its own process, and carries over the little that must survive.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// What the daemon keeps across a restart. A first start has zeros, and -1 for the descriptors.
struct restart_state {
    pid_t pid; // Distinguishes the daemon's own state from a copy that some process inherited.
    unsigned restarts;
    unsigned losses; // Device losses in a row, each soon after a start.
    int kept_below;  // The descriptors below this one stay open for the life of the process.
    int config_fd;
    int socket; // This field and the next two restore the listener.
    bool inherited;
    ino_t inode;
    char device[40]; // The UUID, if known, so that `auto` cannot fall back to another device.
};

// Whether this process is a daemon that has just restarted, and has yet to call restart_resume().
bool restart_is_under_way(void);

// Call before any thread or descriptor is made. After a restart, it closes every descriptor that is
// not in `state`, and ends the compile children that were left behind.
void restart_resume(struct restart_state *state);

// Runs this executable again, even if its file has been replaced, with a copy of `config_text` as
// `config_fd`. Any thread may call it. It returns only if it fails, and sets errno.
void restart_exec(char *const *argv, struct restart_state state, const char *config_text);
