// Runs vyred as a command, whatever the calling process does with threads, signals and children.
#include "client/lib/vyred.h"

#include "ir/base/math.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CANNOT_START "vyred cannot start: "
#define FIX "\nFix: "

enum { POLL_US = 1000 };

// Returns 0 or an errno value.
static int spawn(const char *const *arguments, int output, pid_t *pid) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    if (!failure)
        failure = posix_spawn(pid, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

// Returns false if it had to kill the child. It leaves `status` alone if the application took it,
// by ignoring SIGCHLD or by waiting for any child.
static bool await_exit(pid_t pid, vyre_deadline deadline, int *status) {
    bool in_time = true;
    while (waitpid(pid, status, WNOHANG) == 0) {
        if (vyre_deadline_in(0) >= deadline) {
            if (!in_time)
                break; // It is stuck in a driver.
            in_time = false;
            kill(pid, SIGKILL);
            deadline = vyre_deadline_in(1000);
        }
        usleep(POLL_US);
    }
    return in_time;
}

static void read_output(int fd, struct vyre_output *output) {
    off_t room = sizeof output->text - 1;
    ssize_t length = pread(fd, output->text, room, VYRE_MAX(lseek(fd, 0, SEEK_END) - room, 0));
    while (length > 0 && output->text[length - 1] == '\n')
        length--;
    output->text[VYRE_MAX(length, 0)] = '\0';
}

static const char *last_line(const char *text) {
    const char *newline = strrchr(text, '\n'), *line = newline ? newline + 1 : text;
    return strncmp(line, "vyred: ", strlen("vyred: ")) == 0 ? line + strlen("vyred: ") : line;
}

// vyred ends with a line for the cause and one for the fix. The dynamic linker has only the first.
static vyre_status read_failure(char *text, int status, struct vyre_error *error) {
    char *fix = NULL;
    for (char *next = text; (next = strstr(next, FIX)); next++)
        fix = next;
    if (fix) {
        *fix = '\0';
        return vyre_fail(error, VYRE_E_NO_DAEMON, fix + strlen(FIX), CANNOT_START "%s",
                         last_line(text));
    }
    if (strstr(text, "libvulkan.so.1: cannot open"))
        return vyre_fail(error, VYRE_E_NO_DAEMON,
                         "Install libvulkan1 (on Fedora, vulkan-loader) and a driver: "
                         "mesa-vulkan-drivers for AMD, Intel or the CPU alone, or NVIDIA's own. "
                         "`vyre-client doctor` finds what else is missing.",
                         CANNOT_START "Vulkan's loader, libvulkan.so.1, is not installed");
    if (WIFSIGNALED(status))
        return vyre_fail(error, VYRE_E_NO_DAEMON, "Update the GPU's driver, or install vyre again.",
                         CANNOT_START "vyred was killed by signal %d", WTERMSIG(status));
    if (status || strstr(text, "error while loading shared libraries"))
        return vyre_fail(error, VYRE_E_NO_DAEMON, "Install what is missing, or install vyre again.",
                         CANNOT_START "%s", *text ? last_line(text) : "vyred failed");
    return VYRE_OK;
}

static vyre_status explain_spawn(const char *path, int failure, struct vyre_error *error) {
    if (failure == ENOENT)
        return vyre_fail(error, VYRE_E_NO_DAEMON,
                         "Set VYRE_SOCKET to the socket of a running daemon, or install a build of "
                         "vyre that has vyred.",
                         "no daemon is running, and this installation has no %s to start", path);
    char text[128];
    return vyre_fail(error, VYRE_E_NO_DAEMON,
                     "Check that it may be run from there, and the limits on files and processes.",
                     CANNOT_START "%s: %s", path, strerror_r(failure, text, sizeof text));
}

// The output goes to a file in memory. A pipe would never end if another thread forked meanwhile.
vyre_status vyre_run_vyred(const char *const *arguments, vyre_deadline deadline,
                           struct vyre_output *output, struct vyre_error *error) {
    *output->text = '\0';
    int fd = memfd_create("vyred-output", MFD_CLOEXEC);
    if (fd < 0)
        return explain_spawn(arguments[0], errno, error);
    pid_t pid;
    int status = 0, failure = spawn(arguments, fd, &pid);
    bool in_time = !failure && await_exit(pid, deadline, &status);
    read_output(fd, output);
    close(fd);
    if (failure)
        return explain_spawn(arguments[0], failure, error);
    if (!in_time)
        return vyre_fail(error, VYRE_E_TIMEOUT,
                         "Try again. If that does not help, check the GPU's driver and the "
                         "kernel's log.",
                         "the wait ran out before vyred had opened the device");
    return read_failure(output->text, status, error);
}
