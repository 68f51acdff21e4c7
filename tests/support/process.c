// Reads what a process holds from /proc.
#include "tests/support/process.h"

#include "ir/base/math.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Counts the lines of a file that hold `words`, and keeps the number after the last.
static size_t scan(const char *path, const char *words, int base, int64_t *number) {
    FILE *file = fopen(path, "re");
    size_t count = 0;
    for (char line[4096]; file && fgets(line, sizeof line, file);) {
        const char *found = strstr(line, words);
        count += found != NULL;
        if (found && number)
            *number = strtoll(found + strlen(words), NULL, base);
    }
    if (file)
        fclose(file);
    return count;
}

static bool is_killed(pid_t pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    int64_t pending = 0;
    return !scan(path, "ShdPnd:", 16, &pending) || (pending >> (SIGKILL - 1) & 1);
}

struct process_children process_children(pid_t parent) {
    struct process_children children = {0};
    glob_t found = {0};
    glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && children.count < VYRE_LEN(children.items); i++) {
        char text[512] = "";
        FILE *file = fopen(found.gl_pathv[i], "re");
        char *at = file && fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
        long fields[12] = {0}; // The fields of /proc/PID/stat from ppid to utime and stime.
        for (size_t field = 0; at && field < VYRE_LEN(fields); field++)
            fields[field] = strtol(field ? at : at + 3, &at, 10);
        pid_t pid = (pid_t)strtol(text, NULL, 10);
        if (at && fields[0] == parent)
            children.items[children.count++] =
                (struct process_child){pid, fields[10] + fields[11], is_killed(pid)};
        if (file)
            fclose(file);
    }
    globfree(&found);
    return children;
}

// The daemon closes a child's socket as soon as it has killed the child.
static size_t unkilled_children(pid_t pid) {
    struct process_children children = process_children(pid);
    size_t count = 0;
    for (size_t i = 0; i < children.count; i++)
        count += !children.items[i].is_killed;
    return count;
}

static size_t files_but_devices(pid_t pid) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", pid);
    glob_t found = {0};
    size_t count = 0;
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char target[sizeof "/dev/"] = {0};
        count += readlink(found.gl_pathv[i], target, sizeof target - 1) > 0 &&
                 strcmp(target, "/dev/") != 0;
    }
    globfree(&found);
    return count;
}

size_t process_files(pid_t pid) {
    for (;;) {
        size_t children = unkilled_children(pid), files = files_but_devices(pid);
        if (children == unkilled_children(pid))
            return files ? files - children : 0;
    }
}

size_t process_mappings(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    return scan(path, name, 10, NULL);
}

int64_t process_memory(pid_t pid, const char *label) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    int64_t kib = 0;
    scan(path, label, 10, &kib);
    return kib * 1024;
}
