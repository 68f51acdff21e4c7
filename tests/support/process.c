// Reads what a process holds from /proc.
#include "tests/support/process.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Counts the lines of a file that hold `words`, and keeps the number after the last.
static size_t scan(const char *path, const char *words, int64_t *number) {
    FILE *file = fopen(path, "re");
    size_t count = 0;
    for (char line[4096]; file && fgets(line, sizeof line, file);) {
        const char *found = strstr(line, words);
        count += found != NULL;
        if (found && number)
            *number = strtoll(found + strlen(words), NULL, 10);
    }
    if (file)
        fclose(file);
    return count;
}

size_t process_files(pid_t pid) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", pid);
    glob_t found;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char target[sizeof "/dev/"] = {0};
        count += readlink(found.gl_pathv[i], target, sizeof target - 1) > 0 &&
                 strcmp(target, "/dev/") != 0;
    }
    globfree(&found);

    glob("/proc/[0-9]*/status", GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int64_t parent = 0;
        scan(found.gl_pathv[i], "PPid:", &parent);
        count -= parent == pid;
    }
    globfree(&found);
    return count;
}

size_t process_mappings(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    return scan(path, name, NULL);
}

int64_t process_memory(pid_t pid, const char *label) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    int64_t kib = 0;
    scan(path, label, &kib);
    return kib * 1024;
}
