// Describes the device as JSON, for the status and for `vyred --probe`.
#include "daemon/server/requests/device.h"

#include "daemon/server/requests/json.h"

// clang-format off
json_t *describe_device(const struct engine_stats *stats) {
    const struct vyre_device_info *device = stats->device;
    return json_pack("{so ss so ss sI sb sb ss* ss*}",
        "name", json_text(device->name),
        "kind", device->is_cpu ? "cpu" : "gpu",
        "driver", json_text(device->driver),
        "uuid", device->uuid,
        "memory_bytes", as_json(device->memory_bytes),
        "imports_memory", stats->imports_memory,
        "tensor_cores", !stats->matrices_lack,
        "no_tensor_cores_because", stats->matrices_lack,
        "build_lacks", stats->build_lacks);
}
// clang-format on
