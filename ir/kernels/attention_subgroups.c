// Attention on cooperative matrices.
#include "ir/kernels/attention_tiles.h"
#include "ir/kernels/layouts.h"

#include <float.h>
#include <math.h>

struct subgroup_attention {
    struct vyre_attention_tiles l;
    vyre_builder *b;
    struct vyre_held_rows queries;
    // With no mask and a positive scale, the dot products stand in for the scores, and the scale
    // becomes part of the factor that takes their differences to base 2.
    bool scales_late;
    vyre_value to_base_2;
    // Variables: the greatest score so far in each row, and the sum of the thread's own weights
    // there, which are relative to that.
    struct vyre_by_row maximum, sum;
};

// The difference comes first. Scaled on their own, large scores would round too coarsely.
static vyre_value weight(const struct subgroup_attention *s, vyre_value score, vyre_value maximum) {
    return vyre_exp2(s->b, vyre_mul(s->b, vyre_sub(s->b, score, maximum), s->to_base_2));
}

static vyre_value get(const struct subgroup_attention *s, const struct vyre_by_row *variables,
                      struct vyre_tile_place at) {
    return vyre_get(s->b, variables->of[at.row]);
}

// Raises the rows' maxima to those of a tile, and rescales their sums to match. A branch that
// skipped this when it changes little would cost more, since drivers then copy the accumulators.
static void raise_maxima(const struct subgroup_attention *s, const struct vyre_score_tile *scores) {
    vyre_builder *b = s->b;
    struct vyre_by_row highest, factors;
    VYRE_EACH_HELD_ROW (&s->l, at)
        highest.of[at.row] = get(s, &s->maximum, at);
    VYRE_EACH_SCORE (&s->l, at)
        highest.of[at.row] = vyre_fmax(b, highest.of[at.row], scores->of[at.along][at.element]);
    VYRE_EACH_HELD_ROW (&s->l, at) {
        vyre_value maximum = vyre_reduce_along_row(&s->l.access, VYRE_OP_FMAX, highest.of[at.row]);
        vyre_value factor = factors.of[at.row] = weight(s, get(s, &s->maximum, at), maximum);
        vyre_set(b, s->sum.of[at.row], vyre_mul(b, get(s, &s->sum, at), factor));
        vyre_set(b, s->maximum.of[at.row], maximum);
    }
    vyre_scale_rows(&s->l, &factors, s->l.acc.columns);
}

static void turn_into_weights(const struct subgroup_attention *s, struct vyre_score_tile *tile) {
    struct vyre_by_row maxima, sums;
    VYRE_EACH_HELD_ROW (&s->l, at) {
        maxima.of[at.row] = get(s, &s->maximum, at);
        sums.of[at.row] = get(s, &s->sum, at);
    }
    VYRE_EACH_SCORE (&s->l, at) {
        vyre_value *x = &tile->of[at.along][at.element];
        *x = weight(s, *x, maxima.of[at.row]);
        sums.of[at.row] = vyre_add(s->b, sums.of[at.row], *x);
    }
    VYRE_EACH_HELD_ROW (&s->l, at)
        vyre_set(s->b, s->sum.of[at.row], sums.of[at.row]);
}

static void attend_to_step(void *context) {
    struct subgroup_attention *s = context;
    struct vyre_score_tile tile;
    vyre_multiply_lines(&s->l, &s->queries, 0, &tile);
    if (!s->scales_late)
        vyre_make_scores(&s->l, &tile);
    vyre_hide_scores(&s->l, &tile);
    raise_maxima(s, &tile);
    turn_into_weights(s, &tile);
    vyre_attention_midway(&s->l);
    vyre_accumulate_lines(&s->l, &tile, 1, 0, s->l.acc.columns);
}

// Divides the accumulators by the sums of their weights, and stores the statistics.
static void normalise(const struct subgroup_attention *s) {
    const struct vyre_attention_tiles *l = &s->l;
    vyre_builder *b = s->b;
    struct vyre_by_row factors;
    vyre_writes writes = {0};
    VYRE_EACH_HELD_ROW (l, at) {
        vyre_value sum = vyre_reduce_along_row(&l->access, VYRE_OP_ADD, get(s, &s->sum, at));
        factors.of[at.row] = vyre_normaliser(b, sum);
        vyre_value maximum = get(s, &s->maximum, at);
        struct vyre_index row = vyre_result_head(l->a);
        row.needed =
            vyre_eq(b, vyre_add(b, l->access.fragment.first[1], l->first_feature), vyre_u32(b, 0));
        vyre_push_bounded(b, &row, vyre_row_number(l, at), l->rows);
        vyre_write_statistics(
            l->a, row, s->scales_late ? vyre_mul(b, maximum, vyre_score_scale(l->a)) : maximum, sum,
            &writes);
    }
    vyre_store_all(l->a->k, &writes);
    vyre_scale_rows(l, &factors, l->acc.columns);
}

void vyre_emit_subgroup_attention(struct vyre_attention_problem *a) {
    struct subgroup_attention s;
    vyre_begin_attention_tiles(&s.l, a, VYRE_NO_GRADIENT);
    a->k->layout = "as attention, on cooperative matrices";
    vyre_builder *b = s.b = s.l.ctx.b;
    double scale = vyre_cell_to_double(VYRE_F32, a->args.scale);
    s.scales_late = !a->args.own[VYRE_MASK] && scale >= FLT_MIN && scale <= 1;
    s.to_base_2 = vyre_const(
        b, VYRE_F32, vyre_cell_from_double(VYRE_F32, (s.scales_late ? scale : 1) * M_LOG2E));
    VYRE_EACH_HELD_ROW (&s.l, at) {
        s.maximum.of[at.row] = vyre_var(b, vyre_float(b, -FLT_MAX));
        s.sum.of[at.row] = vyre_var(b, vyre_float(b, 0));
    }
    s.queries = vyre_hold_rows(&s.l, a->args.own[VYRE_QUERIES], 0);
    vyre_attention_loop(&s.l, attend_to_step, &s);
    normalise(&s);
    vyre_end_attention_tiles(&s.l);
}
