// bench-replay LAUNCHES RUNS: times a chain of small dependent launches, recorded and not.
#include "measure.h"
#include "must.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH = 1024, WARM_UP_RUNS = 5 };

// Each thread reads what another group wrote, so a missing barrier shows in the result.
static const char link_kernel[] = "kernel link(x: in u32[N], y: out u32[N], salt: u32) {\n"
                                  "    y[global_id.x] = x[N - 1 - global_id.x] * 3 + salt\n"
                                  "}\n";

struct chain {
    vyre_client *client;
    vyre_buffer *buffers[2];    // It starts and ends in the first.
    struct vyre_arg args[2][3]; // From each buffer to the other.
    struct vyre_task *tasks;
    size_t length;
    vyre_recording *recording;
    uint32_t expected[LENGTH];
};

static void set_salt(struct chain *chain, struct vyre_arg salt) {
    chain->args[0][2] = chain->args[1][2] = salt;
}

static void create_chain(struct chain *chain) {
    fill_random(chain->expected, LENGTH);
    chain->buffers[0] = must_create_buffer(chain->client, chain->expected, sizeof chain->expected);
    chain->buffers[1] = must_create_buffer(chain->client, NULL, sizeof chain->expected);
    for (int from = 0; from < 2; from++) {
        chain->args[from][0] = vyre_arg_buffer(chain->buffers[from], 0);
        chain->args[from][1] = vyre_arg_buffer(chain->buffers[!from], 0);
    }
    vyre_module *link =
        must_load(chain->client, link_kernel, &(struct vyre_given){"N", .size = LENGTH}, 1);
    chain->tasks = allocate(chain->length, sizeof *chain->tasks);
    for (size_t i = 0; i < chain->length; i++)
        chain->tasks[i] =
            (struct vyre_task){.module = link, .args = chain->args[i % 2], .arg_count = 3};
    set_salt(chain, vyre_arg_slot(0));
    MUST(vyre_record(chain->client, chain->tasks, chain->length, &chain->recording, &error));
}

static uint64_t time_run(struct chain *chain, bool recorded, vyre_cell salt) {
    set_salt(chain, vyre_arg_cell(salt));
    vyre_job job;
    uint64_t began = now_ns();
    if (recorded)
        MUST(vyre_replay(chain->recording, &salt, 1, NULL, &job, &error));
    else
        MUST(vyre_submit(chain->client, chain->tasks, chain->length, NULL, &job, &error));
    MUST(vyre_wait(chain->client, job, PATIENCE_MS, &error));
    return now_ns() - began;
}

// An even number of links leaves every element in its place.
static void check(struct chain *chain, const uint32_t *salts, size_t runs) {
    for (size_t link = 0; link < runs * chain->length; link++) {
        for (size_t i = 0; i < LENGTH; i++)
            chain->expected[i] = chain->expected[i] * 3 + salts[link / chain->length];
    }
    uint32_t got[LENGTH];
    MUST(vyre_buffer_read(chain->buffers[0], 0, got, sizeof got, &error));
    if (memcmp(got, chain->expected, sizeof got) != 0)
        errx(1, "the chain's result is wrong");
}

// The median, from the call to the end of the wait.
static double microseconds_a_launch(struct chain *chain, bool recorded, size_t runs) {
    size_t all_runs = WARM_UP_RUNS + runs;
    uint32_t *salts = allocate(all_runs, sizeof *salts);
    uint64_t *times = allocate(all_runs, sizeof *times);
    fill_random(salts, all_runs);
    for (size_t i = 0; i < all_runs; i++)
        times[i] = time_run(chain, recorded, salts[i]);
    check(chain, salts, all_runs);
    uint64_t median = quantile(times + WARM_UP_RUNS, runs, 0.5);
    free(times);
    free(salts);
    return (double)median / 1e3 / (double)chain->length;
}

int main(int argc, char **argv) {
    size_t length = parse_number(argc == 3 ? argv[1] : NULL, VYRE_MAX_TASKS);
    size_t runs = parse_number(argv[2], 100000);
    if (!length || length % 2 || !runs)
        errx(2, "it takes an even number of launches, and at least one run");
    struct chain chain = {.client = must_connect(), .length = length};
    create_chain(&chain);
    double recorded = microseconds_a_launch(&chain, true, runs);
    double unrecorded = microseconds_a_launch(&chain, false, runs);
    printf("{\"recorded_us\": %f, \"unrecorded_us\": %f}\n", recorded, unrecorded);
    free(chain.tasks);
    vyre_disconnect(chain.client);
    return 0;
}
