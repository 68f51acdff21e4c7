// Text from outside, and answers in JSON.
#pragma once

#include "daemon/server/request.h"
#include "ir/base/math.h"

#include <jansson.h>

// Whether it is UTF-8 with no control characters.
bool is_printable(const char *text);
// Makes it so, by putting '?' in place of all but printable ASCII if it is not.
void make_printable(char *text);
// A JSON string of any text, or NULL if memory ran out.
json_t *json_text(const char *text);

// Takes both over, and gives the longer array; or NULL if either is, or if memory ran out.
json_t *json_extend(json_t *array, json_t *item);

// Answers a call, and takes `value` over. A NULL value means that memory ran out.
vyre_status answer_json(struct request *request, json_t *value, struct vyre_error *error);

// For json_pack()'s "I".
#define AS_JSON(number) ((json_int_t)VYRE_MIN((uint64_t)(number), (uint64_t)INT64_MAX))
