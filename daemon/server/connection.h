// A client's connection, which owns everything that the client made.
#pragma once

#include "daemon/server/handles.h"
#include "daemon/server/server.h"
#include "proto/channel.h"

struct connection;

// A request that waits in the connection's stream.
struct pending {
    uint64_t serial;
    uint32_t reply_bytes; // What its data is expected to take.
    bool is_call, is_job, is_counted, is_timed;

    // If set, runs before the reply is sent and may change the outcome, whose code is VYRE_OK on
    // success. It also runs if the connection ends first, with VYRE_E_DISCONNECTED.
    void (*finish)(struct connection *connection, void *context, struct vyre_error *outcome);
    void *context;
};

struct connection {
    struct link link, unsettled_link, yielded_link, decode_link;
    struct server *server;
    struct tenant *tenant;
    struct peer peer;
    uint64_t id;
    char name[64];
    uint32_t priority; // What it asked for. The tenant's may be lower.
    bool greeted;

    struct vyre_channel channel;
    uv_poll_t socket_poll, process_poll;
    int events;     // That the socket is polled for.
    unsigned holds; // Open libuv handles and workers: it is freed after the last.
    bool stalled;   // It must not be read until its next request can be taken.
    bool clogged;   // The socket would not take all of the replies.
    bool has_news;  // Something has ended, or it has asked, since it was last told of progress.
    bool ending, closed;

    // The request at the front of the input, if it is large.
    size_t frame_charge;
    size_t skipping; // Bytes still to come of one that was refused unread.
    struct decoding *decoding;

    struct vyre_stream *stream;
    struct vyre_queue pending; // Of struct pending.
    size_t promised_bytes;     // Their replies'.
    size_t output_charge;
    struct job_counts jobs;
    struct handles handles;
    uint64_t buffer_bytes; // In those that it has made and still holds.

    // Serial numbers.
    uint64_t last;          // Taken so far.
    uint64_t awaited;       // The client wants to hear of progress until this has ended.
    uint64_t told;          // The last `done` that it was sent.
    uint64_t last_release;  // Memory may come back when the jobs before this end.
    uint64_t last_limiting; // Recordings checked before this may no longer be allowed.
    // The last job that could not even be queued. The engine cannot know what depends on it.
    uint64_t dropped;
    struct vyre_error dropped_error;
};

// Takes the socket over, even if it turns the client away.
void connection_open(struct server *server, int socket);
// Has connections_settle() close it, after telling the client why unless that is NULL.
void connection_end(struct connection *connection, const struct vyre_error *why);
// For the monitor, as it leaves: tells every client why, and shuts its socket down.
void connections_abandon(struct server *server, const struct vyre_error *why);
void connection_unhold(struct connection *connection);

// These only queue. Whatever runs from the loop and may have used them ends by settling.
void connection_answer(struct connection *connection, uint64_t serial, const void *data,
                       size_t size);
void connection_refuse(struct connection *connection, uint64_t serial,
                       const struct vyre_error *error);
void connection_unsettle(struct connection *connection);
// For each connection that is unsettled: takes the requests that can go on, and sends the replies.
void connections_settle(struct server *server);

// Whether it may take on another request, or must first get through those that it has.
bool connection_has_room(const struct connection *connection);
// Notes a request that the stream has just accepted. There is always room for one.
void connection_expect(struct connection *connection, const struct pending *pending);
