// Reads what a process holds from /proc.
#include "tests/support/process.h"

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

// A child that has been killed may take long to go, but its socket is closed at once.
static size_t unkilled_children(pid_t pid) {
    glob_t found = {0};
    size_t count = 0;
    glob("/proc/[0-9]*/status", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int64_t parent = 0, pending = 0;
        scan(found.gl_pathv[i], "PPid:", 10, &parent);
        if (parent == pid && scan(found.gl_pathv[i], "ShdPnd:", 16, &pending))
            count += !(pending >> (SIGKILL - 1) & 1);
    }
    globfree(&found);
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
