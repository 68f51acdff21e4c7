// What the soak's supervisor and its workers share.
#pragma once

#include "tests/support/random.h"

#include <stdatomic.h>
#include <sys/types.h>
#include <vyre/client.h>

enum { MOST_WORKERS = 256 };

#define SOAK_COUNTS(X) \
    X(jobs) X(checks) X(connections) X(programs) X(cancels) X(publications) X(stalls) X(kills)

// In memory that all the processes map.
struct soak {
    const char *socket;
    pid_t supervisor;
    uid_t publisher; // Its user.
    bool on_gpu;
    size_t kept_bytes; // The long-lived data of each worker. 0 unless the daemon is to swap.

    atomic_bool stopping;
    struct {
        atomic_uint_fast64_t ms, checks;
    } began[MOST_WORKERS]; // The clock and the count, when each began what it is doing.
#define AS_FIELD(name) atomic_uint_fast64_t name;
    SOAK_COUNTS(AS_FIELD)
#undef AS_FIELD
};

// For a call whose last argument is `&error`: this declares it. It gives the status, and ends the
// process unless that is VYRE_OK or `allowed`.
#define MAY(allowed, call)                               \
    __extension__({                                      \
        struct vyre_error error;                         \
        expect_status((call), (allowed), #call, &error); \
    })
#define MUST(call) MAY(VYRE_OK, call)
vyre_status expect_status(vyre_status status, vyre_status allowed, const char *call,
                          const struct vyre_error *error);

uint64_t now_ms(void);
void note_beginning(struct soak *soak, unsigned number);
vyre_client *soak_connect(const struct soak *soak);

// Every name that the workers publish starts with this, and the supervisor's pid.
#define SOAK_NAME "soak-%d-"

// Acts at random until it is told to stop or chooses to leave. Any fault ends the process.
void work(struct soak *soak, unsigned number, uint64_t seed);
