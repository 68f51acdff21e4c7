// Lines on standard error. Any thread may log, and nothing that is logged can forge a line.
#pragma once

#include <stdbool.h>
#include <vyre/error.h>

void log_info(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_warning(const char *format, ...) __attribute__((format(printf, 1, 2)));
// With its code and its fix. `file` is where the error's line is, or NULL.
void log_error(const struct vyre_error *error, const char *file);
// Whether whoever reads standard error has fallen behind.
bool log_would_block(void);
