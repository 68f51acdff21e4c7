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

// As host_try(). With `scatter`, each argument is bound at a random offset in a larger buffer, and
// it is an error for the bytes around it to change.
vyre_status device_try(vyre_client *client, struct host *host, struct random *scatter,
                       struct vyre_error *error);
// Connects, runs and disconnects.
void device_run(struct host *host);
