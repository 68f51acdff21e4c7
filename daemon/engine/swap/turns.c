// Gives streams whose buffers do not fit together turns that are long against their transfers.
//
// A stream that has had to swap keeps its buffers for a turn, unless it falls idle. As in
// anticipatory scheduling, a short pause does not count as idleness.
#include "daemon/engine/swap/swap.h"

#define TURN_FACTOR 4.0 // Between equals, a turn is this many times as long as its transfers.
#define MOST_RATIO 64.0 // A greater weight lengthens it by no more than this.

static uint64_t now_of(const struct working_set *set) {
    return set->swapper->memory->env->now;
}

static double transfer_ns(const struct swapper *swapper, uint64_t bytes) {
    return (double)bytes * swapper->move_ns / swapper->moved_bytes;
}

static bool is_waiting(const struct working_set *set) {
    return set->claim && set->claim->state == CLAIM_WAITING;
}

static void review_by(struct swapper *swapper, uint64_t at) {
    swapper->review_at = VYRE_MIN(swapper->review_at, at);
}

static uint64_t idle_at(const struct working_set *set) {
    uint64_t least = set->swapper->memory->env->settings.patience_ns;
    return set->has_jobs ? NEVER : set->idle_since + VYRE_MAX(set->patience_ns, least);
}

bool working_set_is_active(const struct working_set *set) {
    return now_of(set) < idle_at(set);
}

void working_set_note_jobs(struct working_set *set, bool has_jobs, uint64_t now) {
    set->has_jobs = has_jobs;
    if (!has_jobs) {
        set->idle_since = now;
        if (set->swapper->waiting.first)
            review_by(set->swapper, idle_at(set));
    } else if (set->eviction_ns) {
        // If it is back long before the switch could end, it would have paid to wait for it.
        uint64_t pause = now - set->idle_since;
        set->patience_ns = 2 * pause < set->eviction_ns ? 2 * pause : 0;
        set->eviction_ns = 0;
    }
}

// An account's weight is divided among its streams that take turns.
static double weight_of(const struct working_set *set, const struct working_set *holder) {
    const struct account *account = set->account;
    uint32_t streams =
        account->waiting_claims + (holder->account == account && !is_waiting(holder));
    return account->limits.weight * priority_factor(working_set_priority(set)) / streams;
}

// When a turn ends, if no more than `most` bytes of its transfers count. Those who wait would have
// turns by their own transfers, so the largest sets the length for all.
static uint64_t turn_end(const struct working_set *holder, uint64_t most) {
    const struct swapper *swapper = holder->swapper;
    uint64_t bytes = holder->moved;
    double ratio = 1, weight = weight_of(holder, holder);
    EACH (other, &swapper->waiting, struct working_set, link) {
        bytes = VYRE_MAX(bytes, other->moved);
        ratio = VYRE_MAX(ratio, weight / weight_of(other, holder));
    }
    double switch_ns = transfer_ns(swapper, VYRE_MIN(bytes, most)) +
                       (double)swapper->memory->env->settings.patience_ns;
    uint64_t loading = holder->loading_since ? now_of(holder) - holder->loading_since : 0;
    return holder->turn_start + loading +
           (uint64_t)(TURN_FACTOR * VYRE_MIN(ratio, MOST_RATIO) * switch_ns);
}

static bool has_turn(struct working_set *set) {
    return set->has_turn = set->has_turn && now_of(set) < turn_end(set, UINT64_MAX);
}

bool turn_protects(struct working_set *holder, struct working_set *claimant) {
    if (holder == claimant || !working_set_is_active(holder) || !has_turn(holder))
        return false;
    // Otherwise two with turns could wait for each other, while the device idles.
    if (is_waiting(holder) && has_turn(claimant))
        return false;
    // A claimant with little data cannot cost much, and so need not wait for long.
    uint64_t bytes = claimant->account->usage.device_bytes + claimant->missing;
    uint64_t end = VYRE_MIN(turn_end(holder, 2 * bytes), idle_at(holder));
    if (now_of(holder) >= end)
        return false;
    review_by(holder->swapper, end);
    return true;
}

bool turn_is_anothers(struct working_set *set) {
    if (has_turn(set))
        return false;
    EACH (lru, &set->swapper->memory->lrus, struct lru, link) {
        struct working_set *holder = user_of(OWNER(lru->buffers.first, struct buffer, link));
        if (holder && turn_protects(holder, set))
            return true;
    }
    return false;
}

void turn_note_eviction(struct working_set *victim, uint64_t bytes) {
    bool is_active = working_set_is_active(victim);
    if (!is_active)
        victim->eviction_ns = (uint64_t)transfer_ns(victim->swapper, bytes);
    if (!is_active || is_waiting(victim))
        victim->has_turn = false;
}

void turn_begin_loading(struct working_set *set, uint64_t bytes, bool may_begin_turn) {
    if (!has_turn(set) && !may_begin_turn)
        return;
    if (!set->has_turn) {
        // Whoever passes an older claim must not keep that waiting for a whole turn more.
        const struct working_set *oldest =
            OWNER(set->swapper->waiting.first, struct working_set, link);
        set->turn_start = oldest == set ? now_of(set) : oldest->claimed_at;
        set->has_turn = true;
        set->moved = 0;
    }
    // A stream that can never have all its buffers on the device would load for ever.
    if (set->moved < 2 * memory_room(set->swapper->memory)) {
        set->moved += bytes;
        set->loading_since = now_of(set);
    }
}

void turn_end_loading(struct working_set *set) {
    set->turn_start += set->loading_since ? now_of(set) - set->loading_since : 0;
    set->loading_since = 0;
}
