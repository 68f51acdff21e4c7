// How every call in vyre reports failure: a stable code, the cause, and a remedy.
#ifndef VYRE_ERROR_H
#define VYRE_ERROR_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VYRE_API __attribute__((visibility("default")))

// Numbers and names are part of the protocol: add to the end, and change none.
#define VYRE_STATUSES(X)                                                                      \
    X(SYNTAX, 1)        /* A text program does not parse. */                                  \
    X(PROGRAM, 2)       /* A program breaks a rule of the language. */                        \
    X(TYPE, 3)          /* Element types disagree, or an operation does not take this one. */ \
    X(SHAPE, 4)         /* Shapes, axes or lengths disagree. */                               \
    X(ARGUMENT, 5)      /* A call was given something that it cannot use. */                  \
    X(LIMIT, 6)         /* A stated limit of vyre or of the device was passed. */             \
    X(HOST_MEMORY, 7)   /* The process is out of memory. */                                   \
    X(DEVICE_MEMORY, 8) /* The device is out of memory, although the quota is not used up. */ \
    X(QUOTA, 9)         /* The tenant has used up its share of something. */                  \
    X(NOT_FOUND, 10)    /* No such handle, name, op or tensor. */                             \
    X(EXISTS, 11)       /* The name is taken. */                                              \
    X(PERMISSION, 12)   /* The caller may not do this. */                                     \
    X(FILE, 13)         /* A file cannot be read or written, or is malformed. */              \
    X(NO_DAEMON, 14)    /* Nothing listens at the socket. */                                  \
    X(DISCONNECTED, 15) /* The connection, or the other party to a hand-off, has gone. */     \
    X(PROTOCOL, 16)     /* A message is malformed, or the versions do not match. */           \
    X(TIMEOUT, 17)      /* A wait ran out; the work goes on. */                               \
    X(CANCELLED, 18)    /* The job was cancelled. */                                          \
    X(TIME_LIMIT, 19)   /* The job was stopped for running too long. */                       \
    X(DEPENDENCY, 20)   /* The job reads what a failed job should have written. */            \
    X(DEVICE_LOST, 21)  /* The device failed, and its buffers are gone. */                    \
    X(UNSUPPORTED, 22)  /* The device or this build cannot do it. */                          \
    X(RACE, 23)         /* The interpreter saw threads race on shared memory. */              \
    X(INTERNAL, 24)     /* A fault in vyre or in the driver. */                               \
    X(INDEX, 25)        /* A checked index was out of range when the job ran. */              \
    X(CHECK, 26)        /* The condition of any other check was false. */

typedef enum vyre_status {
    VYRE_OK = 0,
#define VYRE_AS_ENUM(name, number) VYRE_E_##name = (number),
    VYRE_STATUSES(VYRE_AS_ENUM)
#undef VYRE_AS_ENUM
} vyre_status;

// Calls that can fail return a status and take one of these last, or NULL. They write it only when
// they fail.
struct vyre_error {
    vyre_status code;
    unsigned line, column; // In a text program, from 1; otherwise 0.
    char cause[512];
    char fix[256];
};

// "E_SHAPE", for instance. Never NULL.
VYRE_API const char *vyre_status_name(vyre_status status);

// Writes "FILE:LINE:COLUMN: CODE: cause\nFix: remedy", cut to fit, and returns `text`. The place is
// left out if `file` is NULL or the error has none. Control characters are replaced.
VYRE_API char *vyre_error_format(const struct vyre_error *error, const char *file, char *text,
                                 size_t size);

#ifdef __cplusplus
}
#endif
#endif
