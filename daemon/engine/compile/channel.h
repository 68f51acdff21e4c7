// The messages between the daemon and a compile child, and the socket that carries them.
#pragma once

#include "vulkan/backend.h"

#define COMPILE_CHILD_FLAG "--compile-child"

// A request is this, and then the GLSL. Its reply is a struct vyre_error, the SPIR-V, and the
// driver's cache of the pipeline.
struct compile_request {
    bool makes_pipeline; // Otherwise only shaderc runs, and the fields below are not used.
    struct vyre_pipeline_layout layout;
    // These name the device and the driver that the daemon has open. The daemon's driver would
    // ignore any other's cache, and compile the pipeline again with no limit.
    char device[64]; // Its UUID.
    uint8_t cache_uuid[VYRE_UUID_BYTES];
    unsigned masked;
};

struct channel {
    int socket;
    // It is asked before each wait, and every 20 ms during one. If it is NULL, waits are unlimited.
    bool (*may_wait)(struct channel *channel);
};

// All of these return false if the other end has gone, or `may_wait` has refused.
bool channel_send(struct channel *channel, const void *bytes, size_t size);
bool channel_receive(struct channel *channel, void *bytes, size_t size);
// These send the length ahead of the bytes.
bool channel_send_string(struct channel *channel, const char *text, size_t length);
bool channel_receive_string(struct channel *channel, struct vyre_string *out);
