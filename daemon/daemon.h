// Runs the whole daemon.
#pragma once

#include <stdbool.h>

struct daemon_params {
    const char *socket, *device;
    const char *cache_dir, *testing; // Either may be NULL.
    const char *config_path;         // If NULL, each load looks in the default places.
    bool on_demand;                  // It is a user's own, which a client started.
    int launcher;                    // From launch(), or -1. Read only if `on_demand`.
    // For restarts. If NULL, as when a test embeds the daemon, a lost device ends the process.
    char *const *argv;
};

// Serves until a signal stops it. Returns false, having logged why, if anything failed. It does not
// return if the device is lost, or if a stop runs out of time.
bool daemon_run(const struct daemon_params *params);
