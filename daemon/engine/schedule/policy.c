// Weighted fair queueing on two levels: whoever has used least for their weight goes next.
//
// A share that uses less than its part of the device falls behind in virtual time, and so goes
// first until it has caught up. That one rule serves a light client's job of any length.
#include "daemon/engine/schedule/policy.h"

#include "ir/base/math.h"

#include <math.h>

#define TIMEOUTS_TO_SUSPEND 3
#define TIMEOUT_MEMORY (60 * SECOND)
#define MAX_SUSPENSION (5 * SECOND)
#define LONGEST_WAIT (2 * SECOND)

static struct share *share_at(struct link *link) {
    return OWNER(link, struct share, link);
}

static int rank(enum priority priority) {
    return priority - PRIORITY_LOW;
}

static int stream_rank(const struct share *stream) {
    return rank(VYRE_MIN(stream->priority, stream->parent->priority));
}

static double factor(int of_rank) {
    return priority_factor(of_rank + PRIORITY_LOW);
}

// An account competes at the priority of its most urgent stream with work, `stream` included.
static double account_weight(const struct share *stream) {
    const struct share *account = stream->parent;
    int top = PRIORITY_COUNT - 1;
    while (top > rank(stream->priority) && !account->members_at[top])
        top--;
    return account->weight * factor(VYRE_MIN(top, rank(account->priority)));
}

static double stream_weight(const struct share *stream) {
    return factor(stream_rank(stream));
}

// Searches from the back, where a share that has just been served belongs.
static void sort_in(struct share *share) {
    struct list *members = &share->parent->members;
    list_remove(members, &share->link);
    struct link *previous = members->last;
    while (previous && share_at(previous)->vtime > share->vtime)
        previous = previous->previous;
    list_insert(members, previous, &share->link);
}

// A share earns credit while others run, but keeps only what they use in a short time. However
// great its weight, its credit holds them up for at most PRIORITY_FACTOR times as long.
static void enter(const struct policy *policy, struct share *share, double weight, uint64_t now) {
    const struct share *parent = share->parent;
    double credit = (double)policy->settings->credit_ns /
                    VYRE_MAX(parent->min_weight, weight / PRIORITY_FACTOR);
    share->is_light |= share->vtime < parent->min_vtime - credit;
    share->vtime = VYRE_MAX(share->vtime, parent->min_vtime - credit);
    share->since = now;
    sort_in(share);
}

static void leave(struct share *share) {
    list_remove(&share->parent->members, &share->link);
}

static void advance(struct share *parent, const struct share *least, double weight) {
    if (least->vtime <= parent->min_vtime)
        return;
    parent->min_vtime = least->vtime;
    parent->min_weight = weight;
}

static void note_contender(struct contender last_two[2], const struct share *stream,
                           uint64_t until) {
    if (last_two[0].stream != stream)
        last_two[1] = last_two[0];
    last_two[0] = (struct contender){stream, until};
}

static bool has_other_contender(const struct contender last_two[2], const struct share *stream,
                                uint64_t now) {
    return now < last_two[last_two[0].stream == stream].until;
}

static void forget_contender(struct contender last_two[2], const struct share *stream) {
    if (last_two[0].stream == stream)
        last_two[0] = last_two[1];
    else if (last_two[1].stream != stream)
        return;
    last_two[1] = (struct contender){0};
}

void policy_add_account(struct policy *policy, struct share *account) {
    *account =
        (struct share){.parent = &policy->root, .weight = 1, .vtime = policy->root.min_vtime};
}

void policy_add_stream(struct share *stream, struct share *account) {
    *stream = (struct share){.parent = account,
                             .priority = PRIORITY_HIGH,
                             .vtime = account->min_vtime,
                             .queue = QUEUE_NONE};
}

void policy_remove_stream(struct policy *policy, struct share *stream) {
    policy_set_demand(policy, stream, QUEUE_NONE, 0);
    // Newcomers start at min_vtime, so a series of short-lived ones would hold that back for ever.
    struct share *account = stream->parent;
    uint32_t others = 0;
    for (int r = 0; r < PRIORITY_COUNT; r++)
        others += account->members_at[r];
    if (others && stream->vtime > account->min_vtime)
        account->min_vtime += VYRE_MIN((stream->vtime - account->min_vtime) / others,
                                       (double)policy->settings->slack_ns);
    forget_contender(policy->with_long_work, stream);
    forget_contender(policy->with_light_jobs, stream);
    for (int r = 0; r < PRIORITY_COUNT; r++)
        forget_contender(policy->with_short_jobs[r], stream);
}

void policy_set_demand(struct policy *policy, struct share *stream, enum queue_id queue,
                       uint64_t now) {
    struct share *account = stream->parent;
    bool had_work = stream->queue != QUEUE_NONE;
    stream->queue = queue;
    if (queue == QUEUE_LONG || queue == QUEUE_RUNNING)
        note_contender(policy->with_long_work, stream, now + policy->settings->contention_ns);
    if (queue != QUEUE_NONE && !had_work) {
        if (!account->members.first)
            enter(policy, account, account_weight(stream), now);
        enter(policy, stream, stream_weight(stream), now);
        account->members_at[rank(stream->priority)]++;
    } else if (queue == QUEUE_NONE && had_work) {
        account->members_at[rank(stream->priority)]--;
        leave(stream);
        if (!account->members.first)
            leave(account);
    }
}

