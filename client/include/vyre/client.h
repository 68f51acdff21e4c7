// Runs programs on a GPU that a vyre daemon shares out.
//
// Requests are pipelined. Creating a buffer, loading a program, writing, recording and submitting
// return without waiting for the daemon, and take effect in the order of the calls. When the daemon
// refuses one, the error comes from whatever uses its result next, and from vyre_sync().
//
// Threads may share a client and all that it made, but must not destroy what another is using.
// After fork(), the child's calls on the parent's client fail with VYRE_E_DISCONNECTED; it may
// disconnect that, which does the parent no harm, and connect for itself. The library starts no
// thread, prints nothing and raises no signal. If $VYRE_TRACE names a file, each connection adds
// its jobs to it, as a trace for Perfetto.
//
// Structs that callers fill in start zeroed: zero is every field's default, and the reserved room
// is for fields to come.
#ifndef VYRE_CLIENT_H
#define VYRE_CLIENT_H

#include <vyre/program.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct vyre_client vyre_client;
typedef struct vyre_buffer vyre_buffer;
typedef struct vyre_module vyre_module; // A program that the daemon holds.
typedef struct vyre_recording vyre_recording;
typedef struct vyre_publication vyre_publication;

// As a `timeout_ms` argument. A time-out of 0 only looks.
#define VYRE_FOREVER (-1)

// --- Connections

struct vyre_connect_params {
    // By default $VYRE_SOCKET, else $XDG_RUNTIME_DIR/vyre/vyre.sock if the user's own daemon
    // listens there, else /run/vyre/vyre.sock. If the system has no daemon installed, the user's
    // own is also looked for in /run/user/UID/vyre and /tmp/vyre-UID.
    const char *socket;
    const char *name; // Shown by status. By default the program's.
    // For connecting, and for each call that waits and has no time-out of its own. By default
    // connecting takes up to 30 s and the rest have no limit.
    uint32_t timeout_ms;
    // The path of vyred, for starting the user's own daemon if the search finds none and the system
    // has none installed, or if `socket` is that daemon's. This runs a child process for a moment,
    // so SIGCHLD may come. By default nothing is started.
    const char *vyred;
    uint32_t reserved[6];
};

// `params` may be NULL, here and wherever a job is submitted.
VYRE_API vyre_status vyre_connect(const struct vyre_connect_params *params, vyre_client **out,
                                  struct vyre_error *error);
// Cancels unfinished jobs, without their callbacks, and destroys everything that the client made.
// Like every call that destroys something, it accepts NULL.
VYRE_API void vyre_disconnect(vyre_client *client);

// The number that status shows for this connection.
VYRE_API uint64_t vyre_connection_id(const vyre_client *client);
// The socket that it was made to, for connecting to the same daemon after a restart.
VYRE_API const char *vyre_socket_path(const vyre_client *client);
// If connecting started a daemon, a line or more that tell the user so. Otherwise NULL.
VYRE_API const char *vyre_start_message(const vyre_client *client);

// Waits for every request and job so far, and gives the first error among them that no call or
// callback has reported yet.
VYRE_API vyre_status vyre_sync(vyre_client *client, int timeout_ms, struct vyre_error *error);

// --- Buffers

struct vyre_buffer_params {
    uint64_t size; // In bytes; it may be 0.
    // Host memory that both this process and the device use directly, instead of device memory.
    // Making one is slow and copying through it is fast, so reuse it.
    bool shared;
    uint32_t reserved[8];
};

// A new buffer holds zeros.
VYRE_API vyre_status vyre_buffer_create(vyre_client *client,
                                        const struct vyre_buffer_params *params, vyre_buffer **out,
                                        struct vyre_error *error);
// Jobs and recordings that use it keep it for as long as they need it.
VYRE_API void vyre_buffer_destroy(vyre_buffer *buffer);

VYRE_API uint64_t vyre_buffer_size(const vyre_buffer *buffer);
// A shared buffer's bytes, or NULL for any other. Leave alone what an unfinished job uses.
VYRE_API void *vyre_buffer_data(const vyre_buffer *buffer);

// Both come after the jobs submitted so far, and take any size. `data` is free again on return.
VYRE_API vyre_status vyre_buffer_write(vyre_buffer *buffer, uint64_t offset, const void *data,
                                       size_t size, struct vyre_error *error);
