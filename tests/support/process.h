// What a daemon's process holds. Each gives 0 for a process that may not be looked at.
#pragma once

#include <stdint.h>
#include <sys/types.h>

// Open files, but for those that come and go by themselves: the devices that a driver opens, and
// the socket to each compile child.
size_t process_files(pid_t pid);
size_t process_mappings(pid_t pid, const char *name);
// In bytes, by its label in /proc/PID/status, such as "VmRSS:".
int64_t process_memory(pid_t pid, const char *label);
