// Pending steps as arrays of numbers, and the passes that make them the tasks of one job.
//
// The passes run in the order of their declarations. None calls Python, and each gives false if
// memory runs out. Values, calls, pieces and temporaries are named by their indices.
#pragma once

#include "native.h"

enum {
    NONE = -1,
    SHORT_OPS = 256,     // A graph of no more ops is one program.
    NEAR_OPS = 24,       // A value that is read within so many ops may well be fused away.
    MOST_VIEW_CHAIN = 8, // Floating views, one of another.
};

// A leaf, which is stored or a number, or else one result of a call.
struct lazy_value {
    struct py_node *node; // Held, if it is a leaf or an output.
    uint64_t bytes;
    int maker;      // Its call, or NONE for a leaf.
    int output;     // Its place among the job's outputs, or NONE.
    int source;     // Itself, or the value behind floating views, which is NONE if there is none.
    int last_read;  // The position of the last call that reads it as a source, or NONE.
    int temporary;  // Where it waits for a later piece, or NONE.
    int stamp;      // For a pass to mark what it has seen.
    int local;      // Its number in the piece that stamped it.
    bool is_number; // A leaf with a cell and no region.
    bool is_read, is_needed;
};

struct lazy_call {
    struct py_step *step; // Held.
    const struct py_formula *formula;
    const int *operands;
    int first_result;
    int position; // In `order`, or NONE.
    // A floating view has no position: each piece that reads it makes it again, so that it is never
    // stored. This counts the floating views that end with it, and is 0 for any other call.
    int view_chain;
    int ops;     // With the floating views that it reads.
    bool is_new; // No recent graph had its formula.
};

enum lazy_input_kind { INPUT_BUFFER, INPUT_SCALAR, INPUT_CONSTANT };

// A program. Its inputs and then its outputs are in `arguments`, and its calls in `listed`.
struct lazy_piece {
    int end; // The position after its last call.
    int first_argument, input_count, output_count, first_listed, call_count;
    int scalar_count; // Its first numbers are run-time scalars, and any others constants.
    // Its words are, for each call, the formula's serial in two words and then the operands; for
    // each output, its number; and then what else tells it from another program. An input's number
    // is ~index, and the calls' results count from 0.
    int first_word, word_count;
};

// Memory that values of about one size take in turn.
struct lazy_temporary {
    uint64_t bytes, offset;
    int buffer;    // Among the job's buffers.
    int next_free; // Of its size class.
};

struct lazy_ints {
    int *items;
    int count, room;
    bool has_failed;
};

struct lazy_graph {
    struct lazy_value *values;
    struct lazy_call *calls; // By time.
    int *operands;
    int value_count, call_count;
    struct lazy_ints leaves, outputs; // The wanted values are the first outputs.

    struct lazy_ints order; // The calls that do not float.
    int64_t ops;

    struct lazy_piece *pieces;
    int piece_count;
    int stamps;

    struct lazy_ints arguments, listed, words;
    struct lazy_temporary *temporaries;
    int temporary_count;
    uint64_t *buffer_sizes; // The outputs', and then those that hold the temporaries.
    int buffer_count;
};

// walk.c: the steps behind the wanted nodes, and which of their results to store.
bool graph_walk(struct lazy_graph *g, struct py_node *const *wanted, int count, bool keeps_more);
// order.c
bool graph_order(struct lazy_graph *g);
// cut.c: each piece's `end`.
bool graph_cut(struct lazy_graph *g);
// wire.c: the rest of each piece, and the memory between pieces.
bool graph_wire(struct lazy_graph *g);

// Accepts a graph at any stage. It drops references, and so may call Python.
void graph_free(struct lazy_graph *g);

// If memory runs out, it sets `has_failed` and leaves the list as it was.
void ints_grow(struct lazy_ints *list);

static inline void ints_push(struct lazy_ints *list, int item) {
    if (list->count == list->room)
        ints_grow(list);
    if (list->count < list->room)
        list->items[list->count++] = item;
}

// Zeroed memory for PyMem_Free(). It is not NULL for a count of 0.
#define NEW_ARRAY(type, count) ((type *)PyMem_Calloc((size_t)(count), sizeof(type)))

// The value that a call's operand is, or is a floating view of; or NULL.
static inline struct lazy_value *source_of(const struct lazy_graph *g, const struct lazy_call *call,
                                           int operand) {
    int source = g->values[call->operands[operand]].source;
    return source == NONE ? NULL : &g->values[source];
}

static inline struct lazy_call *call_at(const struct lazy_graph *g, int position) {
    return &g->calls[g->order.items[position]];
}