VYRE_API vyre_status vyre_buffer_read(vyre_buffer *buffer, uint64_t offset, void *data, size_t size,
                                      struct vyre_error *error);

// --- Programs

// The program may be destroyed as soon as this returns.
VYRE_API vyre_status vyre_module_load(vyre_client *client, const vyre_program *program,
                                      vyre_module **out, struct vyre_error *error);
VYRE_API void vyre_module_destroy(vyre_module *module);

// Its kernels, their launch sizes and their generated code, as text for free().
VYRE_API vyre_status vyre_module_explain(vyre_module *module, char **text,
                                         struct vyre_error *error);

// --- Jobs

typedef enum vyre_arg_kind {
    VYRE_ARG_DEFAULT = 0, // The scalar parameter's own default.
    VYRE_ARG_BUFFER,      // `buffer`, from byte `value`: a multiple of the element size.
    VYRE_ARG_CELL,        // `value` is a vyre_cell of the scalar parameter's type.
    VYRE_ARG_SLOT,        // In a recording, the cell numbered `value` in each replay.
    VYRE_ARG_INTEGER,     // As VYRE_ARG_CELL, but a float parameter refuses it.
} vyre_arg_kind;

struct vyre_arg {
    vyre_arg_kind kind;
    vyre_buffer *buffer;
    uint64_t value;
};

static inline struct vyre_arg vyre_arg_buffer(vyre_buffer *buffer, uint64_t offset) {
    struct vyre_arg arg = {VYRE_ARG_BUFFER, buffer, offset};
    return arg;
}

// For a float parameter, make the cell with vyre_cell_from_double().
static inline struct vyre_arg vyre_arg_cell(vyre_cell cell) {
    struct vyre_arg arg = {VYRE_ARG_CELL, NULL, cell};
    return arg;
}

#ifdef VYRE_CHECKS_ARGUMENTS
static inline struct vyre_arg vyre_checked_arg(vyre_cell cell, bool is_signed) {
    bool plain = vyre_is_plain_number(cell, is_signed);
    struct vyre_arg arg = {plain ? VYRE_ARG_INTEGER : VYRE_ARG_CELL, NULL, cell};
    return arg;
}
#define vyre_arg_cell(...) vyre_checked_arg(VYRE_INTEGER(__VA_ARGS__), VYRE_IS_SIGNED(__VA_ARGS__))
#endif

static inline struct vyre_arg vyre_arg_slot(uint32_t slot) {
    struct vyre_arg arg = {VYRE_ARG_SLOT, NULL, slot};
    return arg;
}

typedef enum vyre_task_kind { VYRE_TASK_RUN = 0, VYRE_TASK_COPY, VYRE_TASK_FILL } vyre_task_kind;

struct vyre_task {
    vyre_task_kind kind;
    uint32_t pattern; // FILL repeats this word; its offset and size are multiples of 4.

    // RUN: an argument for each of the program's parameters, in order.
    vyre_module *module;
    const struct vyre_arg *args;
    size_t arg_count;

    // COPY, between ranges that do not overlap, and FILL. In bytes.
    vyre_buffer *to, *from;
    uint64_t to_offset, from_offset, size;

    uint64_t reserved[4];
};

#define VYRE_MAX_TASKS 65536 // In a job or a recording.
#define VYRE_MAX_SLOTS 4096

// Numbers a job within its client. Never 0, and there is nothing to free.
typedef uint64_t vyre_job;

// `error` is NULL if the job succeeded. A callback may make any call but vyre_disconnect().
typedef void vyre_job_callback(void *user, vyre_job job, const struct vyre_error *error);

struct vyre_job_params {
    vyre_job_callback *callback; // Run once, by vyre_dispatch(), after the job has ended.
    void *user;
    bool timed; // Keep its times for vyre_job_times().
    uint32_t reserved[7];
};

// Sends a job, whose tasks behave as if run in order, after the client's earlier jobs. It blocks
// only while the client's queue in the daemon is full. `job` may be NULL.
VYRE_API vyre_status vyre_submit(vyre_client *client, const struct vyre_task *tasks, size_t count,
                                 const struct vyre_job_params *params, vyre_job *job,
                                 struct vyre_error *error);
