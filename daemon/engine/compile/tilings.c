// Remembers the best tiling for each class of large matmul, and which classes have yet to be tuned.
#include "daemon/engine/compile/compiler.h"

#define MEMORY_SHARE 32 // Tuning may take one part in this many of the device's memory.

static struct hash key_of(const struct compiler *compiler, struct vyre_matmul_shape shape,
                          unsigned count) {
    const uint64_t cls[] = {shape.type,
                            vyre_power_of_2_up(shape.batches),
                            vyre_power_of_2_up(shape.rows),
                            vyre_power_of_2_up(shape.depth),
                            vyre_power_of_2_up(shape.columns),
                            shape.left_transposed,
                            shape.right_transposed,
                            count};
    return hash_bytes(&compiler->toolchain, cls, sizeof cls);
}

uint64_t matmul_bytes(const struct vyre_matmul_shape *shape, enum matmul_array array) {
    uint64_t rows = array == MATMUL_RIGHT ? shape->depth : shape->rows;
    uint64_t columns = array == MATMUL_LEFT ? shape->depth : shape->columns;
    return shape->batches * rows * columns * vyre_type_size(shape->type);
}

static bool is_worth_tuning(const struct environment *env, const struct vyre_matmul_shape *shape) {
    uint64_t bytes = matmul_bytes(shape, MATMUL_LEFT) + matmul_bytes(shape, MATMUL_RIGHT) +
                     matmul_bytes(shape, MATMUL_RESULT);
    return env->settings.tune_bytes && bytes >= env->settings.tune_bytes &&
           bytes <= env->properties->info.memory_bytes / MEMORY_SHARE;
}

unsigned tiling_choose(void *context, const struct vyre_matmul_shape *shape, unsigned count) {
    struct compiler *compiler = context;
    if (!is_worth_tuning(compiler->env, shape))
        return 0;
    struct matmul_class cls = {key_of(compiler, *shape, count), *shape,
                               VYRE_MIN(count, MAX_TILINGS)};
    struct vyre_binary stored;
    void *file = disk_load(&compiler->disk, &cls.key, &stored);
    cls.tuned = file && stored.cache_size == sizeof cls.best;
    if (cls.tuned)
        memcpy(&cls.best, stored.cache, sizeof cls.best);
    free(file);

    pthread_mutex_lock(&compiler->classes_lock);
    struct matmul_class *known = compiler->classes, *end = known + compiler->class_count;
    while (known < end && memcmp(&known->key, &cls.key, sizeof cls.key) != 0)
        known++;
    if (known < end) {
        cls = *known;
    } else if (!cls.tuned && compiler->class_count < MAX_MATMUL_CLASSES) {
        compiler->classes[compiler->class_count++] = cls;
        compiler->untuned_count++;
    }
    pthread_mutex_unlock(&compiler->classes_lock);
    return cls.best;
}

struct matmul_class *tiling_next_untuned(struct compiler *compiler) {
    struct matmul_class *cls = compiler->classes;
    pthread_mutex_lock(&compiler->classes_lock);
    while (cls->tuned)
        cls++;
    pthread_mutex_unlock(&compiler->classes_lock);
    return cls;
}

struct tiling_store {
    struct work work;
    struct disk *disk;
    const struct matmul_class *cls; // It never changes again.
};

static void store(struct work *work) {
    const struct tiling_store *s = OWNER(work, struct tiling_store, work);
    disk_store(s->disk, &s->cls->key,
               (struct vyre_binary){.cache = &s->cls->best, .cache_size = sizeof s->cls->best});
}

void tiling_record(struct compiler *compiler, struct matmul_class *cls, unsigned best,
                   bool measured) {
    pthread_mutex_lock(&compiler->classes_lock);
    cls->best = best;
    cls->tuned = true;
    compiler->untuned_count--;
    pthread_mutex_unlock(&compiler->classes_lock);
    compiler->matmuls_tuned += measured;
    struct tiling_store s = {{store}, &compiler->disk, cls};
    if (measured)
        work_submit_copy(&compiler->env->background, &s.work, sizeof s);
}
