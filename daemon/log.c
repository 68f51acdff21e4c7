// Lines on standard error.
#include "daemon/log.h"

#include "ir/base/fail.h"

#include <stdio.h>

__attribute__((format(printf, 2, 0))) static void log_line(const char *level, const char *format,
                                                           va_list arguments) {
    struct vyre_error line; // An error's cause is already free of control characters.
    vyre_vfail(&line, VYRE_OK, "", format, arguments);
    fprintf(stderr, "vyred: %s%s\n", level, line.cause);
}

void log_info(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    log_line("", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    log_line("warning: ", format, arguments);
    va_end(arguments);
}

void log_error(const struct vyre_error *error, const char *file) {
    char text[2048];
    fprintf(stderr, "vyred: %s\n", vyre_error_format(error, file, text, sizeof text));
}
