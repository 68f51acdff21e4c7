// Inspects the daemon's own threads and child processes through /proc.
#include "daemon/process/procfs.h"

#include "daemon/engine/engine.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

// The folder's next entry that is a number, or 0 at the end.
static pid_t next_id(DIR *folder) {
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            return id;
    }
    return 0;
}

static bool thread_sleeps(pid_t id) {
    char path[64], line[128] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", id);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, line, sizeof line - 1);
    close(fd);
    const char *name_end = length > 0 ? strrchr(line, ')') : NULL;
    return name_end && strncmp(name_end, ") S", 3) == 0;
}

bool other_threads_sleep(void) {
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return false;
    bool all = true;
    for (pid_t id, own = gettid(); all && (id = next_id(threads));)
        all = id == own || thread_sleeps(id);
    closedir(threads);
    return all;
}

static bool is_compile_child(pid_t id) {
    siginfo_t unused;
    if (waitid(P_PID, (id_t)id, &unused, WEXITED | WNOHANG | WNOWAIT) != 0)
        return false;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/exe", id);
    struct stat its, ours;
    if (stat(path, &its) != 0)
        return errno == ENOENT; // The child is exiting already.
    return stat("/proc/self/exe", &ours) == 0 && its.st_dev == ours.st_dev &&
           its.st_ino == ours.st_ino;
}

void end_compile_children(void) {
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (pid_t id; (id = next_id(processes));)
        if (is_compile_child(id))
            vyre_end_compile_child(id);
    closedir(processes);
}
