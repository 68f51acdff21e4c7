// Restarts the daemon in its own process, and carries over the little that must survive.
#pragma once

#include "daemon/server/listener.h"

#include <stdint.h>

// What a daemon hands to the next. A first start has zeros, and -1 for the descriptors.
struct handover {
    unsigned restarts;
    unsigned losses; // In a row, each soon after a start.
    int socket, config_fd;
    bool inherited; // These two are the listener's.
    ino_t inode;
    char device[40]; // Its UUID, so that `auto` cannot fall back to another. Empty if unknown.
};

// Call it first, before any thread or descriptor is made. After a restart it closes the descriptors
// that were not handed over, and ends the compile children that were left.
void restart_resume(struct handover *handover);

// Runs this executable again, even if its file has been replaced, with a copy of `config_text` as
// `config_fd`. Any thread may call it. It returns only if it fails, and sets errno.
void restart_exec(char *const *argv, struct handover handover, const char *config_text);
