// The life of a cache entry that a compile task makes.
#include "daemon/engine/compile/compiler.h"

void artifact_fail(struct artifact *artifact, const struct vyre_error *error) {
    artifact->failed = true;
    if ((artifact->error = malloc(sizeof *error)))
        *artifact->error = *error;
}

static void finish(struct compile_task *task) {
    struct artifact *artifact = OWNER(task, struct artifact, task);
    struct memory *memory = artifact->compiler->memory;
    if (task->unfinished)
        artifact_fail(artifact, &memory->cancelled);
    // The cause of a failure may pass, so the next to ask tries again.
    if (artifact->failed)
        cache_unlist(artifact->cache, &artifact->entry);
    else
        artifact->made(artifact);
    memory_note_freed(memory);
    cache_release(artifact->cache, &artifact->entry);
}

void artifact_start(struct artifact *artifact, struct cache *cache, const struct hash *key,
                    struct compile_queue *queue) {
    artifact->compiler = compiler_of(queue);
    artifact->cache = cache;
    artifact->task.done = finish;
    cache_add(cache, &artifact->entry, key);
    artifact->entry.users++;
    compile_task_submit(&artifact->task, queue);
}

bool artifact_poll(struct artifact *artifact, struct compile_queue *queue,
                   const struct vyre_error **error) {
    *error = NULL;
    if (artifact->task.queue) {
        compile_task_share(&artifact->task, queue);
        return false;
    }
    if (artifact->failed)
        *error = artifact->error ? artifact->error : &artifact->compiler->memory->out_of_memory;
    return true;
}

void artifact_release(struct artifact *artifact) {
    // If only the task would be left, it is abandoned. Otherwise a client could queue any amount of
    // compiling by cancelling its jobs.
    if (artifact->entry.users == 2 && artifact->task.queue) {
        artifact->entry.users -= compile_task_abandon(&artifact->task);
        cache_unlist(artifact->cache, &artifact->entry);
    }
    cache_release(artifact->cache, &artifact->entry);
}

void artifact_destroy(struct cache_entry *entry) {
    struct artifact *artifact = OWNER(entry, struct artifact, entry);
    artifact->clear(artifact);
    free(artifact->error);
    free(artifact);
}
