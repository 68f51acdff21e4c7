// Runs vyred as a command, for what it prints.
#pragma once

#include "client/lib/client.h"

struct vyre_output {
    char text[4096]; // The last of standard output and standard error, with no final newline.
};

// `arguments` starts with the program's path, and ends with NULL. If the program fails, the error
// is VYRE_E_NO_DAEMON, with the cause and the fix that it printed. Any thread may call this.
vyre_status vyre_run_vyred(const char *const *arguments, vyre_deadline deadline,
                           struct vyre_output *output, struct vyre_error *error);
