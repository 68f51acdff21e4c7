// Makes random kernels and blocks, in which no two threads or groups race.
#include "tests/property/maker.h"

enum { MOST_MEMORIES = 24, MOST_DEPTH = 3, MOST_TURNS = 5, BLOCK_REGION = 3, DIARY_PAGES = 40 };

struct memory {
    enum {
        INPUT,
        OWNED, // Each thread or block reads and writes its own elements.
        SINK,  // The same, but never read, so that it can take inexact values.
        TALLY, // Any thread updates any element, with one atomic operation whose order is no
               // matter.
        ARRAY,
        VARIABLE,
    } kind;
    struct item item;
    unsigned param;
    int64_t length, slots; // Elements in all, and for each owner.
    bool interleaved;      // An owner's elements are spread out instead of side by side.
    vyre_opcode op;
};

struct construct {
    vyre_opcode op;
    bool uniform; // Every thread of a group takes the same path into and through it.
    unsigned item_count, memory_count;
};

struct launch {
    struct maker *m;
    bool is_block;
    bool cooperates; // It may use what shows how threads are grouped.
    int64_t group_size, owners, lengths[2];
    vyre_value owner, local, common; // Flat numbers of the thread, and a value that all share.
    struct memory memories[MOST_MEMORIES];
    unsigned memory_count;
    struct construct constructs[MOST_DEPTH + 2]; // The first stands for the body.
    unsigned depth;
    // Buffers for integers and for floats, with a page for each value, so that few go unseen.
    struct item diaries[2];
    unsigned pages_used;
};

static int64_t longest(const struct launch *l) {
    return VYRE_MAX(VYRE_MAX(l->lengths[0], l->lengths[1]), 1);
}

static vyre_value number(struct launch *l, int64_t low, int64_t high) {
    return vyre_int(l->m->b, random_int(l->m->r, low, high));
}

static vyre_value condition(struct launch *l) {
    vyre_builder *b = l->m->b;
    if (one_in(l->m->r, 2))
        return pick_as(l->m, VYRE_BOOL, &vyre_single).value;
    vyre_value x = one_in(l->m->r, 2) ? l->owner : pick_as(l->m, VYRE_U32, &vyre_single).value;
    if (one_in(l->m->r, 2))
        x = vyre_rem(b, x, number(l, 2, 9));
    vyre_value limit = one_in(l->m->r, 2) ? number(l, 0, 4) : number(l, 0, l->owners);
    return vyre_binary(b, (vyre_opcode)random_int(l->m->r, VYRE_OP_EQ, VYRE_OP_GE), x, limit);
}

// --- Indices

// Usually in range, and often of a form that the compiler can follow.
static vyre_value any_index(struct launch *l, int64_t length) {
    struct maker *m = l->m;
    vyre_builder *b = m->b;
    vyre_value x = l->owner;
    if (one_in(m->r, 3)) {
        x = pick_as(m, some_int_type(m), &vyre_single).value;
        return one_in(m->r, 2) ? x : vyre_rem(b, x, vyre_int(b, VYRE_MIN(length + 2, INT8_MAX)));
    }
    if (one_in(m->r, 5))
        x = vyre_cast(b, some_int_type(m), x);
    for (int64_t i = ONE_OF(m->r, 0, 0, 1, 1, 2, 3, 5); i > 0; i--) {
        vyre_value size = vyre_int(b, ONE_OF(m->r, 1, 2, 3, 4, 7, 8, 12, 16, 64));
        int64_t op = ONE_OF(m->r, VYRE_OP_ADD, VYRE_OP_SUB, VYRE_OP_MUL, VYRE_OP_DIV, VYRE_OP_REM,
                            VYRE_OP_ADD, VYRE_OP_MUL, VYRE_OP_XOR, VYRE_OP_AND, VYRE_OP_SHR,
                            VYRE_OP_MINIMUM);
        x = op == VYRE_OP_SUB && one_in(m->r, 2) ? vyre_sub(b, size, x)
                                                 : vyre_binary(b, (vyre_opcode)op, x, size);
    }
    return x;
}

