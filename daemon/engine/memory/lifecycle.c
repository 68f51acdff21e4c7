// Sets the memory layer up, and frees what it no longer uses: scratch, blocks and malloc's pages.
#include "daemon/engine/memory/memory.h"

#include <malloc.h>

static void reclaim_scratch(struct memory *memory, const struct account *account) {
    EACH (cache, &memory->scratch_caches, struct scratch_cache, link) {
        if (!account || cache->account == account)
            scratch_cache_clear(cache);
    }
}

void memory_init(struct memory *memory, struct environment *env,
                 const struct memory_limits *limits) {
    memory->env = env;
    memory->max_buffer_bytes =
        VYRE_MIN(env->properties->max_allocation / IMPORT_ALIGNMENT * IMPORT_ALIGNMENT,
                 env->settings.buffer_bytes);
    memory->imports = memory_try_import(env);
    memory->reclaim = reclaim_scratch;
    memory->trim_at = NEVER;
    errors_init(memory);
    memory_set_limits(memory, limits);
    pools_fill(memory);
}

void memory_destroy(struct memory *memory) {
    pools_destroy(memory);
    recycler_clear(&memory->recycler);
}

static void return_free_pages(struct work *work) {
    (void)work;
    malloc_trim(0);
}

// glibc keeps the pages of what is freed, so a daemon would stay as large as it ever was. Returning
// them locks malloc, so this waits for a whole period in which no job runs.
static void trim_malloc(struct memory *memory, bool has_jobs) {
    uint64_t jobs = memory->totals.jobs_done + memory->totals.jobs_failed;
    struct work work = {.run = return_free_pages};
    memory->malloc_needs_trim = has_jobs || jobs != memory->jobs_at_trim;
    memory->jobs_at_trim = jobs;
    if (memory->malloc_needs_trim) {
        memory_schedule_trim(memory);
        return;
    }
    recycler_clear(&memory->recycler);
    work_submit_copy(&memory->env->background, &work, sizeof work);
}

void memory_trim(struct memory *memory, bool has_jobs) {
    EACH (cache, &memory->scratch_caches, struct scratch_cache, link) {
        if (!cache->used)
            scratch_cache_clear(cache);
        cache->used = false;
    }
    memory->trim_at = NEVER;
    if (memory->scratch_caches.first)
        memory_schedule_trim(memory);
    pools_trim(memory);
    if (memory->malloc_needs_trim)
        trim_malloc(memory, has_jobs);
}
