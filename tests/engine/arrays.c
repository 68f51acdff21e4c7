// Makes, changes and checks arrays, and stands between the engine and what surrounds it.
#include "tests/engine/arrays.h"

#include "daemon/engine/base/host_memory.h"

#include <stdlib.h>

struct surroundings surroundings = {UINT64_MAX, UINT64_MAX};

// The linker's --wrap puts the second of each pair in the place of the first.
__typeof__(vyre_block_allocate) allocate __asm__("__real_vyre_block_allocate");
__typeof__(vyre_block_allocate) allocate_and_count __asm__("__wrap_vyre_block_allocate");
__typeof__(host_memory_read) read_host __asm__("__real_host_memory_read");
__typeof__(host_memory_read) read_made_up_host __asm__("__wrap_host_memory_read");
__typeof__(vyre_device_budget) made_up_budget __asm__("__wrap_vyre_device_budget");

vyre_status allocate_and_count(struct vyre_device *device, enum vyre_memory_kind kind,
                               uint64_t size, struct vyre_block **out, struct vyre_error *error) {
    vyre_status status = allocate(device, kind, size, out, error);
    if (vyre_memory_is_on_device(kind)) {
        uint64_t allocated = vyre_device_allocated_bytes(device),
                 most = surroundings.most_allocated;
        surroundings.most_allocated = VYRE_MAX(most, allocated);
        surroundings.allocations++;
    }
    return status;
}

// What other programs use of the real host is left out, so that it cannot fail a test. An empty
// root means the real host. Any other is a folder that a test has filled, and is read as it is.
struct host_memory read_made_up_host(const char *root) {
    struct host_memory memory = read_host(root);
    uint64_t available = surroundings.host_available;
    if (!*root)
        memory.available = VYRE_MIN(memory.total, available);
    return memory;
}

uint64_t made_up_budget(const struct vyre_device *device) {
    (void)device;
    return surroundings.device_budget;
}

static struct engine_limits limits_of(uint64_t memory, uint64_t swap) {
    return (struct engine_limits){.memory = {{memory}, {swap}, .has_no_swap = !swap}};
}

void start_small(struct rig *rig, uint64_t memory, uint64_t swap, const char *testing) {
    rig_start(rig, &(struct engine_params){.limits = limits_of(memory, swap), .testing = testing});
}

void set_memory(struct rig *rig, uint64_t memory, uint64_t swap) {
    struct engine_limits limits = limits_of(memory, swap);
    engine_set_limits(rig->engine, &limits);
}

void stop_small(struct rig *rig) {
    for (size_t i = 0; i < rig->user_count; i++)
        user_leave(&rig->users[i]);
    for (; rig->buffer_count; rig->buffer_count--)
        buffer_unref(rig->buffers[rig->buffer_count - 1]);
    rig_run_until(rig, !rig_stats(rig).buffer_bytes && !rig_stats(rig).scratch_bytes);
    ck_assert_uint_eq(rig_stats(rig).swapped_bytes, 0);
    rig_stop(rig);
}

uint64_t array_change(struct user *user, struct array *array) {
    static uint32_t last;
    uint32_t *words = malloc(4 * (size_t)array->length);
    array->first = last += 0x9e3779b9;
    for (uint32_t i = 0; i < array->length; i++)
        words[i] = array->first + i;
    uint64_t tag = user_write(user, array->buffer, words, 4 * (size_t)array->length);
    free(words);
    return tag;
}

struct array array_try(struct user *user, uint64_t bytes, struct vyre_error *error) {
    struct array array = {.length = (uint32_t)(bytes / 4)};
    if (buffer_allocate(user->stream, user->sent + 1, bytes, &array.buffer, error) != VYRE_OK)
        return array;
    user->sent++;
    user_expect(user, array_change(user, &array), VYRE_OK);
    return array;
}

struct array array_create(struct user *user, uint64_t bytes) {
    struct vyre_error error;
    struct array array = array_try(user, bytes, &error);
    ck_assert_msg(array.buffer, "%s", error.cause);
    return array;
}

void array_destroy(struct array *array) {
    buffer_unref(array->buffer);
    array->buffer = NULL;
}

void array_check(struct user *user, const struct array *array) {
    const uint32_t *words = user_read(user, array->buffer, 0, 4 * (size_t)array->length);
    for (uint32_t i = 0; i < array->length; i++)
        if (words[i] != array->first + i)
            ck_abort_msg("word %u of %u is %#x, not %#x", i, array->length, words[i],
                         array->first + i);
    free(user->outcomes[user->sent].data);
    user->outcomes[user->sent].data = NULL;
}

uint64_t arrays_touch(struct user *user, const struct array *arrays, size_t count, bool writes) {
    struct task *tasks = calloc(count + 1, sizeof *tasks);
    for (size_t i = 0; i < count; i++)
        tasks[i] = (struct task){writes ? TASK_WRITE : TASK_READ, .from = {arrays[i].buffer},
                                 .to = {arrays[i].buffer}, .size = 4, .data = &arrays[i].first};
    // A job that reads is never split into its tasks.
    tasks[count] = (struct task){TASK_READ, .from = {count ? arrays->buffer : NULL}, .size = 4};
    uint64_t tag = user_submit(user, tasks, count + (count > 0));
    free(tasks);
    return tag;
}

void arrays_create(struct user *user, struct array *arrays, size_t count, uint64_t bytes_each) {
    for (size_t i = 0; i < count; i++)
        arrays[i] = array_create(user, bytes_each);
}

void arrays_check(struct user *user, const struct array *arrays, size_t count) {
    for (size_t i = 0; i < count; i++)
        array_check(user, &arrays[i]);
}

void arrays_destroy(struct array *arrays, size_t count) {
    for (size_t i = 0; i < count; i++)
        array_destroy(&arrays[i]);
}
