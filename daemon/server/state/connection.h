// A client's connection, which owns everything that the client made.
#pragma once

#include "daemon/server/state/handles.h"
#include "daemon/server/state/server.h"
#include "proto/channel.h"

struct connection;

// A request that is queued in the connection's stream, and has not completed yet.
struct pending_request {
    uint64_t serial;
    uint32_t reply_bytes; // The expected size of its reply's data.
    bool is_call;         // It gets a reply even if it succeeds.
    bool is_job;          // The client is told of progress until it has ended.
    bool is_counted;      // It appears in the job counts.
    bool is_timed;        // Its reply carries the job's times.

    // If set, runs before the reply is sent and may change the outcome, whose code is VYRE_OK on
    // success. It also runs if the connection ends first, with VYRE_E_DISCONNECTED.
    void (*finish)(struct connection *connection, void *context, struct vyre_error *outcome);
    void *context;
};

struct connection {
    struct link link, runnable_link, yielded_link, decode_link;
    unsigned references; // One until it closes, and one for each libuv handle and worker.
    struct server *server;
    struct tenant *tenant;
    struct peer peer;
    uint64_t id;
    char name[64];
    uint32_t priority; // As the client asked. The tenant's priority caps it.
    bool greeted, ending, closed;

    // For transport.c.
    struct vyre_channel channel;
    uv_poll_t socket_poll, process_poll;
    int events;        // What the socket is polled for.
    bool input_paused; // The socket is not read until the next request can be taken.
    bool send_blocked; // The socket did not take all of the replies.

    // For input.c, when the request at the front of the input is large.
    size_t frame_charge;
    size_t skipping; // Bytes still to be discarded, of a request that was refused unread.
    struct decoding *decoding;

    struct stream *stream;
    struct vyre_queue pending;   // Of struct pending_request, oldest first.
    size_t expected_reply_bytes; // The sum of their `reply_bytes`.
    size_t output_charge;        // What the tenant is charged for unsent replies.
    bool progress_due;           // Since the last report, a request has ended or a sync has come.
    struct job_counts jobs;
    struct handles handles;
    uint64_t buffer_bytes; // The size of the buffers that it has made and still holds.

    // Serial numbers of requests.
    uint64_t last;         // The last that was taken.
    uint64_t awaited;      // The client wants progress reports until this one has ended.
    uint64_t reported;     // The `done` of the last progress report.
    uint64_t last_release; // Memory may be freed when the jobs before this one end.
    // The last job that never reached the engine. The engine cannot know what depends on that job,
    // so all later jobs fail with `dropped_error` until the client has heard of it.
    uint64_t dropped;
    struct vyre_error dropped_error;
};

// Identifies the peer and adds the connection to the server. On failure it returns NULL, and the
// socket is still the caller's. If no stream could be made, the caller must close the connection.
struct connection *connection_create(struct server *server, int socket, struct vyre_error *error);
// Cancels its jobs, frees all that it made, and removes it from the server.
void connection_close(struct connection *connection);
void connection_unref(struct connection *connection);

// These calls only queue work. A callback from the loop that uses them ends with transport_run().
void connection_mark_runnable(struct connection *connection);
void connection_reply(struct connection *connection, uint64_t serial, const void *data,
                      size_t size);
// For a message of a few numbers, which cannot be longer than 64 bytes.
void connection_reply_message(struct connection *connection, uint64_t serial,
                              const ProtobufCMessage *message);
// Replies with no data. A NULL `error` reports success.
void connection_reply_status(struct connection *connection, uint64_t serial,
                             const struct vyre_error *error);
void connection_report_progress(struct connection *connection);
// Has the connection closed, after telling the client why unless `why` is NULL.
void connection_end(struct connection *connection, const struct vyre_error *why);

// Brings the tenant's charge for unsent replies up to date.
void connection_charge_output(struct connection *connection);
// Whether the limits on pending requests and unsent replies allow another request.
bool connection_has_room(const struct connection *connection);
// Notes a request that the stream has just accepted. The dispatcher has reserved room for it.
void connection_add_pending(struct connection *connection, const struct pending_request *pending);
