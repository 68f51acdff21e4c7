// Lets go of memory that has stayed unused: scratch, empty blocks, and the heap's free pages.
#include "daemon/engine/core.h"

#include <malloc.h>

void engine_tidy_later(struct vyre_engine *engine) {
    if (engine->tidy_at == NEVER)
        engine->tidy_at = uv_hrtime() + engine->tuning.tidy_ns;
}

void engine_note_litter(struct vyre_engine *engine) {
    engine->littered = true;
    engine_tidy_later(engine);
}

static void trim_heap(struct errand *errand) {
    (void)errand;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

// glibc keeps the pages of what is freed, so a daemon would stay as large as it ever was. Giving
// them back locks the heap, and therefore waits for a pause in the work.
static void sweep_litter(struct vyre_engine *engine) {
    uint64_t jobs = engine->stats.jobs_done + engine->stats.jobs_failed;
    bool paused = jobs == engine->jobs_when_tidied && !engine->job_count;
    engine->jobs_when_tidied = jobs;
    struct errand *errand = paused ? malloc(sizeof *errand) : NULL;
    if (!errand) {
        engine_tidy_later(engine);
        return;
    }
    *errand = (struct errand){.engine = engine, .run = trim_heap};
    errand_start(errand);
    engine->littered = false;
}

void engine_tidy(struct vyre_engine *engine) {
    EACH (stream, &engine->with_scratch, struct vyre_stream, with_scratch) {
        if (!stream->scratch_used)
            stream_drop_scratch(stream);
        stream->scratch_used = false;
    }
    engine->tidy_at = NEVER;
    if (engine->with_scratch.first)
        engine_tidy_later(engine);
    pools_shed(engine);
    if (engine->littered)
        sweep_litter(engine);
}
