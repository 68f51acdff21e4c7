// What /proc says of the daemon's own threads and children.
#pragma once

#include <stdbool.h>

// Whether every thread but the caller waits for an event, and none for a core or a disk.
bool other_threads_sleep(void);

// Ends the children that run this executable. Any other child, such as a shell's `>(logger)`, was
// there before the daemon and is left alone.
void end_compile_children(void);