static struct share *pick_stream(struct share *account, enum queue_id queue, double slack,
                                 uint64_t now) {
    const struct share *least = share_at(account->members.first);
    advance(account, least, stream_weight(least));
    // A stream that is far ahead waits until every other has caught up, which among many could take
    // minutes. So after a while its virtual time is reset. Its account's is not.
    struct share *last = share_at(account->members.last);
    if (now > last->since + LONGEST_WAIT && last->vtime > account->min_vtime) {
        last->vtime = account->min_vtime;
        sort_in(last);
    }
    EACH (stream, &account->members, struct share, link) {
        if (stream->queue == queue &&
            (stream->vtime - account->min_vtime) * stream_weight(stream) <= slack)
            return stream;
    }
    return NULL;
}

static struct share *pick(struct policy *policy, enum queue_id queue, double slack, uint64_t now) {
    bool is_least = true;
    EACH (account, &policy->root.members, struct share, link) {
        if (now < account->suspended_until)
            continue;
        if (is_least)
            advance(&policy->root, account, account_weight(share_at(account->members.first)));
        is_least = false;
        struct share *stream = pick_stream(account, queue, slack, now);
        if (stream && (account->vtime - policy->root.min_vtime) * account_weight(stream) <= slack) {
            stream->since = now;
            return stream;
        }
    }
    return NULL;
}

struct share *policy_pick(struct policy *policy, enum queue_id queue, bool strict, uint64_t now) {
    return pick(policy, queue, strict ? (double)policy->settings->slack_ns : INFINITY, now);
}

struct share *policy_pick_to_interleave(struct policy *policy, uint64_t now) {
    return pick(policy, QUEUE_LONG, (double)policy->settings->lead_ns, now);
}

double policy_lead(const struct share *stream, uint64_t now) {
    const struct share *account = stream->parent;
    if (now < account->suspended_until)
        return INFINITY;
    // No pick may have looked at this account lately.
    double least = VYRE_MAX(account->min_vtime, share_at(account->members.first)->vtime);
    return VYRE_MAX((stream->vtime - least) * stream_weight(stream),
                    (account->vtime - account->parent->min_vtime) * account_weight(stream));
}

bool policy_is_contested(const struct policy *policy, const struct share *stream, uint64_t now) {
    return has_other_contender(policy->with_long_work, stream, now);
}

static void charge(struct share *share, double vtime) {
    share->vtime += vtime;
    share->is_light &= share->vtime < share->parent->min_vtime;
    if (list_has(&share->parent->members, &share->link))
        sort_in(share);
}

void policy_charge(struct policy *policy, struct share *stream, double ns) {
    bool was_light = policy_is_light(stream);
    charge(stream, ns / stream_weight(stream));
    charge(stream->parent, ns / account_weight(stream));
    if (was_light && !policy_is_light(stream))
        forget_contender(policy->with_light_jobs, stream);
}

void policy_take_credit(struct share *stream, double ns) {
    double credit = stream->parent->min_vtime - stream->vtime;
    if (credit > 0)
        charge(stream, VYRE_MIN(ns / stream_weight(stream), credit));
}

void policy_note_light_job(struct policy *policy, const struct share *stream, uint64_t now) {
    note_contender(policy->with_light_jobs, stream, now + policy->settings->light_memory_ns);
}

bool policy_expects_light_job(const struct policy *policy, const struct share *stream,
                              uint64_t now) {
    return !policy_is_light(stream) && has_other_contender(policy->with_light_jobs, stream, now);
}

void policy_note_short_job(struct policy *policy, const struct share *stream, uint64_t now) {
    note_contender(policy->with_short_jobs[stream_rank(stream)], stream,
                   now + policy->settings->contention_ns);
}

// Only short jobs gain from a barrier within a submission, since they have a queue of their own.
uint64_t policy_slice(const struct policy *policy, const struct share *stream, uint64_t now) {
    const struct settings *settings = policy->settings;
    for (int r = PRIORITY_COUNT - 1; r >= 0; r--)
        if (has_other_contender(policy->with_short_jobs[r], stream, now))
            return r > stream_rank(stream) ? settings->urgent_slice_ns : settings->shared_slice_ns;
    return settings->slice_ns;
}

void policy_note_timeout(struct share *account, uint64_t time_limit, uint64_t now) {
    account->timeouts = now - account->last_timeout > TIMEOUT_MEMORY ? 1 : account->timeouts + 1;
    account->last_timeout = now;
    if (account->timeouts >= TIMEOUTS_TO_SUSPEND)
        account->suspended_until =
            now +
            VYRE_MIN(VYRE_MIN(time_limit, MAX_SUSPENSION) * account->timeouts, MAX_SUSPENSION);
}

uint64_t policy_next_resumption(const struct policy *policy, uint64_t now) {
    uint64_t soonest = NEVER;
    EACH (account, &policy->root.members, struct share, link) {
        if (now < account->suspended_until)
            soonest = VYRE_MIN(soonest, account->suspended_until);
    }
    return soonest;
}
