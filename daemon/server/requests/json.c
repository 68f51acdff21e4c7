// Makes untrusted text safe to show, and builds replies in JSON.
#include "daemon/server/requests/json.h"

#include "ir/base/string.h"

#include <stdlib.h>
#include <string.h>

// Jansson checks UTF-8 too, but it reports invalid text and a lack of memory in the same way.
bool is_printable(const char *text) {
    // The smallest code point that is allowed, for each number of continuation bytes.
    static const uint32_t least[] = {' ', 0xa0, 0x800, 0x10000};
    for (const unsigned char *c = (const unsigned char *)text; *c;) {
        unsigned more = (*c >= 0xc0) + (*c >= 0xe0) + (*c >= 0xf0);
        uint32_t point = *c++ & (more ? 0x7f >> more : 0xff);
        for (unsigned i = 0; i < more; i++) {
            if ((*c & 0xc0) != 0x80)
                return false;
            point = point << 6 | (*c++ & 0x3f);
        }
        if (point < least[more] || point > (more ? 0x10ffff : '~') || point >> 11 == 0xd800 >> 11)
            return false;
    }
    return true;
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

json_t *json_extend(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

// json_dumps() is avoided, because it silently leaves out a key when memory runs out.
static int append_json(const char *bytes, size_t size, void *text) {
    vyre_append_bytes(text, bytes, size);
    return 0;
}

vyre_status request_reply_json(struct client_request *request, json_t *value,
                               struct vyre_error *error) {
    struct vyre_string text = {0};
    bool whole = json_dump_callback(value, append_json, &text, JSON_COMPACT) == 0 && !text.failed;
    json_decref(value);
    if (whole)
        connection_reply(request->connection, request->serial, text.text, text.length);
    vyre_string_free(&text);
    return whole ? VYRE_OK : vyre_out_of_memory(error);
}
