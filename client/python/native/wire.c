// Lists each piece's inputs, calls and outputs, and finds memory for the values between pieces.
#include "graph.h"

enum {
    ALIGNMENT = 256, // Any device can bind a buffer at a multiple of this.
    // Each buffer costs the daemon a job, so small temporaries share them.
    SMALL_TEMPORARY = 1 << 20,
    SHARED_BUFFER = 4 << 20,
    SIZE_CLASSES = 64 * 8,
};

struct wirer {
    struct lazy_graph *g;
    struct lazy_piece *piece;
    int stamp, result_count;
    int next_output;              // Where to look for the next leaf that is wanted.
    int first_free[SIZE_CLASSES]; // Temporaries.
};

static void push_wide(struct lazy_ints *words, uint64_t wide) {
    ints_push(words, (int)(uint32_t)wide);
    ints_push(words, (int)(uint32_t)(wide >> 32));
}

// --- Temporaries

// Sizes within an eighth of each other share a class.
static int size_class(uint64_t bytes) {
    bytes = Py_MAX(bytes, ALIGNMENT);
    int top = 63 - __builtin_clzll(bytes);
    return top * 8 + (int)(bytes >> (top - 3) & 7);
}

static void take_temporary(struct wirer *w, struct lazy_value *value) {
    int *first = &w->first_free[size_class(value->bytes)];
    value->temporary = *first == NONE ? w->g->temporary_count++ : *first;
    struct lazy_temporary *temporary = &w->g->temporaries[value->temporary];
    if (*first != NONE)
        *first = temporary->next_free;
    temporary->bytes = Py_MAX(temporary->bytes, value->bytes);
}

static void free_temporary(struct wirer *w, const struct lazy_value *value) {
    int *first = &w->first_free[size_class(value->bytes)];
    w->g->temporaries[value->temporary].next_free = *first;
    *first = value->temporary;
}

