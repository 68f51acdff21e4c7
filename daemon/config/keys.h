// The keys of the config file, and how their values are read.
#pragma once

#include "daemon/config/config.h"

// Sets a key of `tenant` or, if that is NULL, of the [daemon] section.
vyre_status config_set(struct config *config, struct tenant_section *tenant, const char *name,
                       const char *value, struct vyre_error *error);
// Whether repeating the key adds to a list, rather than replacing its value.
bool config_key_is_list(const char *name);
