// Runs jobs' callbacks from the application's event loop.
#include "client/lib/client.h"
#include "ir/base/math.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct callback {
    vyre_job job;
    vyre_job_callback *function;
    void *user;
    // Its own copy, since any number of jobs may fail before the application dispatches.
    struct vyre_error *error;
};

bool vyre_callbacks_reserve(vyre_client *client) {
    return vyre_queue_reserve(&client->callbacks, sizeof(struct callback)) != NULL;
}

void vyre_callbacks_add(vyre_client *client, vyre_job job, const struct vyre_job_params *params) {
    struct callback callback = {.job = job, .function = params->callback, .user = params->user};
    vyre_queue_push(&client->callbacks, &callback, sizeof callback);
}

static int compare_job(const void *job, const void *callback) {
    vyre_job a = *(const vyre_job *)job, b = ((const struct callback *)callback)->job;
    return (a > b) - (a < b);
}

void vyre_callbacks_fail(vyre_client *client, vyre_job job, const struct vyre_error *error) {
    struct callback *all = vyre_queue_front(&client->callbacks);
    size_t count = vyre_queue_size(&client->callbacks) / sizeof *all;
    struct callback *callback = all ? bsearch(&job, all, count, sizeof *all, compare_job) : NULL;
    if (!callback || callback->error)
        return;
    if ((callback->error = malloc(sizeof *error)))
        *callback->error = *error;
    else
        vyre_out_of_memory(&client->ended);
}

static void close_fds(vyre_client *client) {
    if (client->poll_fd >= 0)
        close(client->poll_fd);
    if (client->ready_fd >= 0)
        close(client->ready_fd);
    client->poll_fd = client->ready_fd = -1;
}

void vyre_callbacks_free(vyre_client *client) {
    for (struct callback *callback; (callback = vyre_queue_front(&client->callbacks));) {
        free(callback->error);
        vyre_queue_pop(&client->callbacks, sizeof *callback);
    }
    vyre_queue_free(&client->callbacks);
    close_fds(client);
}

static struct callback *first_ready(const vyre_client *client) {
    struct callback *first = vyre_queue_front(&client->callbacks);
    return first && (first->job <= client->done || client->ended.code) ? first : NULL;
}

// The socket alone would not do: any call may empty it, and leave callbacks ready.
void vyre_callbacks_signal(vyre_client *client) {
    bool ready = first_ready(client) != NULL;
    if (client->ready_fd < 0 || ready == client->signalled)
        return;
    eventfd_t count;
    if (ready)
        eventfd_write(client->ready_fd, 1);
    else
        eventfd_read(client->ready_fd, &count);
    client->signalled = ready;
}

int vyre_fd(vyre_client *client) {
    if (vyre_enter(client, NULL))
        return -1;
    if (client->poll_fd < 0) {
        struct epoll_event readable = {.events = EPOLLIN};
        client->poll_fd = epoll_create1(EPOLL_CLOEXEC);
        client->ready_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (epoll_ctl(client->poll_fd, EPOLL_CTL_ADD, client->ready_fd, &readable) != 0 ||
            epoll_ctl(client->poll_fd, EPOLL_CTL_ADD, client->channel.socket, &readable) != 0)
            close_fds(client);
        vyre_callbacks_signal(client);
    }
    int fd = client->poll_fd;
    vyre_leave(client, VYRE_OK);
    return fd;
}

static void run_first(vyre_client *client) {
    struct callback callback = *first_ready(client);
    vyre_queue_pop(&client->callbacks, sizeof callback);
    const struct vyre_error *error = callback.error;
    if (error) {
        vyre_outcome_report(client, callback.job, NULL);
        client->heard = VYRE_MAX(client->heard, callback.job);
    } else if (callback.job > client->done) {
        error = &client->ended; // It never changes once it is set.
    }
    pthread_mutex_unlock(&client->lock);
    callback.function(callback.user, callback.job, error);
    free(callback.error);
    pthread_mutex_lock(&client->lock);
}

vyre_status vyre_dispatch(vyre_client *client, struct vyre_error *error) {
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    vyre_exchange(client);
    // Jobs that callbacks submit wait for the next call, so that this one ends.
    vyre_job last = client->last_job;
    for (const struct callback *next; (next = first_ready(client)) && next->job <= last;)
        run_first(client);
    vyre_callbacks_signal(client);
    return vyre_leave(client, client->ended.code ? vyre_pass_on(error, &client->ended) : VYRE_OK);
}
