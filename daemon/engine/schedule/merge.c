// Gives a merged matmul its plan, its memory and its commands, and frees those afterwards.
#include "daemon/engine/schedule/merging.h"

// No account pays for a merge's memory, so there is a limit for one, and for all at once.
#define MOST_BYTES (64u << 20)
#define MOST_BYTES_IN_ALL (4 * MOST_BYTES)

static uint64_t row_bytes(const struct merge_point *point, uint32_t param) {
    return point->mergeable->matmul.params[param].size;
}

// A job's rows start at a multiple of this many, so that the device can bind them.
static uint32_t row_granule(const struct environment *env, const struct merge_point *point) {
    uint32_t alignment = env->properties->target.binding_alignment;
    uint64_t bits =
        row_bytes(point, VYRE_MERGED_OPERAND) | row_bytes(point, VYRE_MERGED_RESULT) | alignment;
    return alignment / (uint32_t)(bits & -bits);
}

static uint32_t most_rows(const struct merge_point *point) {
    uint64_t each = row_bytes(point, VYRE_MERGED_OPERAND) + row_bytes(point, VYRE_MERGED_RESULT);
    return (uint32_t)VYRE_MIN(vyre_power_of_2_up(MOST_BYTES / each + 1) / 2, VYRE_MOST_MERGED_ROWS);
}

static bool has_room(const struct scheduler *scheduler, uint64_t bytes) {
    EACH (merge, &scheduler->merges, struct merge, link)
        bytes += merge->rows->size;
    return bytes <= MOST_BYTES_IN_ALL;
}

static void destroy(struct scheduler *scheduler, struct merge *merge) {
    list_remove(&scheduler->merges, &merge->link);
    pool_return(scheduler->memory, VYRE_MEMORY_DEVICE, merge->rows);
    pool_return(scheduler->memory, VYRE_MEMORY_ARGUMENTS, merge->controls);
    merge->plan->users--;
    struct vyre_arena arena = merge->arena;
    vyre_arena_free(&arena);
}

static uint64_t operand_bytes(const struct merge *merge, const struct merge_point *point) {
    return vyre_chunk_size(merge->plan->rows * row_bytes(point, VYRE_MERGED_OPERAND));
}

// The memory from a row on, with the control block of that number, which is cleared.
static struct merged_memory memory_from(const struct merge *merge, const struct merge_point *point,
                                        uint32_t row, uint32_t number) {
    uint64_t control = (uint64_t)number * VYRE_CHUNK_ALIGNMENT;
    memset(vyre_chunk_bytes(merge->controls) + control, 0, CONTROL_BYTES);
    uint64_t result = operand_bytes(merge, point) + row * row_bytes(point, VYRE_MERGED_RESULT);
    struct merged_memory memory = {
        chunk_range(merge->rows, row * row_bytes(point, VYRE_MERGED_OPERAND), 0),
        chunk_range(merge->rows, result, 0), chunk_range(merge->controls, control, CONTROL_BYTES)};
    memory.control.written = true;
    return memory;
}

// The streams that fit, and where their rows start.
struct merge_candidates {
    uint32_t count, rows;
    struct merge_candidate {
        struct scheduled_stream *stream;
        const struct merge_point *point;
        uint32_t row;
    } items[VYRE_MOST_MERGED_ROWS];
};

// A gather or a scatter never runs alone, and so is never measured. It has no long loop, so it
// takes about its worst case, of which an estimate's floor is a twentieth.
static double assumed_ns(const struct settings *settings, const struct command *command) {
    return (double)settings->short_ns / 16 +
           20 * command->estimate->floor_ns * (double)command->base.units;
}

static bool write_commands(struct merge *merge, const struct merge_candidates *candidates) {
    const struct settings *settings = &candidates->items->stream->scheduler->env->settings;
    struct vyre_arena *arena = &merge->arena;
    merge->gathers = VYRE_NEW(arena, struct command, candidates->count);
    merge->scatters = VYRE_NEW(arena, struct command, candidates->count);
    for (uint32_t i = 0; !arena->failed && i < candidates->count; i++) {
        const struct merge_candidate *candidate = &candidates->items[i];
        struct merged_memory own = memory_from(merge, candidate->point, candidate->row, i);
        merge->members[i] =
            (struct merge_member){candidate->stream, candidate->point->mergeable->rows};
        merge->gathers[i] = merged_gather(arena, candidate->point, &own);
        merge->scatters[i] = merged_scatter(arena, candidate->point, &own);
        merge->gathers[i].planned_ns = assumed_ns(settings, &candidate->point->gather);
        merge->scatters[i].planned_ns = assumed_ns(settings, &candidate->point->scatter);
    }
    struct merged_memory all = memory_from(merge, candidates->items->point, 0, candidates->count);
    merge->matmul = merged_matmul(arena, candidates->items->point, merge->plan->plan, &all);
    return !arena->failed;
}

