// A client that speaks the protocol by hand, and so can get it wrong.
#pragma once

#include "proto/channel.h"
#include "tests/daemon/fixture.h"

struct raw {
    struct vyre_channel channel;
    uint64_t last; // Serial number.
};

// Only connects.
void raw_open(struct raw *raw);
// Connects and says hello.
void raw_greet(struct raw *raw);
void raw_send_bytes(struct raw *raw, const void *bytes, size_t size);
void raw_send(struct raw *raw, const Vyre__Request *request);
void raw_submit(struct raw *raw, Vyre__Task *task);

// Skips replies up to that to the last request, or the connection's last. Gives its outcome.
vyre_status raw_outcome(struct raw *raw, struct vyre_error *error);
// Both.
vyre_status raw_ask(struct raw *raw, const Vyre__Request *request, struct vyre_error *error);
// Asserts that the daemon closes the connection, and closes this end.
void raw_await_end(struct raw *raw);
