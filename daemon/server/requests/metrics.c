// Describes the daemon in Prometheus's text format. It shows the same tenants as status does.
#include "daemon/server/requests/handlers.h"
#include "daemon/server/requests/json.h"
#include "ir/base/string.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum metric_type { GAUGE, COUNTER, SECONDS_COUNTER };

struct metric_sample {
    const char *name;
    enum metric_type type;
    uint64_t value; // In nanoseconds, for a SECONDS_COUNTER.
    const char *help;
};

#define LATENCY "tenant_job_latency_seconds"
#define SECONDS_FORMAT "%" PRIu64 ".%09" PRIu64
#define AS_SECONDS(ns) (ns) / SECOND, (ns) % SECOND

// --- The format

static void put_heading(struct vyre_string *out, const char *name, const char *type,
                        const char *help) {
    vyre_append(out, "# HELP vyre_%s %s\n# TYPE vyre_%s %s\n", name, help, name, type);
}

static void put_label(struct vyre_string *out, const char *name, const char *value) {
    char *plain = strdup(value);
    if (!plain) {
        out->failed = true;
        return;
    }
    make_printable(plain);
    vyre_append(out, "%s%s=\"", out->length ? "," : "", name);
    for (const char *c = plain; *c; c++) {
        if (*c == '"' || *c == '\\')
            vyre_append_bytes(out, "\\", 1);
        vyre_append_bytes(out, c, 1);
    }
    vyre_append_bytes(out, "\"", 1);
    free(plain);
}

// `labels` may be NULL. The first sample of a metric family is preceded by the family's heading.
static void put_sample(struct vyre_string *out, const struct metric_sample *sample,
                       const char *labels, bool first) {
    if (first)
        put_heading(out, sample->name, sample->type == GAUGE ? "gauge" : "counter", sample->help);
    vyre_append(out, labels ? "vyre_%s{%s} " : "vyre_%s%s ", sample->name, labels ? labels : "");
    if (sample->type == SECONDS_COUNTER)
        vyre_append(out, SECONDS_FORMAT "\n", AS_SECONDS(sample->value));
    else
        vyre_append(out, "%" PRIu64 "\n", sample->value);
}

// --- The daemon

static void put_identity(struct vyre_string *out, const struct vyre_device_info *device) {
    struct vyre_string labels = {0};
    put_label(&labels, "version", VYRE_VERSION);
    put_label(&labels, "device", device->name);
    put_label(&labels, "kind", device->is_cpu ? "cpu" : "gpu");
    put_label(&labels, "driver", device->driver);
    put_label(&labels, "uuid", device->uuid);
    out->failed |= labels.failed;
    struct metric_sample info = {"info", GAUGE, 1, "The daemon's version and its device."};
    put_sample(out, &info, labels.text, true);
    vyre_string_free(&labels);
}

static void put_daemon(struct vyre_string *out, const struct server *server) {
    struct engine_stats stats;
    engine_stats(server->engine, &stats);
    put_identity(out, stats.device);
    // clang-format off
    const struct metric_sample samples[] = {
        {"healthy", GAUGE, !server_is_stalled(server), "1 unless the device has stalled."},
        {"restarts_total", COUNTER, server->restarts,
         "Times that the daemon has restarted itself, having lost its device."},
        {"uptime_seconds", GAUGE, (uv_hrtime() - server->started_ns) / SECOND,
         "Time since the daemon started or restarted."},
        {"connections", GAUGE, server->connection_count, "Open connections."},
        {"memory_buffer_bytes", GAUGE, stats.buffer_bytes, "Memory in buffers, as asked for."},
        {"memory_scratch_bytes", GAUGE, stats.scratch_bytes, "Memory for jobs' temporaries."},
        {"memory_allocated_bytes", GAUGE, stats.allocated_bytes, "Memory taken from the device."},
        {"memory_limit_bytes", GAUGE, stats.memory_limit, "The most that is taken from the device."},
        {"memory_swapped_bytes", GAUGE, stats.swapped_bytes, "Memory swapped out to the host."},
        {"memory_swap_held_bytes", GAUGE, stats.swap_held_bytes, "Host memory held for swap."},
        {"memory_swap_limit_bytes", GAUGE, stats.swap_limit, "The most that is held for swap."},
        {"memory_host_bytes", GAUGE, stats.host_bytes, "Tenants' host memory, without swap."},
        {"memory_host_limit_bytes", GAUGE, stats.host_limit,
         "The most host memory that all tenants together may hold, without swap."},
        {"memory_compacted_bytes_total", COUNTER, stats.compacted_bytes,
         "Bytes moved within the device to close gaps."},
        {"jobs_queued", GAUGE, stats.jobs_queued, "Jobs that wait or run."},
        {"jobs_done_total", COUNTER, server->jobs.done, "Jobs that succeeded."},
        {"jobs_failed_total", COUNTER, server->jobs.failed, "Jobs that failed."},
        {"jobs_merged_total", COUNTER, server->jobs.merged,
         "Jobs that succeeded, and shared a matmul with others."},
        {"launches_total", COUNTER, stats.launches, "Kernel launches, before slicing."},
        {"submissions_total", COUNTER, stats.submissions, "Submissions to the device."},
        {"device_seconds_total", SECONDS_COUNTER, stats.device_ns, "Device time used."},
        {"plans_made_total", COUNTER, stats.plans_made, "Programs that were planned."},
        {"pipelines_compiled_total", COUNTER, stats.pipelines_compiled, "Pipelines compiled."},
        {"pipelines_from_disk_total", COUNTER, stats.pipelines_from_disk,
         "Pipelines loaded from the disk cache."},
        {"cache_bytes", GAUGE, stats.cache_bytes, "The size of the disk cache."},
    };
    // clang-format on
    for (size_t i = 0; i < VYRE_LEN(samples); i++)
        put_sample(out, &samples[i], NULL, true);
}

