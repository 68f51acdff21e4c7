// Cuts a long graph into pieces, at places where a model's layers give the same piece again.
//
// Each cut is the cheapest in a window after the one before, and the first of equals. Layers have
// equal costs, so the cuts fall into step with them. Calls whose formulas are new are also parted
// from the rest, so that of a model whose KV cache grows, only the attention is planned again.
#include "graph.h"

enum {
    LEAST_OPS = 24,
    WINDOW_OPS = 256,
    MOST_OPS = 1024,     // Here even a dear cut is made, to bound the time that compiling takes.
    MOST_PIECES = 16384, // Beyond this, pieces grow instead, to stay within VYRE_MAX_TASKS.
    VALUE_COST = 4096,   // In bytes, for each value that crosses a cut.
    // A cut is cheap if it costs no more than this, or than this share of what its piece must read
    // and write anyway. Any other would part a fusion that matters.
    CHEAP_BYTES = 1 << 20,
    CHEAP_SHARE = 8,
    RECENT_PIECES = 8,
};

// What holds just before the call at a position.
struct cut_place {
    int64_t ops;     // Since the graph's start.
    uint64_t cost;   // Of a cut here.
    uint64_t stored; // The bytes of that call's results that are stored wherever the cuts are.
};

struct cut_range {
    int start, end;
};

struct cutter {
    struct lazy_graph *g;
    struct cut_place *places;
    int64_t least_ops;
    bool parts_new;
    struct cut_range recent[RECENT_PIECES]; // The latest pieces that repeated no other.
    int recent_count;
    struct lazy_ints ends;
};

static int position_of(const struct lazy_graph *g, const struct lazy_value *value) {
    return value->maker == NONE ? NONE : g->calls[value->maker].position;
}

// Whether it is read later than any window reaches, and so crosses a cut in any case.
static bool lives_long(const struct cutter *c, const struct lazy_value *value) {
    return value->last_read != NONE &&
           c->places[value->last_read].ops - c->places[position_of(c->g, value) + 1].ops >
               WINDOW_OPS;
}

// A value adds to the cost of each cut between its maker and the last reader that it might be fused
// with. The costs are first noted as differences.
static void measure(struct cutter *c) {
    struct lazy_graph *g = c->g;
    struct cut_place *places = c->places;
    int stamp = ++g->stamps;
    for (int position = g->order.count; position-- > 0;) {
        const struct lazy_call *call = call_at(g, position);
        for (int k = 0; k < call->formula->result_count; k++) {
            const struct lazy_value *result = &g->values[call->first_result + k];
            if (result->output != NONE || lives_long(c, result))
                places[position].stored += result->bytes;
        }
        for (int k = 0; k < call->formula->input_count; k++) {
            struct lazy_value *source = source_of(g, call, k);
            if (!source || source->maker == NONE || source->stamp == stamp)
                continue;
            int after = position_of(g, source) + 1;
            if (lives_long(c, source) && places[position].ops - places[after].ops > NEAR_OPS)
                continue;
            source->stamp = stamp;
            places[after].cost += source->bytes + VALUE_COST;
            places[position + 1].cost -= source->bytes + VALUE_COST;
        }
    }
    for (int position = 0; position < g->order.count; position++)
        places[position + 1].cost += places[position].cost;
}

static bool are_alike(const struct cutter *c, int position, int other) {
    return call_at(c->g, position)->formula == call_at(c->g, other)->formula;
}

// A recent piece whose calls come again from `start`, with no dearer a cut after them; or NULL. The
// last layer is thus cut like the others, even if a cheaper place follows it.
static const struct cut_range *find_repeat(const struct cutter *c, int start) {
    for (int i = c->recent_count; i-- > Py_MAX(c->recent_count - RECENT_PIECES, 0);) {
        const struct cut_range *piece = &c->recent[i % RECENT_PIECES];
        int length = piece->end - piece->start, same = 0;
        if (length > c->g->order.count - start ||
            c->places[start + length].cost > c->places[piece->end].cost)
            continue;
        while (same < length && are_alike(c, piece->start + same, start + same))
            same++;
        if (same == length)
            return piece;
    }
    return NULL;
}

// A piece as it grows. Its parameters count every result, whether or not it turns out to be stored.
struct piece_size {
    int start, stamp;
    int64_t parameters, scalars;
    uint64_t traffic; // The bytes that it must read and write.
};

// Adds the call at a position, and says whether the piece is still within a program's limits.
static bool grow(const struct cutter *c, struct piece_size *size, int position) {
    const struct lazy_call *call = call_at(c->g, position);
    for (int k = 0; k < call->formula->input_count; k++) {
        struct lazy_value *source = source_of(c->g, call, k);
        if (!source || source->stamp == size->stamp || position_of(c->g, source) >= size->start)
            continue;
        source->stamp = size->stamp;
        size->parameters++;
        size->scalars += source->is_number;
        size->traffic += source->bytes;
    }
    size->parameters += call->formula->result_count;
    size->traffic += c->places[position].stored;
    return size->parameters <= VYRE_MAX_PARAMETERS && size->scalars <= VYRE_MAX_SCALARS;
}

