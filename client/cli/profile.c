// The profile command: lists a job's launches by their time on the device.
#include "client/cli/job.h"

#include <jansson.h>
#include <stdio.h>

// clang-format off
static json_t *describe_row(const struct vyre_profile_row *row) {
    return json_pack("{ss ss sI sI sI sI sf sf sf sb}",
        "source", row->source,
        "layout", row->layout,
        "count", (json_int_t)row->count,
        "device_ns", (json_int_t)row->device_ns,
        "bytes", (json_int_t)row->bytes,
        "operations", (json_int_t)row->operations,
        "time_share", row->time_share,
        "memory_share", row->memory_share,
        "matmul_share", row->matmul_share,
        "uses_tensor_cores", row->uses_tensor_cores);
}

static json_t *describe(const struct vyre_profile_summary *summary, json_t *rows) {
    return json_pack("{so s{sI sI sf sI sf sI sb sI}}",
        "rows", rows,
        "summary",
            "device_ns", (json_int_t)summary->device_ns,
            "contended_ns", (json_int_t)summary->contended_ns,
            "memory_speed", summary->memory_speed,
            "copy_bytes", (json_int_t)summary->copy_bytes,
            "matmul_speed", summary->matmul_speed,
            "matmul_side", (json_int_t)summary->matmul_side,
            "has_tensor_cores", summary->has_tensor_cores,
            "launch_ns", (json_int_t)summary->launch_ns);
}
// clang-format on

static vyre_status print_json(struct cli *cli, const vyre_profile *profile) {
    json_t *rows = json_array();
    bool ok = true;
    const struct vyre_profile_row *row;
    for (size_t i = 0; ok && (row = vyre_profile_row(profile, i)); i++)
        ok = json_array_append_new(rows, describe_row(row)) == 0;
    json_t *whole = describe(vyre_profile_summary(profile), rows);
    ok = ok && whole;
    if (ok) {
        json_dumpf(whole, stdout, JSON_REAL_PRECISION(6));
        putchar('\n');
    }
    json_decref(whole);
    return ok ? VYRE_OK : vyre_out_of_memory(&cli->error);
}

vyre_status command_profile(struct cli *cli) {
    uint64_t runs = 1;
    if (cli->count && (!read_unsigned(cli->count, 10, &runs) || !runs))
        return cli_misuse(cli, "the count is a whole number from 1, and not '%s'", cli->count);
    struct cli_job job = {.takes_zeros = true};
    vyre_profile *profile = NULL;
    vyre_status status = job_prepare(cli, &job, cli->words.items, cli->words.count);
    if (!status)
        status = job_bind(cli, &job);
    if (!status)
        status = job_profile(cli, &job, runs, &profile);
    if (!status && cli->json)
        status = print_json(cli, profile);
    else if (!status)
        fputs(vyre_profile_text(profile), stdout);
    vyre_profile_destroy(profile);
    job_free(&job);
    return status;
}
