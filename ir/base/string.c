// Text that grows.
#include "ir/base/string.h"

#include "ir/base/math.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Makes room for `count` more bytes and a NUL.
static bool reserve(struct vyre_string *string, size_t count) {
    size_t needed = string->length + count + 1;
    if (!string->failed && needed > string->capacity) {
        size_t capacity = VYRE_MAX(needed, 2 * string->capacity + 256);
        char *text = realloc(string->text, capacity);
        string->failed = !text;
        if (text) {
            string->text = text;
            string->capacity = capacity;
        }
    }
    return !string->failed;
}

void vyre_append_bytes(struct vyre_string *string, const void *bytes, size_t count) {
    if (!reserve(string, count))
        return;
    if (count)
        memcpy(string->text + string->length, bytes, count);
    string->length += count;
    string->text[string->length] = '\0';
}

void vyre_vappend(struct vyre_string *string, const char *format, va_list arguments) {
    if (!reserve(string, 0))
        return;
    va_list again;
    va_copy(again, arguments);
    size_t room = string->capacity - string->length;
    int count = vsnprintf(string->text + string->length, room, format, arguments);
    if (count < 0)
        string->failed = true;
    else if ((size_t)count >= room && reserve(string, (size_t)count))
        vsnprintf(string->text + string->length, (size_t)count + 1, format, again);
    va_end(again);
    if (!string->failed)
        string->length += (size_t)count;
}

void vyre_append(struct vyre_string *string, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vyre_vappend(string, format, arguments);
    va_end(arguments);
}

char *vyre_string_take(struct vyre_string *string) {
    vyre_append_bytes(string, NULL, 0);
    char *text = NULL;
    if (!string->failed) {
        text = string->text;
        string->text = NULL;
    }
    vyre_string_free(string);
    return text;
}

void vyre_string_free(struct vyre_string *string) {
    free(string->text);
    *string = (struct vyre_string){0};
}
