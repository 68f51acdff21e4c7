// Graphs in compressed rows: node u has edges to targets[offsets[u]:offsets[u + 1]].
#include "ops/arrays.h"
#include "ops/kernel.h"

#define INFINITY_BITS UINT32_C(0x7f800000)

static vyre_value edge_offsets(vyre_builder *b, const struct vyre_args *a) {
    return vyre_bounded_offsets(b, a->in[0], vyre_size(a, 'E'));
}

// The node that each edge leaves, which is out of range for an edge that no node has.
static vyre_value edge_owners(vyre_builder *b, const struct vyre_args *a) {
    vyre_value starts = vyre_tally(b, edge_offsets(b, a), vyre_size(a, 'E'));
    return vyre_sub(b, vyre_cumsum(b, starts, 0, false, false), vyre_int(b, 1));
}

static vyre_value frontier_step(vyre_builder *b, struct vyre_args *a) {
    vyre_value active = vyre_cast(b, VYRE_U32, vyre_take(b, a->in[2], edge_owners(b, a), 0));
    vyre_value none = vyre_filled(b, VYRE_U32, VYRE_SHAPE(vyre_size(a, 'N')), 0);
    return vyre_cast(b, VYRE_BOOL, vyre_add_at(b, none, a->in[1], active, 0));
}

// --- Searches
//
// A step takes a queue of items, each a chunk of one node's edges, and lowers the distances at
// their far ends. It queues the first chunk of each node that it brought nearer. A node's chunks
// form a tree in which each queues its children, so no thread has much to do however many edges a
// node has. Distances are u32s: counts of edges, or the bits of floats, which have the same order.

enum {
    CHUNK = 32, // Edges in a chunk, and its children.
    THREADS = 256,
    MOST_THREADS = 1 << 17,
    // The steps that one group may take between two repeats, while the queue fits its threads.
    SOLO_STEPS = 32,
};

// The arrays of a search, as parameters. Those before OFFSETS change.
enum { DISTANCES, STAMPS, QUEUES, STATE, OFFSETS, TARGETS, WEIGHTS, ARRAY_COUNT };

// The words of STATE. Even steps read the first queue and fill the second, and odd ones do the
// reverse.
enum { STEP, FIRST_LENGTH, STATE_WORDS = FIRST_LENGTH + 2 };

struct graph_search {
    vyre_builder *b;
    vyre_value arrays[ARRAY_COUNT]; // There may be no weights.
    vyre_value nodes, capacity;     // In a kernel.
};

static int64_t capacity_of(const struct graph_search *s) {
    return vyre_length(s->b, s->arrays[STAMPS], 0);
}

// The search as a callee sees it.
static struct graph_search enter(struct vyre_op_kernel *callee, const struct graph_search *outer) {
    static const char *const names[] = {"distances", "stamps",  "queues", "state",
                                        "offsets",   "targets", "weights"};
    struct graph_search s = {.b = callee->body};
    for (int i = 0; i < ARRAY_COUNT && outer->arrays[i]; i++)
        s.arrays[i] = vyre_kernel_buffer(callee, names[i], i < OFFSETS ? VYRE_INOUT : VYRE_IN,
                                         outer->arrays[i]);
    if (vyre_level_of(s.b) == VYRE_KERNEL) {
        s.nodes =
            vyre_kernel_length(callee, "nodes", vyre_length(outer->b, outer->arrays[DISTANCES], 0));
        s.capacity = vyre_kernel_length(callee, "capacity", capacity_of(outer));
    }
    return s;
}

static void leave(struct vyre_op_kernel *callee, struct graph_search *outer) {
    vyre_value call = vyre_kernel_end(callee);
    for (size_t i = 0; i < OFFSETS; i++)
        outer->arrays[i] = vyre_result(outer->b, call, i);
}

static vyre_value length_word(vyre_builder *b, vyre_value step) {
    return vyre_plus(b, vyre_and(b, step, vyre_int(b, 1)), FIRST_LENGTH);
}

// An item is two words: a node and the number of its chunk.
static vyre_value item_word(const struct graph_search *s, vyre_value step, vyre_value item) {
    vyre_builder *b = s->b;
    return vyre_times(b, vyre_fma(b, vyre_and(b, step, vyre_int(b, 1)), s->capacity, item), 2);
}

// Each chunk has a stamp, which keeps it from being queued twice for one step.
static void enqueue(const struct graph_search *s, vyre_value step, vyre_value node,
                    vyre_value chunk, vyre_value stamp) {
    vyre_builder *b = s->b;
    vyre_value mark = vyre_plus(b, step, 1);
    vyre_if(b, vyre_ne(b, vyre_atomic_exchange(b, s->arrays[STAMPS], stamp, mark), mark));
    vyre_value item =
        vyre_atomic(b, VYRE_OP_ADD, s->arrays[STATE], length_word(b, step), vyre_int(b, 1));
    vyre_value word = item_word(s, step, item);
    vyre_store(b, s->arrays[QUEUES], word, node);
    vyre_store(b, s->arrays[QUEUES], vyre_plus(b, word, 1), chunk);
    vyre_end(b);
}

