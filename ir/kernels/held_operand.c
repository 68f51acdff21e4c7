// Computes a held operand. A cluster of threads takes each row, and sweeps it once for each
// reduction and once more for the elements.
#include "ir/kernels/held_operand.h"

#include "ir/kernels/evaluate.h"
#include "ir/scalar.h"

enum { RUN = VYRE_HALVES_IN_UNIT, MOST_RUNS = 4 };

// One pass of the clusters along their rows, in a loop if a thread's runs cannot cover them.
struct sweep {
    const struct vyre_matmul_context *c;
    uint32_t cluster_size, runs;
    bool loops;
    vyre_value row, first; // The thread's row, and its first element in this iteration.
};

static struct sweep plan_sweep(const struct vyre_matmul_context *c,
                               const struct vyre_held_operand *held, uint32_t length) {
    struct sweep s = {c, c->threads / held->rows, .row = vyre_local_id(c->b, 0)};
    uint64_t runs = vyre_div_up(length, s.cluster_size * RUN);
    s.runs = (uint32_t)VYRE_MIN(runs, c->k->g->p->target->is_cpu ? 1 : MOST_RUNS);
    s.loops = runs > s.runs;
    s.first =
        vyre_mul(c->b, vyre_take_fixed_digit(c->b, &s.row, s.cluster_size), vyre_u32(c->b, RUN));
    return s;
}

static struct sweep begin_sweep(const struct vyre_matmul_context *c,
                                const struct vyre_held_operand *held, uint32_t length) {
    vyre_builder *b = c->b;
    struct sweep s = plan_sweep(c, held, length);
    if (s.loops)
        s.first = vyre_add(b, s.first,
                           vyre_for(b, vyre_u32(b, 0), vyre_extent(b, length),
                                    vyre_u32(b, s.runs * s.cluster_size * RUN)));
    return s;
}

static void end_sweep(const struct sweep *s) {
    if (s->loops)
        vyre_end(s->c->b);
}

static vyre_value place_of(const struct sweep *s, uint32_t i) {
    return vyre_add(s->c->b, s->first,
                    vyre_u32(s->c->b, i / RUN * s->cluster_size * RUN + i % RUN));
}

// The index of the thread's element i in an array [.., rows, length].
static struct vyre_index index_of(const struct sweep *s, struct vyre_index at, uint32_t rows,
                                  uint32_t length, uint32_t i) {
    vyre_push_digit(s->c->b, &at, s->row, rows);
    vyre_push_bounded(s->c->b, &at, place_of(s, i), length);
    return at;
}

static struct vyre_index index_in_operand(const struct sweep *s,
                                          const struct vyre_held_operand *held, uint32_t i) {
    return index_of(s, held->batch, held->p->shape.rows, held->p->shape.depth, i);
}

static vyre_value element_or(const struct sweep *s, vyre_value array, struct vyre_index at,
                             vyre_value otherwise) {
    return vyre_where(s->c->b, at.needed, vyre_element(s->c->k, array, at), otherwise);
}

static uint32_t panel_depth(const struct vyre_held_operand *held) {
    return held->panel.lines / held->rows * held->panel.length;
}

void vyre_prefetch_held_operand(const struct vyre_matmul_context *c,
                                const struct vyre_held_operand *held) {
    struct sweep s = plan_sweep(c, held, panel_depth(held));
    for (uint32_t i = 0; !s.loops && i < s.runs * RUN; i++)
        vyre_load_ahead(c->k, held->p->operands[0].operand, index_in_operand(&s, held, i));
}

static vyre_value reduce_rows(const struct vyre_matmul_context *c,
                              const struct vyre_held_operand *held,
                              const struct vyre_instr *reduce) {
    vyre_builder *b = c->b;
    vyre_opcode op = (vyre_opcode)reduce->attrs[0];
    uint32_t rows = vyre_count_of(reduce);
    uint32_t length = vyre_count_of(&c->k->g->instrs[reduce->args[0]]) / rows;
    vyre_value identity = vyre_const(b, VYRE_F32, vyre_identity(op, VYRE_F32));
    vyre_value total = vyre_var(b, identity), terms[MOST_RUNS * RUN] = {0};
    struct sweep s = begin_sweep(c, held, length);
    for (uint32_t i = 0; i < s.runs * RUN; i++)
        terms[i] = element_or(&s, reduce->args[0],
                              index_of(&s, (struct vyre_index){0}, rows, length, i), identity);
    vyre_value sum = vyre_get(b, total);
    for (uint32_t i = 0; i < s.runs * RUN; i++)
        sum = vyre_binary(b, op, sum, terms[i]);
    vyre_set(b, total, sum);
    end_sweep(&s);
    return VYRE_EMIT(b, .op = VYRE_OP_GROUP_REDUCE, VYRE_VALUES(vyre_get(b, total)),
                     VYRE_ATTRS(op, s.cluster_size, 1));
}

