// Enforces time limits, which count only the time for which a job is seen to run.
//
// A late submission may hold many jobs, or be stuck behind the other lane's. So the watchdog calls
// the roll, which a kernel answers whenever it polls. A job that has used up its time is told
// to stop, and is blamed only if it then does.
#include "daemon/engine/core.h"

#define CALLS_PER_LIMIT 16

// The parts that poll, in the submissions that may have begun.
struct lineup {
    struct entry {
        struct part *part;
        uint64_t started_at, limit;
        bool answered;
    } entries[LANE_COUNT * FLIGHT_PARTS], *end;
    uint64_t started_at; // The earliest.
    uint64_t least_limit, longest_limit;
};

static void add_lane(struct lineup *lineup, struct lane *lane) {
    struct flight *flight = lane_oldest(lane);
    for (uint32_t i = 0; flight && flight->loops && i < flight->part_count; i++) {
        const struct job *job = flight->parts[i].job;
        if (!job->script->loops)
            continue;
        uint64_t limit = account_time_limit(job->stream->account);
        *lineup->end++ = (struct entry){&flight->parts[i], lane->started_at, limit, false};
        lineup->started_at = VYRE_MIN(lineup->started_at, lane->started_at);
        lineup->least_limit = VYRE_MIN(lineup->least_limit, limit);
        lineup->longest_limit = VYRE_MAX(lineup->longest_limit, limit);
    }
}

static void line_up(struct vyre_engine *engine, struct lineup *lineup) {
    lineup->end = lineup->entries;
    lineup->started_at = lineup->least_limit = NEVER;
    lineup->longest_limit = 0;
    struct lane *older = &engine->lanes[LANE_LONG];
    if (!lane_is_ahead(older, false))
        older = older->other;
    add_lane(lineup, older);
    // With one queue, the younger has not begun.
    if (engine->device->adapter.can & VYRE_CAN_SECOND_QUEUE)
        add_lane(lineup, older->other);
}

static bool hear_answers(struct lineup *lineup) {
    bool any = false;
    for (struct entry *entry = lineup->entries; entry < lineup->end; entry++) {
        struct part *part = entry->part;
        uint32_t echo = script_echo(part->job->script);
        any |= entry->answered = part->watch.called && echo != part->watch.echo;
        part->watch.echo = echo;
    }
    return any;
}

// A stream's jobs in one submission share a clock, or each could hold the device for a limit.
static bool stream_answered(const struct lineup *lineup, const struct vyre_stream *stream) {
    for (const struct entry *entry = lineup->entries; entry < lineup->end; entry++)
        if (entry->answered && entry->part->job->stream == stream)
            return true;
    return false;
}

// Until the next answer, those that gave the last one are taken to be running.
static void call_roll(struct watchdog *watchdog, struct lineup *lineup, uint64_t now) {
    bool heard = hear_answers(lineup);
    watchdog->called_at = now;
    watchdog->calls++;
    for (const struct entry *entry = lineup->entries; entry < lineup->end; entry++) {
        struct watch *watch = &entry->part->watch;
        struct job *job = entry->part->job;
        // One that should have stopped is no sign of progress.
        if (entry->answered && !watch->spent && !job->error)
            watchdog->heard_at = now;
        watch->running = heard ? stream_answered(lineup, job->stream) : watch->running;
        watch->ran_ns += watch->running ? now - watch->counted_to : 0;
        watch->counted_to = watch->called ? now : entry->started_at;
        watch->called = true;
        script_call(job->script, watchdog->calls);
        // The order stands until the submission ends, since its loops may poll seldom.
        watch->spent |= watch->ran_ns >= entry->limit;
        if (watch->spent)
            script_set_cancel(job->script, true);
    }
}