// Submits each task as a job of its own, all in one system call if they fit, which costs both sides
// much less than a call for each. `jobs` is NULL or has `count` entries; after an error, those of
// the jobs that were not submitted are 0.
VYRE_API vyre_status vyre_submit_each(vyre_client *client, const struct vyre_task *tasks,
                                      size_t count, const struct vyre_job_params *params,
                                      vyre_job *jobs, struct vyre_error *error);
// Submits a job of one RUN task.
VYRE_API vyre_status vyre_run(vyre_module *module, const struct vyre_arg *args, size_t arg_count,
                              vyre_job *job, struct vyre_error *error);

// Gives the job's own outcome, or VYRE_E_TIMEOUT while it goes on. The client remembers its last
// 1,024 jobs that failed or were timed; one that it has forgotten gives VYRE_E_NOT_FOUND.
VYRE_API vyre_status vyre_wait(vyre_client *client, vyre_job job, int timeout_ms,
                               struct vyre_error *error);
// Asks for a job to end with VYRE_E_CANCELLED, even if it is running. It may still finish first.
VYRE_API vyre_status vyre_cancel(vyre_client *client, vyre_job job, struct vyre_error *error);

// The next two calls take the place of vyre_wait() and vyre_sync() in a program that keeps its own
// record of which jobs failed, as a language binding does. Once it has used them, the client
// forgets no failure until it is taken. Other requests are numbered along with the jobs.
struct vyre_job_progress {
    vyre_job last_job;     // The latest to be submitted, which may be a part of a write.
    uint64_t ended;        // Every request up to this one has ended.
    uint64_t last_failure; // The latest request that is known to have failed.
    uint64_t reserved[4];
};
// Waits for a job to end, or only looks if `job` is 0. It fills in `progress` whatever it gives,
// and reports no job's failure: an error is a time-out, or the end of the connection.
VYRE_API vyre_status vyre_job_progress(vyre_client *client, vyre_job job, int timeout_ms,
                                       struct vyre_job_progress *progress,
                                       struct vyre_error *error);
// Reports and forgets the failure of one request that has ended. Gives VYRE_OK if there is none.
VYRE_API vyre_status vyre_take_failure(vyre_client *client, uint64_t *request,
                                       struct vyre_error *error);

struct vyre_job_times {
    uint64_t queue_ns;   // Waiting for its turn.
    uint64_t compile_ns; // Waiting for plans and pipelines.
    uint64_t device_ns;
    uint64_t latency_ns; // From its arrival at the daemon to its end.
    uint64_t swap_ns;    // Waiting for room on the device, and for its data to be swapped in.
    uint64_t reserved[3];
};
// Waits for a job that was submitted as `timed`.
VYRE_API vyre_status vyre_job_times(vyre_client *client, vyre_job job, struct vyre_job_times *times,
                                    struct vyre_error *error);

// For event loops: readable when vyre_dispatch() has work to do. Poll it; never read or close it.
// -1 if the process is out of descriptors.
VYRE_API int vyre_fd(vyre_client *client);
// Runs the callbacks that are ready, and never blocks. It fails once the connection has ended.
VYRE_API vyre_status vyre_dispatch(vyre_client *client, struct vyre_error *error);

// --- Recorded jobs

// Keeps tasks in the daemon, to be run many times. Slots are numbered from 0.
VYRE_API vyre_status vyre_record(vyre_client *client, const struct vyre_task *tasks, size_t count,
                                 vyre_recording **out, struct vyre_error *error);
VYRE_API void vyre_recording_destroy(vyre_recording *recording);
// Submits them as a job, with a cell for each slot up to the highest that they name.
VYRE_API vyre_status vyre_replay(vyre_recording *recording, const vyre_cell *slots,
                                 size_t slot_count, const struct vyre_job_params *params,
                                 vyre_job *job, struct vyre_error *error);

// --- Profiles
//
// A profile has the device's time for each launch, copy and clear of a client's jobs.

typedef struct vyre_profile vyre_profile;

