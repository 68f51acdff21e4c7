// Who may connect to a socket that the daemon made: its file's group and mode.
#pragma once

#include "daemon/config/config.h"

// The group's name, or NULL if only a mode is set and the file keeps the group of any new file.
const char *access_group(const struct socket_access *access);
// The mode to create the file with, which admits nobody whom the settings leave out.
mode_t access_initial_mode(const struct socket_access *access);

// Gives the file its group and mode. `old` is the previous setting, or NULL for a new file. If the
// default group cannot be used, only the file's owner is admitted. If a configured group cannot be
// used, the call fails and changes nothing.
vyre_status access_apply(const char *path, const struct socket_access *access,
                         const struct socket_access *old, struct vyre_error *error);

bool access_equal(const struct socket_access *a, const struct socket_access *b);
