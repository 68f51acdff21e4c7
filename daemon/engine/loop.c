// The engine's turn on the event loop, and whether the loop then spins or sleeps.
#include "daemon/engine/core.h"

void engine_wake_blocked(struct vyre_engine *engine) {
    for (struct link *link; (link = list_pop(&engine->blocked));)
        stream_stir(OWNER(link, struct vyre_stream, blocked));
}

static void run_errand(uv_work_t *request) {
    struct errand *errand = request->data;
    errand->engine->device->slow_calls++;
    errand->run(errand);
    errand->engine->device->slow_calls--;
}

static void finish_errand(uv_work_t *request, int status) {
    (void)status;
    struct errand *errand = request->data;
    if (errand->done)
        errand->done(errand);
    if (errand->job) {
        errand->job->holds--;
        stream_stir(errand->job->stream);
        engine_wake_blocked(errand->engine);
    }
    free(errand);
}

void errand_start(struct errand *errand) {
    if (errand->job)
        errand->job->holds++;
    errand->request.data = errand;
    uv_queue_work(errand->engine->loop, &errand->request, run_errand, finish_errand);
}

void job_start_errand(struct job *job, void (*run)(struct errand *),
                      void (*done)(struct errand *)) {
    struct vyre_engine *engine = job->stream->engine;
    struct errand *errand = malloc(sizeof *errand);
    if (!errand) {
        job_fail(job, &engine->out_of_memory);
        return;
    }
    *errand = (struct errand){.engine = engine, .job = job, .run = run, .done = done};
    errand_start(errand);
}

static void detach(struct vyre_engine *engine) {
    lanes_stop(engine);
    uv_close((uv_handle_t *)&engine->before_poll, NULL);
    uv_close((uv_handle_t *)&engine->after_poll, NULL);
    uv_close((uv_handle_t *)&engine->spinner, NULL);
    uv_close((uv_handle_t *)&engine->timer, NULL);
    uv_close((uv_handle_t *)&engine->wake, NULL);
}

static void notify(struct vyre_engine *engine) {
    const struct vyre_engine_params *params = &engine->params;
    bool completed = engine->completed;
    engine->completed = false;
    if (completed && params->flush)
        params->flush(params->context);
    void (*drained)(void *) = engine->drained;
    if (drained && !engine->job_count) {
        engine->drained = NULL;
        drained(params->context);
    }
}

static void take_turn(struct vyre_engine *engine) {
    engine->now = uv_hrtime();
    lanes_retire(engine);
    if (engine->now >= engine->tidy_at)
        engine_tidy(engine);
    for (struct link *link; (link = list_pop(&engine->stirred));)
        stream_settle(OWNER(link, struct vyre_stream, stirred));
    lanes_issue(engine);
    engine->tuner_at = tuner_check(&engine->tuner);
    engine->watchdog_at = watchdog_check(engine);

    // A client that has just been heard from, or answered, is likely to ask for more.
    if (engine->poked || engine->completed)
        engine->spin_until = engine->now + engine->tuning.spin_ns;
    engine->poked = false;
    notify(engine);
}

// Waking up takes tens of microseconds, so the loop stays awake for work that is about to end.
static bool ends_soon(const struct vyre_engine *engine, const struct lane *lane) {
    double left = lane->pending_ns - (double)(engine->now - lane->started_at);
    double margin = (double)engine->tuning.device_spin_ns;
    return lane_depth(lane) && left < margin && left > -margin;
}

static bool has_business(const struct vyre_engine *engine) {
    return engine->stirred.first || engine->poked || (engine->drained && !engine->job_count);
}

static void on_spin(uv_idle_t *handle) {
    (void)handle;
}

// The turn follows the poll phase in any case; this callback only ends the sleep.
static void on_timer(uv_timer_t *handle) {
    vyre_engine_poke(handle->data);
}

static void prepare_to_sleep(struct vyre_engine *engine) {
    for (struct lane *lane = engine->lanes; lane < engine->lanes + LANE_COUNT; lane++)
        if (lane_depth(lane))
            aide_tell(&lane->waiter, lane->retired + 1);
    uint64_t due =
        VYRE_MIN(VYRE_MIN(engine->watchdog_at, engine->tidy_at),
                 VYRE_MIN(engine->tuner_at, policy_next_resumption(&engine->policy, engine->now)));
    if (due == NEVER)
        uv_timer_stop(&engine->timer);
    else
        uv_timer_start(&engine->timer, on_timer,
                       (due - VYRE_MIN(engine->now, due)) / MILLISECOND + 1, 0);
}

static void before_poll(uv_prepare_t *handle) {
    struct vyre_engine *engine = handle->data;
    if (engine->closing && !engine->job_count && !engine->stirred.first && !engine->crew.running &&
        !engine->crew.starting) {
        detach(engine);
    } else if (has_business(engine) || engine->now < engine->spin_until ||
               ends_soon(engine, &engine->lanes[LANE_SHORT]) ||
               ends_soon(engine, &engine->lanes[LANE_LONG])) {
        uv_idle_start(&engine->spinner, on_spin);
    } else {
        uv_idle_stop(&engine->spinner);
        prepare_to_sleep(engine);
    }
}

static void after_poll(uv_check_t *handle) {
    take_turn(handle->data);
}

static void on_wake(uv_async_t *handle) {
    struct vyre_engine *engine = handle->data;
    crew_collect(&engine->crew);
}

vyre_status engine_attach(struct vyre_engine *engine, struct vyre_error *error) {
    int failure = uv_async_init(engine->loop, &engine->wake, on_wake);
    if (failure)
        return vyre_fail(error, VYRE_E_LIMIT, "Raise the limit on open files.",
                         "the engine could not join the event loop: %s", uv_strerror(failure));
    uv_prepare_init(engine->loop, &engine->before_poll);
    uv_check_init(engine->loop, &engine->after_poll);
    uv_idle_init(engine->loop, &engine->spinner);
    uv_timer_init(engine->loop, &engine->timer);
    engine->wake.data = engine->before_poll.data = engine->after_poll.data = engine;
    engine->timer.data = engine;
    uv_prepare_start(&engine->before_poll, before_poll);
    uv_check_start(&engine->after_poll, after_poll);
    crew_dispatch(&engine->crew);
    return VYRE_OK;
}

void vyre_engine_poke(struct vyre_engine *engine) {
    engine->poked = true;
}

void vyre_engine_drain(struct vyre_engine *engine, void (*drained)(void *context)) {
    engine->drained = drained;
    tuner_stop(&engine->tuner);
}

void vyre_engine_close(struct vyre_engine *engine) {
    engine->closing = true;
    tuner_stop(&engine->tuner);
    crew_abort(&engine->crew);
}
