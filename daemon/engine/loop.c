// What the engine does in each iteration of the event loop, and whether that then spins or sleeps.
#include "daemon/engine/layers.h"

static bool is_drained(const struct engine *engine) {
    return engine->drained && !engine->jobs.count;
}

static void notify(struct engine *engine) {
    const struct engine_params *params = &engine->params;
    bool completed = engine->jobs.completed;
    engine->jobs.completed = false;
    if (completed && params->flush)
        params->flush(params->context);
    if (is_drained(engine)) {
        void (*drained)(void *) = engine->drained;
        engine->drained = NULL;
        drained(params->context);
    }
}

// A review grants claims and queues moves, and those go to the device in the same iteration.
static void run_streams(struct engine *engine) {
    scheduler_run_streams(&engine->scheduler);
    if (swapper_is_due(&engine->swapper)) {
        swapper_review(&engine->swapper);
        scheduler_run_streams(&engine->scheduler);
    }
    mover_trim(&engine->mover);
}

static void run_iteration(uv_check_t *handle) {
    struct engine *engine = OWNER(handle, struct engine, after_poll);
    uint64_t now = engine->env.now = uv_hrtime();
    struct vyre_error loss;
    if (scheduler_retire(&engine->scheduler, &loss) != VYRE_OK) {
        // Nothing is mended in place, since any call to the driver may now hang.
        if (engine->params.lost)
            engine->params.lost(engine->params.context, loss.cause);
        abort();
    }
    if (now >= engine->memory.trim_at) {
        memory_trim(&engine->memory, engine->jobs.count > 0);
        merged_plans_trim(&engine->compiler, false);
    }
    if (now >= engine->compiler.pool.dispatch_at)
        compile_pool_dispatch(&engine->compiler.pool);
    run_streams(engine);
    scheduler_issue(&engine->scheduler);
    autotuner_check(engine);
    clocks_check(&engine->clocks, engine->scheduler.submissions);
    engine->watchdog_at = watchdog_check(&engine->scheduler);

    // A client that has just been heard from, or answered, is likely to ask for more.
    if (engine->poked || engine->jobs.completed)
        engine->spin_until = now + engine->env.settings.spin_ns;
    engine->poked = false;
    notify(engine);
}

// While an idle handle is active, libuv spins and does not sleep.
static void on_spin(uv_idle_t *handle) {
    (void)handle;
}

// Timers run before the poll phase, so this keeps that phase from sleeping before run_iteration().
static void on_timer(uv_timer_t *handle) {
    engine_poke(OWNER(handle, struct engine, timer));
}

static void prepare_to_sleep(struct engine *engine) {
    uint64_t now = engine->env.now, due = policy_next_resumption(&engine->scheduler.policy, now);
    due = VYRE_MIN(due, VYRE_MIN(engine->watchdog_at, engine->autotuner.due_at));
    due = VYRE_MIN(due, VYRE_MIN(engine->memory.trim_at, engine->compiler.pool.dispatch_at));
    due = VYRE_MIN(due, VYRE_MIN(engine->scheduler.waits_end_at, engine->clocks.due_at));
    due = VYRE_MIN(due, engine->swapper.review_at);
    uv_idle_stop(&engine->spinner);
    scheduler_watch_queues(&engine->scheduler);
    if (due == NEVER)
        uv_timer_stop(&engine->timer);
    else
        uv_timer_start(&engine->timer, on_timer, vyre_sub_or_0(due, now) / MILLISECOND + 1, 0);
}

static void detach(struct engine *engine) {
    scheduler_stop_threads(&engine->scheduler);
    compile_pool_stop(&engine->compiler.pool);
    work_queue_stop(&engine->env.background);
    uv_close((uv_handle_t *)&engine->before_poll, NULL);
    uv_close((uv_handle_t *)&engine->after_poll, NULL);
    uv_close((uv_handle_t *)&engine->spinner, NULL);
    uv_close((uv_handle_t *)&engine->timer, NULL);
    uv_close((uv_handle_t *)&engine->env.mailbox.wake, NULL);
}

static void before_poll(uv_prepare_t *handle) {
    struct engine *engine = OWNER(handle, struct engine, before_poll);
    const struct jobs *jobs = &engine->jobs;
    if (engine->closing && !jobs->count && !jobs->runnable.first && !engine->env.mailbox.expected)
        detach(engine);
    else if (jobs->runnable.first || engine->poked || is_drained(engine) ||
             engine->env.now < engine->spin_until || swapper_is_due(&engine->swapper) ||
             scheduler_expects_completion(&engine->scheduler))
        uv_idle_start(&engine->spinner, on_spin);
    else
        prepare_to_sleep(engine);
}

vyre_status engine_attach(struct engine *engine, uv_loop_t *loop, struct vyre_error *error) {
    vyre_status status = mailbox_open(&engine->env.mailbox, loop, error);
    if (status != VYRE_OK)
        return status;
    engine->watchdog_at = engine->autotuner.due_at = NEVER;
    uv_prepare_init(loop, &engine->before_poll);
    uv_check_init(loop, &engine->after_poll);
    uv_idle_init(loop, &engine->spinner);
    uv_timer_init(loop, &engine->timer);
    uv_prepare_start(&engine->before_poll, before_poll);
    uv_check_start(&engine->after_poll, run_iteration);
    compile_pool_dispatch(&engine->compiler.pool);
    return VYRE_OK;
}

void engine_poke(struct engine *engine) {
    engine->poked = true;
}

void engine_drain(struct engine *engine, void (*drained)(void *context)) {
    engine->drained = drained;
    autotuner_stop(&engine->autotuner);
}

void engine_close(struct engine *engine) {
    engine->closing = true;
    autotuner_stop(&engine->autotuner);
    compile_pool_abort(&engine->compiler.pool);
}
