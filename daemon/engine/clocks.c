// Decides when the device's clocks are held, since holding them costs power.
#include "daemon/engine/layers.h"

#include <stdio.h>

static void change(struct work *work) {
    struct clock_holder *clocks = OWNER(work, struct clock_holder, work);
    clocks->error.code =
        vyre_device_hold_clocks(clocks->env->device, clocks->is_held, &clocks->error);
}

static void finish_change(struct work *work) {
    struct clock_holder *clocks = OWNER(work, struct clock_holder, work);
    const struct vyre_error *error = &clocks->error;
    if (error->code && !clocks->has_warned && clocks->params->warn) {
        char message[1024];
        snprintf(message, sizeof message,
                 "%s, so jobs may run several times slower after a pause. Fix: %s "
                 "Or set `hold_clocks = no`.",
                 error->cause, error->fix);
        clocks->params->warn(clocks->params->context, message);
    }
    clocks->has_warned |= error->code != VYRE_OK;
    clocks->is_working = false;
}

void clocks_start(struct clock_holder *clocks) {
    clocks->work = (struct work){change, finish_change};
    clocks->is_held = clocks->is_wanted;
    clocks->used_at = uv_hrtime();
    clocks->due_at = clocks->used_at + clocks->env->settings.clocks_idle_ns;
    change(&clocks->work);
    finish_change(&clocks->work);
}

void clocks_configure(struct clock_holder *clocks, bool is_wanted) {
    clocks->is_wanted = is_wanted;
    clocks->has_warned = false;
    if (!clocks->is_working && clocks->error.code)
        clocks->is_held = false;
}

void clocks_check(struct clock_holder *clocks, uint64_t submissions) {
    struct environment *env = clocks->env;
    if (submissions != clocks->submissions)
        clocks->used_at = env->now;
    clocks->submissions = submissions;
    uint64_t idle_at = clocks->used_at + env->settings.clocks_idle_ns;
    bool should_hold = clocks->is_wanted && env->now < idle_at;
    clocks->due_at = should_hold ? idle_at : NEVER;
    if (clocks->is_working || should_hold == clocks->is_held)
        return;
    clocks->is_held = should_hold;
    clocks->is_working = true;
    work_submit(&env->background, &clocks->work);
}
