// What a daemon's process holds. Each gives 0 for a process that may not be looked at.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_children {
    size_t count;
    struct process_child {
        pid_t pid;
        long ticks;     // Its processor time, in clock ticks.
        bool is_killed; // It has been sent SIGKILL, but may take long to go.
    } items[64];
};

struct process_children process_children(pid_t parent);
// Open files, but for those that come and go by themselves: the devices that a driver opens, and
// the socket to each compile child.
size_t process_files(pid_t pid);
size_t process_mappings(pid_t pid, const char *name);
// In bytes, by its label in /proc/PID/status, such as "VmRSS:".
int64_t process_memory(pid_t pid, const char *label);
