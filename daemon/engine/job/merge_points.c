// Finds a command list's merge points, and makes the commands that take the place of one.
#include "daemon/engine/job/commands.h"

#define LOOK_AHEAD 1024 // In points. It bounds the time that a search takes.

static const struct place *weights_of(const struct recorded_task *task,
                                      const struct vyre_mergeable *mergeable, uint32_t param) {
    return &task->given.bindings[mergeable->slots[param - VYRE_MERGED_WEIGHTS]].place;
}

// A buffer's address identifies it, since a job holds a reference.
struct hash merge_point_key(const struct recorded_task *task, uint32_t step) {
    const struct vyre_mergeable *mergeable = task->plan->ir->steps[step].mergeable;
    struct hash key = task->plan->steps[step].mergeable->matmul;
    for (uint32_t i = VYRE_MERGED_WEIGHTS; i < mergeable->matmul.param_count; i++) {
        const struct place *place = weights_of(task, mergeable, i);
        const uint64_t where[] = {(uintptr_t)place->buffer, place->offset};
        key = hash_bytes(&key, where, sizeof where);
    }
    return key;
}

const struct merge_point *merge_point_from(const struct command_list *list, uint32_t command) {
    uint32_t low = 0, high = list->point_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (list->points[middle].command < command)
            low = middle + 1;
        else
            high = middle;
    }
    return low < list->point_count ? &list->points[low] : NULL;
}

const struct merge_point *merge_point_with(const struct command_list *list,
                                           const struct merge_point *from, const struct hash *key) {
    const struct merge_point *end =
        from + VYRE_MIN(list->points + list->point_count - from, LOOK_AHEAD);
    for (; from < end; from++)
        if (hash_equal(&from->key, key))
            return from;
    return NULL;
}

static struct vyre_memory_range part_of(struct vyre_memory_range whole,
                                        const struct vyre_region *region) {
    whole.offset += region->offset;
    whole.size = region->size;
    whole.written = region->written;
    return whole;
}

// Copies a gather or a scatter. If `control` is set, it takes the place of the job's.
static struct command with_rows(struct vyre_arena *arena, struct command command,
                                const struct vyre_step *step, struct vyre_memory_range rows,
                                const struct vyre_memory_range *control) {
    struct vyre_memory_range *ranges =
        vyre_arena_copy(arena, command.base.ranges, command.base.range_count, sizeof *ranges);
    for (uint32_t i = 0; ranges && i < step->region_count; i++)
        if (step->regions[i].slot == VYRE_ROWS_SLOT)
            ranges[i] = part_of(rows, &step->regions[i]);
    if (ranges && control && step->kernel->uses_control)
        ranges[step->region_count] = *control;
    command.base.ranges = ranges;
    return command;
}

// If a gather or the matmul stopped early, a scatter would read what the memory held before, which
// may be another tenant's.
struct command merged_gather(struct vyre_arena *arena, const struct merge_point *point,
                             const struct merged_memory *rows) {
    return with_rows(arena, point->gather, &point->mergeable->gather, rows->operand,
                     &rows->control);
}

struct command merged_scatter(struct vyre_arena *arena, const struct merge_point *point,
                              const struct merged_memory *rows) {
    return with_rows(arena, point->scatter, &point->mergeable->scatter, rows->result, NULL);
}

struct command merged_matmul(struct vyre_arena *arena, const struct merge_point *point,
                             const struct plan *plan, const struct merged_memory *all) {
    const struct vyre_step *step = plan->ir->steps;
    struct vyre_memory_range *ranges =
        VYRE_NEW(arena, struct vyre_memory_range, step->region_count + 1);
    for (uint32_t i = 0; ranges && i < step->region_count; i++) {
        const struct vyre_region *region = &step->regions[i];
        if (region->slot >= VYRE_MERGED_WEIGHTS)
            ranges[i] =
                bound_range(weights_of(point->gather.task, point->mergeable, region->slot), region);
        else
            ranges[i] =
                part_of(region->slot == VYRE_MERGED_OPERAND ? all->operand : all->result, region);
    }
    if (ranges)
        ranges[step->region_count] = all->control;
    return (struct command){.base = {.kind = VYRE_COMMAND_LAUNCH,
                                     .range_count = step->region_count + step->kernel->uses_control,
                                     .ranges = ranges,
                                     .units = step->group_count,
                                     .pipeline = plan->shaders->pipeline->handle,
                                     .constants = step->constants},
                            .estimate = plan->steps->estimates};
}