// One of the thread's own elements, or now and then one that does not exist.
static vyre_value own_index(struct launch *l, const struct memory *memory) {
    struct maker *m = l->m;
    vyre_builder *b = m->b;
    int64_t slot = random_int(m->r, 0, memory->slots - 1);
    vyre_value x = memory->interleaved
                       ? vyre_add(b, l->owner, vyre_int(b, slot * l->owners))
                       : vyre_fma(b, l->owner, vyre_int(b, memory->slots), vyre_int(b, slot));
    if (!one_in(m->r, 4))
        return x;
    vyre_type type = (vyre_type)random_int(m->r, VYRE_I32, VYRE_U64);
    int64_t outside = ONE_OF(m->r, -1, memory->length, INT64_MIN + INT32_MAX,
                             vyre_type_size(type) == 8 ? INT64_C(1) << 32 : INT32_MIN);
    vyre_value inside = condition(l);
    return vyre_where(b, inside, vyre_cast(b, type, x),
                      vyre_const(b, type, vyre_cell_from_int(type, outside)));
}

static vyre_value index_for(struct launch *l, const struct memory *memory) {
    bool shared_out = (memory->kind == OWNED || memory->kind == SINK) && l->owners > 1;
    return shared_out ? own_index(l, memory) : any_index(l, memory->length);
}

struct run {
    vyre_value offset, stride;
};

static struct run run_for(struct launch *l, const struct memory *memory, int64_t length) {
    struct maker *m = l->m;
    vyre_builder *b = m->b;
    if ((memory->kind == INPUT || l->owners == 1) && one_in(m->r, 2)) {
        vyre_value offset = any_index(l, memory->length);
        vyre_type type = vyre_type_of(b, offset);
        return (struct run){offset, one_in(m->r, 2) ? pick_as(m, type, &vyre_single).value
                                                    : vyre_const(b, type, 1)};
    }
    int64_t stride = ONE_OF(m->r, 1, 1, 1, 1, 2, -1, 0);
    int64_t span = VYRE_MAX(length - 1, 0) * VYRE_MAX(stride, -stride);
    int64_t start = one_in(m->r, 2) ? 0 : random_int(m->r, 0, memory->slots - 1 - span);
    vyre_value offset = vyre_fma(b, l->owner, vyre_int(b, memory->slots),
                                 vyre_int(b, stride < 0 ? start + span : start));
    return (struct run){offset, vyre_const(b, VYRE_U32, vyre_cell_from_int(VYRE_U32, stride))};
}

// --- Memory

static struct memory *some_memory(struct launch *l) {
    return &l->memories[random_int(l->m->r, 0, l->memory_count - 1)];
}

static const struct vyre_shape *shape_of(const struct launch *l, struct item x) {
    return vyre_shape_of(l->m->b, x.value);
}

static void read_from(struct launch *l, const struct memory *memory) {
    struct maker *m = l->m;
    vyre_value from = memory->item.value;
    if (memory->kind == SINK || memory->kind == TALLY)
        return;
    if (memory->kind == VARIABLE) {
        keep(m, vyre_get(m->b, from), memory->item.fact);
    } else if (l->is_block && !one_in(m->r, 5)) {
        int64_t length = ANY_OF(m->r, l->lengths);
        struct run run = run_for(l, memory, length);
        keep(m, vyre_block_load(m->b, from, run.offset, length, run.stride), memory->item.fact);
    } else {
        keep(m, vyre_load(m->b, from, index_for(l, memory)), memory->item.fact);
    }
}

static vyre_opcode some_atomic(struct maker *m, vyre_type type) {
    return type == VYRE_F32
               ? VYRE_OP_ADD
               : (vyre_opcode)ONE_OF(m->r, VYRE_OP_ADD, VYRE_OP_MINIMUM, VYRE_OP_MAXIMUM,
                                     VYRE_OP_AND, VYRE_OP_OR, VYRE_OP_XOR);
}

// What an atomic gives is defined only where no other thread touches the element.
static vyre_value swap_own(struct launch *l, vyre_value memory, vyre_value index, vyre_value x) {
    struct maker *m = l->m;
    vyre_type type = vyre_type_of(m->b, x);
    if (one_in(m->r, 2))
        return vyre_atomic(m->b, some_atomic(m, type), memory, index, x);
    if (one_in(m->r, 2))
        return vyre_atomic_exchange(m->b, memory, index, x);
    vyre_value expected =
        one_in(m->r, 2) ? vyre_load(m->b, memory, index) : pick_as(m, type, &vyre_single).value;
    return vyre_atomic_compare_exchange(m->b, memory, index, expected, x);
}

