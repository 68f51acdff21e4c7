// What a job runs: its tasks in a recording, and the command list that is made from those.
#pragma once

#include "daemon/engine/compile/compiler.h"
#include "daemon/engine/job/api.h"
#include "daemon/engine/swap/swap.h"

// --- recording.c and check.c

struct recorded_task {
    struct task given; // Its arrays are the recording's.
    struct plan *plan;
    bool leased; // The account pays for that plan.
    struct buffer_use *uses;
    uint32_t use_count;
};

// Every job's tasks are kept in one of these, though most run only once.
struct recording {
    uint32_t refs;
    struct account *account;
    uint64_t charged;
    struct recorded_task *tasks;
    struct buffer_use *uses; // Those of all the tasks.
    size_t task_count, use_count, slot_count;
    size_t tasks_ready; // This many of the first tasks have their pipelines.

    // The rest is for a recording that a client has made, to replay it.
    uint64_t stream_id;             // Never 0.
    const struct vyre_error *error; // Why it did not compile.
    struct list idle_lists;         // Its command lists that no job has.
    uint32_t list_count;
};

// Checks all that can be checked before the tasks are copied.
vyre_status check_tasks(const struct task *tasks, size_t count, size_t slot_count,
                        struct vyre_error *error);
vyre_status check_overlaps(struct recording *recording, struct vyre_error *error);

// If the tasks are `faulty`, it keeps only their uses of buffers.
vyre_status recording_copy_tasks(struct account *account, const struct task *tasks, size_t count,
                                 bool faulty, struct recording **out, struct vyre_error *error);
// Asks for the plans, pays for each that has been made, and asks for its pipelines. A plan is free
// until then, so the caller must repeat this after every compile task, or else drop the plans.
vyre_status recording_poll(struct recording *recording, struct compile_queue *queue,
                           struct vyre_error *error);
void recording_drop_plans(struct recording *recording); // It must have no command list.

// A recording of just one of the tasks, which borrows all that it has. It is not to be
// unreferenced.
struct recording recording_of_task(const struct recording *recording, size_t task);

static inline bool recording_is_ready(const struct recording *recording) {
    return recording->tasks_ready == recording->task_count;
}

// --- command_list.c

struct command {
    struct vyre_command base;
    const struct recorded_task *task;
    struct estimate *estimate;
    struct estimate *by_scale; // What `estimate` is chosen from for each job, or NULL.
    double planned_ns;         // A copy of its estimated time, for the thread that encodes it.
    double at_ns;  // In a list with merge points: the estimated time of those before it.
    bool can_stop; // It polls the stop word, so its time may depend on its data.
    // If set, it copies a word to this place. Unless that is 0, command `back_to` comes next.
    const void *repeat_if;
    uint32_t back_to;
    uint32_t step; // In its task's plan, if that has one.
};

// A command that other streams' jobs can share, if they have one with the same key.
struct merge_point {
    uint32_t command;
    struct hash key; // Of the matmul, and of where its published arrays lie.
    const struct vyre_mergeable *mergeable;
    struct command gather, scatter; // These lack the range of their rows.
};

// A recording's commands, with the memory that one job needs to run them.
struct command_list {
    struct link link;
    struct recording *recording;
    size_t size;        // With the arrays that follow it.
    bool built;         // Until then it has no commands, and is still gathering its memory.
    uint64_t placement; // The latest among its buffers, when it was built.
    struct claim_check check;

    struct command *commands;
    struct vyre_memory_range *ranges;
    uint32_t *constants; // Of the launches that have checks, since they differ from task to task.
    uint64_t constant_count;
    struct merge_point *points; // In the order of their commands.
    uint32_t count, launch_count, point_count;
    bool can_stop, has_checks;
    bool touches_buffers; // If not, its job claims none, and they may stay in swap.
    uint32_t order;       // A copy of that word of the control block, which is slow to read.

    struct vyre_chunk *arguments; // The control block, then each task's scalars.
    struct vyre_chunk *transfer;  // What the job reads, then what it writes.
    uint64_t argument_bytes, transfer_bytes, read_bytes;
    struct scratch scratch;

    struct list secondaries;
    uint64_t secondary_commands; // How many commands those hold in all.
};

// All transfers of one kind share an estimate.
enum transfer_kind { TRANSFER_FILL, TRANSFER_COPY, TRANSFER_HOST, TRANSFER_KINDS };

// Works out how much memory a recording whose plans are ready needs, and charges for it.
vyre_status command_list_create(struct recording *recording, struct command_list **out,
                                struct vyre_error *error);
