// Findings, and the inputs of the fuzzers.
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void found(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
    abort();
}

static bool is_one_line(const char *text) {
    for (const char *c = text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            return false;
    return *text != '\0';
}

bool accepted(vyre_status status, const struct vyre_error *error) {
    if (status && (status != error->code || status == VYRE_E_INTERNAL ||
                   !is_one_line(error->cause) || !is_one_line(error->fix)))
        found("no clear refusal: %s: %s\nFix: %s", vyre_status_name(status), error->cause,
              error->fix);
    return status == VYRE_OK;
}

static char folder[] = "/tmp/vyre-fuzz-XXXXXX";

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *where) {
    (void)info, (void)kind, (void)where;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *private_path(const char *name) {
    static char path[PATH_MAX];
    if (!*path && (!mkdtemp(folder) || atexit(remove_folder) != 0))
        found("cannot make %s: %m", folder);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

// It is cut to length afterwards, since ext4 sends a file that was emptied straight to the disk.
void write_path(const char *path, const void *data, size_t size) {
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (write(fd, data, size) != (ssize_t)size || ftruncate(fd, (off_t)size) != 0)
        found("cannot write %s: %m", path);
    close(fd);
}

const char *write_file(const char *name, const void *data, size_t size) {
    const char *path = private_path(name);
    write_path(path, data, size);
    return path;
}

char *read_path(const char *path, size_t *size) {
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *data = fstat(fd, &status) == 0 ? calloc((size_t)status.st_size + 1, 1) : NULL;
    if (!data || read(fd, data, (size_t)status.st_size) != status.st_size)
        found("cannot read %s: %m", path);
    close(fd);
    *size = (size_t)status.st_size;
    return data;
}
