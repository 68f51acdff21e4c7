// Makes untrusted text safe to show, and builds replies in JSON.
#pragma once

#include "daemon/server/requests/request.h"
#include "ir/base/math.h"

#include <jansson.h>

// Whether the text is UTF-8 with no control characters.
bool is_printable(const char *text);
// If the text is not printable, replaces every byte outside printable ASCII with '?'.
void make_printable(char *text);
// A JSON string of any text, or NULL if memory ran out.
json_t *json_text(const char *text);

// Appends `item`, and takes both over. Returns NULL if either is NULL or if memory ran out.
json_t *json_extend(json_t *array, json_t *item);

// Replies to a call, and takes `value` over. A NULL value means that memory ran out.
vyre_status request_reply_json(struct client_request *request, json_t *value,
                               struct vyre_error *error);

// Converts an unsigned number for json_pack()'s "I", saturating at the largest signed one.
static inline json_int_t as_json(uint64_t number) {
    return (json_int_t)VYRE_MIN(number, (uint64_t)INT64_MAX);
}