// The sums over all launches, copies or clears of one kernel, size and source.
struct vyre_profile_row {
    const char *source; // The ops and their lines, as vyre_module_explain() names them.
    const char *layout;
    uint64_t count; // How many times it ran.
    uint64_t device_ns, bytes;
    uint64_t operations; // Twice the multiply-adds of a matmul, convolution or attention, or 0.
    double time_share;   // Of the time of all rows, from 0 to 1.
    // Its speeds as parts of the summary's `memory_speed` and `matmul_speed`, or 0 if unknown.
    double memory_share, matmul_share;
    bool uses_tensor_cores;
    uint64_t reserved[4];
};

struct vyre_profile_summary {
    uint64_t device_ns; // Of all rows.
    uint64_t
        contended_ns; // The part of that which other connections' short jobs may have added to.
    // The rest is measured on the device, and is 0 if that failed.
    double memory_speed;   // In bytes per second, read and written together...
    uint64_t copy_bytes;   // ...by a copy of this size.
    double matmul_speed;   // In operations per second...
    uint64_t matmul_side;  // ...by a matmul of square f16 matrices of this side...
    bool has_tensor_cores; // ...which used those.
    uint64_t launch_ns;    // What a launch with next to no work takes.
    uint64_t reserved[4];
};

// Profiles the jobs that are submitted from now on. They give the same results, but take longer,
// since their launches do not overlap. A client has one profile at a time.
VYRE_API vyre_status vyre_profile_start(vyre_client *client, struct vyre_error *error);
// Ends that, and waits for those jobs. It reports none of their failures. A client's first profile
// also measures the device's speeds, on a connection of its own. If `out` is NULL, the profile is
// dropped, and this does not wait.
VYRE_API vyre_status vyre_profile_stop(vyre_client *client, vyre_profile **out,
                                       struct vyre_error *error);
// A profile may outlive its client. What the calls below return belongs to it.
VYRE_API void vyre_profile_destroy(vyre_profile *profile);

// The longest first; NULL past the last one.
VYRE_API const struct vyre_profile_row *vyre_profile_row(const vyre_profile *profile, size_t index);
VYRE_API const struct vyre_profile_summary *vyre_profile_summary(const vyre_profile *profile);
VYRE_API const char *vyre_profile_text(const vyre_profile *profile); // A table, for people.

// --- Published buffers
//
// A publication is a named set of tensors that outlives its publisher, and that others can read.
// A name belongs to its user; another user's is written "USER:NAME".

struct vyre_tensor {
    const char *name;
    vyre_type type;
    struct vyre_shape shape;
    vyre_buffer *buffer; // Tensors may share one.
    uint64_t offset;     // In bytes: a multiple of the element size.
    uint64_t reserved[2];
};

struct vyre_publish_params {
    const char *name; // Up to VYRE_MAX_NAME bytes of UTF-8, without '/', ':' or control characters.
    const struct vyre_tensor *tensors;
    size_t tensor_count;
    uint32_t mode;  // As a file's, of which only the read bits matter. By default 0600.
    bool replace;   // Those who have attached the old one keep it.
    uint32_t group; // The id of one of the caller's groups. By default its primary group.
    // Each is NULL, or text of up to VYRE_MAX_NAME bytes.
    const char *version; // What the tensors were made from, for vyre_attach_version().
    const char *digest;  // Of their content, for vyre_publication_digest().
    // It is withdrawn once, for this long, nobody has had it attached and the caller has had none
    // of its buffers, nor a claim on its version. By default it never is.
    uint32_t expire_after_ms;
    uint32_t reserved[1];
};

// Waits for the jobs so far, then publishes all of the tensors at once, or none. Their buffers,
// which must be device buffers, are read-only from then on; the caller still destroys its handles.
VYRE_API vyre_status vyre_publish(vyre_client *client, const struct vyre_publish_params *params,
                                  struct vyre_error *error);
// The memory is freed once nobody has it attached.
VYRE_API vyre_status vyre_unpublish(vyre_client *client, const char *name,
                                    struct vyre_error *error);

VYRE_API vyre_status vyre_attach(vyre_client *client, const char *name, vyre_publication **out,
                                 struct vyre_error *error);
