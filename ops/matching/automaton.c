// Runs a deterministic automaton over a text, a chunk to a thread.
//
// A chunk maps each state that it could start in to the one that it ends in. Composing those maps,
// up a tree and down again, gives the state that each chunk really starts in. State Q stands for
// all that are out of range: they read 0 from both tables.
#include "ops/bytes.h"

enum { FAN = 64, MOST_LEVELS = 6, SHORTEST_CHUNK = 256 };

struct automaton {
    vyre_value x, transitions, accept;
    int64_t length, states, chunk_runs, chunks;
};

// The same, in a kernel.
struct runner {
    struct vyre_op_kernel kernel;
    vyre_value y, x, transitions, outside, chunk_runs, runs;
};

static struct runner start_runner(vyre_builder *outer, const char *name, const struct automaton *m,
                                  const struct vyre_shape *output) {
    struct runner r = {.kernel = vyre_kernel_begin(outer, name)};
    r.y = vyre_kernel_output(&r.kernel, "y", VYRE_U32, output);
    r.x = vyre_kernel_buffer(&r.kernel, "x", VYRE_IN, m->x);
    r.transitions = vyre_kernel_buffer(&r.kernel, "transitions", VYRE_IN, m->transitions);
    r.outside = vyre_kernel_length(&r.kernel, "outside", m->states - 1);
    r.chunk_runs = vyre_kernel_length(&r.kernel, "chunk_runs", m->chunk_runs);
    r.runs = vyre_kernel_length(&r.kernel, "runs", vyre_parts(m->length, VYRE_RUN_BYTES));
    return r;
}

// Opens a loop over the runs of a chunk, and gives where each starts.
static vyre_value each_run(const struct runner *r, vyre_value chunk) {
    vyre_builder *b = r->kernel.body;
    vyre_value first = vyre_mul(b, chunk, r->chunk_runs);
    vyre_value end = vyre_minimum(b, vyre_add(b, first, r->chunk_runs), r->runs);
    return vyre_times(b, vyre_for(b, first, end, vyre_int(b, 1)), VYRE_RUN_BYTES);
}

// Takes a variable through the run at `at`. If `path` is not NULL, it gets each state on the way.
static void advance(const struct runner *r, vyre_value variable, vyre_value at, vyre_value *path) {
    vyre_builder *b = r->kernel.body;
    vyre_value state = vyre_get(b, variable);
    for (int i = 0; i < VYRE_RUN_BYTES; i++) {
        vyre_value byte = vyre_cast(b, VYRE_U32, vyre_load(b, r->x, vyre_plus(b, at, i)));
        state = vyre_load(b, r->transitions, vyre_add(b, vyre_left(b, state, 8), byte));
        state = vyre_minimum(b, state, r->outside);
        if (path)
            path[i] = state;
    }
    vyre_set(b, variable, state);
}

// Where each chunk ends if it starts in state 0.
static vyre_value guess_ends(vyre_builder *outer, const struct automaton *m) {
    struct runner r = start_runner(outer, "dfa_guess", m, VYRE_SHAPE(m->chunks));
    vyre_builder *b = r.kernel.body;
    vyre_value chunk = vyre_kernel_thread(&r.kernel, m->chunks),
               state = vyre_var(b, vyre_int(b, 0));
    advance(&r, state, each_run(&r, chunk), NULL);
    vyre_end(b);
    vyre_store(b, r.y, chunk, vyre_get(b, state));
    return vyre_result(outer, vyre_kernel_end(&r.kernel), 0);
}

// Each chunk's map, as [chunks,states]. Most automata soon forget where they started, so a thread
// follows its state only until that meets the path from state 0.
static vyre_value map_chunks(vyre_builder *outer, const struct automaton *m) {
    vyre_value guessed = guess_ends(outer, m);
    struct runner r = start_runner(outer, "dfa_map", m, VYRE_SHAPE(m->chunks, m->states));
    vyre_builder *b = r.kernel.body;
    vyre_value ends = vyre_kernel_buffer(&r.kernel, "ends", VYRE_IN, guessed);
    vyre_value states = vyre_kernel_length(&r.kernel, "states", m->states);
    vyre_value thread = vyre_kernel_thread(&r.kernel, m->chunks * m->states);
    vyre_value chunk = vyre_div(b, thread, states);
    vyre_value state = vyre_var(b, vyre_rem(b, thread, states)),
               guess = vyre_var(b, vyre_int(b, 0));
    vyre_value at = each_run(&r, chunk);
    advance(&r, state, at, NULL);
    advance(&r, guess, at, NULL);
    vyre_if(b, vyre_eq(b, vyre_get(b, state), vyre_get(b, guess)));
    vyre_set(b, state, vyre_load(b, ends, chunk));
    vyre_break(b);
    vyre_end(b);
    vyre_end(b);
    vyre_store(b, r.y, thread, vyre_get(b, state));
    return vyre_result(outer, vyre_kernel_end(&r.kernel), 0);
}

