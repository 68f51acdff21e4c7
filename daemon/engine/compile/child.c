// Starts a compile child, gives it work, and holds it to its limits of time and memory.
#include "daemon/engine/compile/child.h"

#include "daemon/engine/compile/api.h"
#include "daemon/engine/compile/channel.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIX_SPLIT "Split the kernel into smaller ones, or write its repeated lines as a loop."

static int spawn(pid_t *pid, int socket) {
    char *arguments[] = {program_invocation_short_name, COMPILE_CHILD_FLAG, NULL};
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
    struct channel channel;
    const struct child *child;
    uint64_t started_at;
    struct vyre_error refusal; // Why the daemon stopped waiting, if it did.
};

static bool may_wait(struct channel *channel) {
    struct exchange *exchange = OWNER(channel, struct exchange, channel);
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

static bool send_request(struct exchange *exchange, const char *glsl,
                         const struct vyre_pipeline_layout *layout) {
    const struct environment *env = exchange->child->env;
    struct compile_request request;
    memset(&request, 0, sizeof request); // Its padding is sent too.
    request.makes_pipeline = layout != NULL;
    if (layout)
        request.layout = *layout;
    snprintf(request.device, sizeof request.device, "%s", env->properties->info.uuid);
    memcpy(request.cache_uuid, env->properties->cache_uuid, sizeof request.cache_uuid);
    request.masked = settings_for_device(&env->settings).masked;
    return channel_send(&exchange->channel, &request, sizeof request) &&
           channel_send_string(&exchange->channel, glsl, strlen(glsl));
}

vyre_status child_compile(struct child *child, const char *glsl,
                          const struct vyre_pipeline_layout *layout, struct compiled *out,
                          struct vyre_error *error) {
    // A child may have been killed while it was idle, so one death proves nothing.
    for (int attempt = 0; attempt < 2; attempt++) {
        if (!child_start(child))
            return vyre_fail(error, VYRE_E_LIMIT,
                             "Try again, or raise the daemon's limits on processes and files.",
                             "the shader compiler could not be started: %s", strerror(errno));
        struct exchange exchange = {
            .channel = {child->socket, may_wait}, .child = child, .started_at = uv_hrtime()};
        struct vyre_error outcome;
        if (send_request(&exchange, glsl, layout) &&
            channel_receive(&exchange.channel, &outcome, sizeof outcome) &&
            channel_receive_string(&exchange.channel, &out->spirv) &&
            channel_receive_string(&exchange.channel, &out->cache))
            return outcome.code ? vyre_pass_on(error, &outcome) : VYRE_OK;
        child_kill(child);
        if (out->spirv.failed || out->cache.failed)
            return vyre_out_of_memory(error);
        compiled_free(out);
        if (exchange.refusal.code)
            return vyre_pass_on(error, &exchange.refusal);
    }
    return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "the shader compiler crashed");
}

struct vyre_binary compiled_binary(const struct compiled *compiled) {
    return (struct vyre_binary){compiled->spirv.text, compiled->spirv.length, compiled->cache.text,
                                compiled->cache.length};
}

void compiled_free(struct compiled *compiled) {
    vyre_string_free(&compiled->spirv);
    vyre_string_free(&compiled->cache);
}
