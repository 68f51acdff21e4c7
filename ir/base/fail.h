// Fills in errors.
#pragma once

#include <stdarg.h>
#include <vyre/error.h>

// Sets `error`, if it is not NULL, and returns `code`. The cause is a printf format, in lower case
// and with no full stop; the fix is a sentence.
vyre_status vyre_fail(struct vyre_error *error, vyre_status code, const char *fix,
                      const char *cause, ...) __attribute__((format(printf, 4, 5)));
vyre_status vyre_vfail(struct vyre_error *error, vyre_status code, const char *fix,
                       const char *cause, va_list arguments) __attribute__((format(printf, 4, 0)));

vyre_status vyre_out_of_memory(struct vyre_error *error);

// Copies `from` to `error`, if that is not NULL, and returns its code.
vyre_status vyre_pass_on(struct vyre_error *error, const struct vyre_error *from);

// The fix for every VYRE_E_INTERNAL.
#define VYRE_FIX_REPORT "Report this as a bug in vyre, with the program that caused it."
