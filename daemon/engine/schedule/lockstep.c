// Brings streams into step: chooses which of those with merge points go on, and which wait for
// them.
//
// Streams whose next point is the same form a group. If one group will come to the point at which
// another is, either the one ahead waits for it there, or the one behind waits until that has
// finished its jobs. The choice is the one in which the streams wait least in all.
#include "daemon/engine/schedule/merging.h"

#define MAX_GROUPS 16

struct group {
    struct scheduled_stream *stream; // Its first.
    const struct merge_point *point; // In that one's list.
    uint32_t count;
};

// How far the others may go while the stream that the policy picked waits.
struct allowance {
    double wait_ns; // At a stretch.
    double lead_ns; // Past their shares.
};

static double time_at(const struct scheduled_stream *stream, uint32_t command) {
    const struct command_list *list = stream->base.next->list;
    return command < list->count ? list->commands[command].at_ns : stream->sharer.job_ns;
}

static double time_to(const struct scheduled_stream *stream, uint32_t command) {
    return time_at(stream, command) -
           time_at(stream, stream->base.next->at.command + (stream->merge != NULL));
}

// Waiting for longer than merging can save would gain nothing.
static struct allowance allowance_of(const struct scheduled_stream *first) {
    const struct settings *settings = &first->scheduler->env->settings;
    double saving = VYRE_MIN(first->sharer.weights_ns, (double)settings->contention_ns);
    return (struct allowance){(double)settings->short_ns + (sharer_is_light(first) ? 0 : saving),
                              (double)settings->lead_ns + saving};
}

// Whether `count` streams like this one may share the cost of going on for `ns`.
static bool may_go_on(const struct scheduled_stream *stream, uint32_t count, double ns,
                      struct allowance allowance) {
    return ns <= allowance.wait_ns &&
           policy_lead(&stream->share, stream->scheduler->env->now) + ns / count <=
               allowance.lead_ns;
}

// The command at which a group will have the other's point, or WHOLE_JOB.
static uint32_t meeting(const struct group *behind, const struct group *ahead) {
    const struct merge_point *point =
        merge_point_with(behind->stream->base.next->list, behind->point, &ahead->point->key);
    return point ? point->command : WHOLE_JOB;
}

static bool goes_before(const struct group *other, const struct group *chosen,
                        struct allowance allowance) {
    uint32_t command = meeting(other, chosen);
    bool is_behind = command != WHOLE_JOB;
    const struct group *behind = is_behind ? other : chosen, *ahead = is_behind ? chosen : other;
    if (!is_behind && (command = meeting(chosen, other)) == WHOLE_JOB)
        return false;
    double to_catch_up = time_to(behind->stream, command),
           to_finish = time_to(ahead->stream, WHOLE_JOB);
    bool catches_up = ahead->count * to_catch_up <= behind->count * to_finish;
    return catches_up == is_behind &&
           may_go_on(other->stream, other->count, is_behind ? to_catch_up : to_finish, allowance);
}

struct groups {
    struct group items[MAX_GROUPS];
    uint32_t count;
};

static void add(struct lockstep *out, struct groups *groups, struct scheduled_stream *stream,
                const struct merge_point *point) {
    struct group *group = groups->items, *end = group + groups->count;
    while (group < end && !hash_equal(&group->point->key, &point->key))
        group++;
    if (out->count == MAX_CANDIDATES || group == groups->items + MAX_GROUPS)
        return;
    if (group == end)
        groups->items[groups->count++] = (struct group){stream, point};
    group->count++;
    out->streams[out->count++] = stream;
}

bool lockstep_choose(struct scheduled_stream *first, struct lockstep *out) {
    const struct merge_point *own = sharer_point(first, first->base.next->at);
    struct allowance allowance = allowance_of(first);
    if (!own || time_to(first, own->command) > allowance.wait_ns)
        return false;
    struct groups groups = {.count = 0};
    add(out, &groups, first, own);
    EACH (stream, &first->scheduler->sharers, struct scheduled_stream, sharer.link) {
        const struct merge_point *point =
            stream != first && stream->share.queue == QUEUE_LONG && may_accompany(stream, first)
                ? sharer_point(stream, stream->base.next->at)
                : NULL;
        if (point && may_go_on(stream, 1, time_to(stream, point->command), allowance))
            add(out, &groups, stream, point);
    }

    const struct group *chosen = groups.items, *end = chosen + groups.count;
    for (const struct group *other = groups.items + 1; other < end; other++)
        chosen = goes_before(other, chosen, allowance) ? other : chosen;
    out->leader = chosen->stream;
    out->together = chosen->count;
    out->until = WHOLE_JOB;
    for (const struct group *other = groups.items; other < end; other++)
        out->until = other == chosen ? out->until : VYRE_MIN(out->until, meeting(chosen, other));
    return true;
}
