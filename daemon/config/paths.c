// Where the socket, the cache and the config are, unless a flag says otherwise.
#include "daemon/config/paths.h"

#include "daemon/log/log.h"
#include "proto/wire.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// Writes an environment variable's value and then `rest` to `path`. Returns NULL if it is not set.
static const char *under(const char *variable, const char *rest, char path[PATH_MAX]) {
    const char *base = getenv(variable);
    if (!base || !*base)
        return NULL;
    snprintf(path, PATH_MAX, "%s%s", base, rest);
    return path;
}

const char *default_socket(char path[PATH_MAX]) {
    if (under("VYRE_SOCKET", "", path) ||
        (geteuid() != 0 && under("XDG_RUNTIME_DIR", "/" VYRE_USER_SOCKET, path)))
        return path;
    return VYRE_SYSTEM_SOCKET;
}

const char *default_cache_dir(char path[PATH_MAX]) {
    if (under("CACHE_DIRECTORY", "", path))
        return path;
    if (geteuid() == 0)
        return "/var/cache/vyre";
    return under("XDG_CACHE_HOME", "/vyre", path) ? path : under("HOME", "/.cache/vyre", path);
}

const char *default_config(char path[PATH_MAX]) {
    bool has_own = geteuid() != 0 && (under("XDG_CONFIG_HOME", "/vyre/vyred.ini", path) ||
                                      under("HOME", "/.config/vyre/vyred.ini", path));
    if (has_own && access(path, F_OK) == 0)
        return path;
    if (access(SYSTEM_CONFIG, F_OK) == 0)
        return SYSTEM_CONFIG;
    if (errno == EACCES)
        log_warning("cannot look for " SYSTEM_CONFIG ", so the defaults apply. Let the daemon's "
                    "user into its folder");
    return NULL;
}
