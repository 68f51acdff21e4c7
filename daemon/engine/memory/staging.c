// Copies shared buffers that the device cannot reach, before and after each job that uses them.
#include "daemon/engine/memory/memory.h"

#define EACH_STAGED(use, uses, count)                                          \
    for (const struct buffer_use *use = (uses); use < (uses) + (count); use++) \
        if (use->buffer->kind == BUFFER_SHARED && use->buffer->chunk)

bool staging_is_needed(const struct buffer_use *uses, size_t count) {
    EACH_STAGED (use, uses, count)
        return true;
    return false;
}

bool staging_lock(const struct buffer_use *uses, size_t count) {
    EACH_STAGED (use, uses, count) {
        if (use->buffer->is_locked)
            return false;
    }
    EACH_STAGED (use, uses, count)
        use->buffer->is_locked = true;
    return true;
}

void staging_unlock(const struct buffer_use *uses, size_t count) {
    EACH_STAGED (use, uses, count)
        use->buffer->is_locked = false;
}

struct staging {
    struct work work;
    const struct buffer_use *uses;
    size_t count;
    bool back;
    struct waiter *waiter;
};

static void copy_ranges(struct work *work) {
    const struct staging *staging = OWNER(work, struct staging, work);
    EACH_STAGED (use, staging->uses, staging->count) {
        char *copy = vyre_chunk_bytes(use->buffer->chunk), *file = use->buffer->mapping;
        if (use->size && staging->back && use->written)
            memcpy(file + use->offset, copy + use->offset, use->size);
        else if (use->size && !staging->back && !use->replaced)
            memcpy(copy + use->offset, file + use->offset, use->size);
    }
}

static void finish_copying(struct work *work) {
    waiter_resume(OWNER(work, struct staging, work)->waiter, NULL);
}

void staging_copy(struct memory *memory, const struct buffer_use *uses, size_t count, bool back,
                  struct waiter *waiter) {
    struct staging staging = {{copy_ranges, finish_copying}, uses, count, back, waiter};
    waiter->pending++;
    work_submit_copy(&memory->env->background, &staging.work, sizeof staging);
}
