// What the parts of the client library share.
//
// One lock guards a client and all that it made. Everything here needs it held, except
// vyre_enter(), and the functions that wait let go of it while they do.
#pragma once

#include "ir/base/fail.h"
#include "proto/channel.h"
#include "proto/pool.h"

#include <pthread.h>
#include <sys/types.h>
#include <sys/un.h>
#include <vyre/client.h>

// A moment on the monotonic clock, in nanoseconds.
typedef uint64_t vyre_deadline;
#define VYRE_NEVER UINT64_MAX

// A request that always gets a reply. Starts zeroed.
struct vyre_call {
    struct vyre_call *next;
    uint64_t serial;
    uint64_t answered;        // 1 once it is.
    struct vyre_error *error; // Or NULL. Freed by vyre_call_end(), as is the data.
    ProtobufCBinaryData data; // Followed by a NUL.
};

// The start of everything that has a handle.
struct vyre_object {
    vyre_client *client;
    uint32_t handle;
    void (*finalize)(struct vyre_object *object); // Frees what it holds here. May be NULL.
};

struct vyre_buffer {
    struct vyre_object object;
    uint64_t size;
    void *data;            // Mapped, if it is shared.
    bool attached;         // It belongs to a publication.
    struct vyre_call turn; // In a hand-off, from giving up the turn to getting it back.
};

// A request that failed, or a job that was timed.
struct vyre_outcome {
    uint64_t serial;
    struct vyre_error *error; // Or NULL.
    bool reported, timed;
    struct vyre_job_times times;
};

struct vyre_client {
    pthread_mutex_t lock;
    pthread_cond_t received_more;
    struct sockaddr_un address;
    char *start_message; // Or NULL.
    struct vyre_channel channel;
    bool polling;            // A thread is waiting on the socket, and only it may read.
    struct vyre_error ended; // Why the connection is over, once it is.

    pid_t pid;
    char *fork_witness; // A page that fork() zeroes, if the kernel can.

    int timeout_ms;
    uint64_t id;
    uint32_t queue_depth, spin_ns;

    // Serial numbers of requests.
    uint64_t last, last_job, last_sync;
    uint64_t done;  // All up to here have ended.
    uint64_t heard; // The last request whose failure the application has been told of.

    struct vyre_call *calls;        // Not answered yet.
    struct vyre_queue objects;      // Of struct vyre_object *, by handle less one.
    struct vyre_queue free_handles; // Of uint32_t.
    vyre_publication *claims;

    struct vyre_queue outcomes; // Of struct vyre_outcome, in order of arrival.
    uint64_t last_outcome, last_failure;
    bool keeps_failures; // The application collects every failure, so none may be dropped.
    uint64_t forgotten_first, forgotten_last; // Failures in this range may have been dropped.
    struct vyre_error forgotten_error;        // The first of them that was never reported.

    struct vyre_queue callbacks; // In order of submission.
    int poll_fd, ready_fd;       // An epoll over the socket and an eventfd; -1 until asked for.
    bool signalled;

    pthread_mutex_t staging_lock; // Taken before the other, for the whole of a large transfer.
    vyre_buffer *staging;
    uint64_t staging_jobs[2]; // The last to use each half.

    struct vyre_trace *trace;           // Or NULL.
    struct vyre_profile_summary speeds; // The device's, once a profile has measured them.

    struct vyre_pool pool; // For the message that is being built or read. A wait may reset it.
};

// --- exchange.c

// Takes the lock, unless the client is NULL or belongs to a parent process.
vyre_status vyre_enter(vyre_client *client, struct vyre_error *error);
// Lets go of it, and returns `status`.
vyre_status vyre_leave(vyre_client *client, vyre_status status);
bool vyre_is_inherited(const vyre_client *client);

vyre_deadline vyre_deadline_in(int timeout_ms);

// Queues a request, whose serial number is then `client->last`, and resets the pool. Never waits.
vyre_status vyre_post(vyre_client *client, Vyre__Request *request, struct vyre_error *error);
// Waits until all that is queued has been sent.
vyre_status vyre_flush(vyre_client *client, struct vyre_error *error);
// The same, but only if enough is queued to be worth a system call.
vyre_status vyre_flush_if_full(vyre_client *client, struct vyre_error *error);
// Sends and receives until *value reaches `goal`.
vyre_status vyre_await(vyre_client *client, const uint64_t *value, uint64_t goal,
                       vyre_deadline deadline, struct vyre_error *error);
