// Finds places in the sorted order of a row by radix selection.
//
// A round sorts the candidates' ranks into bins, and keeps the bin in which the running total
// passes the goal. Totals are integers, so the order in which threads add to them does not matter.
#include "ops/ranking.h"

#include "ops/arrays.h"

enum {
    FEWEST_THREADS = 32,
    MOST_THREADS = 512,
    QUAD = 4,         // Neighbours that a thread loads at once, and the bins that it has.
    BATCH = 2 * QUAD, // Elements that a thread takes in one iteration.
};

#define INFINITY_BITS 0x7f800000
#define SIGN_BIT UINT32_C(0x80000000)

vyre_value vyre_sort_keys(vyre_builder *b, vyre_value x) {
    vyre_type type = vyre_type_of(b, x);
    if (!vyre_type_is_float(type))
        return x;
    vyre_value bits = vyre_bitcast(b, VYRE_I32, vyre_widen(b, vyre_cast(b, type, x)));
    vyre_value size = vyre_and(b, bits, vyre_int(b, INT32_MAX));
    vyre_value key = vyre_where(b, vyre_lt(b, bits, vyre_int(b, 0)), vyre_neg(b, size), size);
    return vyre_where(b, vyre_gt(b, size, vyre_int(b, INFINITY_BITS)), vyre_int(b, INT32_MAX), key);
}

static vyre_value join(vyre_builder *b, vyre_value upper, vyre_value lower) {
    return vyre_or(b, vyre_shl(b, vyre_cast(b, VYRE_U64, upper), vyre_int(b, 32)),
                   vyre_cast(b, VYRE_U64, lower));
}

static vyre_value upper_half(vyre_builder *b, vyre_value x) {
    return vyre_cast(b, VYRE_U32, vyre_shr(b, x, vyre_int(b, 32)));
}

vyre_value vyre_rank_of(vyre_builder *b, vyre_value x, vyre_value column, bool largest) {
    vyre_value key = vyre_sort_keys(b, x);
    uint32_t flips = vyre_type_is_signed(vyre_type_of(b, key)) ? SIGN_BIT : 0;
    key = vyre_xor(b, vyre_cast(b, VYRE_U32, key), vyre_uint(b, largest ? ~flips : flips));
    return join(b, key, column);
}

vyre_value vyre_float_of_rank(vyre_builder *b, vyre_value rank) {
    vyre_value key = vyre_xor(b, upper_half(b, rank), vyre_uint(b, ~SIGN_BIT));
    vyre_value sign = vyre_uint(b, SIGN_BIT);
    return vyre_bitcast(b, VYRE_F32,
                        vyre_where(b, vyre_ge(b, key, sign), vyre_sub(b, sign, key), key));
}

// --- Reading a row

static vyre_value no_rank(vyre_builder *b) {
    return vyre_const(b, VYRE_U64, UINT64_MAX);
}

struct batch {
    int count;
    vyre_value ranks[BATCH];
};

// Opens a loop over the thread's share of the row.
static struct batch each_batch(const struct vyre_ranking *r) {
    vyre_builder *b = r->b;
    vyre_value first = vyre_for(b, vyre_times(b, vyre_local_id(b, 0), QUAD), r->length,
                                vyre_int(b, (int64_t)BATCH * r->threads));
    struct batch batch = {BATCH};
    for (int i = 0; i < BATCH; i++) {
        int ahead = i / QUAD * QUAD * r->threads + i % QUAD;
        vyre_value column = vyre_plus(b, first, ahead);
        vyre_value x = vyre_load(b, r->x, vyre_add(b, r->start, column));
        batch.ranks[i] = vyre_where(b, vyre_lt(b, column, r->length),
                                    vyre_rank_of(b, x, column, r->largest), no_rank(b));
    }
    return batch;
}

static struct batch own_batch(vyre_builder *b, const struct vyre_candidates *candidates) {
    return (struct batch){1, {vyre_get(b, candidates->own)}};
}

int vyre_ranking_threads(int64_t length) {
    int64_t threads = (int64_t)vyre_power_of_2_up((uint64_t)length) / BATCH;
    return (int)VYRE_MIN(VYRE_MAX(threads, FEWEST_THREADS), MOST_THREADS);
}

