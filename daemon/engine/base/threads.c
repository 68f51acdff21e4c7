// Runs work queues, and the mailbox through which their work returns to the loop.
#include "daemon/engine/base/threads.h"

#include "ir/base/fail.h"

#include <stdlib.h>
#include <string.h>

// The drivers' compilers recurse, and the default is the process's limit, which may be small.
#define STACK_BYTES (64 << 20)

static void collect(uv_async_t *wake) {
    struct mailbox *mailbox = OWNER(wake, struct mailbox, wake);
    pthread_mutex_lock(&mailbox->lock);
    struct list finished = mailbox->finished;
    mailbox->finished = (struct list){0};
    pthread_mutex_unlock(&mailbox->lock);
    EACH (work, &finished, struct work, link) {
        void *copy = work->is_copy ? work : NULL;
        if (work->done)
            work->done(work);
        free(copy);
        mailbox->expected--;
    }
}

vyre_status mailbox_open(struct mailbox *mailbox, uv_loop_t *loop, struct vyre_error *error) {
    pthread_mutex_init(&mailbox->lock, NULL);
    int failure = uv_async_init(loop, &mailbox->wake, collect);
    return failure ? vyre_fail(error, VYRE_E_LIMIT, "Raise the limit on open files.",
                               "the engine could not join the event loop: %s", uv_strerror(failure))
                   : VYRE_OK;
}

static void deliver(struct mailbox *mailbox, struct work *work) {
    pthread_mutex_lock(&mailbox->lock);
    list_append(&mailbox->finished, &work->link);
    pthread_mutex_unlock(&mailbox->lock);
    uv_async_send(&mailbox->wake);
}

void mailbox_post(struct mailbox *mailbox, struct work *work) {
    mailbox->expected++;
    deliver(mailbox, work);
}

static bool returns_to_loop(const struct work *work) {
    return work->done || work->is_copy;
}

// Returns NULL once the queue is empty and stopping.
static struct work *take(struct work_queue *queue) {
    uint64_t spin_until = uv_hrtime() + queue->spin_ns;
    while (queue->queued_count <= 0 && uv_hrtime() < spin_until)
        continue;
    pthread_mutex_lock(&queue->lock);
    while (!queue->queued.first && !queue->stopping)
        pthread_cond_wait(&queue->changed, &queue->lock);
    struct work *work = OWNER(list_pop(&queue->queued), struct work, link);
    pthread_mutex_unlock(&queue->lock);
    return work;
}

static void *serve(void *argument) {
    struct work_queue *queue = argument;
    for (struct work *work; (work = take(queue));) {
        bool returns = returns_to_loop(work);
        queue->queued_count--;
        queue->running_count++;
        work->run(work);
        queue->running_count--;
        if (returns)
            deliver(queue->mailbox, work);
    }
    return NULL;
}

vyre_status work_queue_start(struct work_queue *queue, struct mailbox *mailbox, uint32_t threads,
                             uint64_t spin_ns, struct vyre_error *error) {
    *queue = (struct work_queue){.mailbox = mailbox,
                                 .spin_ns = spin_ns,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER};
    vyre_status status = VYRE_OK;
    while (status == VYRE_OK && queue->thread_count < threads) {
        status = thread_start(&queue->threads[queue->thread_count], serve, queue, error);
        queue->thread_count += status == VYRE_OK;
    }
    return status;
}

void work_queue_stop(struct work_queue *queue) {
    if (!queue->thread_count)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_broadcast(&queue->changed);
    while (queue->thread_count)
        pthread_join(queue->threads[--queue->thread_count], NULL);
}

// This makes no system call for a thread that is spinning: the count grows after the lock is free.
void work_submit(struct work_queue *queue, struct work *work) {
    if (returns_to_loop(work))
        queue->mailbox->expected++;
    pthread_mutex_lock(&queue->lock);
    list_append(&queue->queued, &work->link);
    pthread_mutex_unlock(&queue->lock);
    queue->queued_count++;
    pthread_cond_signal(&queue->changed);
}

void work_submit_copy(struct work_queue *queue, struct work *work, size_t size) {
    struct work *copy = queue->thread_count ? malloc(size) : NULL;
    if (copy) {
        memcpy(copy, work, size);
        copy->is_copy = true;
        work_submit(queue, copy);
        return;
    }
    work->run(work);
    if (work->done)
        work->done(work);
}

vyre_status thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                         struct vyre_error *error) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int failure = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return failure ? vyre_fail(error, VYRE_E_LIMIT, "Raise the limit on threads.",
                               "a thread could not be started: %s", strerror(failure))
                   : VYRE_OK;
}
