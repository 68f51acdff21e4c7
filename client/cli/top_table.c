// Turns two of the daemon's statuses into tables of who used the device between them.
#include "client/cli/top_table.h"

#include "client/cli/cli.h"
#include "ir/base/math.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Of the daemon, a tenant or a connection, over the interval.
struct usage {
    const json_t *entry;
    double device_ns, done, merged, failed, queue_ns, latency_ns; // Their growth.
    double swap_in, swap_out, swap_ns;                            // Likewise.
    double memory, queued;                                        // At its end.
};

#define FIGURES "%6s  %10s  %6s  %8s  %6s  %9s  %9s"
#define TENANT_LINE "%-25s  %s  %s"
#define SWAP_LINE "%-25s  %10s  %10s  %10s  %10s  %9s"
#define CLIENT_LINE "%5s  %7s  %-9s  %s  %s"

static double number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static struct plain text(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return plain(value ? value : "-");
}

// A tenant that was forgotten and has come back counts from zero again.
static double growth(const json_t *before, const json_t *now, const char *key) {
    double change = number(now, key) - number(before, key);
    return change < 0 ? number(now, key) : change;
}

static struct usage usage_between(const json_t *before, const json_t *now, const char *done,
                                  const char *failed) {
    return (struct usage){.entry = now,
                          .device_ns = growth(before, now, "device_ns"),
                          .done = growth(before, now, done),
                          .merged = growth(before, now, "merged"),
                          .failed = growth(before, now, failed),
                          .queue_ns = growth(before, now, "queue_ns"),
                          .latency_ns = growth(before, now, "latency_ns"),
                          .swap_in = growth(before, now, "swap_in_bytes"),
                          .swap_out = growth(before, now, "swap_out_bytes"),
                          .swap_ns = growth(before, now, "swap_ns"),
                          .memory = number(now, "memory_bytes"),
                          .queued = number(now, "queued")};
}

static int busiest_first(const void *left, const void *right) {
    const struct usage *a = left, *b = right;
    if (a->device_ns != b->device_ns)
        return a->device_ns < b->device_ns ? 1 : -1;
    if (a->memory != b->memory)
        return a->memory < b->memory ? 1 : -1;
    return number(a->entry, "id") < number(b->entry, "id") ? -1 : 1;
}

// One for each entry of a list, for free(). The daemon lists entries in the order of their ids.
static struct usage *rank(const json_t *before, const json_t *now) {
    struct usage *rows = calloc(json_array_size(now) + 1, sizeof *rows);
    for (size_t i = 0, at = 0; rows && i < json_array_size(now); i++) {
        const json_t *entry = json_array_get(now, i), *old;
        double id = number(entry, "id");
        while ((old = json_array_get(before, at)) && number(old, "id") < id)
            at++;
        rows[i] =
            usage_between(number(old, "id") == id ? old : NULL, entry, "jobs_done", "jobs_failed");
    }
    if (rows)
        qsort(rows, json_array_size(now), sizeof *rows, busiest_first);
    return rows;
}

// --- Cells

static struct plain whole(double value) {
    struct plain result;
    snprintf(result.text, sizeof result.text, "%.0f", value);
    return result;
}

static struct plain bytes(double value) {
    return plain_bytes((uint64_t)VYRE_MAX(value, 0));
}

static struct plain mean(double total_ns, double count) {
    return count > 0 ? plain_duration(total_ns / count) : plain("-");
}

// Time is charged when a submission ends, so an interval can be given a little more than it had.
static struct plain share(double device_ns, double interval_ns) {
    struct plain result;
    snprintf(result.text, sizeof result.text, "%.1f%%",
             VYRE_MIN(100 * device_ns / interval_ns, 100));
    return result;
}

static struct plain figures(const struct usage *usage, double interval_ns) {
    struct plain result;
    snprintf(result.text, sizeof result.text, FIGURES, share(usage->device_ns, interval_ns).text,
             usage->memory < 0 ? "-" : bytes(usage->memory).text, whole(usage->queued).text,
             whole(usage->done * 1e9 / interval_ns).text, whole(usage->failed).text,
             mean(usage->queue_ns, usage->done).text, mean(usage->latency_ns, usage->done).text);
    return result;
}

static struct plain headings(void) {
    struct plain result;
    snprintf(result.text, sizeof result.text, FIGURES, "DEVICE", "MEMORY", "QUEUED", "JOBS/S",
             "FAILED", "WAIT", "LATENCY");
    return result;
}

// --- Tables