struct vyre_ranking vyre_kernel_ranking(struct vyre_op_kernel *k, vyre_value x, bool largest) {
    vyre_builder *b = k->body;
    int64_t length = vyre_length(k->outer, x, 1);
    struct vyre_ranking r = {.b = b, .largest = largest, .threads = vyre_ranking_threads(length)};
    r.x = vyre_kernel_buffer(k, "x", VYRE_IN, x);
    r.length = vyre_kernel_length(k, "length", length);
    r.start =
        vyre_mul(b, vyre_kernel_tiles(k, r.threads, vyre_length(k->outer, x, 0), 1), r.length);
    r.bins = vyre_shared(b, VYRE_U32, (int64_t)QUAD * r.threads);
    r.scratch = vyre_shared(b, VYRE_U32, 2L * r.threads);
    r.list = vyre_shared(b, VYRE_U64, r.threads);
    r.length_of_list = vyre_shared(b, VYRE_U32, 1);

    vyre_value lowest = vyre_var(b, no_rank(b));
    struct batch batch = each_batch(&r);
    for (int i = 0; i < batch.count; i++)
        vyre_set(b, lowest, vyre_minimum(b, vyre_get(b, lowest), batch.ranks[i]));
    vyre_end(b);
    r.own_first = vyre_get(b, lowest);
    r.first = vyre_group_reduce(b, VYRE_OP_MINIMUM, r.own_first);
    return r;
}

// --- Candidates

static struct vyre_candidates make_candidates(vyre_builder *b, vyre_value low, vyre_value high,
                                              vyre_value listed, vyre_value own) {
    struct vyre_candidates candidates = {.low = vyre_var(b, low)};
    candidates.high = vyre_var(b, high);
    candidates.listed = vyre_var(b, listed);
    candidates.own = vyre_var(b, own);
    return candidates;
}

static vyre_value holds(vyre_builder *b, const struct vyre_candidates *candidates,
                        vyre_value rank) {
    vyre_value low = vyre_get(b, candidates->low);
    return vyre_le(b, vyre_sub(b, rank, low), vyre_sub(b, vyre_get(b, candidates->high), low));
}

static vyre_value measure_of(vyre_builder *b, const struct vyre_measure *measure, vyre_value rank) {
    return measure ? measure->of(b, measure, rank) : vyre_number(b, VYRE_U32, 1);
}

// Lists the candidates if they fit. A thread gives up once it sees that they do not.
static void try_listing(const struct vyre_ranking *r, const struct vyre_candidates *candidates) {
    vyre_builder *b = r->b;
    vyre_value thread = vyre_local_id(b, 0), zero = vyre_number(b, VYRE_U32, 0);
    vyre_value seen = vyre_var(b, zero), most = vyre_int(b, r->threads), held[BATCH], count = zero;
    struct batch batch = each_batch(r);
    for (int i = 0; i < batch.count; i++) {
        held[i] = holds(b, candidates, batch.ranks[i]);
        count = vyre_add(b, count, vyre_cast(b, VYRE_U32, held[i]));
    }
    vyre_if(b, vyre_gt(b, count, zero));
    vyre_value next = vyre_atomic(b, VYRE_OP_ADD, r->length_of_list, zero, count);
    for (int i = 0; i < batch.count; i++) {
        vyre_store(b, r->list, vyre_only_if(b, held[i], next), batch.ranks[i]);
        next = vyre_add(b, next, vyre_cast(b, VYRE_U32, held[i]));
    }
    vyre_set(b, seen, next);
    vyre_break_unless(b, vyre_le(b, next, most));
    vyre_end(b);
    vyre_end(b);
    vyre_barrier(b);

    count = vyre_group_reduce(b, VYRE_OP_MAXIMUM, vyre_get(b, seen));
    vyre_set(b, candidates->listed, vyre_le(b, count, most));
    vyre_set(b, candidates->own,
             vyre_where(b, vyre_lt(b, thread, count), vyre_load(b, r->list, thread), no_rank(b)));
    vyre_store(b, r->length_of_list, thread, zero); // In range only for the first thread.
    vyre_barrier(b);
}

