// Runs host programs through a daemon: the one at $VYRE_TEST_SOCKET, or else a private one.
#pragma once

#include "tests/support/daemon.h"
#include "tests/support/host.h"

// Adds a case to the suite, whose tests share one daemon. With `gpu_layouts`, even a CPU device is
// given the kernels that a GPU would get.
TCase *device_case(Suite *suite, const char *name, bool gpu_layouts);

// As host_parse(), but with the library's ops.
struct host device_parse(const char *text);

vyre_client *device_connect(void);

// As another tenant, if this process may change its user.
vyre_client *device_connect_neighbour(void);

// Each argument is bound at a random offset in a larger buffer. That takes the place of one of the
// neighbour's, between two more. It is an error for it not to start as zeros, and for the bytes
// around the argument to change.
struct scatter {
    struct random random;
    vyre_client *neighbour;
};

// As host_try(). `scatter` may be NULL.
vyre_status device_try(vyre_client *client, struct host *host, struct scatter *scatter,
                       struct vyre_error *error);
// Connects, runs and disconnects.
void device_run(struct host *host);
