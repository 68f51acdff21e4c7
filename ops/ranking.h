// Lets a workgroup select elements by their place in a row's sorted order, without sorting the row.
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

// The elements with ranks from `low` to `high`. Once they are `listed`, each is held in some
// thread's `own`, and the row is not read again. All four fields are variables.
struct vyre_candidates {
    vyre_value low, high, listed, own;
};

// The weight of an element, as a u32. The candidates' total must also fit in a u32. Where a measure
// is NULL, each element weighs 1.
struct vyre_measure {
    vyre_value (*of)(vyre_builder *b, const struct vyre_measure *measure, vyre_value rank);
};

// Selects the first k elements, or all if the u32 k is 0, less those whose rank is over `high`. The
// very first is always kept. The result is listed if k is from 1 to the number of threads.
struct vyre_candidates vyre_first_elements(const struct vyre_ranking *r, vyre_value k,
                                           vyre_value high);
// Lists the candidates, unless there are more of them than the workgroup has threads.
void vyre_list_candidates(const struct vyre_ranking *r, const struct vyre_candidates *candidates);
// The candidates' total measure. It is a u64, so here it need not fit in a u32.
vyre_value vyre_total_measure(const struct vyre_ranking *r,
                              const struct vyre_candidates *candidates,
                              const struct vyre_measure *measure);
// Drops the candidates after the first one that takes the running total past `goal`, if any does.
// Returns the total before the last one that is left.
vyre_value vyre_cut_candidates(const struct vyre_ranking *r,
                               const struct vyre_candidates *candidates,
                               const struct vyre_measure *measure, vyre_value goal);
