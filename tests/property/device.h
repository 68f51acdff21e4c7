// Runs host programs through a daemon: the one at $VYRE_TEST_SOCKET, or else a private one.
#pragma once

#include "tests/support/daemon.h"
#include "tests/support/host.h"

// Adds a case to the suite, whose tests share one daemon. With `gpu_layouts`, even a CPU device is
// given the kernels that a GPU would get.
TCase *device_case(Suite *suite, const char *name, bool gpu_layouts);
// The same, with a daemon whose fma is a multiply and an add, and that divides as a GPU does.
TCase *device_split_fma_case(Suite *suite, const char *name);
// The same, with a daemon that has 4 MiB of the device, and swap.
TCase *device_swapping_case(Suite *suite, const char *name);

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
    size_t padding; // So many more bytes follow each argument.
};

// As host_try(). `scatter` may be NULL.
vyre_status device_try(vyre_client *client, struct host *host, struct scatter *scatter,
                       struct vyre_error *error);
// Connects, runs and disconnects.
void device_run(struct host *host);

// --- The steps of device_try(), for a test that does other things between them

// A program's arguments on the device.
struct upload {
    vyre_client *client;
    size_t count;
    struct vyre_arg *args;
    vyre_buffer **guards; // The neighbour's, two for each argument.
    vyre_module *module;  // Once it has run.
};

struct upload device_upload(vyre_client *client, const struct host *host, struct scatter *scatter);
// Writes the arguments again, in the same places.
void upload_rewrite(const struct upload *upload, const struct host *host);
vyre_status upload_run(struct upload *upload, const struct host *host, struct vyre_error *error);
// Reads the arguments into `host`, and checks the bytes around them.
vyre_status upload_read(const struct upload *upload, struct host *host, struct vyre_error *error);
void upload_destroy(struct upload *upload);
