// Lays a profile out as a table, with notes on what its shares are relative to.
#include "client/lib/profile.h"
#include "ir/base/math.h"
#include "ir/base/string.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { WIDEST_SOURCE = 48 }; // A longer one pushes its own row's layout to the right.

struct cell {
    char text[32];
};

static struct cell duration(double ns) {
    struct cell cell;
    double unit = ns >= 1e9 ? 1e9 : ns >= 1e6 ? 1e6 : 1e3;
    snprintf(cell.text, sizeof cell.text, "%.1f %s", ns / unit,
             ns >= 1e9   ? "s"
             : ns >= 1e6 ? "ms"
                         : "us");
    return cell;
}

static struct cell size(uint64_t bytes) {
    struct cell cell;
    int power = bytes < 1024 ? 0 : (63 - __builtin_clzll(bytes)) / 10;
    if (power)
        snprintf(cell.text, sizeof cell.text, "%.1f %ciB",
                 (double)bytes / (double)(UINT64_C(1) << (10 * power)), " KMGTPE"[power]);
    else
        snprintf(cell.text, sizeof cell.text, "%" PRIu64 " B", bytes);
    return cell;
}

// With about three digits, since a CPU's rates are far below 1 and a GPU's above 1,000.
static struct cell rate(double value) {
    struct cell cell;
    int decimals = 0;
    while (decimals < 5 && value < (double[]){100, 10, 1, 0.1, 0.01}[decimals])
        decimals++;
    snprintf(cell.text, sizeof cell.text, "%.*f", decimals, value);
    return value > 0 ? cell : (struct cell){"-"};
}

static const char *matmul_unit(const struct vyre_profile_summary *summary) {
    return summary->has_tensor_cores ? "tensor cores" : "matmul";
}

static struct cell speed_share(const struct vyre_profile_row *row,
                               const struct vyre_profile_summary *summary) {
    struct cell cell;
    snprintf(cell.text, sizeof cell.text, "%3.0f%% %s",
             100 * VYRE_MAX(row->memory_share, row->matmul_share),
             row->matmul_share > row->memory_share ? matmul_unit(summary) : "memory");
    return summary->copy_bytes ? cell : (struct cell){"   -"};
}

static void append_rows(struct vyre_string *out, const vyre_profile *profile) {
    int width = (int)strlen("SOURCE"), share_width = profile->summary.has_tensor_cores ? 17 : 11;
    for (size_t i = 0; i < profile->row_count; i++)
        width = VYRE_MAX(width, (int)VYRE_MIN(strlen(profile->rows[i].source), WIDEST_SOURCE));
    vyre_append(out, "%8s %6s %6s %8s %10s %7s %7s  %-*s  %-*s  LAYOUT\n", "TIME", "SHARE", "RUNS",
                "EACH", "BYTES", "GB/S", "TFLOP/S", share_width, "SPEED", width, "SOURCE");
    for (size_t i = 0; i < profile->row_count; i++) {
        const struct vyre_profile_row *row = &profile->rows[i];
        uint64_t count = VYRE_MAX(row->count, 1);
        double ns = (double)row->device_ns, per_ns = ns > 0 ? 1 / ns : 0;
        vyre_append(out, "%8s %5.1f%% %6" PRIu64 " %8s %10s %7s %7s  %-*s  %-*s  %s\n",
                    duration(ns).text, 100 * row->time_share, row->count,
                    duration(ns / (double)count).text, size(row->bytes / count).text,
                    rate((double)row->bytes * per_ns).text,
                    rate((double)row->operations * per_ns / 1e3).text, share_width,
                    speed_share(row, &profile->summary).text, width, row->source, row->layout);
    }
}

static void append_speeds(struct vyre_string *out, const struct vyre_profile_summary *summary) {
    vyre_append(out, "SPEED is a share of what vyre measured on this device:\n");
    vyre_append(out, "  memory: %s GB/s, read and written by a copy of %s\n",
                rate(summary->memory_speed / 1e9).text, size(summary->copy_bytes).text);
    vyre_append(out, "  %s: %s TFLOP/s, in an f16 matmul of side %" PRIu64 "%s\n",
                matmul_unit(summary), rate(summary->matmul_speed / 1e12).text, summary->matmul_side,
                summary->has_tensor_cores ? "" : ", without tensor cores");
    vyre_append(out, "EACH includes a barrier and a timestamp. A launch of one element takes %s.\n",
                duration((double)summary->launch_ns).text);
}

char *vyre_profile_format(const vyre_profile *profile, const struct vyre_error *unmeasured) {
    const struct vyre_profile_summary *summary = &profile->summary;
    struct vyre_string out = {0};
    if (!profile->row_count) {
        vyre_append(&out, "Nothing ran on the device.\n");
        return vyre_string_take(&out);
    }
    append_rows(&out, profile);
    vyre_append(&out, "%8s in all\n\n", duration((double)summary->device_ns).text);
    if (unmeasured)
        vyre_append(&out, "The device's speeds could not be measured: %s: %s\nFix: %s\n",
                    vyre_status_name(unmeasured->code), unmeasured->cause, unmeasured->fix);
    else
        append_speeds(&out, summary);
    if (summary->contended_ns)
        vyre_append(
            &out, "%s of the time was measured beside others' short jobs, and may include them.\n",
            duration((double)summary->contended_ns).text);
    return vyre_string_take(&out);
}
