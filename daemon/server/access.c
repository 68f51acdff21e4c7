// Who may connect to a socket that the daemon made: its file's group and mode.
#include "daemon/server/access.h"

#include "daemon/config/users.h"
#include "daemon/log/log.h"
#include "ir/base/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_GROUP "vyre"
enum { DEFAULT_MODE = 0660 };

static mode_t mode_of(const struct socket_access *access) {
    return access->mode == CONFIG_UNSET ? DEFAULT_MODE : (mode_t)access->mode;
}

const char *access_group(const struct socket_access *access) {
    return access->group || access->mode != CONFIG_UNSET ? access->group : DEFAULT_GROUP;
}

mode_t access_initial_mode(const struct socket_access *access) {
    return mode_of(access) & (access_group(access) ? S_IRWXU : ACCESSPERMS);
}

bool access_equal(const struct socket_access *a, const struct socket_access *b) {
    return a->mode == b->mode && strcmp(a->group ? a->group : "", b->group ? b->group : "") == 0;
}

static gid_t group_of_new_file(const char *path) {
    char copy[PATH_MAX];
    struct stat folder;
    snprintf(copy, sizeof copy, "%s", path);
    bool inherits = stat(dirname(copy), &folder) == 0 && folder.st_mode & S_ISGID;
    return inherits ? folder.st_gid : getegid();
}

static bool set_mode(const char *path, mode_t mode) {
    struct stat file;
    return lstat(path, &file) == 0 && ((file.st_mode & ACCESSPERMS) == mode ||
                                       fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW) == 0);
}

static vyre_status set_group(const char *path, const char *name, struct vyre_error *error) {
    gid_t group = name ? group_named(name) : group_of_new_file(path);
    if (group == NO_GROUP)
        return vyre_fail(error, VYRE_E_NOT_FOUND,
                         "Make the group with `groupadd`, or name another as socket_group.",
                         "there is no group '%s'", name);
    if (lchown(path, (uid_t)-1, group) == 0)
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_PERMISSION,
                     "Add the daemon's user to the group and log in again, or name one of its own "
                     "groups as socket_group.",
                     "the socket cannot be given to the group '%s': %s", name ? name : "(its own)",
                     strerror(errno));
}

static vyre_status refuse_mode(const char *path, struct vyre_error *error) {
    return vyre_fail(error, VYRE_E_FILE, "Choose a --socket on a local file system.",
                     "cannot set the mode of %s: %s", path, strerror(errno));
}

vyre_status access_apply(const char *path, const struct socket_access *access,
                         const struct socket_access *old, struct vyre_error *error) {
    mode_t mode = mode_of(access);
    struct stat before;
    // While the group changes, the file admits only those whom both the old and new modes admit.
    if (lstat(path, &before) != 0 || !set_mode(path, before.st_mode & mode))
        return refuse_mode(path, error);

    struct vyre_error failure;
    bool changes_group = access_group(access) || (old && access_group(old));
    if (changes_group && set_group(path, access_group(access), &failure)) {
        if (access->group || !access_group(access)) {
            set_mode(path, before.st_mode & ACCESSPERMS);
            return vyre_pass_on(error, &failure);
        }
        log_info("only the daemon's own user may connect, since %s", failure.cause);
        log_info("to admit others: %s", failure.fix);
        mode &= S_IRWXU;
    }
    return set_mode(path, mode) ? VYRE_OK : refuse_mode(path, error);
}
