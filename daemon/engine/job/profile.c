// Sums the measured times of a stream's commands into the rows of a profile.
#include "daemon/engine/job/jobs.h"

#define MAX_ROWS 4096
#define ARENA_BYTES (3 << 20)
#define PROFILE_BYTES (sizeof(struct profile) + ARENA_BYTES + PROFILE_STAMP_BYTES)
#define SOURCE_BYTES 200 // A longer list of ops is cut short.

// It is charged in full at the start, so that it never takes memory that a later job counts on.
vyre_status stream_start_profile(struct stream *stream, struct vyre_error *error) {
    if (!(stream->jobs->env->properties->can & VYRE_CAN_TIMESTAMPS))
        return vyre_fail(error, VYRE_E_UNSUPPORTED, "Time whole jobs, with $VYRE_TRACE.",
                         "this device has no timestamps, which a profile needs");
    if (stream->profile)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Stop one profile before starting the next.",
                         "this connection is already being profiled");
    vyre_status status = account_charge(stream->account, PROFILE_BYTES, error);
    if (status != VYRE_OK)
        return status;
    struct vyre_arena arena = {.limit = ARENA_BYTES};
    struct profile_row *rows = VYRE_NEW(&arena, struct profile_row, 1 + MAX_ROWS);
    if (!rows || !(stream->profile = malloc(sizeof *stream->profile))) {
        vyre_arena_free(&arena);
        account_refund(stream->account, PROFILE_BYTES);
        return vyre_out_of_memory(error);
    }
    rows[0] = (struct profile_row){"(the rest)", "too many to list"};
    *stream->profile = (struct profile){
        .refs = 1, .account = stream->account, .arena = arena, .rows = rows, .row_count = 1};
    return VYRE_OK;
}

void profile_unref(struct profile *profile) {
    if (!profile || --profile->refs)
        return;
    struct account *account = profile->account;
    pool_free(account->memory, VYRE_MEMORY_HOST, profile->stamps);
    vyre_arena_free(&profile->arena);
    free(profile);
    memory_note_freed(account->memory);
    account_refund(account, PROFILE_BYTES);
}

void profile_report(const struct profile *profile, struct profile_report *report) {
    size_t first = profile->rows[0].count || profile->rows[0].device_ns ? 0 : 1;
    *report = (struct profile_report){profile->rows + first, profile->row_count - first,
                                      profile->contended_ns, account_room(profile->account)};
}

// What one whole command does. Its key is the text of its source and of its layout, each with a
// NUL, and then whatever else tells it from other commands.
struct command_info {
    struct vyre_string key;
    uint64_t bytes, operations;
    bool uses_matrices;
};

static void describe_launch(const struct command *command, struct command_info *out) {
    const struct plan *plan = command->task->plan;
    const struct vyre_step *step = &plan->ir->steps[command->step];
    const struct plan_step *prepared = &plan->steps[command->step];
    vyre_step_list_sources(step, command->task->given.executable->program, SOURCE_BYTES, &out->key);
    vyre_append_bytes(&out->key, "", 1);
    vyre_append(&out->key, "%u x %u threads%s%s", step->group_count, step->kernel->group_size,
                step->layout ? ", " : "", step->layout ? step->layout : "");
    vyre_append_bytes(&out->key, "", 1);
    vyre_append_bytes(&out->key, &plan->shaders[prepared->shader].key, sizeof(struct hash));
    // A kernel's sizes are among its constants.
    vyre_append_bytes(&out->key, step->constants,
                      step->kernel->constant_count * sizeof *step->constants);
    out->bytes = prepared->traffic;
    out->operations = step->operations;
    out->uses_matrices = step->kernel->uses_matrices;
}

static const char *transfer_layout(const struct job *job, const struct command *command) {
    const struct vyre_memory_range *ranges = command->base.ranges;
    if (job->kind == JOB_CREATE)
        return "of a new buffer";
    if (command->repeat_if)
        return "of a repeat_if's condition";
    if (ranges[command->base.range_count - 1].mapped)
        return "to host memory";
    if (ranges[0].mapped)
        return "from host memory";
    return command->task->plan ? "in a program" : "in device memory";
}

static void describe_transfer(const struct job *job, const struct command *command,
                              struct command_info *out) {
    const struct vyre_command *base = &command->base;
    bool is_copy = base->kind == VYRE_COMMAND_COPY;
    vyre_append(&out->key, "%s", is_copy ? "copy" : base->pattern ? "fill" : "clear");
    vyre_append_bytes(&out->key, "", 1);
    vyre_append(&out->key, "%s", transfer_layout(job, command));
    vyre_append_bytes(&out->key, "", 1);
    // A copy within the device's memory moves each byte twice.
    bool twice = is_copy && !base->ranges[0].mapped && !base->ranges[1].mapped;
    out->bytes = twice ? 2 * base->units : base->units;
}

static struct profile_row *find_row(struct profile *profile, const struct command_info *about) {
    const struct vyre_string *key = &about->key;
    uint32_t known = key->failed ? 0 : vyre_map_get(&profile->numbers, key->text, key->length);
    if (known || key->failed || profile->row_count > MAX_ROWS)
        return &profile->rows[known];
    const char *layout = key->text + strlen(key->text) + 1;
    struct profile_row row = {vyre_arena_string(&profile->arena, key->text),
                              vyre_arena_string(&profile->arena, layout),
                              .uses_matrices = about->uses_matrices};
    uint32_t *number = vyre_map_at(&profile->numbers, &profile->arena, key->text, key->length);
    if (!number || !row.source || !row.layout)
        return &profile->rows[0];
    *number = profile->row_count++;
    profile->rows[*number] = row;
    return &profile->rows[*number];
}

// The part of `total` that falls to a command's first `units`.
static uint64_t share_of(uint64_t total, const struct command *command, uint64_t units) {
    return (uint64_t)((__uint128_t)total * units / command->base.units);
}

void profile_add(const struct job *job, const struct command *command, uint64_t first_unit,
                 uint64_t units, uint64_t ns) {
    struct command_info about = {0};
    if (command->base.kind == VYRE_COMMAND_LAUNCH)
        describe_launch(command, &about);
    else
        describe_transfer(job, command, &about);
    vyre_append_bytes(&about.key, (uint64_t[]){about.bytes, about.operations},
                      2 * sizeof(uint64_t));
    struct profile_row *row = find_row(job->profile, &about);
    vyre_string_free(&about.key);

    uint64_t end = first_unit + units;
    row->count += first_unit == 0;
    row->device_ns += ns;
    row->bytes += share_of(about.bytes, command, end) - share_of(about.bytes, command, first_unit);
    row->operations +=
        share_of(about.operations, command, end) - share_of(about.operations, command, first_unit);
}
