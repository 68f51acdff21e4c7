// Takes all the programs through each step before the next, so that each finds its data in swap.
#include "tests/property/swapped.h"

#include "ir/base/math.h"
#include "tests/property/device.h"

#include <inttypes.h>

enum { DATA = 4 }; // In multiples of the daemon's `memory`.

struct program {
    const struct sample *sample;
    struct sample want; // After the interpreter's run.
    vyre_status status; // Of that run.
    struct upload upload;
};

struct batch {
    uint64_t seed;
    vyre_client *neighbour;
    vyre_client *observer; // As the daemon's own user, it sees every tenant.
    int64_t limit_bytes;
    struct program programs[SWAPPED_PROGRAMS];
};

// Most programs have little data, so their buffers are padded, with bytes that are checked too.
static size_t padding_for(const struct host *host, size_t wanted) {
    size_t buffers = 0;
    for (size_t i = 0; i < host->count; i++) {
        const struct vyre_param *param = host_param(host, i);
        if (param->access == VYRE_BY_VALUE)
            continue;
        buffers++;
        wanted = vyre_sub_or_0(wanted, param->size);
    }
    return buffers ? wanted / buffers : 0;
}

// Scratch belongs to a connection, so each program has its own.
static void start(struct batch *batch, size_t index, unsigned subgroup_size) {
    struct program *p = &batch->programs[index];
    const struct host *host = &p->sample->host;
    p->want = *p->sample;
    p->want.host = host_borrow(host->program, host);
    struct vyre_interpret_params params = {.subgroup_size = subgroup_size};
    struct vyre_error why = {0};
    p->status = host_try(&p->want.host, params, &why);
    ck_assert_msg(p->status == VYRE_OK || p->status == VYRE_E_INDEX, "%s", why.cause);

    size_t bytes = (size_t)batch->limit_bytes * DATA / SWAPPED_PROGRAMS;
    struct scatter scatter = {{batch->seed + index}, batch->neighbour, padding_for(host, bytes)};
    p->upload = device_upload(device_connect(), host, &scatter);
    ck_assert_ok(vyre_sync(p->upload.client, VYRE_FOREVER, &error));
}

static bool run(struct program *p, struct vyre_error *error) {
    return upload_run(&p->upload, &p->sample->host, error) == p->status;
}

static bool compare(struct program *p, struct vyre_error *error) {
    struct host got = host_borrow(p->sample->host.program, &p->sample->host);
    bool agrees = upload_read(&p->upload, &got, error) == VYRE_OK &&
                  (p->status || sample_agrees(&p->want, &got, error->cause, sizeof error->cause));
    host_destroy(&got);
    return agrees;
}

static bool rewrite(struct program *p, struct vyre_error *error) {
    (void)error;
    upload_rewrite(&p->upload, &p->sample->host);
    return true;
}

// Returns the bytes that were swapped in meanwhile.
static int64_t take_step(struct batch *batch, bool (*step)(struct program *, struct vyre_error *)) {
    int64_t before = test_tenants_total(batch->observer, "swap_in_bytes");
    for (size_t i = 0; i < SWAPPED_PROGRAMS; i++) {
        struct vyre_error error = {.cause = "a bad index was not reported"};
        ck_assert_msg(step(&batch->programs[i], &error),
                      "program %zu of VYRE_PROPERTY_SEED=%" PRIu64 " CK_RUN_CASE=swap: %s", i,
                      batch->seed, error.cause);
        ck_assert_int_le(test_status_number(batch->observer, "memory.allocated_bytes"),
                         batch->limit_bytes);
    }
    return test_tenants_total(batch->observer, "swap_in_bytes") - before;
}

void check_swapped(const struct sample samples[SWAPPED_PROGRAMS], uint64_t seed,
                   unsigned subgroup_size) {
    struct batch batch = {seed, device_connect_neighbour(), device_connect()};
    batch.limit_bytes = test_status_number(batch.observer, "memory.limit_bytes");
    ck_assert_msg(batch.limit_bytes <= 256 << 20, "this needs a daemon with little `memory`");
    for (size_t i = 0; i < SWAPPED_PROGRAMS; i++) {
        batch.programs[i].sample = &samples[i];
        start(&batch, i, subgroup_size);
    }
    int64_t swapped = (DATA - 1) * batch.limit_bytes;
    ck_assert_int_ge(test_status_number(batch.observer, "memory.buffer_bytes"),
                     DATA * batch.limit_bytes);
    ck_assert_int_ge(test_status_number(batch.observer, "memory.swapped_bytes"), swapped);

    // The second run finds that its scratch has been taken away.
    for (int round = 0; round < 2; round++) {
        if (round)
            take_step(&batch, rewrite);
        ck_assert_int_ge(take_step(&batch, run), swapped);
        ck_assert_int_ge(take_step(&batch, compare), swapped);
    }

    for (struct program *p = batch.programs; p < batch.programs + SWAPPED_PROGRAMS; p++) {
        upload_destroy(&p->upload);
        vyre_disconnect(p->upload.client);
        host_destroy(&p->want.host);
    }
    vyre_disconnect(batch.neighbour);
    vyre_disconnect(batch.observer);
}
