// Looks up the system's users and groups, by the names or numbers that a config gives.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define NO_USER ((uid_t)-1)
#define NO_GROUP ((gid_t)-1)

uid_t user_named(const char *name);  // Or NO_USER.
gid_t group_named(const char *name); // Or NO_GROUP.
// Whether the user is a member of the group after logging in.
bool user_has_group(uid_t user, gid_t group);
