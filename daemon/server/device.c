// Describes the device as JSON, for the status and for `vyred --probe`.
#include "daemon/server/device.h"

#include "daemon/server/requests/json.h"
#include "ir/base/fail.h"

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

vyre_status probe_device(const char *choice, struct vyre_error *error) {
    uv_loop_t loop;
    if (uv_loop_init(&loop) != 0)
        return vyre_out_of_memory(error);
    struct engine_params params = {.device = choice, .limits.lets_clocks_fall = true};
    struct engine *engine = NULL;
    vyre_status status = engine_create(&loop, &params, &engine, error);
    if (!status) {
        struct engine_stats stats;
        engine_stats(engine, &stats);
        json_t *device = describe_device(&stats);
        if (json_dumpf(device, stdout, 0) != 0 || puts("") < 0)
            status = vyre_fail(error, VYRE_E_FILE, "Check where the output goes.",
                               "cannot write to standard output: %m");
        json_decref(device);
        engine_close(engine);
        uv_run(&loop, UV_RUN_DEFAULT);
    }
    engine_destroy(engine);
    uv_loop_close(&loop);
    return status;
}
