// Makes chosen calls fail, in this process or in a daemon that was linked for it.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

enum fault_kind {
    FAULT_HOST = 1,      // The project's own allocations and mappings.
    FAULT_VULKAN = 2,    // The driver has no memory for an object.
    FAULT_COMPILER = 4,  // The compile child cannot start, or dies at its work.
    FAULT_DISK = 8,      // The disk is full, at any step of a cache write.
    FAULT_DEATH = 16,    // The daemon is killed, halfway through a cache write or just after.
    FAULT_COMMANDS = 32, // The driver has no memory for recording commands.
};

// Starts zeroed.
struct trap {
    atomic_uint kinds;
    atomic_int spared;    // How many more calls of those kinds succeed. Negative once one has not.
    atomic_bool persists; // All the calls after that one fail too.
};

// This process's. If $VYRE_TRAP names a file, it is that file's bytes.
extern struct trap *own_trap;

// NULL if the file, which is made if need be, cannot be mapped.
struct trap *trap_map(const char *path);