// A merged matmul is first assumed to take as long for every few rows as a job's own does.
static bool has_estimate(const struct merged_plan *plan, const struct merge_candidate *candidate) {
    enum { FEW_ROWS = 4 };
    struct estimate *estimate = plan->plan->steps->estimates;
    const struct command *own =
        &candidate->stream->base.next->list->commands[candidate->point->command];
    if (!estimate->known && own->estimate->known)
        estimate_set(estimate, plan->plan->ir->steps->group_count,
                     estimate_ns(own->estimate, own->base.units) * plan->rows /
                         VYRE_MAX(candidate->point->mergeable->rows, FEW_ROWS));
    return estimate->known;
}

static struct merge *create(struct merged_plan *plan, const struct merge_candidates *candidates) {
    struct scheduler *scheduler = candidates->items->stream->scheduler;
    const struct merge_point *point = candidates->items->point;
    struct vyre_arena arena = {0};
    struct merge *merge = VYRE_NEW(&arena, struct merge, 1);
    if (!merge)
        return NULL;
    merge->arena = arena;
    merge->plan = plan;
    plan->users++;
    uint64_t bytes =
        operand_bytes(merge, point) + plan->rows * row_bytes(point, VYRE_MERGED_RESULT);
    // No job waits for memory here. It runs by itself meanwhile, and a later one finds the room.
    if (!has_room(scheduler, bytes) ||
        !(merge->rows = pool_borrow(scheduler->memory, VYRE_MEMORY_DEVICE, bytes)) ||
        !(merge->controls =
              pool_borrow(scheduler->memory, VYRE_MEMORY_ARGUMENTS,
                          (uint64_t)(candidates->count + 1) * VYRE_CHUNK_ALIGNMENT)) ||
        !write_commands(merge, candidates)) {
        destroy(scheduler, merge);
        return NULL;
    }
    list_append(&scheduler->merges, &merge->link);
    for (; merge->count < candidates->count; merge->count++) {
        struct scheduled_stream *stream = merge->members[merge->count].stream;
        stream->merge = merge;
        stream->base.next->was_merged = stream->sharer.was_merged = true;
    }
    return merge;
}

struct merge *merge_create(struct scheduled_stream *const *streams,
                           const struct merge_point *const *points, uint32_t count,
                           uint64_t slice_ns) {
    const struct settings *settings = &streams[0]->scheduler->env->settings;
    uint32_t granule = row_granule(streams[0]->scheduler->env, points[0]),
             most = most_rows(points[0]);
    struct merge_candidates candidates = {0};
    for (uint32_t i = 0; i < count; i++) {
        uint32_t row = (uint32_t)vyre_round_up(candidates.rows, granule);
        double ns = VYRE_MAX(assumed_ns(settings, &points[i]->gather),
                             assumed_ns(settings, &points[i]->scatter));
        if (row + points[i]->mergeable->rows > most || ns > (double)slice_ns)
            continue;
        candidates.items[candidates.count++] = (struct merge_candidate){streams[i], points[i], row};
        candidates.rows = row + points[i]->mergeable->rows;
    }
    if (candidates.count < 2)
        return NULL;
    const struct command *gather = &candidates.items->point->gather;
    struct merged_plan *plan = merged_plan_find(candidates.items->stream->base.compile_queue,
                                                gather->task->plan, gather->step, candidates.rows);
    return plan && has_estimate(plan, candidates.items) ? create(plan, &candidates) : NULL;
}

// The gathers may still be being encoded, so they stay as they are.
void merge_leave(struct scheduled_stream *stream) {
    struct merge *merge = stream->merge;
    if (!merge)
        return;
    uint32_t i = 0;
    while (merge->members[i].stream != stream)
        i++;
    merge->members[i] = merge->members[--merge->count];
    merge->scatters[i] = merge->scatters[merge->count];
    stream->merge = NULL;
    merges_retire(stream->scheduler);
}

void merges_retire(struct scheduler *scheduler) {
    EACH (merge, &scheduler->merges, struct merge, link)
        if (!merge->count && merge->last_serial <= scheduler->queues[QUEUE_LONG].retired)
            destroy(scheduler, merge);
}