static void add_measures(vyre_builder *b, const struct vyre_candidates *candidates,
                         const struct vyre_measure *measure, struct batch batch, vyre_value total) {
    for (int i = 0; i < batch.count; i++) {
        vyre_value rank = batch.ranks[i];
        vyre_value term = vyre_or_zero(b, holds(b, candidates, rank), measure_of(b, measure, rank));
        vyre_set(b, total, vyre_add(b, vyre_get(b, total), vyre_cast(b, VYRE_U64, term)));
    }
}

vyre_value vyre_total_measure(const struct vyre_ranking *r,
                              const struct vyre_candidates *candidates,
                              const struct vyre_measure *measure) {
    vyre_builder *b = r->b;
    vyre_value total = vyre_var(b, vyre_number(b, VYRE_U64, 0));
    vyre_if(b, vyre_get(b, candidates->listed));
    add_measures(b, candidates, measure, own_batch(b, candidates), total);
    vyre_else(b);
    add_measures(b, candidates, measure, each_batch(r), total);
    vyre_end(b);
    vyre_end(b);
    return vyre_group_reduce(b, VYRE_OP_ADD, vyre_get(b, total));
}

// --- Selection

struct radix_select {
    const struct vyre_ranking *r;
    const struct vyre_measure *measure;
    struct vyre_candidates candidates; // The element that is sought is among these.
    vyre_value goal; // A variable: the goal, less the elements before the candidates.
};

// The ranks in one bin differ in this many of their lowest bits.
static vyre_value bin_bits(const struct radix_select *s) {
    vyre_builder *b = s->r->b;
    vyre_value span = vyre_sub(b, vyre_get(b, s->candidates.high), vyre_get(b, s->candidates.low));
    vyre_value most = vyre_int(b, 64 - (int)vyre_log2_up((uint64_t)QUAD * s->r->threads));
    return vyre_sub(b, most, vyre_minimum(b, vyre_clz(b, span), most));
}

static void fill_bins(const struct radix_select *s, struct batch batch) {
    vyre_builder *b = s->r->b;
    vyre_value bits = bin_bits(s);
    for (int i = 0; i < batch.count; i++) {
        vyre_value rank = batch.ranks[i];
        vyre_if(b, holds(b, &s->candidates, rank));
        vyre_value bin = vyre_shr(b, vyre_sub(b, rank, vyre_get(b, s->candidates.low)), bits);
        vyre_atomic(b, VYRE_OP_ADD, s->r->bins, vyre_cast(b, VYRE_U32, bin),
                    measure_of(b, s->measure, rank));
        vyre_end(b);
    }
}

// Narrows the candidates to the last bin that is not empty and starts within the goal. It leaves
// every bin empty for the next round.
static void keep_bin(const struct radix_select *s) {
    const struct vyre_ranking *r = s->r;
    vyre_builder *b = r->b;
    vyre_barrier(b);
    vyre_value zero = vyre_number(b, VYRE_U32, 0), first = vyre_times(b, vyre_local_id(b, 0), QUAD);
    vyre_value totals[QUAD], sum = zero, goal = vyre_get(b, s->goal);
    for (int i = 0; i < QUAD; i++) {
        totals[i] = vyre_load(b, r->bins, vyre_plus(b, first, i));
        sum = vyre_add(b, sum, totals[i]);
    }
    for (int i = 0; i < QUAD; i++)
        vyre_store(b, r->bins, vyre_plus(b, first, i), zero);

    vyre_value before = vyre_sum_before(b, r->scratch, r->threads, sum),
               found = join(b, zero, zero);
    for (int i = 0; i < QUAD; i++) {
        vyre_value fits = vyre_and(b, vyre_gt(b, totals[i], zero), vyre_le(b, before, goal));
        found = vyre_where(b, fits, join(b, vyre_plus(b, first, i), before), found);
        before = vyre_add(b, before, totals[i]);
    }
    found = vyre_group_reduce(b, VYRE_OP_MAXIMUM, found);
    vyre_set(b, s->goal, vyre_sub(b, goal, vyre_cast(b, VYRE_U32, found)));

    vyre_value size = vyre_shl(b, vyre_number(b, VYRE_U64, 1), bin_bits(s));
    vyre_value low =
        vyre_fma(b, vyre_shr(b, found, vyre_int(b, 32)), size, vyre_get(b, s->candidates.low));
    vyre_value span = vyre_minimum(b, vyre_sub(b, vyre_get(b, s->candidates.high), low),
                                   vyre_sub(b, size, vyre_int(b, 1)));
    vyre_set(b, s->candidates.low, low);
    vyre_set(b, s->candidates.high, vyre_add(b, low, span));
}

