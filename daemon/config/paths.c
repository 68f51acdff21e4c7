// Where the socket, the cache and the config are, unless a flag says otherwise.
#include "daemon/config/paths.h"

#include "daemon/log/log.h"
#include "proto/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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

const char *default_cache_dir(bool on_demand, char path[PATH_MAX]) {
    if (under("CACHE_DIRECTORY", "", path))
        return path;
    if (geteuid() == 0 && !on_demand)
        return "/var/cache/vyre";
    return under("XDG_CACHE_HOME", "/vyre", path) ? path : under("HOME", "/.cache/vyre", path);
}

const char *default_config(bool on_demand, char path[PATH_MAX]) {
    bool has_own =
        (geteuid() != 0 || on_demand) && (under("XDG_CONFIG_HOME", "/vyre/vyred.ini", path) ||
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

// --- A user's own folders

enum { LEAST_ROOM = 2 << 20 };

// Whether the path is absolute, and is in no folder of another user's, which su and sudo can leave
// in the environment. What does not exist yet is judged by the nearest folder that does.
static bool may_use(const char *path) {
    char copy[PATH_MAX], *part = copy;
    if (!path || *path != '/' || snprintf(copy, sizeof copy, "%s", path) >= (int)sizeof copy)
        return false;
    struct stat file;
    while (stat(part, &file) != 0) {
        if (errno != ENOENT)
            return false;
        part = dirname(part);
    }
    return (file.st_uid == geteuid() || file.st_uid == 0) && access(part, X_OK) == 0;
}

// It makes a file, since the free space of a file system says nothing of the user's quota.
static bool has_room(const char *folder) {
    char path[PATH_MAX + sizeof "XXXXXX"];
    snprintf(path, sizeof path, "%sXXXXXX", folder);
    int fd = mkstemp(path);
    if (fd < 0)
        return false;
    unlink(path);
    bool fits = posix_fallocate(fd, 0, LEAST_ROOM) == 0;
    return close(fd) == 0 && fits;
}

// Makes BASE/vyre, and the folders above it. Returns whether this user owns it and has room there.
static bool make_folder_in(const char *base) {
    char path[PATH_MAX];
    // The names of the files in it must fit too.
    if (!may_use(base) || snprintf(path, sizeof path, "%s/vyre/", base) >= PATH_MAX - NAME_MAX)
        return false;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    struct stat file;
    return stat(path, &file) == 0 && file.st_uid == geteuid() && has_room(path);
}

// Returns false if not even the last resort has room.
static bool choose_folder(const char *variable, const char *in_home, const char *last_resort) {
    char path[PATH_MAX];
    const char *base = getenv(variable);
    bool found = base && make_folder_in(base);
    if (!found)
        found = (base = under("HOME", in_home, path)) && make_folder_in(base);
    if (!found)
        found = make_folder_in(base = last_resort);
    setenv(variable, base, true);
    return found;
}

void choose_own_folders(const char *last_resort, char log[PATH_MAX]) {
    if (!may_use(getenv("HOME"))) {
        const struct passwd *user = getpwuid(geteuid());
        setenv("HOME", user ? user->pw_dir : last_resort, true);
    }
    if (!may_use(getenv("XDG_CONFIG_HOME")))
        unsetenv("XDG_CONFIG_HOME");
    // Mesa 22 maps its cache's index as a sparse file, and so dies of SIGBUS on a full disk.
    if (!choose_folder("XDG_CACHE_HOME", "/.cache", last_resort))
        setenv("MESA_SHADER_CACHE_DISABLE", "true", true);
    choose_folder("XDG_STATE_HOME", "/.local/state", last_resort);
    under("XDG_STATE_HOME", "/vyre/vyred.log", log);
}
