// Checks the folder that holds the socket of a user's own daemon.
#include "proto/folder.h"

#include "ir/base/fail.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIX_ELSEWHERE "Have it removed, or set XDG_RUNTIME_DIR to a folder of your own."

vyre_status vyre_check_socket_folder(const char *socket, struct vyre_error *error) {
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", socket);
    const char *folder = dirname(copy);
    struct stat file;
    if (lstat(folder, &file) != 0)
        return VYRE_OK;
    if (file.st_uid != geteuid())
        return vyre_fail(error, VYRE_E_PERMISSION, FIX_ELSEWHERE,
                         "%s, where your own daemon would listen, belongs to user %u", folder,
                         file.st_uid);
    if (!S_ISDIR(file.st_mode))
        return vyre_fail(error, VYRE_E_PERMISSION, FIX_ELSEWHERE,
                         "%s, where your own daemon would listen, is not a folder", folder);
    if (file.st_mode & (S_IWGRP | S_IWOTH))
        return vyre_fail(error, VYRE_E_PERMISSION, "Remove it, or close it with `chmod 700`.",
                         "other users can write to %s, where your own daemon would listen", folder);
    return VYRE_OK;
}
