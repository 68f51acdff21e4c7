// Measures how fast the device can copy, multiply matrices and start a launch.
//
// These are ordinary jobs, so quotas and scheduling apply to them. They have a connection of their
// own, so that their failures and their place in the order are nothing to the application.
#include "client/lib/profile.h"
#include "ir/base/math.h"

#include <vyre/builder.h>

enum {
    // A GPU's copy must be several times as large as its cache.
    GPU_COPY_BYTES = 512 << 20,
    CPU_COPY_BYTES = 16 << 20,
    LEAST_COPY_BYTES = 64 << 10,
    GPU_SIDE = 4096,
    CPU_SIDE = 128,
    ROOM_PARTS = 8, // Each of the two buffers takes at most one of these parts of the room.
    SMALL_LAUNCHES = 16,
    ROUNDS = 5, // The fastest counts, since the first compiles, and others may share the device.
};
// Ordinary numbers in every float type, since a device may run faster on zeros.
#define FILLING 0x3c5ebb27u

struct bench {
    vyre_client *client;
    struct vyre_arg args[3]; // An input twice, and an output.
    struct vyre_error *error;
};

// The least time that a task has taken.
struct best {
    double ns;
    bool uses_tensor_cores;
};

static vyre_status time_tasks(struct bench *bench, const struct vyre_task *tasks, size_t count,
                              struct best *best) {
    vyre_client *client = bench->client;
    for (int round = 0; round < ROUNDS; round++) {
        vyre_profile *profile = NULL;
        if (vyre_profile_start(client, bench->error) ||
            vyre_submit(client, tasks, count, NULL, NULL, bench->error) ||
            vyre_sync(client, client->timeout_ms, bench->error) ||
            vyre_profile_fetch(client, &profile, bench->error) || !profile)
            return bench->error->code;
        double ns = (double)VYRE_MAX(profile->summary.device_ns, 1) / (double)count;
        if (profile->row_count && (best->ns == 0 || ns < best->ns))
            *best = (struct best){ns, profile->rows[0].uses_tensor_cores};
        vyre_profile_destroy(profile);
    }
    return VYRE_OK;
}

// Times `count` runs of a program that has one or two inputs. It takes the builder over.
static vyre_status time_program(struct bench *bench, vyre_builder *b, size_t count,
                                struct best *best) {
    vyre_program *program = NULL;
    vyre_module *module = NULL;
    vyre_status status = vyre_builder_finish(b, &program, bench->error);
    if (!status)
        status = vyre_module_load(bench->client, program, &module, bench->error);
    if (!status) {
        size_t params = vyre_program_param_count(program);
        struct vyre_task tasks[SMALL_LAUNCHES];
        for (size_t i = 0; i < count; i++)
            tasks[i] = (struct vyre_task){.module = module,
                                          .args = bench->args + VYRE_LEN(bench->args) - params,
                                          .arg_count = params};
        status = time_tasks(bench, tasks, count, best);
    }
    vyre_program_destroy(program);
    return status;
}

static vyre_builder *copying_kernel(uint64_t bytes) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "copy");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_F32, VYRE_SHAPE((int64_t)bytes / 4));
    vyre_output(b, "y", vyre_neg(b, x));
    return b;
}

static vyre_builder *square_matmul(int64_t side) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "matmul");
    vyre_value x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_F16, VYRE_SHAPE(side, side));
    vyre_value w = vyre_param_buffer(b, "w", VYRE_IN, VYRE_F16, VYRE_SHAPE(side, side));
    vyre_output(b, "y", vyre_matmul(b, x, w));
    return b;
}

static vyre_status measure(struct bench *bench, uint64_t bytes, uint64_t side,
                           struct vyre_profile_summary *speeds) {
    vyre_buffer *from = NULL, *to = NULL;
    struct vyre_buffer_params params = {.size = bytes};
    if (vyre_buffer_create(bench->client, &params, &from, bench->error) ||
        vyre_buffer_create(bench->client, &params, &to, bench->error))
        return bench->error->code;
    bench->args[0] = bench->args[1] = vyre_arg_buffer(from, 0);
    bench->args[2] = vyre_arg_buffer(to, 0);
    struct vyre_task fill = {VYRE_TASK_FILL, FILLING, .to = from, .size = bytes};
    struct vyre_task transfer = {VYRE_TASK_COPY, .to = to, .from = from, .size = bytes};
    // Either a transfer or a kernel may be the faster way to copy.
    struct best copy = {0}, matmul = {0}, launch = {0};
    if (vyre_submit(bench->client, &fill, 1, NULL, NULL, bench->error) ||
        time_tasks(bench, &transfer, 1, &copy) ||
        time_program(bench, copying_kernel(bytes), 1, &copy) ||
        time_program(bench, square_matmul((int64_t)side), 1, &matmul) ||
        time_program(bench, copying_kernel(4), SMALL_LAUNCHES, &launch))
        return bench->error->code;
    *speeds = (struct vyre_profile_summary){
        .memory_speed = 2e9 * (double)bytes / VYRE_MAX(copy.ns, 1),
        .copy_bytes = bytes,
        .matmul_speed = 2e9 * (double)(side * side * side) / VYRE_MAX(matmul.ns, 1),
        .matmul_side = side,
        .has_tensor_cores = matmul.uses_tensor_cores,
        .launch_ns = (uint64_t)launch.ns};
    return VYRE_OK;
}

vyre_status vyre_measure_speeds(const vyre_client *client, const vyre_profile *profile,
                                struct vyre_profile_summary *speeds, struct vyre_error *error) {
    uint64_t bytes = profile->is_cpu ? CPU_COPY_BYTES : GPU_COPY_BYTES;
    uint64_t side = profile->is_cpu ? CPU_SIDE : GPU_SIDE;
    while (bytes > profile->room_bytes / ROOM_PARTS && bytes > LEAST_COPY_BYTES)
        bytes /= 2;
    while (side * side * vyre_type_size(VYRE_F16) > bytes)
        side /= 2;

    struct vyre_connect_params params = {.socket = vyre_socket_path(client),
                                         .name = "profile",
                                         .timeout_ms = (uint32_t)VYRE_MAX(client->timeout_ms, 0)};
    struct bench bench = {.error = error};
    vyre_status status = vyre_connect(&params, &bench.client, error);
    if (!status)
        status = measure(&bench, bytes, side, speeds);
    // The caller may count on having its memory back, which a disconnect would not wait for.
    vyre_buffer_destroy(bench.args[0].buffer);
    vyre_buffer_destroy(bench.args[2].buffer);
    if (!status)
        status = vyre_sync(bench.client, client->timeout_ms, error);
    vyre_disconnect(bench.client);
    return status;
}
