// The gradient of attention, on cooperative matrices.
//
// It recomputes the weights from the scores and the statistics, a tile at a time. One kernel goes
// along the queries' rows and another along the keys', so each owns its sums and needs no atomics.
#include "ir/kernels/attention_tiles.h"
#include "ir/kernels/layouts.h"

#include <math.h>

struct gradient_kernel {
    struct vyre_attention_tiles l;
    uint32_t scored; // This many columns of the accumulators are for q or k, and the rest for v.
    struct vyre_held_rows held[2];
    struct vyre_by_row terms[VYRE_QUERY_TERMS]; // If the rows are queries.
};

// The terms of an element's query.
static void terms_at(const struct gradient_kernel *g, struct vyre_tile_place at,
                     vyre_value (*of_columns)[VYRE_LARGEST_FRAGMENT][VYRE_WORDS_IN_UNIT],
                     vyre_value *terms) {
    vyre_builder *b = g->l.ctx.b;
    if (!g->l.by_keys) {
        for (int i = 0; i < VYRE_QUERY_TERMS; i++)
            terms[i] = g->terms[i].of[at.row];
        return;
    }
    // Loading all of a unit makes it one wide load.
    vyre_value *unit = of_columns[at.along][at.column];
    vyre_value offset = vyre_add(b, g->l.terms, vyre_column_in_step(&g->l, at));
    for (uint32_t i = 0; i < VYRE_WORDS_IN_UNIT && !unit[VYRE_WORDS_IN_UNIT - 1]; i++)
        unit[i] =
            vyre_bitcast(b, VYRE_F32,
                         vyre_load(b, g->l.ctx.shared,
                                   vyre_scaled(b, offset, VYRE_WORDS_IN_UNIT, vyre_u32(b, i))));
    for (int i = 0; i < VYRE_QUERY_TERMS; i++)
        terms[i] = unit[i];
}

// Turns scores into weights and, if there are `pulls`, those into the gradients of the scores.
static void pull_back_softmax(const struct gradient_kernel *g, struct vyre_score_tile *scores,
                              struct vyre_score_tile *pulls) {
    vyre_builder *b = g->l.ctx.b;
    vyre_value of_columns[VYRE_LONGEST_STEP][VYRE_LARGEST_FRAGMENT][VYRE_WORDS_IN_UNIT] = {0};
    VYRE_EACH_SCORE (&g->l, at) {
        vyre_value terms[VYRE_QUERY_TERMS], *x = &scores->of[at.along][at.element];
        terms_at(g, at, of_columns, terms);
        *x = vyre_exp2(b, vyre_fma(b, vyre_add(b, *x, terms[VYRE_LESS_MAXIMUM]),
                                   vyre_float(b, M_LOG2E), terms[VYRE_LESS_LOG_TOTAL]));
        if (pulls) {
            vyre_value *pull = &pulls->of[at.along][at.element];
            *pull = vyre_mul(b, *x, vyre_sub(b, *pull, terms[VYRE_ROW_DOT]));
        }
    }
}

static void pull_back_step(void *context) {
    struct gradient_kernel *g = context;
    const struct vyre_attention_tiles *l = &g->l;
    struct vyre_score_tile weights, slopes;
    vyre_multiply_lines(l, &g->held[0], 0, &weights);
    vyre_make_scores(l, &weights);
    vyre_hide_scores(l, &weights);
    if (g->scored)
        vyre_multiply_lines(l, &g->held[1], 1, &slopes);
    pull_back_softmax(g, &weights, g->scored ? &slopes : NULL);
    if (g->scored < l->acc.columns)
        vyre_accumulate_lines(l, &weights, 1, g->scored, l->acc.columns - g->scored);
    if (g->scored)
        vyre_accumulate_lines(l, &slopes, 0, 0, g->scored);
}

void vyre_emit_attention_gradient(struct vyre_attention_problem *a) {
    int operand = (int)a->instr->attrs[1];
    struct gradient_kernel g;
    struct vyre_attention_tiles *l = &g.l;
    vyre_begin_attention_tiles(l, a, operand);
    a->k->layout = "as attention's gradient, on cooperative matrices";
    uint32_t scored = operand == VYRE_KEYS_AND_VALUES ? l->panels[0].length / l->ctx.side
                      : operand == VYRE_VALUES        ? 0
                                                      : l->acc.columns;
    struct vyre_by_row scales;
    VYRE_EACH_HELD_ROW (l, at) {
        vyre_value terms[VYRE_QUERY_TERMS] = {0};
        if (!l->by_keys)
            vyre_query_terms(a, vyre_row_number(l, at), terms);
        for (int i = 0; i < VYRE_QUERY_TERMS; i++)
            g.terms[i].of[at.row] = terms[i];
        scales.of[at.row] = vyre_score_scale(a);
    }
    g.scored = scored;
    g.held[0] = vyre_hold_rows(l, a->args.own[l->by_keys ? VYRE_KEYS : VYRE_QUERIES], 0);
    if (scored)
        g.held[1] = vyre_hold_rows(
            l, l->by_keys ? a->args.own[VYRE_VALUES] : a->args.more[VYRE_OUTPUT_GRADIENT], 1);
    vyre_attention_loop(l, pull_back_step, &g);
    vyre_scale_rows(l, &scales, scored);
    vyre_end_attention_tiles(l);
}
