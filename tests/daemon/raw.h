// A client that speaks the protocol by hand, and so can get it wrong.
#pragma once

#include "proto/channel.h"
#include "tests/daemon/fixture.h"

struct raw {
    struct vyre_channel channel;
    uint64_t last; // The serial number of the last request.
};

// Connects, without saying hello.
void raw_open(struct raw *raw);
// Connects and says hello.
void raw_greet(struct raw *raw);
void raw_send_bytes(struct raw *raw, const void *bytes, size_t size);
void raw_send(struct raw *raw, const Vyre__Request *request);
void raw_submit(struct raw *raw, Vyre__Task *task);

// Reads up to the reply to the last request, or the connection's final error. Returns its status.
vyre_status raw_outcome(struct raw *raw, struct vyre_error *error);
// Sends a request, and returns its outcome.
vyre_status raw_ask(struct raw *raw, const Vyre__Request *request, struct vyre_error *error);
// Asserts that the daemon closes the connection, and closes this end.
void raw_await_end(struct raw *raw);