// Sends and receives what it can without waiting.
void vyre_exchange(vyre_client *client);

vyre_status vyre_call_begin(vyre_client *client, Vyre__Request *request, struct vyre_call *call,
                            struct vyre_error *error);
// Gives the call's outcome.
vyre_status vyre_call_wait(vyre_client *client, struct vyre_call *call, vyre_deadline deadline,
                           struct vyre_error *error);
// Abandons the call if need be, and zeroes it.
void vyre_call_end(vyre_client *client, struct vyre_call *call);
// Begins a call, waits for it and ends it. If `data` is not NULL it gets the reply's data, with a
// NUL after it, which the caller frees.
vyre_status vyre_ask(vyre_client *client, Vyre__Request *request, vyre_deadline deadline,
                     ProtobufCBinaryData *data, struct vyre_error *error);
// The same, taking the lock itself, for a reply that is text or nothing. `text` may be NULL.
vyre_status vyre_ask_text(vyre_client *client, Vyre__Request *request, char **text,
                          struct vyre_error *error);

// The error for a NULL argument. It is inline so that the analyzer sees that it is never VYRE_OK.
static inline vyre_status vyre_missing(const char *what, struct vyre_error *error) {
    vyre_fail(error, VYRE_E_ARGUMENT, "Check that the call which made it succeeded.", "%s is NULL",
              what);
    return VYRE_E_ARGUMENT;
}
// The error for a reply that makes no sense.
vyre_status vyre_bad_reply(struct vyre_error *error);

// --- objects.c

// Gives `size` zeroed bytes that start with a struct vyre_object, or NULL and an error.
void *vyre_object_create(vyre_client *client, size_t size, struct vyre_error *error);
// Frees an object that the daemon has not been told of.
void vyre_object_discard(struct vyre_object *object);
// Queues its release, and frees it.
void vyre_object_release(struct vyre_object *object);
// The same, taking the lock itself and sending at once. Accepts NULL.
void vyre_object_destroy(struct vyre_object *object);
void vyre_objects_free(vyre_client *client);

// --- outcomes.c

// Notes a reply that is to no call. False if memory ran out.
bool vyre_outcome_add(vyre_client *client, const Vyre__Reply *reply);
// Gives the outcome of a request that has ended, and counts it as reported.
vyre_status vyre_outcome_report(vyre_client *client, uint64_t serial, struct vyre_error *error);
void vyre_outcomes_free(vyre_client *client);

// --- callbacks.c

// Makes vyre_fd() readable if a callback is ready, and not otherwise.
void vyre_callbacks_signal(vyre_client *client);
// Makes room for one callback, so that adding it cannot fail.
bool vyre_callbacks_reserve(vyre_client *client);
void vyre_callbacks_add(vyre_client *client, vyre_job job, const struct vyre_job_params *params);
void vyre_callbacks_fail(vyre_client *client, vyre_job job, const struct vyre_error *error);
void vyre_callbacks_free(vyre_client *client);

// --- trace.c

// What a trace calls a job.
struct vyre_title {
    char text[96];
};

// Leaves `client->trace` NULL unless a trace is wanted. The calls after the next need one.
vyre_status vyre_trace_open(vyre_client *client, const char *name, struct vyre_error *error);
void vyre_trace_close(vyre_client *client);
// The program's name, and the first ops that it is made of.
struct vyre_title vyre_title_of(const vyre_program *program);
// Notes that the next request is a job. False if memory ran out.
bool vyre_trace_expect(vyre_client *client, const struct vyre_title *title, bool timed);
// Traces a reply that has times, and takes them out unless the application asked for them.
void vyre_trace_take(vyre_client *client, Vyre__Reply *reply);

// --- buffer.c and job.c

vyre_buffer *vyre_buffer_new(vyre_client *client, uint64_t size, struct vyre_error *error);
vyre_status vyre_buffer_make(vyre_client *client, const struct vyre_buffer_params *params,
                             vyre_buffer **out, struct vyre_error *error);

// Queues one task as part of a read or a write, once there is room.
vyre_status vyre_post_transfer(vyre_client *client, Vyre__Task *task, bool writes,
                               struct vyre_error *error);
