// Parses the test-only setting: words and NAME=NUMBER pairs, between commas.
#include "daemon/engine/tuning.h"

#include "ir/base/math.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const struct tunable {
    size_t offset;
    const char *name;
    uint64_t unit, gpu, cpu;
} tunables[] = {
#define AS_ROW(field, name, unit, gpu, cpu) {offsetof(struct tuning, field), name, unit, gpu, cpu},
    TUNABLES(AS_ROW)
#undef AS_ROW
};

static const struct {
    const char *name;
    unsigned capabilities;
} masks[] = {
    {"no-import", VYRE_CAN_IMPORT},
    {"no-push-descriptors", VYRE_CAN_PUSH_DESCRIPTORS},
    {"no-robust-access", VYRE_CAN_ROBUST_ACCESS},
    {"no-subgroups", VYRE_CAN_SUBGROUPS},
    {"no-float-atomics", VYRE_CAN_FLOAT_ATOMICS},
    {"no-wide-atomics", VYRE_CAN_WIDE_ATOMICS},
    {"no-float16", VYRE_CAN_FLOAT16},
    {"no-bfloat16", VYRE_CAN_BFLOAT16},
    {"no-matrices", VYRE_CAN_MATRICES},
    {"no-second-queue", VYRE_CAN_SECOND_QUEUE},
    {"no-timestamps", VYRE_CAN_TIMESTAMPS},
    // Nothing can stand in for 64-bit atomics: programs that need them are refused.
    {"fallbacks", VYRE_CAN_ALL & ~VYRE_CAN_WIDE_ATOMICS},
};

struct word {
    const char *text;
    size_t length;
};

static bool is(struct word word, const char *name) {
    return strlen(name) == word.length && memcmp(word.text, name, word.length) == 0;
}

static uint64_t *field_of(struct tuning *tuning, const struct tunable *tunable) {
    return (uint64_t *)((char *)tuning + tunable->offset);
}

static bool set_flag(struct word name, struct tuning *tuning, struct vyre_device_params *device) {
    for (size_t i = 0; i < VYRE_LEN(masks); i++)
        if (is(name, masks[i].name)) {
            device->masked |= masks[i].capabilities;
            return true;
        }
    bool *flag = is(name, "validate")       ? &device->validate
                 : is(name, "equal-queues") ? &device->equal_queues
                 : is(name, "no-slicing")   ? &tuning->no_slicing
                 : is(name, "gpu-layouts")  ? &tuning->gpu_layouts
                 : is(name, "optimize")     ? &tuning->optimize
                                            : NULL;
    if (flag)
        *flag = true;
    return flag;
}

static bool set_number(struct word name, uint64_t value, struct tuning *tuning,
                       struct vyre_device_params *device) {
    for (size_t i = 0; i < VYRE_LEN(tunables); i++)
        if (is(name, tunables[i].name)) {
            tuning->given |= UINT64_C(1) << i;
            return !__builtin_mul_overflow(value, tunables[i].unit, field_of(tuning, &tunables[i]));
        }
    uint64_t *number = is(name, "device-memory")     ? &device->memory_bytes
                       : is(name, "max-allocations") ? &device->max_allocations
                                                     : NULL;
    if (number)
        *number = value;
    return number;
}

static bool set(struct word item, struct tuning *tuning, struct vyre_device_params *device) {
    const char *equals = memchr(item.text, '=', item.length);
    if (!equals)
        return item.length == 0 || set_flag(item, tuning, device);
    char *end;
    uint64_t value = strtoull(equals + 1, &end, 10);
    return isdigit((unsigned char)equals[1]) && end == item.text + item.length &&
           set_number((struct word){item.text, (size_t)(equals - item.text)}, value, tuning,
                      device);
}

vyre_status tuning_parse(const char *setting, struct tuning *tuning,
                         struct vyre_device_params *device, struct vyre_error *error) {
    for (const char *at = setting; at && *at;) {
        struct word item = {at, strcspn(at, ", ")};
        if (!set(item, tuning, device))
            return vyre_fail(error, VYRE_E_ARGUMENT,
                             "Unset VYRE_TESTING, or see docs/scheduling.md for what it takes.",
                             "'%.*s' is no test setting", (int)item.length, item.text);
        at += item.length + (at[item.length] != '\0');
    }
    return VYRE_OK;
}

void tuning_complete(struct tuning *tuning, bool is_cpu) {
    for (size_t i = 0; i < VYRE_LEN(tunables); i++)
        if (!(tuning->given >> i & 1))
            *field_of(tuning, &tunables[i]) =
                (is_cpu ? tunables[i].cpu : tunables[i].gpu) * tunables[i].unit;
    tuning->timed_every = VYRE_MAX(tuning->timed_every, 1);
    tuning->binding_bytes = VYRE_MAX(tuning->binding_bytes, 4096);
    tuning->most_work = VYRE_MAX(tuning->most_work, 1);
    tuning->short_depth = VYRE_MAX(tuning->short_depth, 1);
}
