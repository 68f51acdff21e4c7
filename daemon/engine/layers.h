// The engine as its own top-level files see it: its layers, and the loop that joins them.
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/engine/schedule/scheduler.h"

// Finds the fastest tiling for each class of large matmul, by timing them on the device. It is a
// client of its own engine, and starts a trial only when the device has been idle for a while.
struct autotuner {
    uint64_t due_at;
    struct totals totals; // Of its own work, which the engine's statistics leave out.
    struct trial {
        struct matmul_class *subject;
        struct stream *stream; // While the trial is under way.
        uint64_t first_run, last_tag;
        bool failed;
        unsigned wins[MAX_TILINGS];
        unsigned leader; // The fastest tiling so far in this round.
        uint64_t leader_ns;
    } trial;
};

// Holds the device's clocks up while it is in use, and lets them fall once it has long been idle.
struct clock_holder {
    struct environment *env;
    const struct engine_params *params;
    bool is_wanted;       // By the config.
    bool is_held;         // Or that has been tried, and has failed.
    uint64_t submissions; // How many there had been...
    uint64_t used_at;     // ...when that last changed.
    uint64_t due_at;

    struct work work; // Makes the device agree with `is_held`.
    bool is_working, has_warned;
    struct vyre_error error;
};

// Runs the swap layer's moves as jobs, in streams that count as the device time of those they are
// for. So they are sliced and shared out like any other work.
struct mover {
    struct account *account; // For the memory of those jobs.
    struct totals totals;    // Which the engine's statistics leave out.
    struct list streams;
};

struct engine {
    struct engine_params params;
    struct environment env;
    struct memory memory;
    struct swapper swapper;
    struct compiler compiler;
    struct jobs jobs;
    struct scheduler scheduler;
    struct mover mover;
    struct autotuner autotuner;
    struct clock_holder clocks;

    uv_prepare_t before_poll;
    uv_check_t after_poll;
    uv_idle_t spinner;
    uv_timer_t timer;
    uint64_t spin_until, watchdog_at;
    bool poked, closing;
    void (*drained)(void *context);
};

vyre_status engine_attach(struct engine *engine, uv_loop_t *loop, struct vyre_error *error);

// It is never a light client. Its device time counts against the share of `payer`, which must
// outlive it.
struct stream *bulk_stream_create(struct account *account, struct account *payer,
                                  const struct stream_params *params);

vyre_status mover_start(struct engine *engine, struct vyre_error *error);
void mover_trim(struct mover *mover); // Each time that the scheduler has run the streams.

// If the last attempt to take hold failed, there will be another.
void clocks_configure(struct clock_holder *clocks, bool is_wanted);
// Takes hold at once, if that is wanted. The holder has only its first three fields set.
void clocks_start(struct clock_holder *clocks);
// In each loop iteration. Any change is made in the background, so no job waits for it.
void clocks_check(struct clock_holder *clocks, uint64_t submissions);

// In each loop iteration: starts a trial if one is due, and abandons it once a client has a job.
void autotuner_check(struct engine *engine);
void autotuner_stop(struct autotuner *autotuner); // Abandons the trial that is under way.