static vyre_value distance_along(const struct graph_search *s, vyre_value from, vyre_value edge) {
    vyre_builder *b = s->b;
    if (!s->arrays[WEIGHTS])
        return vyre_plus(b, from, 1);
    // A search round a cycle of negative weights would take almost for ever.
    vyre_value weight = vyre_fmax(b, vyre_load(b, s->arrays[WEIGHTS], edge), vyre_int(b, 0));
    return vyre_bitcast(b, VYRE_U32, vyre_add(b, vyre_bitcast(b, VYRE_F32, from), weight));
}

// A target out of range reads 0, which nothing is less than.
static void relax(const struct graph_search *s, vyre_value next_step, vyre_value from,
                  vyre_value edge) {
    vyre_builder *b = s->b;
    vyre_value distances = s->arrays[DISTANCES], target = vyre_load(b, s->arrays[TARGETS], edge);
    vyre_value distance = distance_along(s, from, edge);
    vyre_if(b, vyre_lt(b, distance, vyre_load(b, distances, target)));
    vyre_if(b, vyre_lt(b, distance, vyre_atomic(b, VYRE_OP_MINIMUM, distances, target, distance)));
    vyre_value node = vyre_cast(b, VYRE_U32, target);
    enqueue(s, next_step, node, vyre_int(b, 0), node);
    vyre_end(b);
    vyre_end(b);
}

static void visit(const struct graph_search *s, vyre_value step, vyre_value item) {
    vyre_builder *b = s->b;
    vyre_value word = item_word(s, step, item), next_step = vyre_plus(b, step, 1);
    vyre_value node = vyre_load(b, s->arrays[QUEUES], word), one = vyre_int(b, 1);
    vyre_value skip = vyre_times(b, vyre_load(b, s->arrays[QUEUES], vyre_plus(b, word, 1)), CHUNK);
    vyre_value first = vyre_load(b, s->arrays[OFFSETS], node);
    vyre_value end =
        vyre_maximum(b, vyre_load(b, s->arrays[OFFSETS], vyre_plus(b, node, 1)), first);
    vyre_value distance = vyre_load(b, s->arrays[DISTANCES], node);

    vyre_value start = vyre_add(b, first, skip);
    relax(s, next_step, distance,
          vyre_for(b, start, vyre_minimum(b, vyre_plus(b, start, CHUNK), end), one));
    vyre_end(b);

    // Later chunks start at least CHUNK edges apart, so where they start tells them apart.
    vyre_value size = vyre_int(b, CHUNK), eldest = vyre_plus(b, skip, 1);
    vyre_value chunks = vyre_div(b, vyre_plus(b, vyre_sub(b, end, first), CHUNK - 1), size);
    vyre_value child = vyre_for(b, eldest, vyre_minimum(b, vyre_add(b, eldest, size), chunks), one);
    enqueue(s, next_step, node, child,
            vyre_add(b, s->nodes, vyre_add(b, vyre_div(b, first, size), child)));
    vyre_end(b);
}

static void queue_sources(struct graph_search *outer) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer->b, "search_start");
    struct graph_search s = enter(&kernel, outer);
    vyre_builder *b = s.b;
    vyre_value node =
        vyre_kernel_thread(&kernel, vyre_length(outer->b, outer->arrays[DISTANCES], 0));
    vyre_value zero = vyre_number(b, VYRE_U32, 0);
    vyre_if(b, vyre_eq(b, vyre_load(b, s.arrays[DISTANCES], node), zero));
    enqueue(&s, zero, node, zero, node);
    vyre_end(b);
    leave(&kernel, outer);
}

static void step_together(struct graph_search *outer) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer->b, "search_step");
    struct graph_search s = enter(&kernel, outer);
    vyre_builder *b = s.b;
    vyre_kernel_tiles(&kernel, THREADS, VYRE_MIN(capacity_of(outer) / 4 + 1, MOST_THREADS),
                      THREADS);
    vyre_value step = vyre_load(b, s.arrays[STATE], vyre_int(b, STEP));
    vyre_value length = vyre_load(b, s.arrays[STATE], length_word(b, step));
    vyre_value threads = vyre_times(b, vyre_group_count(b, 0), THREADS);
    visit(&s, step, vyre_for(b, vyre_global_id(b, 0), length, threads));
    vyre_end(b);
    leave(&kernel, outer);
}

