// Where the socket, the cache and the config are, unless a flag says otherwise.
#pragma once

#include <limits.h>

#define SYSTEM_CONFIG "/etc/vyre/vyred.ini"

// Each returns either `path`, which it has filled, or a string constant.
const char *default_socket(char path[PATH_MAX]);
const char *default_cache_dir(char path[PATH_MAX]); // Or NULL, for a user with no home.
const char *default_config(char path[PATH_MAX]);    // Or NULL, if there is no such file.
