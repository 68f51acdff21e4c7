// Inspects the daemon's own threads and child processes through /proc.
#pragma once

#include <stdbool.h>

// Whether every other thread is waiting for an event, rather than running or waiting for a disk.
bool other_threads_sleep(void);

// Ends the children that run this executable. Any other child, such as a shell's `>(logger)`, was
// there before the daemon and is left alone.
void end_compile_children(void);