// Moves the state on to the next step. A barrier costs far less than a repeat of the program. So
// while the queue is short, as it is on a road network, this one group takes the steps too.
static void step_alone(struct graph_search *outer) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer->b, "search_advance");
    struct graph_search s = enter(&kernel, outer);
    vyre_builder *b = s.b;
    vyre_kernel_tiles(&kernel, THREADS, 1, 1);
    vyre_value state = s.arrays[STATE], thread = vyre_local_id(b, 0), zero = vyre_int(b, 0);
    vyre_value first = vyre_load(b, state, vyre_int(b, STEP));

    vyre_value i = vyre_for(b, zero, vyre_int(b, SOLO_STEPS + 1), vyre_int(b, 1));
    vyre_value last = vyre_add(b, first, i), step = vyre_plus(b, last, 1);
    vyre_barrier(b);
    vyre_value length =
        vyre_group_reduce(b, VYRE_OP_MAXIMUM, vyre_load(b, state, length_word(b, step)));
    vyre_if(b, vyre_eq(b, thread, zero));
    vyre_store(b, state, vyre_int(b, STEP), step);
    vyre_store(b, state, length_word(b, last), zero);
    vyre_end(b);
    vyre_barrier(b);
    vyre_value is_short =
        vyre_and(b, vyre_gt(b, length, zero), vyre_le(b, length, vyre_int(b, THREADS)));
    vyre_break_unless(b, vyre_and(b, is_short, vyre_lt(b, i, vyre_int(b, SOLO_STEPS))));
    vyre_if(b, vyre_lt(b, thread, length));
    visit(&s, step, thread);
    vyre_end(b);
    vyre_end(b);
    leave(&kernel, outer);
}

static void step_until_done(struct graph_search *outer) {
    struct vyre_op_kernel turn = vyre_subprogram_begin(outer->b, "search");
    struct graph_search before = enter(&turn, outer), s = before;
    step_together(&s);
    step_alone(&s);
    for (int i = 0; i < OFFSETS; i++)
        vyre_assign(s.b, before.arrays[i], s.arrays[i]);
    vyre_value lengths =
        vyre_narrow(s.b, s.arrays[STATE], 0, (struct vyre_stride){FIRST_LENGTH, 1, 2});
    vyre_value queued = vyre_squeeze(s.b, vyre_max(s.b, lengths, 0), 1);
    vyre_repeat_if(s.b, vyre_cast(s.b, VYRE_BOOL, queued));
    leave(&turn, outer);
}

static vyre_value search(vyre_builder *b, const struct vyre_args *a, vyre_value weights,
                         vyre_value sources, uint32_t unreached) {
    int64_t capacity = vyre_size(a, 'N') + vyre_size(a, 'E') / CHUNK + 1;
    struct graph_search s = {.b = b};
    s.arrays[OFFSETS] = edge_offsets(b, a);
    s.arrays[TARGETS] = a->in[1];
    s.arrays[WEIGHTS] = weights;
    s.arrays[DISTANCES] =
        vyre_where(b, sources, vyre_int(b, 0), vyre_const(b, VYRE_U32, unreached));
    s.arrays[STAMPS] = vyre_filled(b, VYRE_U32, VYRE_SHAPE(capacity), 0);
    s.arrays[QUEUES] = vyre_filled(b, VYRE_U32, VYRE_SHAPE(2, capacity, 2), 0);
    s.arrays[STATE] = vyre_filled(b, VYRE_U32, VYRE_SHAPE(STATE_WORDS), 0);
    queue_sources(&s);
    step_until_done(&s);
    return s.arrays[DISTANCES];
}

static vyre_value bfs(vyre_builder *b, struct vyre_args *a) {
    return vyre_bitcast(b, VYRE_I32, search(b, a, VYRE_NO_VALUE, a->in[2], UINT32_MAX));
}

static vyre_value shortest_paths(vyre_builder *b, struct vyre_args *a) {
    return vyre_bitcast(b, VYRE_F32, search(b, a, a->in[2], a->in[3], INFINITY_BITS));
}

// --- Components
//
// A node's label is a node of its component, and never a higher one than itself. Each repeat hooks
// the higher label of each edge to the lower, and then has each node follow the labels toward the
// lowest.

enum { MOST_JUMPS = 32 };

