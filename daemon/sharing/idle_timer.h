// A timer that runs only while nothing holds it, and starts over each time the last hold ends.
#pragma once

#include "ir/base/link.h"

#include <stdint.h>
#include <uv.h>

struct idle_timer;

// The holds of an object that may outlive the timers that it holds. Starts zeroed.
struct idle_holder {
    struct list holds;
};

struct idle_timer_params {
    uv_loop_t *loop;
    uint32_t timeout_ms;
    size_t most_holders;            // How often idle_timer_add_holder() may be called.
    void (*expired)(void *context); // Called from the loop. It may destroy the timer.
    void *context;
};

size_t idle_timer_bytes(size_t most_holders); // What a timer allocates.
// The timer first runs when a hold ends. Returns NULL if memory ran out.
struct idle_timer *idle_timer_create(const struct idle_timer_params *params);

// The rest accept a NULL timer, which stands for one that never expires.

void idle_timer_destroy(struct idle_timer *timer);
void idle_timer_hold(struct idle_timer *timer);
void idle_timer_release(struct idle_timer *timer);
// Holds the timer until idle_holder_release(), or until the timer is destroyed.
void idle_timer_add_holder(struct idle_timer *timer, struct idle_holder *holder);
void idle_holder_release(struct idle_holder *holder);

uint64_t idle_timer_timeout_ns(const struct idle_timer *timer);   // Or NEVER.
uint64_t idle_timer_remaining_ns(const struct idle_timer *timer); // NEVER unless it is running.
