// Text from outside, and answers in JSON.
#include "daemon/server/json.h"

#include <stdlib.h>
#include <string.h>

bool is_printable(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c == 0x7f || (c[0] == 0xc2 && c[1] < 0xa0))
            return false;
    json_t *checked = json_string(text);
    bool valid = checked != NULL;
    json_decref(checked);
    return valid;
}

void make_printable(char *text) {
    if (is_printable(text))
        return;
    for (unsigned char *c = (unsigned char *)text; *c; c++)
        if (*c < ' ' || *c >= 0x7f)
            *c = '?';
}

json_t *json_text(const char *text) {
    char *copy = strdup(text);
    if (!copy)
        return NULL;
    make_printable(copy);
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

vyre_status answer_json(struct request *request, json_t *value, struct vyre_error *error) {
    char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
    json_decref(value);
    if (!text)
        return vyre_out_of_memory(error);
    connection_answer(request->connection, request->serial, text, strlen(text));
    free(text);
    return VYRE_OK;
}
