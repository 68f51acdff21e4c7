// Pairs brackets, however deeply they nest.
//
// An opening bracket's partner is the first byte after it at which the depth falls below its own. A
// tree of minimum depths finds that in a few steps. The tree's levels lie end to end, each padded
// so that every parent has all its children.
#include "ops/bytes.h"

enum { FAN_BITS = 3, FAN = 1 << FAN_BITS };

static int64_t level_size(int64_t length, int level) {
    return (((length - 1) >> FAN_BITS * (level + 1)) + 1) * FAN;
}

static vyre_value size_in_kernel(vyre_builder *b, vyre_value last, vyre_value level) {
    vyre_value parent = vyre_right(b, vyre_shr(b, last, vyre_times(b, level, FAN_BITS)), FAN_BITS);
    return vyre_times(b, vyre_plus(b, parent, 1), FAN);
}

// Fills in the level that follows the one of `size` nodes from `first` on.
static vyre_value add_level(vyre_builder *outer, vyre_value so_far, int64_t first, int64_t size) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "least_depths");
    vyre_builder *b = kernel.body;
    vyre_value tree = vyre_kernel_buffer(&kernel, "tree", VYRE_INOUT, so_far);
    vyre_value families = vyre_kernel_length(&kernel, "first_family", first / FAN);
    vyre_value parents = vyre_kernel_length(&kernel, "first_parent", first + size);
    vyre_value count = vyre_kernel_length(&kernel, "count", size / FAN);
    vyre_value thread = vyre_kernel_spread(&kernel, size / FAN);
    vyre_value children = vyre_times(b, vyre_add(b, families, thread), FAN);
    vyre_if(b, vyre_lt(b, thread, count));
    vyre_value least = vyre_load(b, tree, children);
    for (int i = 1; i < FAN; i++)
        least = vyre_minimum(b, least, vyre_load(b, tree, vyre_plus(b, children, i)));
    vyre_store(b, tree, vyre_add(b, parents, thread), least);
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

static vyre_value grow_tree(vyre_builder *b, vyre_value depths) {
    int64_t length = vyre_length(b, depths, 0), total = FAN;
    int top = 0;
    for (; level_size(length, top) > FAN; top++)
        total += level_size(length, top);
    vyre_value tree = vyre_pad(b, depths, &(struct vyre_padding){.after = total - length},
                               vyre_number(b, VYRE_I32, INT32_MAX));
    int64_t first = 0;
    for (int level = 0; level < top; first += level_size(length, level++))
        tree = add_level(b, tree, first, level_size(length, level));
    return tree;
}

// Finds the first leaf after `at` that is less than it, or -1. Each iteration descends into a node
// that holds such a leaf. Otherwise it moves to the next node, and up a level if that is the first
// child of its parent.
static vyre_value find_lower(vyre_builder *b, vyre_value tree, vyre_value last, vyre_value at) {
    vyre_value zero = vyre_number(b, VYRE_U32, 0), one = vyre_int(b, 1);
    vyre_value depth = vyre_load(b, tree, at), found = vyre_var(b, vyre_int(b, -1));
    vyre_value place = vyre_var(b, vyre_add(b, at, one));
    vyre_value height = vyre_var(b, zero), start = vyre_var(b, zero);
    vyre_loop(b);
    vyre_value node = vyre_get(b, place), level = vyre_get(b, height), first = vyre_get(b, start);
    vyre_value size = size_in_kernel(b, last, level), next = vyre_add(b, node, one);
    vyre_break_unless(b, vyre_lt(b, node, size));
    vyre_if(b, vyre_lt(b, vyre_load(b, tree, vyre_add(b, first, node)), depth));
    vyre_if(b, vyre_is(b, level, 0));
    vyre_set(b, found, vyre_cast(b, VYRE_I32, node));
    vyre_break(b);
    vyre_end(b);
    vyre_set(b, place, vyre_times(b, node, FAN));
    vyre_set(b, height, vyre_sub(b, level, one));
    vyre_set(b, start, vyre_sub(b, first, size_in_kernel(b, last, vyre_get(b, height))));
    vyre_else(b);
    vyre_value climbs =
        vyre_and(b, vyre_is(b, vyre_mask(b, next, FAN - 1), 0), vyre_lt(b, next, size));
    vyre_set(b, place, vyre_where(b, climbs, vyre_right(b, next, FAN_BITS), next));
    vyre_set(b, height, vyre_add(b, level, vyre_cast(b, VYRE_U32, climbs)));
    vyre_set(b, start, vyre_add(b, first, vyre_or_zero(b, climbs, size)));
    vyre_end(b);
    vyre_end(b);
    return vyre_get(b, found);
}

static vyre_value pair_up(vyre_builder *outer, vyre_value text, int64_t open, vyre_value depths) {
    int64_t length = vyre_length(outer, text, 0);
    vyre_value none = vyre_broadcast(outer, vyre_number(outer, VYRE_I32, -1), VYRE_SHAPE(length));
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "bracket_match");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_buffer(&kernel, "y", VYRE_INOUT, none);
    vyre_value x = vyre_kernel_buffer(&kernel, "x", VYRE_IN, text);
    vyre_value tree = vyre_kernel_buffer(&kernel, "tree", VYRE_IN, grow_tree(outer, depths));
    vyre_value opener = vyre_kernel_length(&kernel, "open", open);
    vyre_value last = vyre_kernel_length(&kernel, "last", length - 1);
    vyre_value at = vyre_kernel_spread(&kernel, length);
    vyre_value opens = vyre_eq(b, vyre_cast(b, VYRE_U32, vyre_load(b, x, at)), opener);
    vyre_if(b, vyre_and(b, opens, vyre_le(b, at, last)));
    vyre_value partner = find_lower(b, tree, last, at);
    vyre_store(b, y, at, partner);
    vyre_store(b, y, partner, vyre_cast(b, VYRE_I32, at));
    vyre_end(b);
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

// How many of this byte there are, up to and including each place.
static vyre_value count_so_far(vyre_builder *b, vyre_value x, int64_t byte) {
    vyre_value marks = vyre_is(b, x, byte);
    return vyre_add(b, vyre_count_before(b, marks), vyre_cast(b, VYRE_I32, marks));
}

static vyre_value bracket_match(vyre_builder *b, struct vyre_args *a) {
    vyre_value x = a->in[0];
    int64_t open = vyre_attr_within(b, a, "open", 0, UINT8_MAX);
    int64_t close = vyre_attr_within(b, a, "close", 0, UINT8_MAX);
    if (open == close)
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Give two different bytes.",
                           "open and close are both %d", (int)open);
    if (vyre_size(a, 'L') == 0)
        return vyre_cast(b, VYRE_I32, x);
    return pair_up(b, x, open, vyre_sub(b, count_so_far(b, x, open), count_so_far(b, x, close)));
}

#define FAMILY "matching"

const struct vyre_definition vyre_brackets_ops[] = {
    {OP(bracket_match, "The position of each bracket's partner, or -1"), INPUTS(BYTES("x", "[L]")),
     ATTRIBUTES(ATTR(INT, "open", DEFAULT(40)), ATTR(INT, "close", DEFAULT(41))),
     EXAMPLE("x=[40,40,97,41]", "y=[-1,3,-1,1]")},
    END_OF_OPS,
};
