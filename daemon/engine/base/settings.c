// Parses $VYRE_TESTING.
#include "daemon/engine/base/settings.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const struct setting {
    size_t offset;
    const char *name;
    uint64_t unit, gpu, cpu;
} table[] = {
#define AS_ROW(field, name, unit, gpu, cpu) \
    {offsetof(struct settings, field), name, unit, gpu, cpu},
    SETTINGS(AS_ROW)
#undef AS_ROW
};

static uint64_t *field_of(struct settings *settings, const struct setting *setting) {
    return (uint64_t *)((char *)settings + setting->offset);
}

// `text` to `end` is what follows the setting's name.
static bool parse_value(const char *text, const char *end, uint64_t unit, uint64_t *value) {
    *value = 1;
    if (unit == FLAG || text == end)
        return unit == FLAG && text == end;
    char *rest;
    uint64_t number = strtoull(text + 1, &rest, 10);
    return isdigit((unsigned char)text[1]) && rest == end &&
           !__builtin_mul_overflow(number, unit, value);
}

static bool parse_item(struct settings *settings, const char *item, const char *end) {
    size_t length = strcspn(item, "=, ");
    for (size_t i = 0; i < VYRE_LEN(table); i++)
        if (strlen(table[i].name) == length && memcmp(item, table[i].name, length) == 0) {
            settings->given |= UINT64_C(1) << i;
            return parse_value(item + length, end, table[i].unit, field_of(settings, &table[i]));
        }
    return false;
}

vyre_status settings_parse(const char *text, struct settings *settings, struct vyre_error *error) {
    while (text && *(text += strspn(text, ", "))) {
        size_t length = strcspn(text, ", ");
        if (!parse_item(settings, text, text + length))
            return vyre_fail(error, VYRE_E_ARGUMENT,
                             "Unset VYRE_TESTING, or see docs/scheduling.md for what it takes.",
                             "'%.*s' is no test setting", (int)length, text);
        text += length;
    }
    return VYRE_OK;
}

struct vyre_device_params settings_for_device(const struct settings *settings) {
    // There is no fallback for 64-bit atomics: programs that need them are refused.
    const unsigned wide_atomics = VYRE_CAN_WIDE_ATOMICS | VYRE_CAN_SHARED_WIDE_ATOMICS;
    unsigned masked = (settings->fallbacks ? VYRE_CAN_ALL & ~wide_atomics : 0) |
                      (settings->no_import ? VYRE_CAN_IMPORT : 0) |
                      (settings->no_push_descriptors ? VYRE_CAN_PUSH_DESCRIPTORS : 0) |
                      (settings->no_robust_access ? VYRE_CAN_ROBUST_ACCESS : 0) |
                      (settings->no_wide_atomics ? wide_atomics : 0);
    return (struct vyre_device_params){.masked = masked,
                                       .validate = settings->validate,
                                       .memory_bytes = settings->device_memory,
                                       .max_allocations = settings->max_allocations};
}

void settings_complete(struct settings *settings, bool is_cpu) {
    for (size_t i = 0; i < VYRE_LEN(table); i++)
        if (!(settings->given >> i & 1))
            *field_of(settings, &table[i]) = (is_cpu ? table[i].cpu : table[i].gpu) * table[i].unit;
    settings->timed_every = VYRE_MAX(settings->timed_every, 1);
    settings->binding_bytes = VYRE_MAX(settings->binding_bytes, 4096);
    settings->most_work = VYRE_MAX(settings->most_work, 1);
    settings->short_depth = VYRE_MAX(settings->short_depth, 1);
}
