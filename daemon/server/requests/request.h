// A decoded request, and the steps that several handlers share.
#pragma once

#include "daemon/server/state/connection.h"
#include "daemon/server/state/grant.h"
#include "ir/base/fail.h"

struct client_request {
    struct connection *connection;
    const Vyre__Request *message; // NULL if it was malformed.
    struct vyre_pool *pool;       // Holds the message, and all else that ends with the request.
    uint64_t serial;
    struct handle *new_handle; // If the request makes a handle: the empty entry for it to fill.

    // For a Load: the decoded program, or NULL and the reason.
    struct executable *executable;
    const struct vyre_error *load_error;
};

// The grant that a handle names, or NULL and an error unless the connection may read it now.
struct grant *request_buffer(const struct client_request *request, uint32_t handle,
                             struct vyre_error *error);
// Submits a job to the connection's stream, and adds `pending` for it.
vyre_status request_queue_job(struct client_request *request, struct job_params *params,
                              struct pending_request pending, struct vyre_error *error);
// Queues the request to complete after the jobs so far, and to fail if any job that was to fill the
// buffers has failed. `pending.finish` gets a reference to each grant.
vyre_status request_await_buffers(struct client_request *request, struct grant *const *grants,
                                  size_t count, struct pending_request pending,
                                  struct vyre_error *error);

#define MALFORMED_REQUEST(error, ...) \
    vyre_fail(error, VYRE_E_PROTOCOL, VYRE_FIX_PROTOCOL, __VA_ARGS__)
