// The messages between the daemon and a compile child, and the socket that carries them.
#pragma once

#include "ir/base/string.h"
#include "vulkan/pipeline.h"

#define COMPILE_CHILD_FLAG "--compile-child"

// A request is this, and then the GLSL. Its reply is a struct vyre_error, the SPIR-V, and what the
// driver saved of the pipeline.
struct compile_request {
    bool optimize;
    bool makes_pipeline; // Otherwise only shaderc runs, and the fields below are not used.
    struct vyre_layout layout;
    // These name the device and the driver that the daemon has open. What any other saved of a
    // pipeline would be ignored, and the daemon would compile it again, with no limit.
    char device[64]; // Its UUID.
    uint8_t cache_uuid[VK_UUID_SIZE];
    unsigned masked;
};

struct channel {
    int socket;
    // Is asked before each wait, and every few milliseconds during one. NULL means always.
    bool (*may_wait)(struct channel *channel);
};

// All of these give false if the other end has gone, or `may_wait` has refused.
bool channel_send(struct channel *channel, const void *bytes, size_t size);
bool channel_receive(struct channel *channel, void *bytes, size_t size);
// These put the length first.
bool channel_send_string(struct channel *channel, const char *text, size_t length);
bool channel_receive_string(struct channel *channel, struct vyre_string *out);
