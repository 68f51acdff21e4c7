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
