// Gives each thread neighbouring elements of the accumulators, and computes the fusion's members.
//
// It takes a strip at a time. A strip is one matrix high, and a few wide. Unless its matrices are
// interleaved, it passes through shared memory.
#include "ir/kernels/epilogue.h"

#include "ir/kernels/evaluate.h"
#include "ir/kernels/fragments.h"

enum {
    LONGEST_RUN = 8,
    FEW_RESULTS = 16,  // For a thread.
    SMALL_FUSION = 24, // In operations. Its code can be repeated for each strip.
    MOST_IN_STRIP = 4 * VYRE_LARGEST_FRAGMENT,
};

struct epilogue {
    const struct vyre_matmul_context *c;
    const struct vyre_accumulators *acc;
    const struct vyre_epilogue *where;
    uint32_t splits;
    uint32_t width, strips; // How many matrices a strip has, and how many strips there are.
    uint32_t each;          // How many of a strip's elements a thread takes.
    vyre_value thread;      // Its number among those that share a strip.
    uint32_t units;         // Of a strip in shared memory.
    vyre_value offset;      // Of the first strip there among those that are added up.
    struct vyre_fragment_access access; // For interleaved strips.
};

static struct epilogue describe(const struct vyre_matmul_context *c,
                                const struct vyre_accumulators *acc,
                                const struct vyre_epilogue *where) {
    struct epilogue e = {c, acc, where, VYRE_MAX(where->splits, 1), where->interleaved};
    if (where->interleaved)
        e.access = vyre_access_fragments(c, 0);
    else
        e.width = vyre_strip_width(c->k->g->p->target, c->threads / c->lanes, acc->columns);
    e.strips = acc->rows * acc->columns / e.width;
    uint32_t threads = c->lanes * e.splits;
    e.each = (uint32_t)vyre_div_up((uint64_t)e.width * c->side * c->side, threads);
    vyre_value team = vyre_local_id(c->b, 0);
    e.thread = vyre_take_fixed_digit(c->b, &team, threads);
    e.units = vyre_strip_units(c->side, e.width);
    e.offset = vyre_mul(c->b, team, vyre_u32(c->b, e.splits * e.units));
    return e;
}

// Whether the fusion reads an array as large as its result, such as a residual.
static bool reads_each_element(const struct vyre_emitter *k) {
    const struct vyre_input *inputs = k->fusion->inputs.items;
    for (uint32_t i = 0; i < k->fusion->inputs.count; i++)
        if (inputs[i].aligned && vyre_count_of(&k->g->instrs[inputs[i].root]) == k->fusion->count)
            return true;
    return false;
}

// Such an array is read fast from interleaved strips only if all their loads are in flight at once.
bool vyre_wants_interleaving(const struct vyre_emitter *k) {
    return vyre_converts_in_registers(k->g->p->target) && !k->fusion->transposition.along &&
           (k->fusion->size <= SMALL_FUSION || !reads_each_element(k));
}

static bool has_few_results(const struct epilogue *e) {
    return !e->c->k->g->p->target->is_cpu && e->strips * e->each <= FEW_RESULTS;
}

// The row and the column, in a strip, of the thread's element i. In shared memory a thread takes
// runs of neighbours along the rows, or down the columns if the results are stored transposed.
static void place_in_strip(const struct epilogue *e, uint32_t i, vyre_value place[2]) {
    const struct vyre_matmul_context *c = e->c;
    vyre_builder *b = c->b;
    if (e->where->interleaved) {
        const struct vyre_fragment *f = &e->access.fragment;
        const uint32_t *offsets = f->offsets[i / e->width];
        place[0] = vyre_add(b, f->first[0], vyre_u32(b, offsets[0]));
        place[1] = vyre_scaled(b, f->first[1], e->width,
                               vyre_u32(b, offsets[1] * e->width + i % e->width));
        return;
    }
    uint32_t turned = c->k->fusion->transposition.along;
    int along = turned >= LONGEST_RUN ? 0 : 1;
    uint32_t run = vyre_aligned_lanes(VYRE_MIN(e->each & -e->each, LONGEST_RUN),
                                      along ? e->where->columns.extent : turned);
    uint32_t runs = (along ? e->width : 1) * c->side / run;
    place[!along] = vyre_add(b, e->thread, vyre_u32(b, i / run * c->lanes * e->splits));
    place[along] =
        vyre_scaled(b, vyre_take_fixed_digit(b, &place[!along], runs), run, vyre_u32(b, i % run));
}

static struct vyre_index index_in_result(const struct epilogue *e, vyre_value strip, uint32_t i) {
    vyre_builder *b = e->c->b;
    vyre_value place[2], over = vyre_take_fixed_digit(b, &strip, e->acc->columns / e->width);
    place_in_strip(e, i, place);
    const struct vyre_axis_range ranges[] = {e->where->rows, e->where->columns};
    struct vyre_index at = e->where->outer;
    for (int s = 0; s < 2; s++) {
        uint32_t side = (s ? e->width : 1) * e->c->side;
        vyre_value first = vyre_scaled(b, s ? over : strip, side, ranges[s].first);
        at.needed = vyre_both(b, at.needed, vyre_lt(b, place[s], vyre_u32(b, side)));
        vyre_push_bounded(b, &at, vyre_add(b, first, place[s]), ranges[s].extent);
    }
    return at;
}