static struct item value_for(struct launch *l, const struct memory *memory,
                             const struct vyre_shape *shape) {
    struct maker *m = l->m;
    vyre_type type = vyre_type_of(m->b, memory->item.value);
    if (memory->kind != SINK)
        return pick_within(m, type, shape,
                           memory->kind == TALLY ? (struct fact){1, 0, false} : memory->item.fact);
    struct item x = pick_as(m, type, shape);
    m->params[memory->param] = either(m->params[memory->param], x.fact);
    return x;
}

static void write_to(struct launch *l, const struct memory *memory) {
    struct maker *m = l->m;
    vyre_value to = memory->item.value;
    if (memory->kind == INPUT)
        return;
    if (memory->kind == VARIABLE) {
        vyre_set(m->b, to, value_for(l, memory, shape_of(l, memory->item)).value);
        return;
    }
    if (l->is_block && !one_in(m->r, 5)) {
        int64_t length = ANY_OF(m->r, l->lengths);
        vyre_value x = value_for(l, memory, VYRE_SHAPE(length)).value;
        struct run run = run_for(l, memory, length);
        vyre_block_store(m->b, to, run.offset, length, run.stride, x);
        return;
    }
    struct item x = value_for(l, memory, &vyre_single);
    vyre_value index = index_for(l, memory);
    if (memory->kind == TALLY)
        vyre_atomic(m->b, memory->op, to, index, x.value);
    else if (memory->kind == OWNED && !l->is_block && vyre_type_is_int(vyre_type_of(m->b, to)) &&
             one_in(m->r, 4))
        keep(m, swap_own(l, to, index, x.value), x.fact);
    else
        vyre_store(m->b, to, index, x.value);
}

static void add_read(struct launch *l) {
    read_from(l, some_memory(l));
}

static void add_write(struct launch *l) {
    write_to(l, some_memory(l));
}

static void add_index(struct launch *l) {
    keep(l->m, any_index(l, l->owners), (struct fact){0});
}

// Writes down the newest values, back to item `first`.
static void record(struct launch *l, unsigned first) {
    struct maker *m = l->m;
    vyre_builder *b = m->b;
    for (unsigned i = m->item_count;
         l->diaries[0].value && i > first && l->pages_used < DIARY_PAGES;) {
        struct item x = m->items[--i];
        bool is_float = vyre_type_is_float(vyre_type_of(b, x.value));
        if (x.fact.error > 0)
            continue;
        vyre_value value = vyre_cast(b, is_float ? VYRE_F32 : VYRE_I64, x.value);
        vyre_value page = vyre_add(b, l->owner, vyre_int(b, l->pages_used++ * l->owners));
        vyre_value start = vyre_mul(b, page, vyre_int(b, longest(l)));
        if (shape_of(l, x)->rank == 0)
            vyre_store(b, l->diaries[is_float].value, start, value);
        else
            vyre_block_store(b, l->diaries[is_float].value, start, shape_of(l, x)->dims[0],
                             vyre_int(b, 1), value);
    }
}

static void add_local(struct launch *l) {
    struct maker *m = l->m;
    vyre_type type = some_type(m);
    struct memory memory = {.kind = VARIABLE, .item.fact = some_fact(m, type)};
    if (!l->is_block && one_in(m->r, 3)) {
        memory.kind = ARRAY;
        memory.length = random_int(m->r, 1, 9);
        memory.item.value = vyre_array(m->b, type, memory.length);
    } else {
        struct item first = pick_within(m, type, shape_of(l, pick(m)), memory.item.fact);
        memory.item.value = vyre_var(m->b, first.value);
    }
    if (l->memory_count < MOST_MEMORIES)
        l->memories[l->memory_count++] = memory;
}

// --- Threads together

static void add_shared(struct launch *l) {
    struct maker *m = l->m;
    vyre_builder *b = m->b;
    struct item x = pick(m);
    vyre_type type = vyre_type_of(b, x.value);
    int64_t length = random_int(m->r, 1, VYRE_MIN(l->group_size + 2, 100));
    vyre_value shared = vyre_shared(b, type, length);
    if (vyre_type_is_int(type) && one_in(m->r, 2)) {
        vyre_value index = any_index(l, length);
        vyre_atomic(b, some_atomic(m, type), shared, index, x.value);
    } else {
        vyre_store(b, shared, l->local, x.value);
    }
    vyre_barrier(b);
    keep(m, vyre_load(b, shared, any_index(l, length)), x.fact);
    vyre_barrier(b);
}