// Attaches, or else succeeds with *out NULL: the caller has then claimed the name, and should
// publish it or give it up. Others who ask meanwhile wait, and if the claim ends with nothing
// published, by vyre_unclaim() or by death, the next of them gets it.
VYRE_API vyre_status vyre_attach_or_claim(vyre_client *client, const char *name, int timeout_ms,
                                          vyre_publication **out, struct vyre_error *error);
// As vyre_attach_or_claim(), but any other version counts as not published, and is withdrawn if
// nobody has it attached. A version that has been replaced is found for as long as anyone has it
// attached. The claim outlasts vyre_publish(): call this again to attach, and then vyre_unclaim().
VYRE_API vyre_status vyre_attach_version(vyre_client *client, const char *name, const char *version,
                                         int timeout_ms, vyre_publication **out,
                                         struct vyre_error *error);
VYRE_API vyre_status vyre_unclaim(vyre_client *client, const char *name, struct vyre_error *error);
VYRE_API void vyre_publication_close(vyre_publication *publication);

// The digest, tensors and buffers belong to the publication, and last until it is closed.
VYRE_API const char *vyre_publication_digest(const vyre_publication *publication); // Or "".
VYRE_API size_t vyre_publication_count(const vyre_publication *publication);
// In the publisher's order; NULL past the last one.
VYRE_API const struct vyre_tensor *vyre_publication_tensor(const vyre_publication *publication,
                                                           size_t index);
VYRE_API vyre_status vyre_publication_find(const vyre_publication *publication, const char *name,
                                           const struct vyre_tensor **out,
                                           struct vyre_error *error);

// Those that the caller may attach, as a JSON array for free(). Each has "name", "owner", "group",
// "mode" (as "0640"), "bytes", "tensors" (a count), "attached" (a count), "expire_after_ns" (null
// for never) and "expires_in_ns" (null for never, and while it is in use).
VYRE_API vyre_status vyre_list_published(vyre_client *client, char **json,
                                         struct vyre_error *error);

// --- Hand-off
//
// Two connections take turns with one device buffer. Only the one whose turn it is may use it.

struct vyre_token {
    char text[48]; // Unguessable and printable, with a NUL. Send it by any means.
};

// The caller keeps the turn. The token works once, and lapses if nobody has accepted it within
// `lapse_ms` (0 for a minute), which to vyre_handoff_wait() is the other side's death.
VYRE_API vyre_status vyre_handoff_offer(vyre_buffer *buffer, uint32_t lapse_ms,
                                        struct vyre_token *token, struct vyre_error *error);
VYRE_API vyre_status vyre_handoff_accept(vyre_client *client, const struct vyre_token *token,
                                         vyre_buffer **out, struct vyre_error *error);
// Gives up the turn without waiting. The other side gets it once the jobs so far have ended.
VYRE_API vyre_status vyre_handoff_pass(vyre_buffer *buffer, struct vyre_error *error);
// Waits for the turn. If the other side dies or destroys its handle without passing, this gives
// VYRE_E_DISCONNECTED; if the job that was to fill the buffer failed, VYRE_E_DEPENDENCY. After
// either, the caller has the turn.
VYRE_API vyre_status vyre_handoff_wait(vyre_buffer *buffer, int timeout_ms,
                                       struct vyre_error *error);

// --- The daemon

// The device, limits, tenants, connections and counters, as a JSON object for free().
VYRE_API vyre_status vyre_daemon_status(vyre_client *client, char **json, struct vyre_error *error);
// The daemon's and its tenants' counters in Prometheus's text format, for free().
VYRE_API vyre_status vyre_daemon_metrics(vyre_client *client, char **text,
                                         struct vyre_error *error);

// The numbers are part of the protocol.
typedef enum vyre_priority {
    VYRE_PRIORITY_LOW = 1,
    VYRE_PRIORITY_NORMAL,
    VYRE_PRIORITY_HIGH,
} vyre_priority;
// A connection starts at its tenant's priority, and may take any that is not above it.
VYRE_API vyre_status vyre_set_priority(vyre_client *client, vyre_priority priority,
                                       struct vyre_error *error);

// Ends a connection of the caller's own user or, for an administrator, of anyone.
VYRE_API vyre_status vyre_kill(vyre_client *client, uint64_t connection, struct vyre_error *error);

#ifdef __cplusplus
}
#endif
#endif
