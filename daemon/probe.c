// Opens the device as the daemon would, and describes it, for `vyred --probe`.
#include "daemon/probe.h"

#include "daemon/server/requests/device.h"
#include "ir/base/fail.h"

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
