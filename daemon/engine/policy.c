// Weighted fair queueing on two levels: whoever has used least for their weight goes next.
#include "daemon/engine/policy.h"

#include "ir/base/math.h"

#include <math.h>

// A step in priority is this factor in weight, so the lowest is slowed but never starved.
#define PRIORITY_FACTOR 8.0
#define STRIKES_TO_SUSPEND 3
#define STRIKES_LAPSE (60 * SECOND)
#define MAX_SUSPENSION (5 * SECOND)
#define LONGEST_PENANCE (2 * SECOND)

static struct share *share_at(struct link *link) {
    return OWNER(link, struct share, link);
}

static int rank(vyre_urgency priority) {
    return priority - VYRE_URGENCY_LOW;
}

static int stream_rank(const struct share *stream) {
    return rank(VYRE_MIN(stream->priority, stream->parent->priority));
}

static double factor(int of_rank) {
    int normal = rank(VYRE_URGENCY_NORMAL);
    return of_rank < normal ? 1 / PRIORITY_FACTOR : of_rank > normal ? PRIORITY_FACTOR : 1;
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
static void place(struct share *share) {
    struct list *members = &share->parent->members;
    list_remove(members, &share->link);
    struct link *previous = members->last;
    while (previous && share_at(previous)->time > share->time)
        previous = previous->previous;
    list_insert(members, previous, &share->link);
}

// A share keeps what it is owed over a pause between jobs, but earns nothing by being idle.
static void enter(const struct policy *policy, struct share *share, double weight, uint64_t now) {
    uint64_t credit =
        now - share->left_at < policy->tuning->credit_ns ? policy->tuning->credit_ns : 0;
    share->time = VYRE_MAX(share->time, share->parent->floor - (double)credit / weight);
    share->since = now;
    place(share);
}

static void leave(struct share *share, uint64_t now) {
    list_remove(&share->parent->members, &share->link);
    share->left_at = now;
}

static void sight(struct sighting last_two[2], const struct share *stream, uint64_t until) {
    if (last_two[0].stream != stream)
        last_two[1] = last_two[0];
    last_two[0] = (struct sighting){stream, until};
}

static bool sighted_other(const struct sighting last_two[2], const struct share *stream,
                          uint64_t now) {
    return now < last_two[last_two[0].stream == stream].until;
}

static void unsight(struct sighting last_two[2], const struct share *stream) {
    if (last_two[0].stream == stream)
        last_two[0] = last_two[1];
    else if (last_two[1].stream != stream)
        return;
    last_two[1] = (struct sighting){0};
}

void policy_add_stream(struct share *stream, struct share *account) {
    *stream = (struct share){.parent = account, .priority = VYRE_URGENCY_HIGH, .lane = LANE_NONE};
}

void policy_remove_stream(struct policy *policy, struct share *stream) {
    policy_want(policy, stream, LANE_NONE, 0);
    // Newcomers start at the floor, so a train of short-lived ones would hold it there for ever.
    struct share *account = stream->parent;
    uint32_t others = 0;
    for (int r = 0; r < PRIORITY_COUNT; r++)
        others += account->members_at[r];
    if (others && stream->time > account->floor)
        account->floor +=
            VYRE_MIN((stream->time - account->floor) / others, (double)policy->tuning->slack_ns);
    unsight(policy->rivals, stream);
    for (int r = 0; r < PRIORITY_COUNT; r++)
        unsight(policy->company[r], stream);
}

void policy_want(struct policy *policy, struct share *stream, enum lane_id lane, uint64_t now) {
    struct share *account = stream->parent;
    bool had_work = stream->lane != LANE_NONE;
    stream->lane = lane;
    if (lane == LANE_LONG || lane == LANE_RUNNING)
        sight(policy->rivals, stream, now + policy->tuning->company_ns);
    if (lane != LANE_NONE && !had_work) {
        if (!account->members.first)
            enter(policy, account, account_weight(stream), now);
        enter(policy, stream, stream_weight(stream), now);
        account->members_at[rank(stream->priority)]++;
    } else if (lane == LANE_NONE && had_work) {
        account->members_at[rank(stream->priority)]--;
        leave(stream, now);
        if (!account->members.first)
            leave(account, now);
    }
}

static struct share *pick_stream(struct share *account, enum lane_id lane, double slack,
                                 uint64_t now) {
    double least = share_at(account->members.first)->time;
    account->floor = VYRE_MAX(account->floor, least);
    // A debt is paid to each of the other streams in turn, so among many, one stall of the device
    // would cost minutes. The account's own debt stands.
    struct share *debtor = share_at(account->members.last);
    if (now > debtor->since + LONGEST_PENANCE) {
        debtor->time = least;
        place(debtor);
    }
    EACH (stream, &account->members, struct share, link) {
        if (stream->lane == lane && (stream->time - least) * stream_weight(stream) <= slack)
            return stream;
    }
    return NULL;
}

static struct share *pick(struct policy *policy, enum lane_id lane, double slack, uint64_t now) {
    const struct share *least = NULL;
    EACH (account, &policy->root.members, struct share, link) {
        if (now < account->suspended_until)
            continue;
        least = least ? least : account;
        policy->root.floor = VYRE_MAX(policy->root.floor, least->time);
        struct share *stream = pick_stream(account, lane, slack, now);
        if (stream && (account->time - least->time) * account_weight(stream) <= slack) {
            stream->since = now;
            return stream;
        }
    }
    return NULL;
}

struct share *policy_pick(struct policy *policy, enum lane_id lane, bool strict, uint64_t now) {
    return pick(policy, lane, strict ? (double)policy->tuning->slack_ns : INFINITY, now);
}

struct share *policy_pick_rider(struct policy *policy, uint64_t now) {
    const struct tuning *tuning = policy->tuning;
    return pick(policy, LANE_LONG, (double)(tuning->slack_ns + tuning->credit_ns), now);
}

bool policy_is_contested(const struct policy *policy, const struct share *stream, uint64_t now) {
    return sighted_other(policy->rivals, stream, now);
}

static void charge(struct share *share, double time) {
    share->time += time;
    if (list_has(&share->parent->members, &share->link))
        place(share);
}

void policy_charge(struct share *stream, double ns) {
    charge(stream, ns / stream_weight(stream));
    charge(stream->parent, ns / account_weight(stream));
}

void policy_note_short_job(struct policy *policy, const struct share *stream, uint64_t now) {
    sight(policy->company[stream_rank(stream)], stream, now + policy->tuning->company_ns);
}

// Only short jobs gain from short slices: two long ones take turns by whole submissions.
uint64_t policy_slice(const struct policy *policy, const struct share *stream, uint64_t now) {
    const struct tuning *tuning = policy->tuning;
    for (int r = PRIORITY_COUNT - 1; r >= 0; r--)
        if (sighted_other(policy->company[r], stream, now))
            return r > stream_rank(stream) ? tuning->urgent_slice_ns : tuning->shared_slice_ns;
    return tuning->slice_ns;
}

void policy_strike(struct share *account, uint64_t time_limit, uint64_t now) {
    account->strikes = now - account->last_strike > STRIKES_LAPSE ? 1 : account->strikes + 1;
    account->last_strike = now;
    if (account->strikes >= STRIKES_TO_SUSPEND)
        account->suspended_until =
            now + VYRE_MIN(VYRE_MIN(time_limit, MAX_SUSPENSION) * account->strikes, MAX_SUSPENSION);
}

uint64_t policy_next_resumption(const struct policy *policy, uint64_t now) {
    uint64_t soonest = NEVER;
    EACH (account, &policy->root.members, struct share, link) {
        if (now < account->suspended_until)
            soonest = VYRE_MIN(soonest, account->suspended_until);
    }
    return soonest;
}