// Follows each FAN maps in a row. With `starts`, one for each such group, it gives the state that
// each map is entered in. Without, it gives the map of each group.
static vyre_value follow_maps(vyre_builder *outer, vyre_value maps, vyre_value starts) {
    int64_t count = vyre_length(outer, maps, 0), width = vyre_length(outer, maps, 1);
    int64_t groups = vyre_parts(count, FAN);
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, starts ? "dfa_enter" : "dfa_compose");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_output(&kernel, "y", VYRE_U32,
                                      starts ? VYRE_SHAPE(count) : VYRE_SHAPE(groups, width));
    vyre_value table = vyre_kernel_buffer(&kernel, "maps", VYRE_IN, maps);
    vyre_value states = vyre_kernel_length(&kernel, "states", width);
    vyre_value given = starts ? vyre_kernel_buffer(&kernel, "starts", VYRE_IN, starts) : starts;
    vyre_value thread = vyre_kernel_thread(&kernel, starts ? groups : groups * width);
    vyre_value first = vyre_times(b, starts ? thread : vyre_div(b, thread, states), FAN);
    vyre_value state =
        vyre_var(b, starts ? vyre_load(b, given, thread) : vyre_rem(b, thread, states));

    vyre_value map = vyre_for(b, first, vyre_plus(b, first, FAN), vyre_int(b, 1));
    if (starts)
        vyre_store(b, y, map, vyre_get(b, state));
    vyre_set(b, state, vyre_load(b, table, vyre_fma(b, map, states, vyre_get(b, state))));
    vyre_end(b);
    if (!starts)
        vyre_store(b, y, thread, vyre_get(b, state));
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value find_starts(vyre_builder *b, const struct automaton *m) {
    vyre_value starts = vyre_number(b, VYRE_U32, 0), maps[MOST_LEVELS];
    int levels = 0;
    for (int64_t count = m->chunks; count > 1; count = vyre_parts(count, FAN), levels++)
        maps[levels] = levels ? follow_maps(b, maps[levels - 1], VYRE_NO_VALUE) : map_chunks(b, m);
    while (levels--)
        starts = follow_maps(b, maps[levels], starts);
    return starts;
}

static vyre_value dfa_scan(vyre_builder *outer, struct vyre_args *a) {
    struct automaton m = {a->in[0], a->in[1], a->in[2], vyre_size(a, 'L'), vyre_size(a, 'Q') + 1};
    // Chunks grow with the automaton, so that trying all its states costs about as much as a pass.
    m.chunk_runs = VYRE_MAX(SHORTEST_CHUNK / VYRE_RUN_BYTES, m.states);
    m.chunks = vyre_parts(m.length, m.chunk_runs * VYRE_RUN_BYTES);
    vyre_value found = find_starts(outer, &m);

    struct runner r = start_runner(outer, "dfa_scan", &m, VYRE_SHAPE(m.length));
    vyre_builder *b = r.kernel.body;
    vyre_value accept = vyre_kernel_buffer(&r.kernel, "accept", VYRE_IN, m.accept);
    vyre_value starts = vyre_kernel_buffer(&r.kernel, "starts", VYRE_IN, found);
    vyre_value chunk = vyre_kernel_thread(&r.kernel, m.chunks), path[VYRE_RUN_BYTES];
    vyre_value state = vyre_var(b, vyre_load(b, starts, chunk)), at = each_run(&r, chunk);
    advance(&r, state, at, path);
    for (int i = 0; i < VYRE_RUN_BYTES; i++)
        vyre_store(b, r.y, vyre_plus(b, at, i), vyre_load(b, accept, path[i]));
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&r.kernel), 0);
}

#define FAMILY "matching"
#define ZEROS_16 "0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0"
#define ZEROS_80 ZEROS_16 "," ZEROS_16 "," ZEROS_16 "," ZEROS_16 "," ZEROS_16
#define ZEROS_256 ZEROS_80 "," ZEROS_80 "," ZEROS_80 "," ZEROS_16

const struct vyre_definition vyre_automaton_ops[] = {
    {OP(dfa_scan,
        "accept[s] after each byte, where s starts as 0 and becomes transitions[s, byte]"),
     INPUTS(BYTES("x", "[L]"), ONLY(U32, "transitions", SHAPED("[Q,256]")),
            ONLY(U32, "accept", SHAPED("[Q]"))),
     EXAMPLE("x=[97,98] transitions=[[" ZEROS_256 "]] accept=[7]", "y=[7,7]")},
    END_OF_OPS,
};
