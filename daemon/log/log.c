// Logs to standard error, in the form that suits a terminal, systemd's journal or a file.
#include "daemon/log/log.h"

#include "ir/base/fail.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <time.h>
#include <unistd.h>

#define FILE_VARIABLE "VYRE_LOG_FILE"

enum { MOST_FILE_BYTES = 1 << 20, KEPT_BYTES = 32 << 10 };

// $JOURNAL_STREAM alone proves nothing, since a service's children inherit it wherever they write.
static bool goes_to_journal(void) {
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat file;
    if (!stream || fstat(STDERR_FILENO, &file) != 0)
        return false;
    char ours[48];
    snprintf(ours, sizeof ours, "%llu:%llu", (unsigned long long)file.st_dev,
             (unsigned long long)file.st_ino);
    return strcmp(stream, ours) == 0;
}

struct prefix {
    char text[64];
};

static struct prefix make_prefix(void) {
    struct prefix prefix = {"vyred: "};
    struct tm now;
    if (log_file() && localtime_r(&(time_t){time(NULL)}, &now)) {
        size_t length = strftime(prefix.text, sizeof prefix.text, "%F %T", &now);
        snprintf(prefix.text + length, sizeof prefix.text - length, " vyred[%d]: ", getpid());
    }
    return prefix;
}

void log_line(bool is_warning, const char *format, ...) {
    struct vyre_error line; // Formatting the text as an error replaces its control characters.
    va_list arguments;
    va_start(arguments, format);
    vyre_vfail(&line, VYRE_OK, "", format, arguments);
    va_end(arguments);
    if (goes_to_journal())
        fprintf(stderr, "%s%s\n", is_warning ? SD_WARNING : SD_INFO, line.cause);
    else
        fprintf(stderr, "%s%s%s\n", make_prefix().text, is_warning ? "warning: " : "", line.cause);
}

bool log_would_block(void) {
    struct pollfd stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&stream, 1, 0) <= 0;
}

void log_error(const struct vyre_error *error, const char *file) {
    char text[2048], *fix = vyre_error_format(error, file, text, sizeof text);
    const char *cause = strsep(&fix, "\n");
    bool journal = goes_to_journal();
    fprintf(stderr, "%s%s\n%s%s\n", journal ? SD_ERR : make_prefix().text, cause,
            journal ? SD_ERR : "", fix ? fix : "");
}

// --- The file

void log_to_file(const char *path) {
    int fd = open(path, O_RDWR | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return;
    dup2(fd, STDERR_FILENO);
    close(fd);
    setenv(FILE_VARIABLE, path, true);
    log_trim();
}

const char *log_file(void) {
    return getenv(FILE_VARIABLE);
}

// The file is cut in place, since compile children and drivers write to it too.
void log_trim(void) {
    struct stat file;
    if (!log_file() || fstat(STDERR_FILENO, &file) != 0 || file.st_size <= MOST_FILE_BYTES)
        return;
    char tail[KEPT_BYTES + 1] = "";
    if (pread(STDERR_FILENO, tail, KEPT_BYTES, file.st_size - KEPT_BYTES) < 0 ||
        ftruncate(STDERR_FILENO, 0) != 0)
        return;
    const char *newline = strchr(tail, '\n');
    fputs(newline ? newline + 1 : "", stderr);
}
