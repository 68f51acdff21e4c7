// The protocol's messages, version and limits, and errors as messages.
#pragma once

#include <stdbool.h>
#include <vyre.pb-c.h>
#include <vyre/error.h>

enum {
    VYRE_PROTOCOL_VERSION = 1,
    VYRE_MAX_MESSAGE = 64 << 20,
    VYRE_MAX_READ = 64 << 10, // Bytes in one Read.
    VYRE_MAX_HANDLES = 1 << 20,
    VYRE_MAX_WIRE_TASKS = 65536,
    VYRE_MAX_WIRE_SLOTS = 4096,
    VYRE_MAX_TENSORS = 65536, // In a publication.
    VYRE_MEMFD_MULTIPLE = 65536,
};

#define VYRE_SYSTEM_SOCKET "/run/vyre/vyre.sock"
#define VYRE_USER_SOCKET "vyre/vyre.sock" // Under $XDG_RUNTIME_DIR.

// The fix for every malformed message.
#define VYRE_FIX_PROTOCOL "Use libvyre-client, or follow docs/protocol.md."
// The fix for a daemon that is older than its client.
#define VYRE_FIX_UPGRADE \
    "Upgrade vyred. If another installation started your own daemon, run `vyre-client stop`."

// A request of the given kind, such as VYRE_REQUEST(READ, handle, .read = &read).
#define VYRE_REQUEST(kind, on, ...)                                                        \
    (&(Vyre__Request){PROTOBUF_C_MESSAGE_INIT(&vyre__request__descriptor), .handle = (on), \
                      .kind_case = VYRE__REQUEST__KIND_##kind, __VA_ARGS__})
#define VYRE_EMPTY (&(Vyre__Empty)VYRE__EMPTY__INIT)

// The message points into `error`.
Vyre__Error vyre_error_encode(const struct vyre_error *error);
void vyre_error_decode(const Vyre__Error *message, struct vyre_error *error);

// Packs a message into memory for free(). False if memory ran out.
bool vyre_pack(const ProtobufCMessage *message, ProtobufCBinaryData *out);