static bool lay_out_buffers(struct lazy_graph *g) {
    uint64_t *sizes = g->buffer_sizes = NEW_ARRAY(uint64_t, g->outputs.count + g->temporary_count);
    if (!sizes)
        return false;
    for (int i = 0; i < g->outputs.count; i++)
        sizes[g->buffer_count++] = g->values[g->outputs.items[i]].bytes;
    int shared = NONE;
    for (int i = 0; i < g->temporary_count; i++) {
        struct lazy_temporary *temporary = &g->temporaries[i];
        bool is_small = temporary->bytes <= SMALL_TEMPORARY;
        if (is_small && (shared == NONE || sizes[shared] + temporary->bytes > SHARED_BUFFER))
            shared = g->buffer_count++;
        temporary->buffer = is_small ? shared : g->buffer_count++;
        temporary->offset = sizes[temporary->buffer];
        sizes[temporary->buffer] += (temporary->bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    }
    return true;
}

// --- Pieces

// A value that the piece has not made is one of its inputs.
static int local_number(struct wirer *w, int number) {
    struct lazy_value *value = &w->g->values[number];
    if (value->stamp != w->stamp) {
        value->stamp = w->stamp;
        value->local = ~w->piece->input_count++;
        ints_push(&w->g->arguments, number);
    }
    return value->local;
}

static void list_call(struct wirer *w, int number) {
    struct lazy_graph *g = w->g;
    const struct lazy_call *call = &g->calls[number];
    ints_push(&g->listed, number);
    w->piece->call_count++;
    push_wide(&g->words, call->formula->serial);
    for (int k = 0; k < call->formula->input_count; k++)
        ints_push(&g->words, local_number(w, call->operands[k]));
    for (int k = 0; k < call->formula->result_count; k++) {
        g->values[call->first_result + k].stamp = w->stamp;
        g->values[call->first_result + k].local = w->result_count++;
    }
}

// Lists the floating views that make a value, unless the piece has them already.
static void list_views(struct wirer *w, int number) {
    int chain[MOST_VIEW_CHAIN], count = 0;
    while (number != NONE) {
        const struct lazy_value *value = &w->g->values[number];
        if (value->source == number || value->stamp == w->stamp)
            break;
        const struct lazy_call *view = &w->g->calls[chain[count++] = value->maker];
        number = view->formula->input_count ? view->operands[0] : NONE;
    }
    while (count)
        list_call(w, chain[--count]);
}

static void list_output(struct wirer *w, int number) {
    ints_push(&w->g->words, local_number(w, number));
    ints_push(&w->g->arguments, number);
    w->piece->output_count++;
}

static void list_outputs(struct wirer *w, int start) {
    struct lazy_graph *g = w->g;
    for (int position = start; position < w->piece->end; position++) {
        const struct lazy_call *call = call_at(g, position);
        for (int k = 0; k < call->formula->result_count; k++) {
            struct lazy_value *result = &g->values[call->first_result + k];
            if (result->output == NONE && result->last_read >= w->piece->end)
                take_temporary(w, result);
            if (result->output != NONE || result->temporary != NONE)
                list_output(w, call->first_result + k);
        }
    }
}

static void list_copy(struct wirer *w) {
    struct lazy_graph *g = w->g;
    while (g->values[g->outputs.items[w->next_output]].maker != NONE)
        w->next_output++;
    int leaf = g->outputs.items[w->next_output++];
    list_output(w, leaf);
    push_wide(&g->words, g->values[leaf].node->spec->serial);
}

// Only a single call with very many numbers leaves no room for all of them as scalars.
static void list_inputs(struct wirer *w) {
    struct lazy_graph *g = w->g;
    struct lazy_piece *piece = w->piece;
    const int *inputs = g->arguments.items + piece->first_argument;
    int room = VYRE_MAX_PARAMETERS - piece->output_count;
    for (int i = 0; i < piece->input_count; i++)
        room -= !g->values[inputs[i]].is_number;
    for (int i = 0; i < piece->input_count; i++) {
        const struct lazy_value *input = &g->values[inputs[i]];
        if (!input->is_number) {
            ints_push(&g->words, INPUT_BUFFER);
        } else if (piece->scalar_count < Py_MIN(room, VYRE_MAX_SCALARS)) {
            ints_push(&g->words, INPUT_SCALAR);
            piece->scalar_count++;
        } else {
            ints_push(&g->words, INPUT_CONSTANT);
            push_wide(&g->words, input->node->cell);
        }
        if (input->temporary != NONE && input->last_read < piece->end)
            free_temporary(w, input);
    }
}

static bool wire_piece(struct wirer *w, int start) {
    struct lazy_graph *g = w->g;
    struct lazy_piece *piece = w->piece;
    w->stamp = ++g->stamps;
    w->result_count = 0;
    piece->first_argument = g->arguments.count;
    piece->first_listed = g->listed.count;
    piece->first_word = g->words.count;
    for (int position = start; position < piece->end; position++) {
        const struct lazy_call *call = call_at(g, position);
        for (int k = 0; k < call->formula->input_count; k++)
            list_views(w, call->operands[k]);
        list_call(w, g->order.items[position]);
    }
    if (start < piece->end)
        list_outputs(w, start);
    else
        list_copy(w);
    if (g->arguments.has_failed)
        return false;
    list_inputs(w);
    ints_push(&g->words, piece->call_count);
    ints_push(&g->words, piece->output_count);
    piece->word_count = g->words.count - piece->first_word;
    return !g->listed.has_failed && !g->words.has_failed;
}

bool graph_wire(struct lazy_graph *g) {
    struct wirer w = {g};
    for (int i = 0; i < SIZE_CLASSES; i++)
        w.first_free[i] = NONE;
    int most_temporaries = g->piece_count > 1 ? g->value_count - g->leaves.count : 0;
    bool ok = (g->temporaries = NEW_ARRAY(struct lazy_temporary, most_temporaries));
    for (int i = 0; ok && i < g->piece_count; i++) {
        w.piece = &g->pieces[i];
        ok = wire_piece(&w, i ? g->pieces[i - 1].end : 0);
    }
    return ok && lay_out_buffers(g);
}
