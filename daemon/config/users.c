// Looks up the system's users and groups, by the names or numbers that a config gives.
#include "daemon/config/users.h"

#include "daemon/config/quantity.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>

uid_t user_named(const char *name) {
    uint64_t id;
    if (parse_count(name, 10, &id))
        return id == (uid_t)id ? (uid_t)id : NO_USER;
    const struct passwd *user = getpwnam(name);
    return user ? user->pw_uid : NO_USER;
}

gid_t group_named(const char *name) {
    uint64_t id;
    if (parse_count(name, 10, &id))
        return id == (gid_t)id ? (gid_t)id : NO_GROUP;
    const struct group *group = getgrnam(name);
    return group ? group->gr_gid : NO_GROUP;
}

bool user_has_group(uid_t user, gid_t group) {
    const struct passwd *login = getpwuid(user);
    if (!login || login->pw_gid == group)
        return login;
    const struct group *entry = getgrgid(group);
    for (char *const *member = entry ? entry->gr_mem : NULL; member && *member; member++)
        if (strcmp(*member, login->pw_name) == 0)
            return true;
    return false;
}
