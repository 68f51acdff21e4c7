// A thread that follows a lane's submissions, and does one thing for the latest that it is told of.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <vyre/error.h>

// Starts zeroed but for the first three.
struct aide {
    bool (*serve)(void *context, uint64_t serial); // False to be called again.
    void *context;
    uint64_t spin_ns; // It polls for this long before it sleeps.

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_uint_fast64_t wanted;
    atomic_bool stopping;
    bool started;
};

vyre_status aide_start(struct aide *aide, struct vyre_error *error);
void aide_tell(struct aide *aide, uint64_t serial);
void aide_stop(struct aide *aide); // Even if it never started.
