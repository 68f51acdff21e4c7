// Lets a group find its way about the sorted order of a row, without sorting it.
//
// An element's rank is a u64 that puts it in the order of a stable sort: its key, then its column.
#pragma once

#include "ops/kernel.h"

// Integers in the order of a sort: both zeros are equal, and NaN is largest. Floats give i32.
vyre_value vyre_sort_keys(vyre_builder *b, vyre_value x);
// For x of up to 32 bits, at any level. No element has the rank UINT64_MAX.
vyre_value vyre_rank_of(vyre_builder *b, vyre_value x, vyre_value column, bool largest);
// The f32 that has this rank among floats, largest first.
vyre_value vyre_float_of_rank(vyre_builder *b, vyre_value rank);

// --- In a kernel. The whole group makes each call, with the same arguments.

struct vyre_ranking {
    vyre_builder *b;
    bool largest;
    int threads;
    vyre_value x, start, length;
    vyre_value first, own_first; // The lowest rank of the row, and of this thread's share.
    vyre_value bins, scratch, list, length_of_list; // Shared memory.
};

int vyre_ranking_threads(int64_t length);
// Declares x, which is [rows, length], and a group for each row.
struct vyre_ranking vyre_kernel_ranking(struct vyre_op_kernel *k, vyre_value x, bool largest);

// The elements with ranks from `low` to `high`. Once they are `listed`, each is some thread's
// `own`, and the row is not read again. All four are variables.
struct vyre_candidates {
    vyre_value low, high, listed, own;
};

// How much an element counts for, as a u32. A pool's total must fit in one. NULL stands for 1 each.
struct vyre_measure {
    vyre_value (*of)(vyre_builder *b, const struct vyre_measure *measure, vyre_value rank);
};

// The first k elements, or all if the u32 k is 0, less those whose rank is over `high`. The very
// first always stays. The pool is listed if k is from 1 to the number of threads.
struct vyre_candidates vyre_first_elements(const struct vyre_ranking *r, vyre_value k,
                                           vyre_value high);
// Lists a pool, unless it has more elements than the group has threads.
void vyre_list_candidates(const struct vyre_ranking *r, const struct vyre_candidates *candidates);
// As a u64, so this total need not fit.
vyre_value vyre_total_measure(const struct vyre_ranking *r,
                              const struct vyre_candidates *candidates,
                              const struct vyre_measure *measure);
// Ends the pool at the first element that takes the running total past `goal`, if there is one.
// Gives the total before the pool's last element.
vyre_value vyre_cut_candidates(const struct vyre_ranking *r,
                               const struct vyre_candidates *candidates,
                               const struct vyre_measure *measure, vyre_value goal);