// Its results are the labels, and whether any edge had two.
static vyre_value hook(vyre_builder *outer, vyre_value old, vyre_value from, vyre_value to) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "components_hook");
    vyre_builder *b = kernel.body;
    vyre_value labels = vyre_kernel_buffer(&kernel, "labels", VYRE_INOUT, old);
    vyre_value changed = vyre_kernel_zeros(&kernel, "changed", VYRE_U32, NULL);
    vyre_value owners = vyre_kernel_buffer(&kernel, "owners", VYRE_IN, from);
    vyre_value targets = vyre_kernel_buffer(&kernel, "targets", VYRE_IN, to);
    vyre_value nodes = vyre_kernel_length(&kernel, "nodes", vyre_length(outer, old, 0));
    vyre_value edge = vyre_kernel_thread(&kernel, vyre_length(outer, to, 0));
    vyre_value u = vyre_load(b, owners, edge), v = vyre_load(b, targets, edge);
    vyre_value joins =
        vyre_and(b, vyre_lt(b, u, nodes),
                 vyre_lt(b, vyre_cast(b, VYRE_U64, v), vyre_cast(b, VYRE_U64, nodes)));
    vyre_value x = vyre_load(b, labels, u), y = vyre_load(b, labels, v);
    vyre_if(b, vyre_and(b, joins, vyre_ne(b, x, y)));
    vyre_value low = vyre_minimum(b, x, y), high = vyre_maximum(b, x, y);
    // Many edges may try to hook one label. A plain load comes first, since loads of one word do
    // not contend as atomics do.
    vyre_value lowers = vyre_lt(b, low, vyre_load(b, labels, high));
    vyre_atomic(b, VYRE_OP_MINIMUM, labels, vyre_only_if(b, lowers, high), low);
    vyre_store(b, changed, vyre_int(b, 0), vyre_int(b, 1));
    vyre_end(b);
    return vyre_kernel_end(&kernel);
}

static vyre_value jump(vyre_builder *outer, vyre_value old) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "components_jump");
    vyre_builder *b = kernel.body;
    vyre_value labels = vyre_kernel_buffer(&kernel, "labels", VYRE_INOUT, old);
    vyre_value node = vyre_kernel_thread(&kernel, vyre_length(outer, old, 0));
    vyre_for(b, vyre_int(b, 0), vyre_int(b, MOST_JUMPS), vyre_int(b, 1));
    vyre_value label = vyre_load(b, labels, node), next = vyre_load(b, labels, label);
    vyre_break_unless(b, vyre_ne(b, next, label));
    vyre_store(b, labels, node, next);
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value connected_components(vyre_builder *outer, struct vyre_args *a) {
    vyre_value from = edge_owners(outer, a);
    vyre_value own = vyre_iota(outer, VYRE_I32, VYRE_SHAPE(vyre_size(a, 'N')), 0);
    struct vyre_op_kernel turn = vyre_subprogram_begin(outer, "components");
    vyre_builder *b = turn.body;
    vyre_value labels =
        vyre_kernel_buffer(&turn, "labels", VYRE_INOUT, vyre_cast(outer, VYRE_U32, own));
    vyre_value owners = vyre_kernel_buffer(&turn, "owners", VYRE_IN, from);
    vyre_value targets = vyre_kernel_buffer(&turn, "targets", VYRE_IN, a->in[1]);
    vyre_value hooked = hook(b, labels, owners, targets);
    vyre_assign(b, labels, jump(b, vyre_result(b, hooked, 0)));
    vyre_repeat_if(b, vyre_cast(b, VYRE_BOOL, vyre_result(b, hooked, 1)));
    return vyre_cast(outer, VYRE_I32, vyre_result(outer, vyre_kernel_end(&turn), 0));
}

#define FAMILY "graph"
#define EDGES INDEX("offsets", SHAPED("[N+1]")), INDEX("targets", SHAPED("[E]"))
#define NODES(name) ONLY(BOOL, name, SHAPED("[N]"))

const struct vyre_definition vyre_graph_ops[] = {
    {OP(frontier_step, "The nodes that an edge from the frontier reaches. Node u has edges to "
                       "targets[offsets[u]:offsets[u+1]], and those out of range are ignored"),
     INPUTS(EDGES, NODES("frontier")),
     EXAMPLE("offsets=[0,1,2,2] targets=[1,2] frontier=[true,false,false]",
             "y=[false,true,false]")},
    {OP(bfs, "The fewest edges from any source to each node, or -1"),
     INPUTS(EDGES, NODES("sources")),
     EXAMPLE("offsets=[0,1,2,2] targets=[1,2] sources=[false,true,false]", "y=[-1,0,1]")},
    {OP(shortest_paths, "The least total weight from any source to each node, or inf. A weight "
                        "that is negative or NaN counts as 0"),
     INPUTS(EDGES, ONLY(F32, "weights", SHAPED("[E]")), NODES("sources")),
     EXAMPLE("offsets=[0,2,3,3] targets=[1,2,2] weights=[1,5,2] sources=[true,false,false]",
             "y=[0,1,3]")},
    {OP(connected_components, "The lowest node of each node's component, ignoring direction"),
     INPUTS(EDGES), EXAMPLE("offsets=[0,0,0,1] targets=[0]", "y=[0,1,0]")},
    END_OF_OPS,
};
