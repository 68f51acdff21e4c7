// Starts a compile child, gives it work, and holds it to its limits of time and memory.
#include "daemon/engine/compile/child.h"

#include "daemon/engine/compile/api.h"
#include "daemon/engine/compile/messages.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK_EVERY_MS 20
#define FIX_SPLIT "Split the kernel into smaller ones, or write its repeated lines as a loop."

static int spawn(pid_t *pid, int socket) {
    char *arguments[] = {program_invocation_short_name, COMPILE_CHILD_FLAG, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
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

static void *reap(void *pid) {
    while (waitpid((pid_t)(intptr_t)pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return NULL;
}

// Mesa has threads of the lowest priority, which take seconds even to die on a busy machine.
void end_compile_child(pid_t pid) {
    void *argument = (void *)(intptr_t)pid;
    pthread_t thread;
    kill(pid, SIGKILL);
    if (pthread_create(&thread, NULL, reap, argument) == 0)
        pthread_detach(thread);
    else
        reap(argument);
}

void child_kill(struct child *child) {
    if (!child->pid)
        return;
    end_compile_child(child->pid);
    close(child->socket);
    child->pid = 0;
}

// The daemon measures this itself. A resource limit would count the address space that drivers
// reserve, and a child that passed it would seem to have crashed.
static uint64_t resident_bytes(pid_t pid) {
    char path[32], text[128] = "";
    snprintf(path, sizeof path, "/proc/%d/statm", (int)pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    const char *second = fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    fclose(file);
    return second ? strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

// One request and its reply.
struct exchange {
    const struct child *child;
    uint64_t started_at;
    struct vyre_error refusal; // Why the daemon broke it off, if it did.
};

static bool may_wait(struct exchange *exchange) {
    const struct child *child = exchange->child;
    const struct settings *settings = &child->env->settings;
    uint64_t elapsed = uv_hrtime() - exchange->started_at;
    if (elapsed >= settings->compile_limit_ns)
        vyre_fail(&exchange->refusal, VYRE_E_LIMIT, FIX_SPLIT,
                  "a kernel did not compile within the limit of %g s",
                  (double)settings->compile_limit_ns / SECOND);
    else if (resident_bytes(child->pid) > settings->compile_bytes)
        vyre_fail(&exchange->refusal, VYRE_E_LIMIT, FIX_SPLIT,
                  "a kernel did not compile within the limit of %" PRIu64 " MiB of memory",
                  settings->compile_bytes >> 20);
    else if (elapsed >= child->yield_after_ns)
        vyre_fail(&exchange->refusal, VYRE_E_CANCELLED, "Send the program again.",
                  "a compile was interrupted");
    return !exchange->refusal.code;
}

// Sends or receives all the bytes, as `direction` is POLLOUT or POLLIN. Returns false if the child
// has gone, or has passed a limit.
static bool transfer(struct exchange *exchange, void *bytes, size_t size, short direction) {
    struct pollfd socket = {exchange->child->socket, direction};
    for (char *at = bytes, *end = at + size; at < end;) {
        ssize_t count = direction == POLLOUT
                            ? send(socket.fd, at, end - at, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : recv(socket.fd, at, end - at, MSG_DONTWAIT);
        if (count > 0)
            at += count;
        else if (count == 0 || (errno != EAGAIN && errno != EINTR) || !may_wait(exchange))
            return false;
        else
            poll(&socket, 1, CHECK_EVERY_MS);
    }
    return true;
}

static bool send_request(struct exchange *exchange, const char *glsl,
                         const struct vyre_pipeline_layout *layout) {
    const struct environment *env = exchange->child->env;
    struct compile_request request;
    memset(&request, 0, sizeof request); // Its padding is sent too.
    request.glsl_size = strlen(glsl) + 1;
    if ((request.makes_pipeline = layout != NULL))
        request.layout = *layout;
    snprintf(request.device, sizeof request.device, "%s", env->properties->info.uuid);
    memcpy(request.cache_uuid, env->properties->cache_uuid, sizeof request.cache_uuid);
    request.masked = settings_for_device(&env->settings).masked;
    return transfer(exchange, &request, sizeof request, POLLOUT) &&
           transfer(exchange, (void *)glsl, request.glsl_size, POLLOUT);
}

static bool receive_reply(struct exchange *exchange, struct compile_reply *reply, void **memory) {
    if (!transfer(exchange, reply, sizeof *reply, POLLIN))
        return false;
    size_t size = reply->spirv_size + reply->cache_size;
    free(*memory);
    if (!(*memory = malloc(size + 1)))
        vyre_out_of_memory(&exchange->refusal);
    return *memory && transfer(exchange, *memory, size, POLLIN);
}

vyre_status child_compile(struct child *child, const char *glsl,
                          const struct vyre_pipeline_layout *layout, struct vyre_binary *binary,
                          void **memory, struct vyre_error *error) {
    *memory = NULL;
    // A child may have been killed while it was idle, so one death proves nothing.
    for (int attempt = 0; attempt < 2; attempt++) {
        if (!child_start(child))
            return vyre_fail(error, VYRE_E_LIMIT,
                             "Try again, or raise the daemon's limits on processes and files.",
                             "the shader compiler could not be started: %s", strerror(errno));
        struct exchange exchange = {child, uv_hrtime()};
        struct compile_reply reply;
        if (send_request(&exchange, glsl, layout) && receive_reply(&exchange, &reply, memory)) {
            const char *cache = (char *)*memory + reply.spirv_size;
            *binary = (struct vyre_binary){*memory, reply.spirv_size, cache, reply.cache_size};
            return reply.error.code ? vyre_pass_on(error, &reply.error) : VYRE_OK;
        }
        child_kill(child);
        if (exchange.refusal.code)
            return vyre_pass_on(error, &exchange.refusal);
    }
    return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "the shader compiler crashed");
}
