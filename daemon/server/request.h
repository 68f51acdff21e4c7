// Requests, and the functions that carry them out.
#pragma once

#include "daemon/server/connection.h"
#include "daemon/server/grant.h"
#include "ir/base/fail.h"

struct request {
    struct connection *connection;
    const Vyre__Request *message; // NULL if it was malformed.
    struct vyre_pool *pool;       // Holds the message, and whatever else lasts no longer.
    uint64_t serial;
    struct handle *made; // The empty entry for a request that makes a handle to fill.

    // For a load: the program, or why there is none.
    struct vyre_executable *executable;
    const struct vyre_error *fault;
};

// Carries it out or refuses it. False if it should be offered again after some job has ended.
bool request_take(struct request *request);
// Refuses the connection's next request without having seen it.
void request_drop(struct connection *connection, const struct vyre_error *why);

// A handler that fails has changed nothing, and its error is sent for it. One that succeeds with a
// call answers it, then or later.
typedef vyre_status request_handler(struct request *request, struct vyre_error *error);

// resources.c
request_handler serve_create_buffer, serve_load, serve_explain, serve_release;
// jobs.c
request_handler serve_submit, serve_read, serve_record, serve_cancel;
// status.c and metrics.c
request_handler serve_status, serve_metrics;
// publish.c and attach.c
request_handler serve_publish, serve_unpublish, serve_list_published, serve_attach, serve_open_part;
// handoff.c
request_handler serve_offer, serve_accept, serve_pass, serve_await_turn;

extern const struct handle_kind module_kind; // Its object is an executable.

// Answers a call with a packed message.
vyre_status request_answer(struct request *request, const ProtobufCMessage *message,
                           struct vyre_error *error);
// The buffer that a handle names, if the connection may read it now.
vyre_status request_buffer(const struct request *request, uint32_t handle, struct grant **out,
                           struct vyre_error *error);
// Queues `pending` behind the jobs so far. It fails if one that was to fill a buffer has.
vyre_status request_await_buffers(struct request *request, struct grant *const *grants,
                                  size_t count, struct pending pending, struct vyre_error *error);

#define MALFORMED_REQUEST(error, ...) \
    vyre_fail(error, VYRE_E_PROTOCOL, VYRE_FIX_PROTOCOL, __VA_ARGS__)