static void add_subgroup(struct launch *l) {
    struct maker *m = l->m;
    vyre_builder *b = m->b;
    struct item x = pick(m);
    vyre_opcode op;
    if (one_in(m->r, 3)) {
        struct fact fact = plan_reduction(m, &x, 64, &op);
        keep_reduced(m, op, vyre_subgroup_reduce(b, op, x.value), fact);
    } else if (one_in(m->r, 3)) {
        keep(m, vyre_subgroup_ballot(b, condition(l)), x.fact);
    } else {
        vyre_value lane =
            vyre_add(b, vyre_subgroup_lane(b), pick_as(m, VYRE_U32, &vyre_single).value);
        keep(m, vyre_subgroup_shuffle(b, x.value, lane), x.fact);
    }
}

static void add_cooperation(struct launch *l) {
    struct maker *m = l->m;
    struct item x = pick(m);
    vyre_opcode op;
    if (l->is_block && shape_of(l, x)->rank > 0) {
        struct fact fact = plan_reduction(m, &x, shape_of(l, x)->dims[0], &op);
        keep_reduced(m, op, vyre_reduce(m->b, op, x.value, 1), fact);
    } else if (l->is_block) {
        keep(m, vyre_iota(m->b, some_int_type(m), VYRE_SHAPE(ANY_OF(m->r, l->lengths)), 0), x.fact);
    } else if (!l->cooperates || !l->constructs[l->depth].uniform) {
        add_elementwise(m);
    } else if (one_in(m->r, 3)) {
        struct fact fact = plan_reduction(m, &x, l->group_size, &op);
        keep_reduced(m, op, vyre_group_reduce(m->b, op, x.value), fact);
    } else {
        (one_in(m->r, 2) ? add_shared : add_subgroup)(l);
    }
}

// --- Control flow

static void open_for(struct launch *l, vyre_value start, vyre_value turns) {
    struct maker *m = l->m;
    vyre_builder *b = m->b;
    vyre_type type = vyre_type_of(b, start);
    int64_t step = ONE_OF(m->r, 1, 1, 1, 2, 100, 0);
    turns = vyre_cast(b, type, turns);
    if (vyre_type_is_signed(type) && one_in(m->r, 3)) {
        step = -step;
        turns = vyre_neg(b, turns);
    }
    keep(m, vyre_for(b, start, vyre_add(b, start, turns), vyre_int(b, step)), (struct fact){0});
}

static void open_loop(struct launch *l, vyre_value turns) {
    vyre_builder *b = l->m->b;
    vyre_value left = vyre_var(b, turns);
    vyre_loop(b);
    vyre_value now = keep(l->m, vyre_get(b, left), (struct fact){0}).value;
    vyre_break_unless(b, vyre_gt(b, now, vyre_int(b, 0)));
    vyre_set(b, left, vyre_sub(b, now, vyre_int(b, 1)));
}

static void enter(struct launch *l, vyre_opcode op, bool uniform) {
    l->depth++;
    l->constructs[l->depth] = (struct construct){op, uniform, l->m->item_count, l->memory_count};
}

static void add_construct(struct launch *l) {
    struct maker *m = l->m;
    vyre_builder *b = m->b;
    if (l->depth == MOST_DEPTH)
        return;
    bool uniform = l->constructs[l->depth].uniform && !l->is_block && one_in(m->r, 2);
    vyre_value source = uniform ? l->common : pick_as(m, VYRE_U32, &vyre_single).value;
    vyre_value turns = one_in(m->r, 3) ? vyre_settle(b, number(l, 0, MOST_TURNS), VYRE_U32)
                                       : vyre_rem(b, source, number(l, 2, MOST_TURNS));
    vyre_opcode op = (vyre_opcode)ONE_OF(m->r, VYRE_OP_IF, VYRE_OP_IF, VYRE_OP_FOR, VYRE_OP_LOOP);
    enter(l, op, uniform);
    if (op == VYRE_OP_IF)
        vyre_if(b, uniform ? vyre_ne(b, turns, vyre_int(b, 1)) : condition(l));
    else if (op == VYRE_OP_LOOP)
        open_loop(l, turns);
    else if (uniform || one_in(m->r, 2))
        open_for(l, vyre_const(b, some_int_type(m), 0), turns);
    else
        open_for(l, pick_as(m, some_int_type(m), &vyre_single).value, turns);
}

