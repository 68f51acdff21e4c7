// Text that grows.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

// Starts zeroed. After memory runs out, appending does nothing.
struct vyre_string {
    char *text; // Ends with a NUL, or is NULL while nothing has been appended.
    size_t length, capacity;
    bool failed;
};

void vyre_append(struct vyre_string *string, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void vyre_vappend(struct vyre_string *string, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));
void vyre_append_bytes(struct vyre_string *string, const void *bytes, size_t count);

// Hands over the text, for free(), and leaves the string empty. NULL if memory ran out.
char *vyre_string_take(struct vyre_string *string);
void vyre_string_free(struct vyre_string *string);
