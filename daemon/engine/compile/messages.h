// The messages between the daemon and a compile child, whose standard input is their socket.
#pragma once

#include "vulkan/backend.h"

#define COMPILE_CHILD_FLAG "--compile-child"

// The GLSL follows, with its NUL.
struct compile_request {
    size_t glsl_size;
    bool makes_pipeline; // Otherwise only shaderc runs, and the fields below are not used.
    struct vyre_pipeline_layout layout;
    // These name the device and the driver that the daemon has open. The daemon's driver would
    // ignore any other's cache, and compile the pipeline again with no limit.
    char device[64]; // Its UUID.
    uint8_t cache_uuid[VYRE_UUID_BYTES];
    unsigned masked;
};

// The SPIR-V follows, and then the driver's cache of the pipeline.
struct compile_reply {
    struct vyre_error error;
    size_t spirv_size, cache_size;
};