// Writes the commands, once the list has its chunks and its scratch, or anew if buffers have moved.
vyre_status command_list_build(struct command_list *list, struct estimate transfers[TRANSFER_KINDS],
                               struct vyre_error *error);
void command_list_destroy(struct command_list *list);

struct vyre_memory_range chunk_range(const struct vyre_chunk *chunk, uint64_t offset,
                                     uint64_t size);
// A region of a plan's slot, if the slot is bound to this place.
struct vyre_memory_range bound_range(const struct place *place, const struct vyre_region *region);

// Returns the time of the whole command, and notes it for the thread that will encode it.
static inline double command_plan(struct command *command) {
    return command->planned_ns = estimate_ns(command->estimate, command->base.units);
}

// --- merge_points.c

struct hash merge_point_key(const struct recorded_task *task, uint32_t step);
// The first point at or after a command, or NULL.
const struct merge_point *merge_point_from(const struct command_list *list, uint32_t command);
// The first point from `from` on that has the key, or NULL if there is none near.
const struct merge_point *merge_point_with(const struct command_list *list,
                                           const struct merge_point *from, const struct hash *key);

// The memory of a merged matmul, or one job's rows of it. Each launch that must never be stopped
// has a control block of its own.
struct merged_memory {
    struct vyre_memory_range operand, result, control;
};

// These make commands whose ranges are in the arena. The caller checks that for a failure.
struct command merged_gather(struct vyre_arena *arena, const struct merge_point *point,
                             const struct merged_memory *rows);
struct command merged_scatter(struct vyre_arena *arena, const struct merge_point *point,
                              const struct merged_memory *rows);
struct command merged_matmul(struct vyre_arena *arena, const struct merge_point *point,
                             const struct plan *plan, const struct merged_memory *all);

// --- arguments.c: the memory that the host shares with running kernels

#define CONTROL_BYTES 32

// The size of a task's scalars, and of the aligned room that they take in `arguments`.
uint64_t task_scalar_bytes(const struct recorded_task *task);
uint64_t task_scalar_room(const struct recorded_task *task);
// Before each job: writes the scalars, and clears the control block.
void arguments_load(struct command_list *list, const vyre_cell *slots);

// The next four are for a list that `can_stop`, and work while it runs.
void control_set_stop(struct command_list *list, bool stop);
// Sets the heartbeat number, which the running kernels copy to the acknowledgement word whenever
// they poll. 0 turns heartbeats off.
void control_set_heartbeat(struct command_list *list, uint32_t number);
uint32_t control_acknowledgement(const struct command_list *list);
uint32_t control_status(const struct command_list *list);
// Returns the error of the check that failed, if one did. The device must have finished the list.
vyre_status control_failed_check(const struct command_list *list, struct vyre_error *error);

// --- encode.c

// Commands first..end of one list. If `units` is not 0, it is that slice of one command instead.
struct command_span {
    const struct command *first, *end;
    uint64_t first_unit, units;
    double slice_ns;                      // The estimated time of such a slice.
    const struct vyre_encoder *secondary; // If set, it holds the commands already.
    struct command_span *next;            // What must follow it.
};

// Encodes chains of spans that are independent of each other, and uses the spans up. It adds a
// barrier whenever the work since the last one would outlast `slice_ns`. Returns how many barriers
// the chains needed.
uint32_t encode_chains(struct vyre_encoder *encoder, struct command_span **chains, uint32_t count,
                       double slice_ns, double *since_barrier);

// --- secondary.c

// How the scheduler wants work to be cut.
struct slicing {
    uint64_t slice_ns;      // Between barriers.
    uint64_t submission_ns; // In one submission.
    bool may_grow;          // No other stream has lately had a short job or a light one.
    bool is_shallow;        // A light stream may come, so the queue must hold little.
};

// Commands first..end of a list that is replayed, in a secondary command buffer.
struct secondary {
    struct link link;
    uint32_t first, end;
    uint64_t slice_ns;
    struct vyre_encoder *encoder;
};

// Finds or encodes one that starts at command `first` and suits the slicing, and sets its time.
// Returns NULL if the commands should be encoded afresh.
const struct secondary *secondary_find(struct command_list *list, uint32_t first,
                                       const struct slicing *slicing, double *ns);
// Destroys the list's secondaries, if `all` or if it has no room for more. It must not be running.
void secondaries_drop(struct command_list *list, bool all);
