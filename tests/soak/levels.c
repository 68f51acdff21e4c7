// Measures what a daemon holds, from its status and from /proc.
#include "tests/soak/levels.h"

#include "proto/channel.h"
#include "tests/support/process.h"

#include <err.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static json_t *ask(vyre_client *client,
                   vyre_status (*call)(vyre_client *, char **, struct vyre_error *)) {
    char *text;
    MUST(call(client, &text, &error));
    json_t *answer = json_loads(text, 0, NULL);
    if (!answer)
        errx(1, "the daemon's answer is not JSON: %s", text);
    free(text);
    return answer;
}

static json_t *field(const json_t *object, const char *group, const char *name) {
    json_t *value = json_object_get(group ? json_object_get(object, group) : object, name);
    if (!value)
        errx(1, "the daemon's answer has no '%s'", name);
    return value;
}

bool serves_a_gpu(vyre_client *client) {
    json_t *status = ask(client, vyre_daemon_status);
    bool is_gpu = strcmp(json_string_value(field(status, "device", "kind")), "gpu") == 0;
    json_decref(status);
    return is_gpu;
}

static pid_t daemon_pid(const struct soak *soak) {
    struct sockaddr_un address;
    MUST(vyre_socket_address(soak->socket, &address, &error));
    struct ucred peer;
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0)
        err(1, "cannot reach the daemon");
    // Once the daemon has closed its end, this connection is in none of the levels.
    shutdown(fd, SHUT_WR);
    for (char byte; read(fd, &byte, 1) > 0;)
        continue;
    close(fd);
    return peer.pid;
}

struct levels read_levels(vyre_client *client) {
    json_t *status = ask(client, vyre_daemon_status), *tenant;
    struct levels levels = {
        .connections = json_integer_value(field(status, NULL, "connections")),
        .queued_jobs = json_integer_value(field(status, "jobs", "queued")),
        .buffer_bytes = json_integer_value(field(status, "memory", "buffer_bytes")),
        .scratch_bytes = json_integer_value(field(status, "memory", "scratch_bytes")),
        .swapped_bytes = json_integer_value(field(status, "memory", "swapped_bytes")),
        .allocated_bytes = json_integer_value(field(status, "memory", "allocated_bytes")),
        .limit_bytes = json_integer_value(field(status, "memory", "limit_bytes")),
        .merged_jobs = json_integer_value(field(status, "jobs", "merged"))};
    size_t i;
    json_array_foreach(field(status, NULL, "tenants"), i, tenant) {
        levels.charged_bytes += json_integer_value(field(tenant, NULL, "memory_bytes"));
        levels.swap_in_bytes += json_integer_value(field(tenant, NULL, "swap_in_bytes"));
        levels.swap_out_bytes += json_integer_value(field(tenant, NULL, "swap_out_bytes"));
    }
    json_decref(status);
    if (levels.allocated_bytes > levels.limit_bytes)
        errx(1, "the daemon holds %" PRId64 " bytes of the device, and its limit is %" PRId64,
             levels.allocated_bytes, levels.limit_bytes);
    return levels;
}

struct levels measure_levels(const struct soak *soak, vyre_client *client) {
    pid_t pid = daemon_pid(soak);
    struct levels levels = read_levels(client);
    levels.files = (int64_t)process_files(pid);
    levels.mappings = (int64_t)process_mappings(pid, "memfd:vyre");
    levels.resident_bytes = process_memory(pid, "VmRSS:");
    return levels;
}

static void unpublish_all(const struct soak *soak, vyre_client *client) {
    char ours[32], whole[1024];
    snprintf(ours, sizeof ours, SOAK_NAME, soak->supervisor);
    json_t *list = ask(client, vyre_list_published), *entry;
    size_t i;
    json_array_foreach(list, i, entry) {
        const char *name = json_string_value(field(entry, NULL, "name"));
        snprintf(whole, sizeof whole, "%s:%s", json_string_value(field(entry, NULL, "owner")),
                 name);
        if (strncmp(name, ours, strlen(ours)) == 0)
            MUST(vyre_unpublish(client, whole, &error));
    }
    json_decref(list);
}

struct levels await_levels(const struct soak *soak, vyre_client *client,
                           const struct levels *before) {
    for (uint64_t deadline = now_ms() + 60 * 1000;; usleep(50 * 1000)) {
        unpublish_all(soak, client);
        struct levels now = measure_levels(soak, client);
        const char *name = NULL;
        int64_t excess = 0;
#define COMPARE(level)                      \
    if (now.level > before->level) {        \
        name = #level;                      \
        excess = now.level - before->level; \
    }
        COMPARE(files)
        COMPARE(mappings)
        COMPARE(swapped_bytes)
        COMPARE(charged_bytes)
        COMPARE(scratch_bytes)
        COMPARE(buffer_bytes)
        COMPARE(queued_jobs)
        COMPARE(connections)
#undef COMPARE
        if (!name)
            return now;
        if (now_ms() > deadline)
            errx(1, "every client has gone, and the daemon still has %" PRId64 " more %s", excess,
                 name);
    }
}
