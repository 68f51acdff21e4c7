// Reads the host's and the cgroups' memory. libuv has this only from 1.45, and for one cgroup.
#include "daemon/engine/base/host_memory.h"

#include "ir/base/math.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

// Versions 2 and 1 of cgroups.
static const struct cgroup_files {
    const char *controller, *mount, *limit, *usage, *idle_cache;
} versions[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "total_inactive_file "},
};

// Copies what follows `key` on the first line of a file that has it, or else nothing.
static void read_after(const char *folder, const char *name, const char *key, char out[PATH_MAX]) {
    char line[2 * PATH_MAX];
    snprintf(line, sizeof line, "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    const char *found = NULL;
    while (file && !found && fgets(line, sizeof line, file))
        found = strstr(line, key);
    if (file)
        fclose(file);
    found = found ? found + strlen(key) : "";
    found += strspn(found, " ");
    snprintf(out, PATH_MAX, "%.*s", (int)strcspn(found, "\n"), found);
}

static uint64_t read_number(const char *folder, const char *name, const char *key,
                            uint64_t otherwise) {
    char text[PATH_MAX];
    read_after(folder, name, key, text);
    return isdigit((unsigned char)*text) ? strtoull(text, NULL, 10) : otherwise;
}

static void apply_cgroup(struct host_memory *memory, const char *folder,
                         const struct cgroup_files *files) {
    uint64_t limit = read_number(folder, files->limit, "", UINT64_MAX);
    if (limit > INT64_MAX / 2) // It has none.
        return;
    uint64_t usage = read_number(folder, files->usage, "", 0);
    uint64_t idle = read_number(folder, "memory.stat", files->idle_cache, 0);
    usage = vyre_sub_or_0(usage, idle);
    memory->total = VYRE_MIN(memory->total, limit);
    memory->available = VYRE_MIN(memory->available, vyre_sub_or_0(limit, usage));
}

struct host_memory host_memory_read(const char *root) {
    struct host_memory memory = {
        1024 * read_number(root, "proc/meminfo", "MemTotal:", uv_get_total_memory() / 1024),
        1024 * read_number(root, "proc/meminfo", "MemAvailable:", uv_get_free_memory() / 1024)};
    for (const struct cgroup_files *files = versions; files < versions + VYRE_LEN(versions);
         files++) {
        char path[PATH_MAX], folder[2 * PATH_MAX];
        read_after(root, "proc/self/cgroup", files->controller, path);
        for (char *end = strchr(path, '\0'); end; end = strrchr(path, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s%s%s", root, files->mount, path);
            apply_cgroup(&memory, folder, files);
        }
    }
    return memory;
}
