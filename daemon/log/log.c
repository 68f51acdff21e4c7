// Logs to standard error, with a priority on each line if standard error is systemd's journal.
#include "daemon/log/log.h"

#include "ir/base/fail.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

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

void log_line(bool is_warning, const char *format, ...) {
    struct vyre_error line; // Formatting the text as an error replaces its control characters.
    va_list arguments;
    va_start(arguments, format);
    vyre_vfail(&line, VYRE_OK, "", format, arguments);
    va_end(arguments);
    if (goes_to_journal())
        fprintf(stderr, "%s%s\n", is_warning ? SD_WARNING : SD_INFO, line.cause);
    else
        fprintf(stderr, "vyred: %s%s\n", is_warning ? "warning: " : "", line.cause);
}

bool log_would_block(void) {
    struct pollfd stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&stream, 1, 0) <= 0;
}

void log_error(const struct vyre_error *error, const char *file) {
    char text[2048], *fix = vyre_error_format(error, file, text, sizeof text);
    const char *cause = strsep(&fix, "\n");
    bool journal = goes_to_journal();
    fprintf(stderr, "%s%s\n%s%s\n", journal ? SD_ERR : "vyred: ", cause, journal ? SD_ERR : "",
            fix ? fix : "");
}
