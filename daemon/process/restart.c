// Restarts the daemon within its own process, and carries over the little that must survive.
#include "daemon/process/restart.h"

#include "daemon/engine/engine.h"
#include "ir/base/math.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Holds the state's bytes in hexadecimal. The same executable reads them, with the same layout.
#define VARIABLE "VYRE_RESTART_STATE"

// A driver may open files without O_CLOEXEC, and the device is not free until they are closed.
static void close_others(const struct restart_state *state) {
    int first = VYRE_MAX(state->kept_below, STDERR_FILENO + 1);
    int last = VYRE_MAX(VYRE_MAX(state->socket, state->config_fd), first - 1);
    for (int fd = first; fd <= last; fd++) {
        if (fd == state->socket || fd == state->config_fd)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
        else
            close(fd);
    }
    closefrom(last + 1);
}

// Compile children run this executable. Any other child, such as a shell's `>(logger)`, was there
// before the daemon started and must be left alone.
static bool runs_compile_child(pid_t id) {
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

static void end_compile_children(void) {
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id && runs_compile_child(id))
            end_compile_child(id);
    }
    closedir(processes);
}

static bool read_saved_state(struct restart_state *saved) {
    const char *text = getenv(VARIABLE);
    *saved = (struct restart_state){0};
    return text &&
           !sodium_hex2bin((void *)saved, sizeof *saved, text, strlen(text), NULL, NULL, NULL) &&
           saved->pid == getpid();
}

bool restart_is_under_way(void) {
    struct restart_state saved;
    return read_saved_state(&saved);
}

void restart_resume(struct restart_state *state) {
    *state = (struct restart_state){.socket = -1, .config_fd = -1};
    struct restart_state saved;
    if (!read_saved_state(&saved))
        return;
    *state = saved;
    unsetenv(VARIABLE);
    prctl(PR_SET_NAME, program_invocation_short_name); // The kernel has named the process "exe".
    close_others(state);
    end_compile_children();
}

static int copy_to_file(const char *text) {
    int fd = memfd_create("vyred.ini", 0);
    size_t size = strlen(text);
    if (fd < 0 || pwrite(fd, text, size, 0) == (ssize_t)size)
        return fd;
    close(fd);
    return -1;
}

void restart_exec(char *const *argv, struct restart_state state, const char *config_text) {
    state.pid = getpid();
    state.config_fd = copy_to_file(config_text); // If this fails, the file itself is read again.
    char entry[sizeof VARIABLE "=" + 2 * sizeof state] = VARIABLE "=";
    sodium_bin2hex(strchr(entry, '\0'), 2 * sizeof state + 1, (const void *)&state, sizeof state);
    size_t count = 0;
    while (environ[count])
        count++;
    // The environment is copied, because setenv() is not safe while other threads run.
    char **environment = calloc(count + 2, sizeof(char *));
    if (environment) {
        environment[0] = entry;
        memcpy(environment + 1, environ, count * sizeof(char *));
        fcntl(state.socket, F_SETFD, 0);
        execve("/proc/self/exe", argv, environment);
    }
    free(environment);
}