// --- Tenants

static void put_latencies(struct vyre_string *out, const struct job_counts *jobs,
                          const char *labels) {
    if (!out->length)
        put_heading(out, LATENCY, "histogram", "From a job's arrival to its success.");
    uint64_t within = 0;
    for (size_t i = 0; i < LATENCY_BOUNDS; i++) {
        within += jobs->by_latency[i];
        vyre_append(out, "vyre_" LATENCY "_bucket{%s,le=\"%g\"} %" PRIu64 "\n", labels,
                    (double)latency_bounds_ns[i] / SECOND, within);
    }
    vyre_append(out,
                "vyre_" LATENCY "_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n"
                "vyre_" LATENCY "_sum{%s} " SECONDS_FORMAT "\n"
                "vyre_" LATENCY "_count{%s} %" PRIu64 "\n",
                labels, jobs->done, labels, AS_SECONDS(jobs->latency_ns), labels, jobs->done);
}

// The format wants a family's samples together, so each family is gathered in its own string.
enum { TENANT_SAMPLES = 16, TENANT_FAMILIES };

static void put_tenant(struct vyre_string families[TENANT_FAMILIES], const struct tenant *tenant) {
    struct account_usage usage;
    account_usage(tenant->account, &usage);
    const struct job_counts *jobs = &tenant->jobs;
    // clang-format off
    const struct metric_sample samples[TENANT_SAMPLES] = {
        {"tenant_weight", GAUGE, tenant->settings->weight, "The tenant's weight."},
        {"tenant_suspended", GAUGE, usage.suspended, "1 while it is suspended for time-outs."},
        {"tenant_connections", GAUGE, tenant->connections, "Its open connections."},
        {"tenant_memory_bytes", GAUGE, usage.device_bytes + usage.host_bytes,
         "What counts against its quota."},
        {"tenant_memory_limit_bytes", GAUGE, usage.memory_limit, "Its quota."},
        {"tenant_resident_bytes", GAUGE, usage.resident_bytes, "Its memory on the device."},
        {"tenant_swapped_bytes", GAUGE, usage.swapped_bytes, "Its memory swapped out to the host."},
        {"tenant_swap_in_bytes_total", COUNTER, usage.swap_in_bytes,
         "Its bytes copied from swap to the device."},
        {"tenant_swap_out_bytes_total", COUNTER, usage.swap_out_bytes,
         "Its bytes copied from the device to swap."},
        {"tenant_jobs_queued", GAUGE, usage.jobs_queued, "Its jobs that wait or run."},
        {"tenant_jobs_done_total", COUNTER, jobs->done, "Its jobs that succeeded."},
        {"tenant_jobs_failed_total", COUNTER, jobs->failed, "Its jobs that failed."},
        {"tenant_device_seconds_total", SECONDS_COUNTER, usage.device_ns, "Its device time."},
        {"tenant_queue_seconds_total", SECONDS_COUNTER, jobs->queue_ns,
         "Time that its jobs waited for their turn."},
        {"tenant_compile_seconds_total", SECONDS_COUNTER, jobs->compile_ns,
         "Time that its jobs waited for plans and pipelines."},
        {"tenant_swap_seconds_total", SECONDS_COUNTER, jobs->swap_ns,
         "Time that its jobs waited for swapping."},
    };
    // clang-format on
    // The `section` label distinguishes [tenant bob] from the user bob in [tenant default].
    struct vyre_string labels = {0};
    put_label(&labels, "tenant", tenant->name);
    put_label(&labels, "section", tenant->section);
    families[0].failed |= labels.failed;
    if (!labels.failed) {
        for (size_t i = 0; i < TENANT_SAMPLES; i++)
            put_sample(&families[i], &samples[i], labels.text, !families[i].length);
        put_latencies(&families[TENANT_SAMPLES], jobs, labels.text);
    }
    vyre_string_free(&labels);
}

vyre_status serve_metrics(struct client_request *request, struct vyre_error *error) {
    struct connection *asker = request->connection;
    const struct server *server = asker->server;
    bool sees_all = peer_is_admin(&asker->peer, server->config);
    struct vyre_string text = {0}, families[TENANT_FAMILIES] = {0};
    put_daemon(&text, server);
    EACH (tenant, &server->tenants.list, struct tenant, link)
        if (sees_all || tenant == asker->tenant)
            put_tenant(families, tenant);
    for (size_t i = 0; i < TENANT_FAMILIES; i++) {
        text.failed |= families[i].failed;
        vyre_append_bytes(&text, families[i].text, families[i].length);
        vyre_string_free(&families[i]);
    }
    vyre_status status = text.failed ? vyre_out_of_memory(error) : VYRE_OK;
    if (!status)
        connection_reply(asker, request->serial, text.text, text.length);
    vyre_string_free(&text);
    return status;
}
