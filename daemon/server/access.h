// Who may connect to a socket that the daemon made: its file's group and mode.
#pragma once

#include "daemon/config/config.h"

// NULL if a mode is given alone: the file then has the group that any new file there would have.
const char *access_group(const struct socket_access *access);
// The mode to create the file with, which admits nobody whom the settings leave out.
mode_t access_initial_mode(const struct socket_access *access);

// Gives the file its group and mode. `old` is what it was given before, or NULL if it is new. A
// default group that cannot be used leaves the socket to its owner; a named one is an error, and
// changes nothing.
vyre_status access_apply(const char *path, const struct socket_access *access,
                         const struct socket_access *old, struct vyre_error *error);

bool access_equal(const struct socket_access *a, const struct socket_access *b);
