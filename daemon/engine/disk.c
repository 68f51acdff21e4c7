// Reads, writes and evicts the files of the disk cache.
#include "daemon/engine/disk.h"

#include "ir/base/arena.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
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

// The SPIR-V follows, and then what the driver saved.
struct header {
    struct hash checksum; // Of all after it, keyed by the entry's key: a renamed file is no match.
    uint64_t spirv_size, saved_size;
};

static struct hash checksum(const struct hash *key, const struct disk_entry *entry) {
    const uint64_t sizes[] = {entry->spirv_size, entry->saved_size};
    struct hash sum;
    crypto_generichash_state state;
    crypto_generichash_init(&state, key->bytes, sizeof key->bytes, sizeof sum.bytes);
    crypto_generichash_update(&state, (const unsigned char *)sizes, sizeof sizes);
    if (entry->spirv_size)
        crypto_generichash_update(&state, entry->spirv, entry->spirv_size);
    crypto_generichash_update(&state, entry->saved, entry->saved_size);
    crypto_generichash_final(&state, sum.bytes, sizeof sum.bytes);
    return sum;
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

bool disk_open(struct disk *disk, const char *path) {
    if (!path || !*path)
        return true;
    disk->path = strdup(path);
    return disk->path && make_folders(disk->path);
}

void disk_close(struct disk *disk) {
    free(disk->path);
}

static bool parse(char *bytes, size_t size, const struct hash *key, struct disk_entry *entry) {
    struct header header;
    memcpy(&header, bytes, sizeof header);
    size -= sizeof header;
    if (header.spirv_size > size || header.saved_size != size - header.spirv_size)
        return false;
    *entry = (struct disk_entry){.spirv = bytes + sizeof header,
                                 .spirv_size = header.spirv_size,
                                 .saved = bytes + sizeof header + header.spirv_size,
                                 .saved_size = header.saved_size,
                                 .memory = bytes};
    struct hash sum = checksum(key, entry);
    return memcmp(sum.bytes, header.checksum.bytes, sizeof sum.bytes) == 0;
}

bool disk_load(const struct disk *disk, const struct hash *key, struct disk_entry *entry) {
    if (!disk->path)
        return false;
    char path[PATH_MAX];
    name_file(path, disk, key, "");
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return false;

    struct stat file;
    bool plausible = fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
                     file.st_size > (off_t)sizeof(struct header) && file.st_size <= MAX_FILE_BYTES;
    char *bytes = plausible ? malloc((size_t)file.st_size) : NULL;
    bool ok = bytes && read(fd, bytes, (size_t)file.st_size) == file.st_size &&
              parse(bytes, (size_t)file.st_size, key, entry);
    if (ok)
        futimens(fd, NULL);
    else
        free(bytes);
    close(fd);
    return ok;
}

// There is no fsync(): a file that a crash leaves torn fails its checksum.
bool disk_store(struct disk *disk, const struct hash *key, const struct disk_entry *entry) {
    struct header header = {checksum(key, entry), entry->spirv_size, entry->saved_size};
    size_t size = sizeof header + entry->spirv_size + entry->saved_size;
    if (!disk->path || size > disk->limit || size > MAX_FILE_BYTES)
        return true;
    char path[PATH_MAX], draft[PATH_MAX];
    name_file(path, disk, key, "");
    name_file(draft, disk, key, ".XXXXXX");
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return false;

    struct iovec parts[] = {{&header, sizeof header},
                            {(void *)entry->spirv, entry->spirv_size},
                            {(void *)entry->saved, entry->saved_size}};
    errno = ENOSPC; // For a short write.
    bool ok = writev(fd, parts, 3) == (ssize_t)size && rename(draft, path) == 0;
    int cause = errno;
    close(fd);
    if (!ok)
        unlink(draft);
    else if (atomic_fetch_add(&disk->bytes, size) + size > disk->limit)
        disk_trim(disk);
    errno = cause;
    return ok;
}

struct file {
    const char *name;
    uint64_t size;
    struct timespec used;
};

static int by_age(const void *left, const void *right) {
    const struct timespec *a = &((const struct file *)left)->used;
    const struct timespec *b = &((const struct file *)right)->used;
    if (a->tv_sec != b->tv_sec)
        return a->tv_sec < b->tv_sec ? -1 : 1;
    return (a->tv_nsec > b->tv_nsec) - (a->tv_nsec < b->tv_nsec);
}

// Drafts that a crash left count too. Whatever else is in the folder is someone else's.
static bool is_ours(const char *name) {
    return strspn(name, "0123456789abcdef") == DIGITS &&
           strncmp(name + DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

static void trim_folder(struct disk *disk, DIR *folder) {
    struct vyre_arena arena = {0};
    VYRE_LIST(struct file) files = {0};
    uint64_t total = 0;
    for (const struct dirent *item; (item = readdir(folder));) {
        struct stat file;
        if (!is_ours(item->d_name) ||
            fstatat(dirfd(folder), item->d_name, &file, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        const char *name = vyre_arena_string(&arena, item->d_name);
        if (!name ||
            !VYRE_PUSH(&arena, &files, (struct file){name, (uint64_t)file.st_size, file.st_mtim}))
            break;
        total += (uint64_t)file.st_size;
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
