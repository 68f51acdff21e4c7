// Opens and closes a CUDA context, through a driver that is looked for at run time.
#include "vulkan/clocks.h"

#include "ir/base/fail.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

// From CUDA's driver API, whose calls return 0 on success.
enum { ATTRIBUTE_COMPUTE_MODE = 20, MODE_SHARED = 0, LIMIT_STACK = 0 };

struct cuda {
    int (*init)(unsigned flags);
    int (*get_device)(int *device, int ordinal);
    int (*get_uuid)(uint8_t *uuid, int device);
    int (*get_attribute)(int *value, int attribute, int device);
    int (*retain)(void **context, int device);
    int (*release)(int device);
    int (*set_current)(void *context);
    int (*set_limit)(int limit, size_t value);
};

static bool look_up(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

// The library stays loaded, since it starts threads.
static bool load(struct cuda *cuda, const char *name) {
    void *library = dlopen(name, RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return false;
    bool whole = look_up(library, "cuInit", &cuda->init) &&
                 look_up(library, "cuDeviceGet", &cuda->get_device) &&
                 look_up(library, "cuDeviceGetUuid", &cuda->get_uuid) &&
                 look_up(library, "cuDeviceGetAttribute", &cuda->get_attribute) &&
                 look_up(library, "cuDevicePrimaryCtxRetain", &cuda->retain) &&
                 look_up(library, "cuDevicePrimaryCtxRelease_v2", &cuda->release) &&
                 look_up(library, "cuCtxSetCurrent", &cuda->set_current) &&
                 look_up(library, "cuCtxSetLimit", &cuda->set_limit);
    dlclose(library);
    return whole;
}

static bool find_device(const struct cuda *cuda, const uint8_t *uuid, int *device) {
    uint8_t found[VYRE_UUID_BYTES];
    for (int ordinal = 0; !cuda->get_device(device, ordinal); ordinal++)
        if (!cuda->get_uuid(found, *device) && memcmp(found, uuid, sizeof found) == 0)
            return true;
    return false;
}

vyre_status vyre_clocks_hold(struct vyre_clocks *clocks, const char *library,
                             const uint8_t uuid[VYRE_UUID_BYTES], struct vyre_error *error) {
    struct cuda cuda;
    int device, mode;
    void *context;
    if (clocks->release)
        return VYRE_OK;
    if (!load(&cuda, library))
        return vyre_fail(error, VYRE_E_UNSUPPORTED, "Install the driver's libcuda.",
                         "CUDA's driver library is missing, or too old");
    if (cuda.init(0) || !find_device(&cuda, uuid, &device))
        return vyre_fail(error, VYRE_E_UNSUPPORTED,
                         "Load nvidia_uvm, and unset CUDA_VISIBLE_DEVICES.",
                         "CUDA cannot reach this GPU");
    // In the other modes, a context here would be the only one that the GPU allows.
    if (cuda.get_attribute(&mode, ATTRIBUTE_COMPUTE_MODE, device) || mode != MODE_SHARED)
        return vyre_fail(error, VYRE_E_UNSUPPORTED, "Give the GPU the default compute mode.",
                         "the GPU's compute mode does not let CUDA contexts share it");
    if (cuda.retain(&context, device))
        return vyre_fail(error, VYRE_E_DEVICE_MEMORY, "Free some of the GPU's memory, and reload.",
                         "CUDA could not open a context");
    *clocks = (struct vyre_clocks){cuda.release, device};

    // Half of a context is stacks, for threads that this one never starts.
    if (!cuda.set_current(context))
        cuda.set_limit(LIMIT_STACK, 0);
    cuda.set_current(NULL);
    return VYRE_OK;
}

void vyre_clocks_release(struct vyre_clocks *clocks) {
    if (clocks->release)
        clocks->release(clocks->device);
    clocks->release = NULL;
}
