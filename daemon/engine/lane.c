// Opens and closes the lanes, with their threads.
#include "daemon/engine/core.h"

// The scribe polls, so it needs a core beside the loop's and the clients'.
#define CORES_FOR_SCRIBE 4

// A failure is the loop's to find, when it polls.
static bool wait_for_device(void *context, uint64_t serial) {
    struct lane *lane = context;
    VkResult result = vyre_queue_wait(&lane->queue, serial, 100 * MILLISECOND);
    uv_async_send(&lane->engine->wake);
    return result != VK_TIMEOUT;
}

static bool record_batches(void *context, uint64_t serial) {
    struct lane *lane = context;
    while (lane->recorded < serial)
        lane_record_batch(lane, false);
    if (lane->failure != VK_SUCCESS)
        uv_async_send(&lane->engine->wake);
    return true;
}

// They leave half of the cores to the loop and the clients, unless a test insists.
static vyre_status start_weavers(struct lane *lane, struct vyre_error *error) {
    const struct tuning *tuning = &lane->engine->tuning;
    uint64_t count = VYRE_MIN(tuning->weavers, MOST_WEAVERS);
    if (tuning->spin_ns)
        count = VYRE_MIN(count, (uv_available_parallelism() - 1) / 2);
    vyre_status status = VYRE_OK;
    while (status == VYRE_OK && lane->weaver_count < count) {
        struct weaver *weaver = &lane->weavers[lane->weaver_count++];
        weaver->lane = lane;
        weaver->aide = (struct aide){weaver_record, weaver, tuning->spin_ns};
        status = aide_start(&weaver->aide, error);
    }
    return status;
}

static vyre_status open_lane(struct vyre_engine *engine, enum lane_id id,
                             struct vyre_error *error) {
    struct lane *lane = &engine->lanes[id];
    const struct tuning *tuning = &engine->tuning;
    lane->engine = engine;
    pthread_mutex_init(&lane->handing, NULL);
    lane->other = &engine->lanes[LANE_COUNT - 1 - id];
    vyre_status status =
        vyre_queue_create(&lane->queue, engine->device, engine->device->queues[id], error);
    if (status != VYRE_OK)
        return status;
    lane->recorded = lane->retired = lane->queue.submitted;

    lane->waiter.serve = wait_for_device;
    lane->scribe.serve = record_batches;
    lane->waiter.context = lane->scribe.context = lane;
    lane->scribe.spin_ns = tuning->spin_ns;
    status = aide_start(&lane->waiter, error);
    bool has_core = !tuning->spin_ns || uv_available_parallelism() >= CORES_FOR_SCRIBE;
    if (status == VYRE_OK && id == LANE_SHORT && tuning->rush_jobs && has_core)
        status = aide_start(&lane->scribe, error);
    if (status == VYRE_OK && id == LANE_LONG && !tuning->no_slicing)
        status = start_weavers(lane, error);
    return status;
}

vyre_status lanes_open(struct vyre_engine *engine, struct vyre_error *error) {
    vyre_status status = open_lane(engine, LANE_SHORT, error);
    return status == VYRE_OK ? open_lane(engine, LANE_LONG, error) : status;
}

void lanes_stop(struct vyre_engine *engine) {
    aide_stop(&engine->lanes[LANE_SHORT].scribe);
    for (int i = 0; i < MOST_WEAVERS; i++)
        aide_stop(&engine->lanes[LANE_LONG].weavers[i].aide);
    for (int i = 0; i < LANE_COUNT; i++)
        aide_stop(&engine->lanes[i].waiter);
}

void lanes_close(struct vyre_engine *engine) {
    lanes_stop(engine);
    for (int i = 0; i < LANE_COUNT; i++)
        vyre_queue_destroy(&engine->lanes[i].queue);
}