static int choose_end(struct cutter *c, int start, int repeat) {
    const struct cut_place *places = c->places;
    struct piece_size size = {start, ++c->g->stamps};
    bool is_short = c->g->ops <= SHORT_OPS;
    int cheap = NONE, dear = start + 1; // The best cut of each kind.
    int64_t most_ops = Py_MAX(MOST_OPS, c->least_ops);
    for (int end = start + 1; grow(c, &size, end - 1); end++) {
        if (end == repeat)
            return end;
        if (end == c->g->order.count)
            return cheap == NONE ? end : cheap;
        int64_t ops = places[end].ops - places[start].ops;
        uint64_t cost = places[end].cost;
        if (c->parts_new && cost <= CHEAP_BYTES &&
            call_at(c->g, end - 1)->is_new != call_at(c->g, end)->is_new)
            return end;
        if (cost <= places[dear].cost || places[dear].ops - places[start].ops < c->least_ops)
            dear = end;
        if (!is_short && ops >= c->least_ops &&
            cost <= Py_MAX(CHEAP_BYTES, size.traffic / CHEAP_SHARE)) {
            if (cheap == NONE)
                most_ops = ops + WINDOW_OPS - LEAST_OPS;
            if (cheap == NONE || cost < places[cheap].cost)
                cheap = end;
        }
        if (ops >= most_ops && repeat == NONE)
            break;
    }
    return cheap == NONE ? dear : cheap;
}

// The end of the piece from `start`. If that repeats another, `like` is set to where the other
// starts.
static int next_piece(struct cutter *c, int start, int *like) {
    const struct cut_range *found = find_repeat(c, start);
    int repeat = found ? start + found->end - found->start : NONE;
    int end = choose_end(c, start, repeat);
    *like = found && end == repeat ? found->start : NONE;
    if (*like == NONE)
        c->recent[c->recent_count++ % RECENT_PIECES] = (struct cut_range){start, end};
    return end;
}

// Makes the recent pieces those of one period. What is left at its end joins its last piece.
static void note_period(struct cutter *c, int start, int stop) {
    c->recent_count = 0;
    while (start < stop) {
        int end = choose_end(c, start, NONE);
        if (c->places[stop].ops - c->places[end].ops < c->least_ops)
            end = stop;
        c->recent[c->recent_count++ % RECENT_PIECES] = (struct cut_range){start, end};
        start = end;
    }
}

// The calls from `known` on repeat with this period. If they can be traced back to an earlier place
// that is as good, the cuts begin again from there, so that the first layer is cut like the others.
// Gives that place, or NONE.
static int go_back(struct cutter *c, int known, int period) {
    const struct cut_place *places = c->places;
    int first = NONE, model = NONE; // The model is a later place of the same phase.
    for (int at = known - 1; at >= 0 && are_alike(c, at, at + period); at--) {
        int later = known + period - 1 - (known - 1 - at) % period;
        if (places[later].cost <= places[known].cost &&
            places[at].cost <= Py_MAX(CHEAP_BYTES, 2 * places[later].cost)) {
            first = at;
            model = later;
        }
    }
    if (first == NONE)
        return NONE;
    while (c->ends.count && c->ends.items[c->ends.count - 1] >= first)
        c->ends.count--;
    if (first)
        ints_push(&c->ends, first);
    note_period(c, model, Py_MIN(model + period, c->g->order.count));
    return first;
}

static void choose_ends(struct cutter *c) {
    bool has_repeated = false;
    for (int start = 0, like; start < c->g->order.count;) {
        int end = next_piece(c, start, &like);
        int first = like == NONE || has_repeated ? NONE : go_back(c, like, start - like);
        has_repeated |= like != NONE;
        if (first == NONE)
            ints_push(&c->ends, end);
        start = first == NONE ? end : first;
    }
}

// Whether few calls are new, and they come in runs that are far enough apart.
static bool is_worth_parting(const struct lazy_graph *g) {
    int64_t new_ops = 0, runs = 0;
    for (int position = 0; position < g->order.count; position++) {
        const struct lazy_call *call = call_at(g, position);
        new_ops += call->is_new ? call->ops : 0;
        runs += call->is_new && !(position && call_at(g, position - 1)->is_new);
    }
    return g->ops > SHORT_OPS && new_ops < g->ops / 2 &&
           runs <= Py_MIN(g->ops / LEAST_OPS, MOST_PIECES / 4);
}

bool graph_cut(struct lazy_graph *g) {
    int count = g->order.count;
    struct cutter c = {g, NEW_ARRAY(struct cut_place, count + 1),
                       Py_MAX(LEAST_OPS, g->ops / MOST_PIECES)};
    if (!c.places)
        return false;
    for (int position = 0; position < count; position++) {
        const struct lazy_call *call = call_at(g, position);
        c.places[position + 1].ops = c.places[position].ops + call->ops;
        for (int k = 0; k < call->formula->input_count; k++)
            if (source_of(g, call, k))
                source_of(g, call, k)->last_read = position;
    }
    c.parts_new = is_worth_parting(g);
    measure(&c);
    choose_ends(&c);
    // A leaf that is wanted gets a piece without calls, which copies it.
    for (int i = 0; i < g->outputs.count; i++)
        if (g->values[g->outputs.items[i]].maker == NONE)
            ints_push(&c.ends, count);

    g->pieces = c.ends.has_failed ? NULL : NEW_ARRAY(struct lazy_piece, c.ends.count);
    for (int i = 0; g->pieces && i < c.ends.count; i++)
        g->pieces[g->piece_count++].end = c.ends.items[i];
    PyMem_Free(c.ends.items);
    PyMem_Free(c.places);
    return g->pieces != NULL;
}
