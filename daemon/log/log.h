// Logs to standard error. Any thread may log, and logged text cannot forge a second line.
#pragma once

#include <stdbool.h>
#include <vyre/error.h>

void log_line(bool is_warning, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define log_info(...) log_line(false, __VA_ARGS__)
#define log_warning(...) log_line(true, __VA_ARGS__)

// Logs the error's code, cause and fix. `file` is the file that its line number refers to, or NULL.
void log_error(const struct vyre_error *error, const char *file);
// Whether logging would block, because the reader of standard error has fallen behind.
bool log_would_block(void);

// Sends standard error to the end of a file, where each line has the time and the process id. That
// holds across a restart. Call it before any thread is made.
void log_to_file(const char *path);
// That file's path, or NULL.
const char *log_file(void);
// If that file has grown past 1 MiB, drops all but its last lines.
void log_trim(void);