void vyre_list_candidates(const struct vyre_ranking *r, const struct vyre_candidates *candidates) {
    vyre_if(r->b, vyre_not(r->b, vyre_get(r->b, candidates->listed)));
    try_listing(r, candidates);
    vyre_end(r->b);
}

// Narrows the bounds of listed candidates to the ranks that they really have, which saves most
// rounds.
static void tighten(vyre_builder *b, const struct vyre_candidates *candidates) {
    vyre_value own = vyre_get(b, candidates->own), held = holds(b, candidates, own);
    vyre_set(b, candidates->low,
             vyre_group_reduce(b, VYRE_OP_MINIMUM, vyre_where(b, held, own, no_rank(b))));
    vyre_set(b, candidates->high,
             vyre_group_reduce(b, VYRE_OP_MAXIMUM, vyre_or_zero(b, held, own)));
}

vyre_value vyre_cut_candidates(const struct vyre_ranking *r,
                               const struct vyre_candidates *candidates,
                               const struct vyre_measure *measure, vyre_value goal) {
    vyre_builder *b = r->b;
    vyre_value low = vyre_get(b, candidates->low), high = vyre_get(b, candidates->high);
    vyre_value listed = vyre_get(b, candidates->listed), own = vyre_get(b, candidates->own);
    struct radix_select s = {r, measure, make_candidates(b, low, high, listed, own)};
    s.goal = vyre_var(b, goal);

    vyre_loop(b);
    vyre_if(b, vyre_get(b, s.candidates.listed));
    tighten(b, &s.candidates);
    vyre_break_unless(b, vyre_lt(b, vyre_get(b, s.candidates.low), vyre_get(b, s.candidates.high)));
    fill_bins(&s, own_batch(b, &s.candidates));
    vyre_else(b);
    fill_bins(&s, each_batch(r));
    vyre_end(b);
    vyre_end(b);
    keep_bin(&s);
    vyre_list_candidates(r, &s.candidates);
    vyre_end(b);

    vyre_set(b, candidates->high, vyre_maximum(b, vyre_get(b, s.candidates.high), low));
    return vyre_sub(b, goal, vyre_get(b, s.goal));
}

// Each thread knows the first element of its own share, and the k-th of those is seldom far past
// the row's k-th. So the first iteration selects among just those. That leaves so little of the row
// for the second that it can nearly always be listed.
struct vyre_candidates vyre_first_elements(const struct vyre_ranking *r, vyre_value k,
                                           vyre_value high) {
    vyre_builder *b = r->b;
    vyre_value zero = vyre_int(b, 0), one = vyre_int(b, 1), last = vyre_sub(b, k, one);
    high = vyre_maximum(b, high, r->first);
    struct vyre_candidates candidates =
        make_candidates(b, r->first, high, vyre_const(b, VYRE_BOOL, 1), r->own_first);
    vyre_value firsts = vyre_cast(b, VYRE_U32, holds(b, &candidates, r->own_first));
    firsts = vyre_group_reduce(b, VYRE_OP_ADD, firsts);

    vyre_value is_first = vyre_eq(b, vyre_for(b, zero, vyre_int(b, 2), one), zero);
    vyre_if(b, vyre_lt(b, last, vyre_where(b, is_first, firsts, r->length)));
    vyre_cut_candidates(r, &candidates, NULL, last);
    vyre_end(b);
    vyre_if(b, is_first);
    vyre_set(b, candidates.listed, vyre_const(b, VYRE_BOOL, 0));
    vyre_else(b);
    vyre_break_unless(b, vyre_lt(b, last, vyre_int(b, r->threads)));
    vyre_end(b);
    vyre_list_candidates(r, &candidates);
    vyre_end(b);
    return candidates;
}