// Vulkan does not promise that the host sees an answer before the kernel ends. So after a silence
// that no job's limit explains, all are suspects, and are told to stop one at a time.
static uint64_t due_at(const struct watchdog *watchdog, const struct lineup *lineup,
                       const struct entry *entry) {
    const struct watch *watch = &entry->part->watch;
    if (entry->part->job->error || watch->spent)
        return NEVER;
    if (watch->running)
        return watch->counted_to + entry->limit - VYRE_MIN(watch->ran_ns, entry->limit);
    return VYRE_MAX(entry->started_at, watchdog->heard_at) + lineup->longest_limit;
}

static uint64_t next_call(const struct watchdog *watchdog, const struct lineup *lineup) {
    uint64_t at = VYRE_MAX(lineup->started_at, watchdog->called_at) +
                  VYRE_MAX(lineup->least_limit / CALLS_PER_LIMIT, MILLISECOND);
    for (const struct entry *entry = lineup->entries; entry < lineup->end; entry++) {
        uint64_t due = due_at(watchdog, lineup, entry);
        at = due > watchdog->called_at ? VYRE_MIN(at, due) : at;
    }
    return watchdog->suspect ? VYRE_MIN(at, watchdog->verdict_at) : at;
}

static void accuse(struct vyre_engine *engine, const struct lineup *lineup) {
    struct watchdog *watchdog = &engine->watchdog;
    struct job *late[VYRE_LEN(lineup->entries)];
    uint32_t count = 0;
    for (const struct entry *entry = lineup->entries; entry < lineup->end; entry++)
        if (!entry->part->watch.running && due_at(watchdog, lineup, entry) <= engine->now)
            late[count++] = entry->part->job;
    if (!count) {
        watchdog->tries = 0;
        return;
    }
    watchdog->suspect = late[watchdog->tries++ % count];
    watchdog->verdict_at = engine->now + engine->tuning.grace_ns;
    script_set_cancel(watchdog->suspect->script, true);
}

// Whatever else the stream has in that submission would run for as long again, each in turn.
static void stop_companions(struct vyre_engine *engine, const struct vyre_stream *stream) {
    const struct flight *flight = lane_oldest(&engine->lanes[stream->lane]);
    for (uint32_t i = 0; flight && i < flight->part_count; i++) {
        struct job *job = flight->parts[i].job;
        if (job->stream == stream && job->script->loops)
            script_set_cancel(job->script, true);
    }
}

// Fails a job that was told to stop if it has, and otherwise lets it be.
static bool judge(struct job *job) {
    job_check_stopped(job);
    if (!job->error)
        script_set_cancel(job->script, false);
    return job->error != NULL;
}

static void give_verdict(struct vyre_engine *engine) {
    struct watchdog *watchdog = &engine->watchdog;
    struct job *job = watchdog->suspect;
    watchdog->suspect = NULL;
    if (!judge(job))
        return;
    stop_companions(engine, job->stream);
    watchdog->tries = 0;
    watchdog->heard_at = engine->now;
}

uint64_t watchdog_check(struct vyre_engine *engine) {
    struct watchdog *watchdog = &engine->watchdog;
    struct lineup lineup;
    line_up(engine, &lineup);
    if (lineup.end == lineup.entries)
        return NEVER;
    uint64_t at = next_call(watchdog, &lineup);
    if (engine->now < at)
        return at;
    if (watchdog->suspect && engine->now >= watchdog->verdict_at)
        give_verdict(engine);
    call_roll(watchdog, &lineup, engine->now);
    if (!watchdog->suspect)
        accuse(engine, &lineup);
    return next_call(watchdog, &lineup);
}

void watchdog_dismiss(struct vyre_engine *engine, const struct flight *flight) {
    for (uint32_t i = 0; flight->loops && i < flight->part_count; i++) {
        const struct part *part = &flight->parts[i];
        if (engine->watchdog.suspect && part->job == engine->watchdog.suspect)
            give_verdict(engine);
        if (part->watch.spent)
            judge(part->job);
        if (part->watch.called)
            script_call(part->job->script, 0);
    }
}