static void load_inputs(const struct epilogue *e) {
    for (uint32_t i = 0; i < e->strips * e->each; i++)
        vyre_load_inputs(e->c->k, index_in_result(e, vyre_u32(e->c->b, i / e->each), i % e->each));
}

void vyre_prefetch_epilogue(const struct vyre_matmul_context *c,
                            const struct vyre_accumulators *acc,
                            const struct vyre_epilogue *where) {
    struct epilogue e = describe(c, acc, where);
    if (has_few_results(&e))
        load_inputs(&e);
}

static void synchronize(const struct epilogue *e) {
    if (e->splits > 1)
        vyre_shared_barrier(e->c->b);
    else if (!e->where->interleaved)
        vyre_subgroup_barrier(e->c);
}

// Moves a strip to shared memory, or an interleaved one to the variables `held`.
static void take_strip(const struct epilogue *e, uint32_t strip, const vyre_value *held) {
    const struct vyre_matmul_context *c = e->c;
    for (uint32_t j = 0; j < e->width; j++) {
        vyre_value matrix = e->acc->matrices[strip * e->width + j], elements[VYRE_LARGEST_FRAGMENT];
        if (e->where->interleaved) {
            vyre_read_fragment(&e->access, matrix, elements);
            for (uint32_t i = 0; i < e->access.fragment.count; i++)
                vyre_set(c->b, held[i * e->width + j], elements[i]);
        } else {
            vyre_value along = vyre_u32(c->b, j * c->side / VYRE_WORDS_IN_UNIT);
            vyre_store_accumulator(c, matrix, vyre_scaled(c->b, c->subgroup, e->units, along),
                                   e->units / c->side);
        }
    }
}

// The sum of the thread's element i over the strips in shared memory.
static vyre_value read_strips(const struct epilogue *e, uint32_t i) {
    vyre_builder *b = e->c->b;
    vyre_value sum = VYRE_NO_VALUE, place[2];
    place_in_strip(e, i, place);
    vyre_value row = vyre_scaled(b, place[0], e->units / e->c->side, e->offset);
    vyre_value word = vyre_scaled(b, row, VYRE_WORDS_IN_UNIT, place[1]);
    for (uint32_t split = 0; split < e->splits; split++) {
        vyre_value at = vyre_add(b, word, vyre_u32(b, split * e->units * VYRE_WORDS_IN_UNIT));
        vyre_value part = vyre_bitcast(b, VYRE_F32, vyre_load(b, e->c->shared, at));
        sum = split ? vyre_add(b, sum, part) : part;
    }
    return sum;
}

static void compute_strip(const struct epilogue *e, vyre_value strip, const vyre_value *held,
                          vyre_writes *writes) {
    struct vyre_emitter *k = e->c->k;
    synchronize(e);
    for (uint32_t i = 0; i < e->each; i++) {
        k->results[k->fusion->members.items[0]] =
            e->where->interleaved ? vyre_get(k->b, held[i]) : read_strips(e, i);
        vyre_compute_members(k, VYRE_EACH_ELEMENT, index_in_result(e, strip, i), writes);
    }
}

// With a loop, the kernel has the members' code only once. Accumulators cannot be indexed, so a
// chain of `if`s picks the strip.
static void loop_over_strips(const struct epilogue *e, const vyre_value *held) {
    vyre_builder *b = e->c->b;
    vyre_value strip = vyre_for(b, vyre_u32(b, 0), vyre_u32(b, e->strips), vyre_u32(b, 1));
    for (uint32_t i = 0; i < e->strips; i++) {
        vyre_if(b, vyre_eq(b, strip, vyre_u32(b, i)));
        take_strip(e, i, held);
        vyre_end(b);
    }
    vyre_writes writes = {0};
    compute_strip(e, strip, held, &writes);
    vyre_store_all(e->c->k, &writes);
    synchronize(e);
    vyre_end(b);
}

static void unroll_strips(const struct epilogue *e, const vyre_value *held) {
    vyre_writes writes = {0};
    for (uint32_t i = 0; i < e->strips; i++) {
        if (i)
            synchronize(e);
        take_strip(e, i, held);
        compute_strip(e, vyre_u32(e->c->b, i), held, &writes);
    }
    vyre_store_all(e->c->k, &writes);
}

void vyre_emit_epilogue(const struct vyre_matmul_context *c, const struct vyre_accumulators *acc,
                        const struct vyre_epilogue *where) {
    struct epilogue e = describe(c, acc, where);
    vyre_value held[MOST_IN_STRIP] = {0};
    for (uint32_t i = 0; where->interleaved && i < e.each; i++)
        held[i] = vyre_var(c->b, vyre_const(c->b, VYRE_F32, 0));
    bool loads_first = where->interleaved && reads_each_element(c->k);
    if (loads_first)
        load_inputs(&e);
    if (loads_first || has_few_results(&e))
        unroll_strips(&e, held);
    else
        loop_over_strips(&e, held);
}