static void show_summary(struct screen *screen, const json_t *now, const struct usage *all,
                         double interval_ns) {
    const json_t *memory = json_object_get(now, "memory");
    double swapped = number(memory, "swapped_bytes");
    screen_line(screen, "%s: %s, up %s", text(json_object_get(now, "device"), "name").text,
                text(now, "health").text, plain_duration(number(now, "uptime_ns")).text);
    screen_line(screen,
                "%s busy, %s of %s in buffers, %.0f jobs/s (%.0f merged), %.0f other connections",
                share(all->device_ns, interval_ns).text,
                bytes(number(memory, "buffer_bytes") - swapped).text,
                bytes(number(memory, "limit_bytes")).text, all->done * 1e9 / interval_ns,
                all->merged * 1e9 / interval_ns, number(now, "connections") - 1);
    if (swapped)
        screen_line(screen, "%s more swapped out, in %s of %s of swap", bytes(swapped).text,
                    bytes(number(memory, "swap_held_bytes")).text,
                    bytes(number(memory, "swap_limit_bytes")).text);
}

static void take_away(struct usage *rest, const struct usage *part) {
    rest->device_ns -= part->device_ns;
    rest->done -= part->done;
    rest->failed -= part->failed;
    rest->queue_ns -= part->queue_ns;
    rest->latency_ns -= part->latency_ns;
    rest->queued -= part->queued;
}

// `rest` starts as the daemon's totals.
static void show_tenants(struct screen *screen, const json_t *now, const struct usage *rows,
                         struct usage rest, double interval_ns) {
    screen_line(screen, "%s", "");
    screen_line(screen, TENANT_LINE, "TENANT", headings().text, "WEIGHT");
    for (const struct usage *row = rows; row->entry; row++) {
        take_away(&rest, row);
        if (!number(row->entry, "connections") && !row->memory && !row->device_ns)
            continue;
        bool suspended = json_is_true(json_object_get(row->entry, "suspended"));
        char weight[64];
        snprintf(weight, sizeof weight, "%.0f, %s", number(row->entry, "weight"),
                 suspended ? "suspended" : text(row->entry, "priority").text);
        screen_line(screen, TENANT_LINE, text(row->entry, "name").text,
                    figures(row, interval_ns).text, weight);
    }
    rest.memory = -1; // A tenant's includes more than buffers, so it cannot be taken from theirs.
    if (!json_is_true(json_object_get(now, "sees_all")))
        screen_line(screen, TENANT_LINE, "(everyone else)", figures(&rest, interval_ns).text, "-");
}

static bool uses_swap(const struct usage *tenant) {
    return number(tenant->entry, "swapped_bytes") || tenant->swap_in || tenant->swap_out;
}

// Shows nothing while everything fits. Otherwise it also lists the tenants that fill the device.
static void show_swap(struct screen *screen, const struct usage *rows, double interval_ns) {
    const struct usage *user = rows;
    while (user->entry && !uses_swap(user))
        user++;
    if (!user->entry)
        return;
    screen_line(screen, "%s", "");
    screen_line(screen, SWAP_LINE, "TENANT", "RESIDENT", "SWAPPED", "IN/S", "OUT/S", "SWAP WAIT");
    for (const struct usage *row = rows; row->entry; row++)
        if (uses_swap(row) || number(row->entry, "resident_bytes"))
            screen_line(screen, SWAP_LINE, text(row->entry, "name").text,
                        bytes(number(row->entry, "resident_bytes")).text,
                        bytes(number(row->entry, "swapped_bytes")).text,
                        bytes(row->swap_in * 1e9 / interval_ns).text,
                        bytes(row->swap_out * 1e9 / interval_ns).text,
                        mean(row->swap_ns, row->done).text);
}

static void show_clients(struct screen *screen, const struct usage *rows, uint64_t own_id,
                         double interval_ns) {
    screen_line(screen, "%s", "");
    screen_line(screen, CLIENT_LINE, "ID", "PID", "USER", headings().text, "NAME");
    for (const struct usage *row = rows; row->entry; row++)
        if (number(row->entry, "id") != (double)own_id)
            screen_line(screen, CLIENT_LINE, whole(number(row->entry, "id")).text,
                        whole(number(row->entry, "pid")).text, text(row->entry, "user").text,
                        figures(row, interval_ns).text, text(row->entry, "name").text);
}

bool show_changes(struct screen *screen, const json_t *before, const json_t *now, uint64_t own_id) {
    double interval_ns = VYRE_MAX(growth(before, now, "uptime_ns"), 1);
    struct usage all = usage_between(json_object_get(before, "jobs"), json_object_get(now, "jobs"),
                                     "done", "failed");
    struct usage *tenants =
        rank(json_object_get(before, "tenants"), json_object_get(now, "tenants"));
    struct usage *clients =
        rank(json_object_get(before, "clients"), json_object_get(now, "clients"));
    bool ranked = tenants && clients;
    if (ranked) {
        show_summary(screen, now, &all, interval_ns);
        show_tenants(screen, now, tenants, all, interval_ns);
        show_swap(screen, tenants, interval_ns);
        show_clients(screen, clients, own_id, interval_ns);
    }
    free(tenants);
    free(clients);
    return ranked;
}
