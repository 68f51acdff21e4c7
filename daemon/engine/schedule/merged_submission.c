// Makes submissions in which streams go on in step, from one merged matmul to the next.
#include "daemon/engine/schedule/merging.h"

// The small launches of this many streams are assumed to take as long as those of one.
#define OVERLAP 8

// What a stream has in the submission so far.
struct merged_part {
    struct scheduled_stream *stream;
    struct position to;
    double ns;
};

struct merger {
    struct submission *submission;
    const struct lockstep *lockstep;
    struct slicing slicing;
    struct merged_part parts[MAX_PARTS];
    uint32_t part_count;

    // The next step is the rest of this merge, or else the point with this key, or else none.
    struct merge *merge;
    const struct hash *key;

    // If nothing could be added, this stream must first go on by itself, up to that command.
    struct scheduled_stream *blocked;
    uint32_t blocked_until;
};

static struct position position_of(const struct scheduled_stream *stream) {
    return stream->part ? stream->part->to : stream->base.next->at;
}

static void move(struct merger *m, struct scheduled_stream *stream, struct position to, double ns) {
    if (!stream->part)
        *(stream->part = &m->parts[m->part_count++]) = (struct merged_part){stream};
    stream->part->to = to;
    stream->part->ns += ns;
}

static double overlapped(double ns, uint32_t streams) {
    return ns / VYRE_MIN(streams, OVERLAP);
}

static bool has_time(const struct merger *m, double ns) {
    double used = m->submission->overlapped_ns;
    return used == 0 || used + ns <= SLICE_LEEWAY * (double)m->slicing.submission_ns;
}

// Whether one more step fits. It has a span for each stream, or a few for a merge.
static bool has_room(const struct merger *m) {
    return m->submission->span_count + 2 * MAX_PARTS <= MAX_MERGED_SPANS &&
           m->submission->matmul_count < MAX_MERGES && has_time(m, 0);
}

// Adds a stream's own commands, beside those of `among` streams. Returns whether it came to `end`.
static bool add_commands(struct merger *m, struct scheduled_stream *stream, uint32_t end,
                         uint32_t among) {
    struct command *commands = stream->base.next->list->commands;
    struct position from = position_of(stream);
    double ns = 0, most = (double)m->slicing.submission_ns * VYRE_MIN(among, OVERLAP) / among;
    uint32_t at = from.command;
    while (at < end && !from.unit && ns < most && command_is_whole(&commands[at], &m->slicing))
        ns += commands[at++].planned_ns;
    if (at == from.command && at < end) {
        m->blocked = stream;
        m->blocked_until = end;
    } else if (at > from.command) {
        submission_add_span(m->submission, stream,
                            (struct command_span){commands + from.command, commands + at});
        m->submission->overlapped_ns += overlapped(ns, among);
        move(m, stream, (struct position){at}, ns);
    }
    return at == end;
}

// Adds a gather or a scatter for each member, and if `is_last` moves the members past the merge.
static void add_each(struct merger *m, const struct command *commands, bool is_last) {
    const struct merge *merge = m->merge;
    submission_add_span(m->submission, NULL,
                        (struct command_span){commands, commands + merge->count});
    for (uint32_t i = 0; i < merge->count; i++) {
        struct scheduled_stream *stream = merge->members[i].stream;
        struct position to = {position_of(stream).command + is_last};
        move(m, stream, to, commands[i].planned_ns);
        m->submission->overlapped_ns += overlapped(commands[i].planned_ns, merge->count);
    }
}

// The members share its cost by their rows.
static void add_slice(struct merger *m, uint64_t units, double ns) {
    struct merge *merge = m->merge;
    submission_add_span(
        m->submission, NULL,
        (struct command_span){&merge->matmul, &merge->matmul + 1, merge->next_unit, units, ns});
    m->submission->overlapped_ns += ns;
    m->submission->matmuls_ns += ns;
    merge->next_unit += units;
    uint32_t rows = 0;
    for (uint32_t i = 0; i < merge->count; i++)
        rows += merge->members[i].rows;
    for (const struct merge_member *member = merge->members; member < merge->members + merge->count;
         member++)
        move(m, member->stream,
             (struct position){position_of(member->stream).command, merge->next_unit},
             ns * member->rows / rows);
}

// Sets the next step from the first of these streams that has another point. The others finish
// their jobs, as far as they can.
static void go_past_point(struct merger *m, struct scheduled_stream *const *streams,
                          uint32_t count) {
    m->key = NULL;
    submission_begin_stage(m->submission);
    for (uint32_t i = 0; i < count; i++) {
        const struct merge_point *point = sharer_point(streams[i], position_of(streams[i]));
        if (!point)
            add_commands(m, streams[i], streams[i]->base.next->list->count, count);
        else if (!m->key)
            m->key = &point->key;
    }
}

static void end_merge(struct merger *m) {
    struct merge *merge = m->merge;
    struct scheduled_stream *streams[VYRE_MOST_MERGED_ROWS];
    uint32_t count = merge->count;
    add_each(m, merge->scatters, true);
    for (uint32_t i = 0; i < count; i++)
        (streams[i] = merge->members[i].stream)->merge = NULL;
    merge->count = 0;
    m->merge = NULL;
    go_past_point(m, streams, count);
}

