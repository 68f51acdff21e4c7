// Both ends of the conversation with a compile child.
#include "daemon/engine/child.h"

#include "daemon/engine/engine.h"
#include "daemon/engine/tuning.h"
#include "ir/base/math.h"
#include "vulkan/shader.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILD_FLAG "--compile-child"
#define MAX_MESSAGE_BYTES (256u << 20)

// GLSL follows it one way, and SPIR-V or a complaint the other.
struct header {
    uint32_t size;
    uint32_t flag; // To optimise; or that it compiled.
};

struct channel {
    int socket, stop_fd;
    uint64_t deadline;
    bool gave_up;
};

static bool await(struct channel *channel, short events) {
    uint64_t now = uv_hrtime();
    uint64_t left = channel->deadline - VYRE_MIN(now, channel->deadline);
    struct pollfd fds[] = {{.fd = channel->socket, .events = events},
                           {.fd = channel->stop_fd, .events = POLLIN}};
    poll(fds, VYRE_LEN(fds), (int)VYRE_MIN(vyre_div_up(left, MILLISECOND), (uint64_t)INT32_MAX));
    channel->gave_up = left == 0 || fds[1].revents;
    return !channel->gave_up;
}

static bool transfer(struct channel *channel, void *bytes, size_t size, bool sending) {
    for (char *at = bytes; size;) {
        ssize_t count = sending ? send(channel->socket, at, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                : recv(channel->socket, at, size, MSG_DONTWAIT);
        if (count > 0) {
            at += count;
            size -= (size_t)count;
        } else if (count == 0 || (errno != EAGAIN && errno != EINTR) ||
                   !await(channel, sending ? POLLOUT : POLLIN)) {
            return false;
        }
    }
    return true;
}

static bool send_message(struct channel *channel, const char *bytes, size_t size, bool flag) {
    struct header header = {(uint32_t)size, flag};
    return size <= MAX_MESSAGE_BYTES && transfer(channel, &header, sizeof header, true) &&
           transfer(channel, (void *)bytes, size, true);
}

static bool receive_message(struct channel *channel, struct vyre_string *out, bool *flag) {
    struct header header;
    if (!transfer(channel, &header, sizeof header, false) || header.size > MAX_MESSAGE_BYTES)
        return false;
    *flag = header.flag;
    while (out->length < header.size && !out->failed) {
        char piece[16384];
        size_t size = VYRE_MIN(header.size - out->length, sizeof piece);
        if (!transfer(channel, piece, size, false))
            return false;
        vyre_append_bytes(out, piece, size);
    }
    return !out->failed;
}

// --- The child

bool vyre_is_compile_child(int argc, char **argv) {
    return argc == 2 && strcmp(argv[1], CHILD_FLAG) == 0;
}

static void become_expendable(void) {
    // The daemon ends its children itself, after the compiles that a drain waits for.
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        dprintf(fd, "1000");
        close(fd);
    }
}

int vyre_compile_child_main(void) {
    become_expendable();
    struct shaderc_compiler *compiler = vyre_shaderc_create();
    if (!compiler)
        return 1;
    struct vyre_string glsl = {0}, reply = {0};
    vyre_shaderc_compile(compiler, vyre_glsl_idle, false, &reply);
    vyre_string_free(&reply);

    struct channel channel = {.socket = STDIN_FILENO, .stop_fd = -1, .deadline = NEVER};
    for (bool optimize, open = true; open && receive_message(&channel, &glsl, &optimize);) {
        bool ok = glsl.text && vyre_shaderc_compile(compiler, glsl.text, optimize, &reply);
        open = !reply.failed && send_message(&channel, reply.text, reply.length, ok);
        vyre_string_free(&glsl);
        vyre_string_free(&reply);
    }
    vyre_string_free(&glsl);
    vyre_shaderc_destroy(compiler);
    return 0;
}

// --- The parent

static int spawn(pid_t *pid, int socket) {
    char *arguments[] = {program_invocation_short_name, CHILD_FLAG, NULL};
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    failure = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    if (!failure)
        failure = posix_spawn(pid, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

bool child_start(struct child *child) {
    if (child->pid)
        return true;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    pid_t pid;
    int failure = spawn(&pid, ends[1]);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        errno = failure;
        return false;
    }
    child->pid = pid;
    child->socket = ends[0];
    return true;
}

void child_kill(struct child *child) {
    if (!child->pid)
        return;
    kill(child->pid, SIGKILL);
    while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    close(child->socket);
    child->pid = 0;
}

vyre_status child_compile(struct child *child, const char *glsl, struct vyre_string *spirv,
                          struct vyre_error *error) {
    // A child may have been killed while it was idle, so one death proves nothing.
    for (int attempt = 0; attempt < 2; attempt++) {
        if (!child_start(child))
            return vyre_fail(error, VYRE_E_LIMIT,
                             "Try again, or raise the daemon's limits on processes and files.",
                             "the shader compiler could not be started: %s", strerror(errno));
        struct channel channel = {.socket = child->socket,
                                  .stop_fd = child->stop_fd,
                                  .deadline = uv_hrtime() + child->time_limit_ns};
        bool ok = false;
        if (send_message(&channel, glsl, strlen(glsl), child->optimize) &&
            receive_message(&channel, spirv, &ok))
            return ok ? VYRE_OK
                      : vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT,
                                  "the shader compiler refused a kernel: %s",
                                  spirv->text ? spirv->text : "it gave no reason");
        child_kill(child);
        if (spirv->failed)
            return vyre_out_of_memory(error);
        vyre_string_free(spirv);
        if (channel.gave_up)
            return vyre_fail(error, VYRE_E_LIMIT, "Split the kernel into smaller ones.",
                             "a kernel did not compile within the limit of %g s",
                             (double)child->time_limit_ns / SECOND);
    }
    return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "the shader compiler crashed");
}
