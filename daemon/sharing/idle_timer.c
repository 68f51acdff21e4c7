// Counts the holds on a timer, and runs the timer while there are none.
#include "daemon/sharing/idle_timer.h"

#include "ir/base/units.h"

#include <assert.h>
#include <stdlib.h>

// It lies in its timer and is linked to its holder, so that either can go first.
struct idle_hold {
    struct idle_timer *timer;
    struct idle_holder *holder; // NULL once it has been released.
    struct link link;
};

struct idle_timer {
    uv_timer_t handle;
    struct idle_timer_params params;
    size_t hold_count; // With and without a holder.
    size_t slots_used;
    struct idle_hold slots[];
};

size_t idle_timer_bytes(size_t most_holders) {
    return sizeof(struct idle_timer) + most_holders * sizeof(struct idle_hold);
}

struct idle_timer *idle_timer_create(const struct idle_timer_params *params) {
    struct idle_timer *timer = calloc(1, idle_timer_bytes(params->most_holders));
    if (!timer)
        return NULL;
    timer->params = *params;
    uv_timer_init(params->loop, &timer->handle);
    timer->handle.data = timer;
    return timer;
}

static void free_timer(uv_handle_t *handle) {
    free(handle->data);
}

void idle_timer_destroy(struct idle_timer *timer) {
    if (!timer)
        return;
    for (size_t i = 0; i < timer->slots_used; i++)
        if (timer->slots[i].holder)
            list_remove(&timer->slots[i].holder->holds, &timer->slots[i].link);
    uv_close((uv_handle_t *)&timer->handle, free_timer);
}

void idle_timer_hold(struct idle_timer *timer) {
    if (timer && !timer->hold_count++)
        uv_timer_stop(&timer->handle);
}

static void on_timeout(uv_timer_t *handle) {
    const struct idle_timer *timer = handle->data;
    timer->params.expired(timer->params.context);
}

void idle_timer_release(struct idle_timer *timer) {
    if (!timer || --timer->hold_count)
        return;
    // The loop's time is that of the iteration's start, which would make the timer early.
    uv_update_time(timer->params.loop);
    uv_timer_start(&timer->handle, on_timeout, timer->params.timeout_ms, 0);
}

void idle_timer_add_holder(struct idle_timer *timer, struct idle_holder *holder) {
    if (!timer)
        return;
    assert(timer->slots_used < timer->params.most_holders);
    struct idle_hold *hold = &timer->slots[timer->slots_used++];
    *hold = (struct idle_hold){.timer = timer, .holder = holder};
    list_append(&holder->holds, &hold->link);
    idle_timer_hold(timer);
}

void idle_holder_release(struct idle_holder *holder) {
    EACH (hold, &holder->holds, struct idle_hold, link) {
        list_remove(&holder->holds, &hold->link);
        hold->holder = NULL;
        idle_timer_release(hold->timer);
    }
}

uint64_t idle_timer_timeout_ns(const struct idle_timer *timer) {
    return timer ? timer->params.timeout_ms * MILLISECOND : NEVER;
}

uint64_t idle_timer_remaining_ns(const struct idle_timer *timer) {
    if (!timer || !uv_is_active((const uv_handle_t *)&timer->handle))
        return NEVER;
    return uv_timer_get_due_in(&timer->handle) * MILLISECOND;
}