// Adds as much of the merge as fits, and at least a slice. Returns whether that was all of it.
static bool add_merge(struct merger *m) {
    struct merge *merge = m->merge;
    uint32_t parts = m->part_count;
    for (uint32_t i = 0; i < merge->count; i++)
        parts += !merge->members[i].stream->part;
    if (parts > MAX_PARTS)
        return false;
    const struct estimate *estimate = m->submission->matmuls[m->submission->matmul_count++] =
        merge->matmul.estimate;
    merge->last_serial = m->submission->queue->issued + 1;
    if (!merge->next_unit)
        add_each(m, merge->gathers, false);
    for (uint32_t slices = 0; merge->next_unit < merge->matmul.base.units; slices++) {
        uint64_t units = estimate_slice(estimate, merge->matmul.base.units - merge->next_unit,
                                        m->slicing.slice_ns, m->slicing.may_grow);
        double ns = estimate_ns(estimate, units);
        if (slices == MAX_PARTS / 2 || (slices && !has_time(m, ns)))
            return false;
        add_slice(m, units, ns);
    }
    end_merge(m);
    return true;
}

// The streams whose next point has the key.
struct arrivals {
    struct scheduled_stream *streams[MAX_PARTS];
    const struct merge_point *points[MAX_PARTS];
    uint32_t count;
};

static void list_arrivals(const struct merger *m, struct arrivals *out) {
    uint32_t parts = m->part_count;
    out->count = 0;
    for (uint32_t i = 0; i < m->lockstep->count; i++) {
        struct scheduled_stream *stream = m->lockstep->streams[i];
        const struct merge_point *point = sharer_point(stream, position_of(stream));
        if (!point || !hash_equal(&point->key, m->key) || (!stream->part && parts == MAX_PARTS))
            continue;
        parts += !stream->part;
        out->streams[out->count] = stream;
        out->points[out->count++] = point;
    }
}

// Takes each stream up to its point, and `beyond` it. Returns whether they all got there.
static bool add_up_to(struct merger *m, const struct arrivals *all, uint32_t beyond) {
    bool arrived = true;
    submission_begin_stage(m->submission);
    for (uint32_t i = 0; i < all->count; i++)
        arrived &= add_commands(m, all->streams[i], all->points[i]->command + beyond, all->count);
    return arrived;
}

// Brings the streams to the next point, and makes its merge. Returns whether there is more to add.
static bool add_point(struct merger *m) {
    struct arrivals all;
    list_arrivals(m, &all);
    for (uint32_t i = 0; i < all.count; i++)
        if ((m->merge = all.streams[i]->merge))
            return true;
    if (!all.count || !add_up_to(m, &all, 0))
        return false;
    const struct command *own = &all.streams[0]->base.next->list->commands[all.points[0]->command];
    if (!has_time(m, estimate_ns(own->estimate, own->base.units)) || !has_room(m))
        return false;
    if ((m->merge = merge_create(all.streams, all.points, all.count, m->slicing.slice_ns)))
        return add_merge(m);
    // They stay in step, and may yet merge at a later point.
    if (!add_up_to(m, &all, 1))
        return false;
    go_past_point(m, all.streams, all.count);
    return true;
}

static enum issue_result issue_in_step(struct scheduled_stream *first,
                                       const struct lockstep *lockstep) {
    struct scheduler *scheduler = first->scheduler;
    struct device_queue *queue = &scheduler->queues[QUEUE_LONG];
    struct scheduled_stream *leader = first->merge ? first : lockstep->leader;
    struct slicing slicing = stream_slicing(leader);
    struct encode_thread *encoder = encoder_find(scheduler, &slicing);
    if (scheduler->encoder_count ? !encoder : !slices_have_room(queue, &slicing))
        return ISSUE_MUST_WAIT;

    struct merger m = {submission_begin(queue, SUBMISSION_MERGED), lockstep, slicing,
                       .merge = leader->merge};
    m.key = m.merge ? NULL : &sharer_point(leader, leader->base.next->at)->key;
    while (has_room(&m) && (m.merge ? add_merge(&m) : m.key && add_point(&m)))
        continue;
    if (!m.part_count)
        return issue_slices(m.blocked, m.blocked_until) ? ISSUE_SENT : ISSUE_MUST_WAIT;

    queue->slice_ns = m.submission->slice_ns = (double)slicing.slice_ns;
    for (const struct merged_part *part = m.parts; part < m.parts + m.part_count; part++) {
        part->stream->part = NULL;
        submission_add_part(m.submission, part->stream, part->to, part->ns);
    }
    submission_end(m.submission);
    scheduler->interleaved++;
    if (encoder)
        encoder_start(encoder, m.submission);
    else
        submission_encode(m.submission, 0);
    return ISSUE_SENT;
}

enum issue_result issue_merged(struct scheduled_stream *first, uint32_t *until) {
    const struct merge_point *point = sharer_point(first, first->base.next->at);
    if (!point && !first->merge)
        return ISSUE_NOTHING;
    struct slicing slicing = stream_slicing(first);
    if (!encoder_find(first->scheduler, &slicing) &&
        !slices_have_room(&first->scheduler->queues[QUEUE_LONG], &slicing))
        return ISSUE_MUST_WAIT;
    struct lockstep lockstep = {0};
    bool is_near = lockstep_choose(first, &lockstep);
    if (first->merge || (is_near && (lockstep.together > 1 || lockstep.leader->merge)))
        return issue_in_step(first, &lockstep);
    if (is_near && (lockstep.leader != first || lockstep.until != WHOLE_JOB))
        return issue_slices(lockstep.leader, lockstep.until) ? ISSUE_SENT : ISSUE_MUST_WAIT;
    if (point && !is_near && first->sharer.has_company)
        *until = point->command;
    return ISSUE_NOTHING;
}
