// Errors as messages, and messages as bytes.
#include "proto/wire.h"

#include "ir/base/fail.h"

#include <stdlib.h>

Vyre__Error vyre_error_encode(const struct vyre_error *error) {
    Vyre__Error message = VYRE__ERROR__INIT;
    message.code = error->code;
    message.cause = (char *)error->cause;
    message.fix = (char *)error->fix;
    message.line = error->line;
    message.column = error->column;
    return message;
}

void vyre_error_decode(const Vyre__Error *message, struct vyre_error *error) {
    vyre_status code = message->code ? (vyre_status)message->code : VYRE_E_PROTOCOL;
    vyre_fail(error, code, message->fix, "%s", message->cause);
    error->line = message->line;
    error->column = message->column;
}

bool vyre_pack(const ProtobufCMessage *message, ProtobufCBinaryData *out) {
    out->data = malloc(protobuf_c_message_get_packed_size(message) + 1);
    out->len = out->data ? protobuf_c_message_pack(message, out->data) : 0;
    return out->data != NULL;
}
