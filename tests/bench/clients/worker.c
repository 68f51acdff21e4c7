// One process of the sharing benchmarks: it keeps a load going, times it and checks its results.
//
// It outlives each case, since CUDA is slow to start, and answers each line with a line of JSON:
//     load GROUPS LANES BATCH   sets up a load, runs it once and checks it
//     run START END             runs it from now on, and times it between these clock readings
#include "backend.h"
#include "measure.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_SAMPLES = 1 << 20 };

struct worker {
    struct backend *backend;
    struct load load;
    uint32_t *gain; // What one job adds to each element of its y.
    uint32_t rounds[MAX_LANES];
};

static uint32_t long_kernel_gain(uint32_t x, uint32_t i, uint32_t threads) {
    uint32_t v = x;
    for (int turn = 0; turn < TURNS; turn++)
        v = v * v + x;
    uint64_t visits = threads / LONG_LENGTH + (i < threads % LONG_LENGTH);
    return (uint32_t)(visits * v + visits * i + visits * (visits - 1) / 2 * LONG_LENGTH);
}

static void check(struct worker *worker) {
    const struct load *load = &worker->load;
    uint32_t *y = allocate(load->length, sizeof *y);
    for (uint32_t output = 0; output < load->lanes * load->batch; output++) {
        backend_read(worker->backend, output, y);
        for (uint32_t i = 0; i < load->length; i++) {
            uint32_t expected = worker->rounds[output / load->batch] * worker->gain[i];
            if (y[i] != expected)
                errx(1, "element %u of output %u is %u, not %u", i, output, y[i], expected);
        }
    }
    free(y);
}

static void submit(struct worker *worker, uint32_t lane) {
    backend_submit(worker->backend, lane);
    worker->rounds[lane]++;
}

static void set_load(struct worker *worker, struct load load) {
    if (!load.lanes || !load.batch)
        errx(2, "a load needs a lane and a job");
    load.length = load.groups ? LONG_LENGTH : GROUP_SIZE;
    uint32_t *x = allocate(load.length, sizeof *x);
    fill_random(x, load.length);
    backend_load(worker->backend, &load, x);
    for (uint32_t i = 0; load.groups && i < load.length; i++)
        x[i] = long_kernel_gain(x[i], i, load.groups * GROUP_SIZE);
    free(worker->gain);
    *worker = (struct worker){.backend = worker->backend, .load = load, .gain = x};

    for (uint32_t lane = 0; lane < load.lanes; lane++) {
        submit(worker, lane);
        backend_wait(worker->backend, lane);
    }
    check(worker);
    printf("{\"checked_ns\": %" PRIu64 "}\n", now_ns());
}

// The rate covers whole turns through the lanes, so that neither a long job nor jobs that end
// together skew it. It stops short of `end`, if it can, since the other workers stop there.
static void run(struct worker *worker, uint64_t start, uint64_t end) {
    const struct load *load = &worker->load;
    uint64_t *latencies = allocate(MAX_SAMPLES + MAX_LANES, sizeof *latencies);
    uint64_t sent[MAX_LANES] = {0}, now = now_ns(), first = now, last = now;
    size_t samples = 0, turns = 0;

    for (uint32_t lane = 0; lane < load->lanes; lane++) {
        sent[lane] = now;
        submit(worker, lane);
    }
    do {
        for (uint32_t lane = 0; lane < load->lanes; lane++) {
            backend_wait(worker->backend, lane);
            now = now_ns();
            latencies[samples++] = now - sent[lane];
            sent[lane] = now;
            submit(worker, lane);
        }
        if (now < start) {
            first = now;
            samples = 0;
        } else if (now < end || !turns) {
            last = now;
            turns++;
        }
    } while (!turns || (now < end && samples < MAX_SAMPLES));
    for (uint32_t lane = 0; lane < load->lanes; lane++)
        backend_wait(worker->backend, lane);

    check(worker);
    printf("{\"jobs_per_s\": %f, \"p50_us\": %f, \"p99_us\": %f}\n",
           1e9 * (double)(turns * load->lanes * load->batch) / (double)(last - first),
           (double)quantile(latencies, samples, 0.5) / 1e3,
           (double)quantile(latencies, samples, 0.99) / 1e3);
    free(latencies);
}

static uint64_t next_number(char **rest, uint64_t most) {
    return parse_number(strsep(rest, " \n"), most);
}

static void obey(struct worker *worker, char *line) {
    const char *command = strsep(&line, " \n");
    if (strcmp(command, "load") == 0) {
        struct load load = {.groups = next_number(&line, MAX_GROUPS)};
        load.lanes = next_number(&line, MAX_LANES);
        load.batch = next_number(&line, MAX_BATCH);
        set_load(worker, load);
    } else if (strcmp(command, "run") == 0 && worker->gain) {
        uint64_t start = next_number(&line, UINT64_MAX);
        run(worker, start, next_number(&line, UINT64_MAX));
    } else {
        errx(2, "cannot %s now", command);
    }
    fflush(stdout);
}

int main(int argc, char **argv) {
    struct backend_params params = {0};
    unsigned patience = 60;
    for (int option; (option = getopt(argc, argv, "d:nt:u:")) != -1;) {
        if (option == 'd')
            params.device = optarg;
        else if (option == 'n')
            params.normal_priority = true;
        else if (option == 't')
            patience = parse_number(optarg, 3600);
        else if (option != 'u')
            errx(2, "usage: %s [-d DEVICE] [-n] [-t SECONDS] [-u UID]", argv[0]);
        else if (setuid(parse_number(optarg, UINT32_MAX)))
            err(1, "cannot become user %s", optarg);
    }

    // The alarm is the time-out of every wait, CUDA's included.
    alarm(patience);
    struct worker worker = {.backend = backend_open(&params)};
    char line[128];
    for (alarm(0); fgets(line, sizeof line, stdin); alarm(0)) {
        alarm(patience);
        obey(&worker, line);
    }
    alarm(patience);
    backend_close(worker.backend);
    free(worker.gain);
    return 0;
}
