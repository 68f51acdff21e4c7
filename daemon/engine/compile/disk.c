// Reads, writes and evicts the files of the disk cache.
#include "daemon/engine/compile/disk.h"

#include "ir/base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define SUFFIX ".pipeline"
#define DIGITS (2 * sizeof(struct hash))
#define MAX_FILE_BYTES (256 << 20)

// The SPIR-V follows, and then the driver's cache of the pipeline.
struct file_header {
    struct hash checksum; // Of all after it, keyed by the entry's key: a renamed file is no match.
    uint64_t spirv_size, cache_size;
};

static struct hash checksum(const struct hash *key, const struct vyre_binary *binary) {
    struct hash of_spirv = hash_bytes(key, binary->spirv, binary->spirv_size);
    return hash_bytes(&of_spirv, binary->cache, binary->cache_size);
}

static void name_file(char path[PATH_MAX], const struct disk *disk, const struct hash *key,
                      const char *ending) {
    char digits[DIGITS + 1];
    sodium_bin2hex(digits, sizeof digits, key->bytes, sizeof key->bytes);
    snprintf(path, PATH_MAX, "%s/%s" SUFFIX "%s", disk->path, digits, ending);
}

static bool make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

static void warn(struct disk *disk, int cause) {
    char message[1024];
    snprintf(message, sizeof message,
             "cannot write to the cache in %s (%s), so a restart will compile again",
             disk->path ? disk->path : "its folder", strerror(cause));
    if (!atomic_exchange(&disk->warned, true) && disk->warn)
        disk->warn(disk->context, message);
}

void disk_open(struct disk *disk, const char *path) {
    if (path && *path && !((disk->path = strdup(path)) && make_folders(disk->path)))
        warn(disk, errno);
}

static bool parse(char *bytes, size_t size, const struct hash *key, struct vyre_binary *binary) {
    struct file_header header;
    memcpy(&header, bytes, sizeof header);
    bytes += sizeof header;
    size -= sizeof header;
    if (header.spirv_size > size || header.cache_size != size - header.spirv_size)
        return false;
    *binary = (struct vyre_binary){bytes, header.spirv_size, bytes + header.spirv_size,
                                   header.cache_size};
    struct hash sum = checksum(key, binary);
    return memcmp(sum.bytes, header.checksum.bytes, sizeof sum.bytes) == 0;
}

void *disk_load(const struct disk *disk, const struct hash *key, struct vyre_binary *binary) {
    if (!disk->path)
        return NULL;
    char path[PATH_MAX];
    name_file(path, disk, key, "");
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return NULL;

    struct stat file;
    bool plausible = fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
                     file.st_size > (off_t)sizeof(struct file_header) &&
                     file.st_size <= MAX_FILE_BYTES;
    char *bytes = plausible ? malloc((size_t)file.st_size) : NULL;
    bool ok = bytes && read(fd, bytes, (size_t)file.st_size) == file.st_size &&
              parse(bytes, (size_t)file.st_size, key, binary);
    if (ok)
        futimens(fd, NULL); // The oldest files are removed first.
    else
        free(bytes);
    close(fd);
    return ok ? bytes : NULL;
}

// There is no fsync(), since a file that a crash leaves torn fails its checksum.
void disk_store(struct disk *disk, const struct hash *key, struct vyre_binary binary) {
    struct file_header header = {checksum(key, &binary), binary.spirv_size, binary.cache_size};
    size_t size = sizeof header + binary.spirv_size + binary.cache_size;
    if (!disk->path || size > disk->limit || size > MAX_FILE_BYTES)
        return;
    char path[PATH_MAX], temporary[PATH_MAX];
    name_file(path, disk, key, "");
    name_file(temporary, disk, key, ".XXXXXX");
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0) {
        warn(disk, errno);
        return;
    }

    struct iovec parts[] = {{&header, sizeof header},
                            {(void *)binary.spirv, binary.spirv_size},
                            {(void *)binary.cache, binary.cache_size}};
    errno = ENOSPC; // For a short write.
    if (writev(fd, parts, 3) != (ssize_t)size || rename(temporary, path) != 0) {
        warn(disk, errno);
        unlink(temporary);
    } else if (atomic_fetch_add(&disk->bytes, size) + size > disk->limit) {
        disk_trim(disk);
    }
    close(fd);
}

struct cache_file {
    const char *name;
    uint64_t size, used_at;
};

static int by_age(const void *left, const void *right) {
    const struct cache_file *a = left, *b = right;
    return (a->used_at > b->used_at) - (a->used_at < b->used_at);
}

// Temporary files that a crash left count too. Whatever else is in the folder is someone else's.
static bool is_ours(const char *name) {
    return strspn(name, "0123456789abcdef") == DIGITS &&
           strncmp(name + DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

static void trim_folder(struct disk *disk, DIR *folder) {
    struct vyre_arena arena = {0};
    VYRE_LIST(struct cache_file) files = {0};
    uint64_t total = 0;
    for (const struct dirent *item; (item = readdir(folder));) {
        struct stat file;
        if (!is_ours(item->d_name) ||
            fstatat(dirfd(folder), item->d_name, &file, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        struct cache_file found = {vyre_arena_string(&arena, item->d_name), (uint64_t)file.st_size,
                                   file.st_mtim.tv_sec * SECOND + file.st_mtim.tv_nsec};
        if (!found.name || !VYRE_PUSH(&arena, &files, found))
            break;
        total += found.size;
    }

    // Going well under the limit keeps the next few stores from trimming again.
    uint64_t limit = disk->limit;
    if (total > limit && files.count) {
        qsort(files.items, files.count, sizeof *files.items, by_age);
        for (uint32_t i = 0; i < files.count && total > limit - limit / 8; i++)
            if (unlinkat(dirfd(folder), files.items[i].name, 0) == 0)
                total -= files.items[i].size;
    }
    disk->bytes = total;
    vyre_arena_free(&arena);
}

void disk_trim(struct disk *disk) {
    if (!disk->path || atomic_exchange(&disk->trimming, true))
        return;
    DIR *folder = opendir(disk->path);
    if (folder) {
        trim_folder(disk, folder);
        closedir(folder);
    }
    disk->trimming = false;
}
