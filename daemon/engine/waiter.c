// Waits for the device on behalf of a sleeping loop.
#include "daemon/engine/core.h"

static void *wait_for_device(void *argument) {
    struct waiter *waiter = argument;
    uint64_t reported = 0;
    pthread_mutex_lock(&waiter->lock);
    while (!waiter->stopping) {
        uint64_t serial = waiter->wanted;
        if (serial == reported) {
            pthread_cond_wait(&waiter->changed, &waiter->lock);
            continue;
        }
        pthread_mutex_unlock(&waiter->lock);
        // A failure is the loop's to find, when it polls.
        if (vyre_queue_wait(waiter->queue, serial, 100 * MILLISECOND) != VK_TIMEOUT)
            reported = serial;
        uv_async_send(waiter->wake);
        pthread_mutex_lock(&waiter->lock);
    }
    pthread_mutex_unlock(&waiter->lock);
    return NULL;
}

vyre_status waiter_start(struct waiter *waiter, const struct vyre_queue *queue, uv_async_t *wake,
                         struct vyre_error *error) {
    *waiter = (struct waiter){.queue = queue,
                              .wake = wake,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    vyre_status status = engine_start_thread(&waiter->thread, wait_for_device, waiter, error);
    waiter->started = status == VYRE_OK;
    return status;
}

void waiter_watch(struct waiter *waiter, uint64_t serial) {
    if (waiter->wanted == serial)
        return;
    pthread_mutex_lock(&waiter->lock);
    waiter->wanted = serial;
    pthread_mutex_unlock(&waiter->lock);
    pthread_cond_signal(&waiter->changed);
}

void waiter_stop(struct waiter *waiter) {
    if (!waiter->started)
        return;
    pthread_mutex_lock(&waiter->lock);
    waiter->stopping = true;
    pthread_mutex_unlock(&waiter->lock);
    pthread_cond_signal(&waiter->changed);
    pthread_join(waiter->thread, NULL);
    waiter->started = false;
}