// Leaves a construct, after making some of what it computed visible.
static void close_construct(struct launch *l) {
    struct construct *construct = &l->constructs[l->depth];
    add_write(l);
    record(l, construct->item_count);
    l->m->item_count = construct->item_count;
    l->memory_count = construct->memory_count;
    if (construct->op == VYRE_OP_IF && one_in(l->m->r, 3)) {
        vyre_else(l->m->b);
        construct->op = VYRE_OP_ELSE;
    } else {
        vyre_end(l->m->b);
        l->depth--;
    }
}

static void add_end(struct launch *l) {
    if (l->depth && l->constructs[l->depth].op != VYRE_OP_NONE)
        close_construct(l);
}

// Threads that jump part from the others, which no barrier may then wait for.
static void add_jump(struct launch *l) {
    const struct construct *loop = NULL;
    bool in_uniform_loop = false;
    for (const struct construct *c = l->constructs; c <= &l->constructs[l->depth]; c++) {
        loop = c->op == VYRE_OP_FOR || c->op == VYRE_OP_LOOP ? c : loop;
        in_uniform_loop |= loop == c && c->uniform;
    }
    bool returns = !loop || one_in(l->m->r, 6);
    if (returns ? in_uniform_loop || one_in(l->m->r, 2) : loop->uniform)
        return;
    vyre_if(l->m->b, condition(l));
    (returns ? vyre_return : one_in(l->m->r, 2) ? vyre_break : vyre_continue)(l->m->b);
    vyre_end(l->m->b);
    l->cooperates &= !returns;
}

// --- The whole program

static vyre_value flatten(vyre_builder *b, vyre_value (*position)(vyre_builder *, int),
                          const int64_t *sizes) {
    vyre_value flat = position(b, 2);
    for (int axis = 1; axis >= 0; axis--)
        flat = vyre_fma(b, flat, vyre_int(b, sizes[axis]), position(b, axis));
    return flat;
}

static void shape_kernel(struct launch *l) {
    struct random *r = l->m->r;
    vyre_builder *b = l->m->b;
    int64_t group[] = {ONE_OF(r, 64, 64, 32, 1, 3, 8, 20, 100), 1, 1}, groups[] = {1, 1, 1};
    groups[0] = ONE_OF(r, 1, 2, 3, 5, 16, 17);
    l->cooperates = one_in(r, 2);
    for (int axis = 1; axis < 3 && one_in(r, 4); axis++) {
        group[axis] = random_int(r, 1, 3);
        groups[axis] = random_int(r, 1, 2);
    }
    vyre_set_group(b, group[0], group[1], group[2]);
    vyre_set_groups(b, groups[0], groups[1], groups[2]);
    int64_t threads[] = {group[0] * groups[0], group[1] * groups[1], group[2] * groups[2]};
    l->group_size = group[0] * group[1] * group[2];
    l->owners = threads[0] * threads[1] * threads[2];
    l->owner = l->owners == threads[0] ? vyre_global_id(b, 0) : flatten(b, vyre_global_id, threads);
    if (l->cooperates) {
        l->local = keep(l->m, flatten(b, vyre_local_id, group), (struct fact){0}).value;
        l->common = vyre_add(b, l->common, flatten(b, vyre_group_id, groups));
        keep(l->m, vyre_group_count(b, (int)random_int(r, 0, 2)), (struct fact){0});
    }
}

static void shape_block(struct launch *l) {
    struct random *r = l->m->r;
    l->lengths[0] = one_in(r, 24) ? ONE_OF(r, 40000, VYRE_MAX_BLOCK_LENGTH)
                                  : ONE_OF(r, 1, 2, 7, 16, 33, 128, 250, 1024, 1027, 4096);
    l->lengths[1] = one_in(r, 3) ? ONE_OF(r, 0, 1, 5, 64, 300) : l->lengths[0];
    int64_t groups[] = {ONE_OF(r, 1, 1, 2, 3), ONE_OF(r, 1, 1, 2), 1};
    if (l->lengths[0] > 4096)
        groups[0] = 1;
    vyre_set_groups(l->m->b, groups[0], groups[1], groups[2]);
    l->owners = groups[0] * groups[1];
    l->owner = flatten(l->m->b, vyre_group_id, groups);
}

