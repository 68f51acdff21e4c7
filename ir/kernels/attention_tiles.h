// The loop that attention and its gradient share on cooperative matrices.
//
// It goes over a matrix of scores. Each subgroup holds some of that matrix's rows, and the
// workgroup streams its columns through two panels. The rows are queries, and the panels have keys
// and values; or, for the gradients of those two, the rows are keys, and the panels have queries
// and the result's gradient. Columns that a causal mask hides from all the rows are skipped.
#pragma once

#include "ir/kernels/attention.h"
#include "ir/kernels/fragments.h"
#include "ir/prepare/attention_tiling.h"

// A value for each of a thread's rows, by the row's offset in the thread's fragment.
struct vyre_by_row {
    vyre_value of[VYRE_LARGEST_FRAGMENT];
};

// A thread's elements of one step's scores: by the matrix, and then by the element.
struct vyre_score_tile {
    vyre_value of[VYRE_LONGEST_STEP][VYRE_LARGEST_FRAGMENT];
};

// An operand's rows, as left operands that stay in registers. No matrix is narrower than 8.
struct vyre_held_rows {
    vyre_value matrices[VYRE_WIDEST_MATRIX_HEAD / 8];
};

// The place of an element in a tile, or of a row.
struct vyre_tile_place {
    uint32_t along, element; // As a tile is indexed.
    uint32_t row, column;    // The element's offsets in the fragment.
    uint32_t passed;         // How many places have been gone through.
};

struct vyre_attention_tiles {
    struct vyre_attention_problem *a;
    struct vyre_attention_tiling t;
    struct vyre_matmul_context ctx;
    struct vyre_fragment_access access;
    bool by_keys;             // The rows are keys.
    uint32_t rows;            // How many a head has.
    vyre_value first_row;     // The subgroup's.
    vyre_value first_feature; // Where the workgroup's slice of the width starts, in matrices.
    struct vyre_accumulators acc;

    // Within a step:
    vyre_value first_column;
    struct vyre_panel panels[2];
    vyre_value terms; // If the rows are keys, the offset of a unit of vyre_query_terms() for each.

    // The rest is the loop's own.
    uint32_t stage_units;
    vyre_value begin, end;    // The columns that any row of the workgroup sees.
    vyre_value edge;          // Where those that all of its rows see end or, for keys, begin.
    vyre_value own_bounds[2]; // The bounds of the subgroup's first and last rows.
    bool on_edge;
    struct vyre_by_row bounds; // Where the columns that a row sees end or, for a key, begin.
    vyre_value key_head;
    vyre_value step;
    vyre_prefetch prefetch[2];
    vyre_value next_terms[VYRE_WORDS_IN_UNIT];
};

// Begins the kernel, and places the workgroup. `gradient` is as in struct vyre_attention_shape.
void vyre_begin_attention_tiles(struct vyre_attention_tiles *l, struct vyre_attention_problem *a,
                                int gradient);

// Each of these moves `at` on, from zeros, and says whether there was a place left.
bool vyre_next_score(const struct vyre_attention_tiles *l, struct vyre_tile_place *at);
bool vyre_next_row(const struct vyre_attention_tiles *l, struct vyre_tile_place *at);
#define VYRE_EACH_SCORE(l, at) for (struct vyre_tile_place at = {0}; vyre_next_score(l, &(at));)
#define VYRE_EACH_HELD_ROW(l, at) for (struct vyre_tile_place at = {0}; vyre_next_row(l, &(at));)

// The number of a row among its head's.
vyre_value vyre_row_number(const struct vyre_attention_tiles *l, struct vyre_tile_place at);
// The number of an element's column, counted from the step's first.
vyre_value vyre_column_in_step(const struct vyre_attention_tiles *l, struct vyre_tile_place at);

// What the gradient needs to know of a query: minus its greatest score, minus the binary logarithm
// of its sum of weights, and its result's dot product with that result's gradient.
enum { VYRE_LESS_MAXIMUM, VYRE_LESS_LOG_TOTAL, VYRE_ROW_DOT, VYRE_QUERY_TERMS };
void vyre_query_terms(const struct vyre_attention_problem *a, vyre_value query, vyre_value *terms);

// Loads the subgroup's rows of an array that is as wide as a panel.
struct vyre_held_rows vyre_hold_rows(const struct vyre_attention_tiles *l, vyre_value array,
                                     int panel);

// Writes the loop over the steps. `body` is called twice, since only the steps on the edge of what
// is hidden need code to hide scores.
void vyre_attention_loop(struct vyre_attention_tiles *l, void (*body)(void *context),
                         void *context);
// `body` calls this when it has finished with the first panel, and before it reads the second.
void vyre_attention_midway(struct vyre_attention_tiles *l);

// The dot products of held rows with a panel's lines.
void vyre_multiply_lines(const struct vyre_attention_tiles *l, const struct vyre_held_rows *held,
                         int panel, struct vyre_score_tile *dots);
// Scales dot products, and adds the mask.
void vyre_make_scores(const struct vyre_attention_tiles *l, struct vyre_score_tile *tile);
// Sets what the causal mask hides to -inf.
void vyre_hide_scores(const struct vyre_attention_tiles *l, struct vyre_score_tile *tile);

// Adds the tile times a panel to `count` columns of the accumulators, from `first` on.
void vyre_accumulate_lines(const struct vyre_attention_tiles *l, const struct vyre_score_tile *tile,
                           int panel, uint32_t first, uint32_t count);
// Multiplies each row of the first `count` columns of the accumulators by its factor.
void vyre_scale_rows(const struct vyre_attention_tiles *l, const struct vyre_by_row *factors,
                     uint32_t count);

// Computes and stores the fusion's members from the accumulators.
void vyre_end_attention_tiles(const struct vyre_attention_tiles *l);
