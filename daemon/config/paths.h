// Where the socket, the cache and the config are, unless a flag says otherwise.
#pragma once

#include <limits.h>
#include <stdbool.h>

#define SYSTEM_CONFIG "/etc/vyre/vyred.ini"

// Each returns either `path`, which it has filled, or a string constant. Root's daemon is the
// system's, unless it was started on demand.
const char *default_socket(char path[PATH_MAX]);
const char *default_cache_dir(bool on_demand, char path[PATH_MAX]); // NULL if there is no home.
const char *default_config(bool on_demand, char path[PATH_MAX]);    // NULL if there is no file.

// For a daemon that is started on demand, in whatever environment its first client had. It points
// the variables that these defaults and the drivers read at folders of the user's own, which are
// under `last_resort` if the home has no room. It gives the path for the log.
void choose_own_folders(const char *last_resort, char log[PATH_MAX]);
