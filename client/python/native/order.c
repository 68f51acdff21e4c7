// Orders a graph's calls so that those which may be fused are next to each other.
#include "graph.h"

static uint64_t result_bytes(const struct lazy_graph *g, const struct lazy_call *call) {
    uint64_t bytes = 0;
    for (int k = 0; k < call->formula->result_count; k++)
        bytes += g->values[call->first_result + k].bytes;
    return bytes;
}

// A view floats unless it is stored, or its source would be dearer to store.
static void try_to_float(struct lazy_graph *g, struct lazy_call *call) {
    const struct py_formula *formula = call->formula;
    if (!formula->is_view || formula->input_count > 1)
        return;
    struct lazy_value *results = &g->values[call->first_result];
    for (int k = 0; k < formula->result_count; k++)
        if (results[k].output != NONE)
            return;
    int chain = 1, source = NONE;
    if (formula->input_count) {
        const struct lazy_value *input = &g->values[call->operands[0]];
        chain += input->maker == NONE ? 0 : g->calls[input->maker].view_chain;
        source = input->source;
    }
    const struct lazy_value *behind = source == NONE ? NULL : &g->values[source];
    bool is_computed = behind && behind->maker != NONE && behind->output == NONE;
    if (chain > MOST_VIEW_CHAIN || (is_computed && behind->bytes > result_bytes(g, call)))
        return;
    call->view_chain = chain;
    for (int k = 0; k < formula->result_count; k++)
        results[k].source = source;
}

// What decides whether a call sinks, which is to wait until just before its first reader.
struct sinking {
    int first_reader, last_reader; // Calls, or 0 if there is none.
    int next_operand;              // While its operands are being placed.
    uint64_t held;                 // The bytes that must be kept for it meanwhile.
    bool may_sink, sinks, is_placed;
};

static int distance(const struct lazy_graph *g, int from, int to) {
    return g->calls[to].position - g->calls[from].position;
}

static void find_readers(const struct lazy_graph *g, struct sinking *notes) {
    for (int position = 0; position < g->order.count; position++) {
        const struct lazy_call *call = call_at(g, position);
        for (int k = 0; k < call->formula->input_count; k++) {
            const struct lazy_value *source = source_of(g, call, k);
            if (!source || source->maker == NONE)
                continue;
            struct sinking *note = &notes[source->maker];
            note->last_reader = g->order.items[position];
            note->first_reader = note->first_reader ? note->first_reader : note->last_reader;
        }
    }
}

// A call may sink if its readers are close together, and what it needs is no larger than what it
// makes. It does if they are far from it, or sink themselves. So an optimizer that applies each op
// to every parameter in turn comes to update one parameter at a time.
static void choose_sinking(const struct lazy_graph *g, struct sinking *notes) {
    find_readers(g, notes);
    for (int position = 0; position < g->order.count; position++) {
        int number = g->order.items[position];
        const struct lazy_call *call = &g->calls[number];
        struct sinking *note = &notes[number];
        for (int k = 0; k < call->formula->input_count; k++) {
            const struct lazy_value *source = source_of(g, call, k);
            if (!source || source->maker == NONE || (k && source == source_of(g, call, k - 1)))
                continue;
            const struct sinking *before = &notes[source->maker];
            if (before->may_sink && before->first_reader == number)
                note->held += before->held;
            else if (source->output == NONE)
                note->held += source->bytes;
        }
        note->may_sink = note->first_reader && note->held <= result_bytes(g, call) &&
                         distance(g, note->first_reader, note->last_reader) <= NEAR_OPS;
    }
    for (int number = g->call_count; number-- > 0;) {
        struct sinking *note = &notes[number];
        note->sinks = note->may_sink && (notes[note->first_reader].sinks ||
                                         distance(g, number, note->first_reader) > NEAR_OPS);
    }
}

// Appends a call to the order, after whatever has sunk to it. The stack has room for every call.
static void place(struct lazy_graph *g, struct sinking *notes, int *stack, int number) {
    int depth = 0;
    stack[depth++] = number;
    while (depth) {
        int top = stack[depth - 1];
        struct lazy_call *call = &g->calls[top];
        if (notes[top].next_operand < call->formula->input_count) {
            const struct lazy_value *source = source_of(g, call, notes[top].next_operand++);
            if (source && source->maker != NONE && !notes[source->maker].is_placed)
                stack[depth++] = source->maker;
            continue;
        }
        notes[top].is_placed = true;
        call->position = g->order.count;
        ints_push(&g->order, top);
        depth--;
    }
}

static bool sink(struct lazy_graph *g) {
    struct sinking *notes = NEW_ARRAY(struct sinking, g->call_count);
    int *stack = NEW_ARRAY(int, g->call_count);
    bool ok = notes && stack;
    if (ok) {
        choose_sinking(g, notes);
        g->order.count = 0;
        for (int i = 0; i < g->call_count; i++)
            if (!g->calls[i].view_chain && !notes[i].sinks)
                place(g, notes, stack, i);
    }
    PyMem_Free(notes);
    PyMem_Free(stack);
    return ok;
}

bool graph_order(struct lazy_graph *g) {
    for (int i = 0; i < g->call_count; i++) {
        struct lazy_call *call = &g->calls[i];
        try_to_float(g, call);
        call->position = call->view_chain ? NONE : g->order.count;
        if (call->view_chain)
            continue;
        call->ops = Py_MIN(call->formula->weight, INT_MAX / 2);
        for (int k = 0; k < call->formula->input_count; k++) {
            int maker = g->values[call->operands[k]].maker;
            call->ops += maker == NONE ? 0 : g->calls[maker].view_chain;
        }
        g->ops += call->ops;
        ints_push(&g->order, i);
    }
    return !g->order.has_failed && (g->ops <= SHORT_OPS || sink(g));
}
