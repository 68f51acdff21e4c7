// Finds the steps behind some nodes, numbers their values, and chooses which of those to store.
#include "graph.h"

void ints_grow(struct lazy_ints *list) {
    int room = list->room ? list->room * 2 : 64;
    int *items = list->room < INT_MAX / 2 ? PyMem_Realloc(list->items, room * sizeof *items) : NULL;
    list->has_failed |= !items;
    if (items) {
        list->items = items;
        list->room = room;
    }
}

struct found_steps {
    struct py_step **items;
    size_t count, room, operand_count, result_count;
};

static bool find(struct found_steps *found, struct py_step *step) {
    if (!step || step->walk == native.walks)
        return true;
    if (found->count == found->room) {
        found->room = found->room ? found->room * 2 : 64;
        struct py_step **items = PyMem_Realloc(found->items, found->room * sizeof(void *));
        if (!items)
            return false;
        found->items = items;
    }
    step->walk = native.walks;
    found->items[found->count++] = step;
    found->operand_count += step->formula->input_count;
    found->result_count += step->formula->result_count;
    return true;
}

// A radix sort, since the times lie close together.
static bool sort_by_time(struct found_steps *found) {
    uint64_t first = UINT64_MAX, last = 0;
    for (size_t i = 0; i < found->count; i++) {
        first = Py_MIN(first, found->items[i]->time);
        last = Py_MAX(last, found->items[i]->time);
    }
    struct py_step **other = PyMem_Calloc(found->count, sizeof(void *));
    if (!other)
        return false;
    for (int shift = 0; found->count && shift < 64 && (last - first) >> shift; shift += 8) {
        struct py_step **items = found->items;
        uint32_t starts[257] = {0};
        for (size_t i = 0; i < found->count; i++)
            starts[((items[i]->time - first) >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (size_t i = 0; i < found->count; i++)
            other[starts[(items[i]->time - first) >> shift & 255]++] = items[i];
        found->items = other;
        other = items;
    }
    PyMem_Free(other);
    return true;
}

static int add_value(struct lazy_graph *g, const struct py_spec *spec, int maker) {
    // No array is as large as this, and sums of such sizes do not overflow.
    uint64_t bytes = Py_MIN(spec->nbytes, UINT64_C(1) << 36);
    g->values[g->value_count] = (struct lazy_value){.bytes = bytes,
                                                    .maker = maker,
                                                    .output = NONE,
                                                    .source = g->value_count,
                                                    .last_read = NONE,
                                                    .temporary = NONE};
    return g->value_count++;
}

static int value_of(struct lazy_graph *g, struct py_node *node) {
    if (node->step)
        return node->step->value + node->index;
    if (node->walk != native.walks) {
        node->walk = native.walks;
        node->value = add_value(g, node->spec, NONE);
        g->values[node->value].node = (struct py_node *)Py_NewRef(OBJECT(node));
        g->values[node->value].is_number = node->has_cell && node->region == Py_None;
        ints_push(&g->leaves, node->value);
    }
    return node->value;
}

// Says whether the formula is new.
static bool note_use(struct py_formula *formula) {
    enum { RECENT_WALKS = 64 };
    if (formula->walk != native.walks) {
        formula->earlier_walk = formula->walk;
        formula->walk = native.walks;
    }
    return !formula->earlier_walk || formula->walk - formula->earlier_walk > RECENT_WALKS;
}

static void add_calls(struct lazy_graph *g, const struct found_steps *found) {
    int *operand = g->operands;
    for (size_t i = 0; i < found->count; i++) {
        struct py_step *step = found->items[i];
        const struct py_formula *formula = step->formula;
        struct lazy_call *call = &g->calls[g->call_count++];
        *call = (struct lazy_call){(struct py_step *)Py_NewRef(OBJECT(step)), formula, operand,
                                   .is_new = note_use(step->formula)};
        for (int k = 0; k < formula->input_count; k++) {
            *operand = value_of(g, step->inputs[k].node);
            g->values[*operand++].is_read = true;
        }
        step->value = call->first_result = g->value_count;
        for (int k = 0; k < formula->result_count; k++)
            add_value(g, (struct py_spec *)PyTuple_GetItem(formula->result_specs, k), (int)i);
    }
}

static void add_output(struct lazy_graph *g, struct py_node *node) {
    int number = value_of(g, node);
    struct lazy_value *value = &g->values[number];
    if (value->output != NONE)
        return;
    if (!value->node)
        value->node = (struct py_node *)Py_NewRef(OBJECT(node));
    value->output = g->outputs.count;
    ints_push(&g->outputs, number);
}

// Chooses what to store besides, so that no step is computed again and again. A value between the
// inputs and the results is fused away the first time. It is stored if a second job needs it, or if
// it is the unread one of several results of a step.
static void add_worth_keeping(struct lazy_graph *g) {
    for (int i = g->call_count; i-- > 0;) {
        const struct lazy_call *call = &g->calls[i];
        const struct lazy_value *results = &g->values[call->first_result];
        bool is_needed = false;
        for (int k = 0; k < call->formula->result_count; k++)
            is_needed |= results[k].is_needed;
        bool passes_on = !call->step->ran || (call->formula->is_view && is_needed);
        for (int k = 0; k < call->formula->result_count; k++) {
            struct py_node *node = call->step->results[k];
            if (node && node->step && (!results[k].is_read || (results[k].is_needed && !passes_on)))
                add_output(g, node);
        }
        for (int k = 0; passes_on && k < call->formula->input_count; k++)
            g->values[call->operands[k]].is_needed = true;
    }
}

bool graph_walk(struct lazy_graph *g, struct py_node *const *wanted, int count, bool keeps_more) {
    native.walks++;
    struct found_steps found = {0};
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = find(&found, wanted[i]->step);
    for (size_t i = 0; i < found.count; i++)
        for (int k = 0; ok && k < found.items[i]->formula->input_count; k++)
            ok = find(&found, found.items[i]->inputs[k].node->step);

    size_t most_values = found.operand_count + found.result_count + count;
    ok = ok && most_values < INT_MAX / 8 && sort_by_time(&found) &&
         (g->values = PyMem_Malloc(most_values * sizeof *g->values)) &&
         (g->calls = NEW_ARRAY(struct lazy_call, found.count)) &&
         (g->operands = NEW_ARRAY(int, found.operand_count));
    if (ok) {
        add_calls(g, &found);
        for (int i = 0; i < count; i++) {
            add_output(g, wanted[i]);
            g->values[value_of(g, wanted[i])].is_needed = true;
        }
        if (keeps_more)
            add_worth_keeping(g);
    }
    PyMem_Free(found.items);
    return ok && !g->leaves.has_failed && !g->outputs.has_failed;
}

void graph_free(struct lazy_graph *g) {
    for (int i = 0; i < g->value_count; i++)
        Py_XDECREF(OBJECT(g->values[i].node));
    for (int i = 0; i < g->call_count; i++)
        Py_DECREF(g->calls[i].step);
    void *arrays[] = {g->values,        g->calls,       g->operands,    g->leaves.items,
                      g->outputs.items, g->order.items, g->pieces,      g->arguments.items,
                      g->listed.items,  g->words.items, g->temporaries, g->buffer_sizes};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        PyMem_Free(arrays[i]);
}