static void compute_reductions(const struct vyre_matmul_context *c,
                               const struct vyre_held_operand *held) {
    for (uint32_t i = 0; i < c->k->fusion->reductions.count; i++) {
        vyre_value x = c->k->fusion->reductions.items[i];
        c->k->results[x] = reduce_rows(c, held, &c->k->g->instrs[x]);
    }
}

void vyre_write_held_operand(const struct vyre_matmul_context *c,
                             const struct vyre_held_operand *held, vyre_value rows) {
    const struct vyre_matmul_shape *shape = &held->p->shape;
    compute_reductions(c, held);
    struct sweep s = begin_sweep(c, held, shape->depth);
    vyre_value exists = vyre_lt(c->b, s.row, vyre_extent(c->b, shape->rows));
    for (uint32_t i = 0; i < s.runs * RUN; i++) {
        struct vyre_index at = index_in_operand(&s, held, i), to = {0};
        vyre_push_digit(c->b, &to, s.row, shape->rows);
        vyre_push_index(c->b, &to, held->batch);
        vyre_push_digit(c->b, &to, place_of(&s, i), shape->depth);
        vyre_value element = vyre_element(c->k, held->p->operands[0].operand, at);
        vyre_store_if(c->b, rows, vyre_flat_index(c->b, to), vyre_cast(c->b, shape->type, element),
                      vyre_and(c->b, exists, at.needed));
    }
    end_sweep(&s);
}

void vyre_store_held_operand(const struct vyre_matmul_context *c,
                             const struct vyre_held_operand *held) {
    vyre_builder *b = c->b;
    compute_reductions(c, held);
    vyre_value elements[MOST_RUNS * RUN] = {0};
    struct sweep s = begin_sweep(c, held, panel_depth(held));
    for (uint32_t i = 0; i < s.runs * RUN; i++)
        elements[i] = element_or(&s, held->p->operands[0].operand, index_in_operand(&s, held, i),
                                 vyre_float(b, 0));
    for (uint32_t i = 0; i < s.runs * RUN; i += 2) {
        vyre_value step = vyre_div(b, place_of(&s, i - i % RUN), vyre_u32(b, RUN));
        vyre_value unit = vyre_take_fixed_digit(b, &step, held->panel.length / RUN);
        vyre_value line = vyre_scaled(b, step, held->rows, s.row);
        vyre_store_if(b, c->shared, vyre_word_in_panel(b, held->panel, line, unit, i % RUN / 2),
                      vyre_pack_pair(c, elements[i], elements[i + 1]),
                      vyre_lt(b, line, vyre_u32(b, held->panel.lines)));
    }
    end_sweep(&s);
    vyre_shared_barrier(b);
}

vyre_prefetch vyre_load_held_fragments(const struct vyre_direct_operand *d,
                                       const struct vyre_held_operand *held, vyre_value step,
                                       vyre_value first_unit) {
    vyre_builder *b = d->c->b;
    vyre_prefetch words = {0};
    // Lines past the held rows repeat them, and so need no loads of their own.
    vyre_value loaded[VYRE_LARGEST_FRAGMENT][VYRE_WORDS_IN_UNIT] = {{0}};
    for (uint32_t i = 0; i < d->count; i += 2) {
        uint32_t down = d->offsets[i][0] % held->rows, along = d->offsets[i][1] / 2;
        vyre_value row =
            vyre_rem(b, vyre_add(b, d->line, vyre_u32(b, down)), vyre_u32(b, held->rows));
        vyre_value word = vyre_word_in_panel(b, held->panel, vyre_scaled(b, step, held->rows, row),
                                             vyre_add(b, first_unit, d->unit), along);
        if (!loaded[down][along])
            loaded[down][along] = vyre_load(b, d->c->shared, word);
        if (!VYRE_PUSH(&d->c->k->arena, &words, loaded[down][along]))
            vyre_exhausted(b);
    }
    return words;
}