static void declare_buffer(struct launch *l, struct memory memory) {
    struct maker *m = l->m;
    vyre_type type = some_type(m);
    if (memory.kind == TALLY) {
        type = one_in(m->r, 3) ? VYRE_F32 : some_int_type(m);
        memory.op = some_atomic(m, type);
    }
    memory.slots = l->is_block ? BLOCK_REGION * longest(l) : ONE_OF(m->r, 1, 1, 1, 2, 3, 4);
    memory.interleaved = !l->is_block && one_in(m->r, 3);
    memory.length = l->owners * memory.slots;
    if (one_in(m->r, 3))
        memory.length =
            one_in(m->r, 8) ? 0 : random_int(m->r, memory.length / 2, memory.length + 3);
    memory.param = m->param_count;
    vyre_access access = memory.kind == INPUT ? VYRE_IN : one_in(m->r, 2) ? VYRE_OUT : VYRE_INOUT;
    struct fact fact = memory.kind == TALLY ? (struct fact){SMALL, 0, false} : some_fact(m, type);
    memory.item = declare(m, access, type, VYRE_SHAPE(memory.length), fact);
    if (memory.kind == TALLY)
        m->params[memory.param].bound = 0x1p24;
    l->memories[l->memory_count++] = memory;
}

static void start_launch(struct launch *l) {
    struct maker *m = l->m;
    l->common = declare(m, VYRE_BY_VALUE, VYRE_U32, NULL, (struct fact){0}).value;
    keep(m, l->common, (struct fact){0});
    (l->is_block ? shape_block : shape_kernel)(l);
    keep(m, l->owner, (struct fact){0});
    vyre_type type = some_type(m);
    struct item scalar = declare(m, VYRE_BY_VALUE, type, NULL, some_fact(m, type));
    keep(m, scalar.value, scalar.fact);

    static const struct memory buffers[] = {{.kind = INPUT}, {.kind = INPUT}, {.kind = OWNED},
                                            {.kind = OWNED}, {.kind = SINK},  {.kind = SINK}};
    for (size_t i = 0; i < VYRE_LEN(buffers); i++)
        declare_buffer(l, buffers[i]);
    if (!l->is_block && one_in(m->r, 3))
        declare_buffer(l, (struct memory){.kind = TALLY});

    const struct vyre_shape *diary = VYRE_SHAPE(DIARY_PAGES * l->owners * longest(l));
    if (diary->dims[0] < 100000 && !one_in(m->r, 3)) {
        l->diaries[0] = declare(m, VYRE_OUT, VYRE_I64, diary, (struct fact){0});
        l->diaries[1] = declare(m, VYRE_OUT, VYRE_F32, diary, ANY_FLOATS);
    }

    l->constructs[0].uniform = true;
    if (!l->is_block && !l->cooperates && one_in(m->r, 2)) {
        // The guard that most kernels begin with. It stays open to the end.
        enter(l, VYRE_OP_NONE, false);
        vyre_if(m->b, vyre_lt(m->b, l->owner, number(l, l->owners * 3 / 4, l->owners)));
    }
    read_from(l, &l->memories[0]);
    read_from(l, &l->memories[1]);
}

void make_launch(struct maker *m, unsigned steps) {
    static void (*const statements[])(struct launch *) = {
        add_read,  add_read,      add_write, add_write, add_local,       add_jump,
        add_index, add_construct, add_end,   add_end,   add_cooperation, add_cooperation};
    struct launch l = {.m = m, .is_block = vyre_level_of(m->b) == VYRE_BLOCK};
    start_launch(&l);
    bool straight = one_in(m->r, 3);
    for (unsigned step = 0; step < steps; step++) {
        void (*statement)(struct launch *) = ANY_OF(m->r, statements);
        if (one_in(m->r, 3) || (straight && (statement == add_construct || statement == add_jump)))
            add_elementwise(m);
        else
            statement(&l);
    }
    while (l.depth && l.constructs[l.depth].op != VYRE_OP_NONE)
        close_construct(&l);
    for (unsigned i = l.memory_count; i-- > 0;)
        (l.memories[i].kind >= ARRAY ? read_from : write_to)(&l, &l.memories[i]);
    record(&l, 0);
    if (l.depth)
        vyre_end(m->b);
}
