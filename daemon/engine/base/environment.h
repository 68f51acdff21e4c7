// What every layer of the engine is given: the settings, the device, the time, and threads.
#pragma once

#include "daemon/engine/base/settings.h"
#include "daemon/engine/base/threads.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct environment {
    struct settings settings;
    struct vyre_device *device;
    const struct vyre_device_properties *properties;
    uint64_t now; // When the loop's current iteration began, by uv_hrtime().

    struct mailbox mailbox;
    struct work_queue background; // For slow calls to the driver or the system.
};

// Lets a lower layer tell a higher one that the work which it started on its behalf has ended.
struct waiter {
    uint32_t pending; // How much such work is under way. The waiter must outlast it all.
    void (*resume)(struct waiter *waiter, const struct vyre_error *error); // NULL means success.
};

static inline void waiter_resume(struct waiter *waiter, const struct vyre_error *error) {
    waiter->pending--;
    waiter->resume(waiter, error);
}
