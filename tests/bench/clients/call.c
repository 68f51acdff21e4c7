// bench-call CALLS: times one small recorded job, replayed and waited for, as Python's suite does.
#include "measure.h"
#include "must.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 256 };

static const char text[] = "tensor add(x: in u32[256], y: out u32[256], n: i64) { y = x + u32(n) }";

int main(int argc, char **argv) {
    size_t calls = parse_number(argc == 2 ? argv[1] : NULL, 1000000);
    if (!calls)
        errx(2, "it takes at least one call");
    uint32_t x[LENGTH], y[LENGTH];
    fill_random(x, LENGTH);
    vyre_client *client = must_connect();
    vyre_buffer *output = must_create_buffer(client, NULL, sizeof y);
    struct vyre_arg args[] = {vyre_arg_buffer(must_create_buffer(client, x, sizeof x), 0),
                              vyre_arg_buffer(output, 0), vyre_arg_slot(0)};
    struct vyre_task task = {
        .module = must_load(client, text, NULL, 0), .args = args, .arg_count = 3};
    vyre_recording *recording;
    MUST(vyre_record(client, &task, 1, &recording, &error));

    uint64_t *times = allocate(calls, sizeof *times);
    for (vyre_cell n = 0; n < calls; n++) {
        vyre_job job;
        uint64_t began = now_ns();
        MUST(vyre_replay(recording, &n, 1, NULL, &job, &error));
        MUST(vyre_wait(client, job, PATIENCE_MS, &error));
        times[n] = now_ns() - began;
    }
    MUST(vyre_buffer_read(output, 0, y, sizeof y, &error));
    for (size_t i = 0; i < LENGTH; i++)
        if (y[i] != x[i] + (uint32_t)(calls - 1))
            errx(1, "the result is wrong");
    printf("{\"call_us\": %f}\n", (double)quantile(times, calls, 0.5) / 1e3);
    free(times);
    vyre_disconnect(client);
    return 0;
}
