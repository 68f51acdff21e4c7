// Restarts the daemon in its own process, and carries over the little that must survive.
#include "daemon/server/restart.h"

#include "daemon/server/processes.h"
#include "ir/base/math.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define VARIABLE "VYRE_HANDOVER"
// The process id, and the fields of struct handover.
#define LAYOUT "[iiiiibIs]"

static bool decode(const char *text, struct handover *handover) {
    json_t *fields = json_loads(text, 0, NULL);
    int pid, restarts, losses, socket, config_fd, inherited;
    json_int_t inode;
    const char *device;
    bool ours = json_unpack(fields, LAYOUT, &pid, &restarts, &losses, &socket, &config_fd,
                            &inherited, &inode, &device) == 0 &&
                pid == getpid();
    if (ours) {
        *handover = (struct handover){.restarts = (unsigned)restarts,
                                      .losses = (unsigned)losses,
                                      .socket = socket,
                                      .config_fd = config_fd,
                                      .inherited = inherited,
                                      .inode = (ino_t)inode};
        snprintf(handover->device, sizeof handover->device, "%s", device);
    }
    json_decref(fields);
    return ours;
}

// False if memory ran out.
static bool encode(const struct handover *handover, char *text, size_t size) {
    json_t *fields = json_pack(LAYOUT, getpid(), handover->restarts, handover->losses,
                               handover->socket, handover->config_fd, handover->inherited,
                               (json_int_t)handover->inode, handover->device);
    size_t length = json_dumpb(fields, text, size - 1, JSON_COMPACT);
    json_decref(fields);
    text[VYRE_MIN(length, size - 1)] = '\0';
    return length > 0;
}

// A driver need not open its files with O_CLOEXEC, and the device is not free until they close.
static void close_others(const struct handover *handover) {
    int last = VYRE_MAX(VYRE_MAX(handover->socket, handover->config_fd), STDERR_FILENO);
    for (int fd = STDERR_FILENO + 1; fd <= last; fd++) {
        if (fd == handover->socket || fd == handover->config_fd)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
        else
            close(fd);
    }
    closefrom(last + 1);
}

void restart_resume(struct handover *handover) {
    *handover = (struct handover){.socket = -1, .config_fd = -1};
    const char *text = getenv(VARIABLE);
    if (!text || !decode(text, handover))
        return;
    unsetenv(VARIABLE);
    prctl(PR_SET_NAME, program_invocation_short_name); // The kernel has named it "exe".
    close_others(handover);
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

void restart_exec(char *const *argv, struct handover handover, const char *config_text) {
    handover.config_fd = copy_to_file(config_text); // Without it, the file is read again.
    char entry[256] = VARIABLE "=";
    size_t count = 0, prefix = strlen(entry);
    while (environ[count])
        count++;
    // setenv() is not safe beside other threads.
    char **environment = calloc(count + 2, sizeof(char *));
    if (environment && encode(&handover, entry + prefix, sizeof entry - prefix)) {
        environment[0] = entry;
        memcpy(environment + 1, environ, count * sizeof(char *));
        fcntl(handover.socket, F_SETFD, 0);
        execve("/proc/self/exe", argv, environment);
    }
    free(environment);
}
