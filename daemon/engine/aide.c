// Runs the threads that wait for the device, or record for it, on the loop's behalf.
#include "daemon/engine/core.h"

static bool has_news(const struct aide *aide, uint64_t served) {
    return aide->wanted != served || aide->stopping;
}

static void await_news(struct aide *aide, uint64_t served) {
    for (uint64_t until = uv_hrtime() + aide->spin_ns; uv_hrtime() < until;)
        if (has_news(aide, served))
            return;
    pthread_mutex_lock(&aide->lock);
    while (!has_news(aide, served))
        pthread_cond_wait(&aide->changed, &aide->lock);
    pthread_mutex_unlock(&aide->lock);
}

static void *follow(void *argument) {
    struct aide *aide = argument;
    for (uint64_t served = 0; !aide->stopping;) {
        uint64_t serial = aide->wanted;
        if (serial == served)
            await_news(aide, served);
        else if (aide->serve(aide->context, serial))
            served = serial;
    }
    return NULL;
}

vyre_status aide_start(struct aide *aide, struct vyre_error *error) {
    pthread_mutex_init(&aide->lock, NULL);
    pthread_cond_init(&aide->changed, NULL);
    vyre_status status = engine_start_thread(&aide->thread, follow, aide, error);
    aide->started = status == VYRE_OK;
    return status;
}

// It makes no system call unless the thread is asleep.
static void rouse(struct aide *aide) {
    pthread_mutex_lock(&aide->lock);
    pthread_mutex_unlock(&aide->lock);
    pthread_cond_signal(&aide->changed);
}

void aide_tell(struct aide *aide, uint64_t serial) {
    if (atomic_exchange(&aide->wanted, serial) != serial)
        rouse(aide);
}

void aide_stop(struct aide *aide) {
    if (!aide->started)
        return;
    aide->stopping = true;
    rouse(aide);
    pthread_join(aide->thread, NULL);
    aide->started = false;
}
