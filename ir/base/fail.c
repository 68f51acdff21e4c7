// Fills in errors and formats them.
#include "ir/base/fail.h"

#include <stdio.h>
#include <string.h>

const char *vyre_status_name(vyre_status status) {
    switch (status) {
    case VYRE_OK:
        return "OK";
#define AS_CASE(name, number) \
    case number:              \
        return "E_" #name;
        VYRE_STATUSES(AS_CASE)
#undef AS_CASE
    }
    return "E_UNKNOWN";
}

// Users' names end up in errors, and errors on terminals and in logs.
static void replace_controls(char *text) {
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
            c[0] = c[1] = '?';
        else if (*c < ' ' || *c == 0x7f)
            *c = '?';
    }
}

vyre_status vyre_vfail(struct vyre_error *error, vyre_status code, const char *fix,
                       const char *cause, va_list arguments) {
    if (error) {
        // Built aside, since the arguments may point into the error that this replaces.
        struct vyre_error made = {.code = code};
        vsnprintf(made.cause, sizeof made.cause, cause, arguments);
        snprintf(made.fix, sizeof made.fix, "%s", fix);
        replace_controls(made.cause);
        replace_controls(made.fix);
        *error = made;
    }
    return code;
}

vyre_status vyre_fail(struct vyre_error *error, vyre_status code, const char *fix,
                      const char *cause, ...) {
    va_list arguments;
    va_start(arguments, cause);
    vyre_vfail(error, code, fix, cause, arguments);
    va_end(arguments);
    return code;
}

vyre_status vyre_out_of_memory(struct vyre_error *error) {
    return vyre_fail(error, VYRE_E_HOST_MEMORY, "Free some memory, or split the work.",
                     "out of host memory");
}

vyre_status vyre_pass_on(struct vyre_error *error, const struct vyre_error *from) {
    if (error)
        *error = *from;
    return from->code;
}

char *vyre_error_format(const struct vyre_error *error, const char *file, char *text, size_t size) {
    if (!size)
        return text;
    text[0] = '\0';
    if (file && error->line)
        snprintf(text, size, "%s:%u:%u: ", file, error->line, error->column);
    size_t at = strlen(text);
    snprintf(text + at, size - at, "%s: %s", vyre_status_name(error->code), error->cause);
    replace_controls(text);
    at = strlen(text);
    snprintf(text + at, size - at, "\nFix: %s", error->fix);
    if (text[at])
        replace_controls(text + at + 1);
    return text;
}
