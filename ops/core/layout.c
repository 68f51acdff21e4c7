// The core ops that move elements and compute nothing.
#include "ops/arrays.h"

// A list with an entry for each axis of x, or `fill` for each if it was not given.
static struct vyre_integers per_axis(vyre_builder *b, const struct vyre_args *a, const char *name,
                                     int64_t fill) {
    const struct vyre_attribute *attribute = vyre_attr(a, name);
    struct vyre_integers list = {.count = vyre_shape_of(b, a->in[0])->rank};
    if (attribute->given && attribute->list.count == list.count)
        return attribute->list;
    if (attribute->given)
        vyre_refuse(b, VYRE_E_SHAPE, "Give one entry for each axis.",
                    "%s has %d entries, but %s has %d axes", name, attribute->list.count,
                    vyre_describe_input(b, a, 0).text, list.count);
    for (int i = 0; i < list.count; i++)
        list.items[i] = fill;
    return list;
}

static vyre_value reshape(vyre_builder *b, struct vyre_args *a) {
    struct vyre_shape shape = vyre_attr_shape(a);
    return vyre_reshape(b, a->in[0], &shape);
}

static vyre_value broadcast(vyre_builder *b, struct vyre_args *a) {
    struct vyre_shape shape = vyre_attr_shape(a);
    return vyre_broadcast(b, a->in[0], &shape);
}

static vyre_value iota(vyre_builder *b, struct vyre_args *a) {
    struct vyre_shape shape = vyre_attr_shape(a);
    int64_t axis = vyre_attr_within(b, a, "axis", -shape.rank, VYRE_MAX(shape.rank - 1, 0));
    return vyre_iota(b, (vyre_type)vyre_attr(a, "dtype")->integer, &shape,
                     (int)(axis < 0 ? axis + shape.rank : axis));
}

static vyre_value transpose(vyre_builder *b, struct vyre_args *a) {
    if (!vyre_attr(a, "axes")->given)
        return vyre_transpose(b, a->in[0], NULL);
    struct vyre_integers listed = per_axis(b, a, "axes", 0);
    int axes[VYRE_MAX_RANK] = {0};
    for (int i = 0; i < listed.count; i++)
        axes[i] = vyre_axis(b, a->in[0], listed.items[i]);
    return vyre_transpose(b, a->in[0], axes);
}

// The elements that Python's start:stop:step picks from an axis.
static struct vyre_stride python_range(int64_t start, int64_t stop, int64_t step, int64_t length) {
    int64_t least = step > 0 ? 0 : -1, most = least + length;
    start = start < 0 ? VYRE_MAX(start + length, least) : VYRE_MIN(start, most);
    stop = stop < 0 ? VYRE_MAX(stop + length, least) : VYRE_MIN(stop, most);
    int64_t span = step > 0 ? stop - start : start - stop;
    int64_t count = span > 0 ? (span - 1) / (step > 0 ? step : -step) + 1 : 0;
    return (struct vyre_stride){count ? start : 0, count > 1 ? step : 1, count};
}

static vyre_value slice(vyre_builder *b, struct vyre_args *a) {
    const struct vyre_shape *shape = vyre_shape_of(b, a->in[0]);
    struct vyre_integers start = per_axis(b, a, "start", 0), stop = per_axis(b, a, "stop", 0);
    struct vyre_integers step = per_axis(b, a, "step", 1);
    struct vyre_stride ranges[VYRE_MAX_RANK] = {0};
    for (int i = 0; i < shape->rank; i++) {
        if (!step.items[i])
            return vyre_refuse(b, VYRE_E_ARGUMENT, "Use a positive or a negative step.",
                               "the step of axis %d is 0", i);
        ranges[i] = python_range(start.items[i], stop.items[i], step.items[i], shape->dims[i]);
    }
    return vyre_slice(b, a->in[0], ranges);
}

static vyre_value update_slice(vyre_builder *b, struct vyre_args *a) {
    const struct vyre_shape *whole = vyre_shape_of(b, a->in[0]), *part = vyre_shape_of(b, a->in[1]);
    struct vyre_integers start = per_axis(b, a, "start", 0);
    vyre_value starts[VYRE_MAX_RANK] = {0};
    for (int i = 0; i < start.count; i++) {
        int64_t at = start.items[i];
        if (part->rank == whole->rank && (at < 0 || at + part->dims[i] > whole->dims[i]))
            return vyre_refuse(b, VYRE_E_SHAPE, "Choose a start that keeps the update inside x.",
                               "%s does not fit in %s from %lld on axis %d",
                               vyre_describe_input(b, a, 1).text, vyre_describe_input(b, a, 0).text,
                               (long long)at, i);
        starts[i] = vyre_number(b, VYRE_I32, (double)at);
    }
    return vyre_update_slice(b, a->in[0], a->in[1], starts);
}

static vyre_value concat(vyre_builder *b, struct vyre_args *a) {
    return vyre_concat(b, a->in[0], a->in[1], vyre_attr_axis(b, a));
}

static vyre_value pad(vyre_builder *b, struct vyre_args *a) {
    struct vyre_integers before = per_axis(b, a, "before", 0), after = per_axis(b, a, "after", 0);
    struct vyre_padding padding[VYRE_MAX_RANK] = {0};
    for (int i = 0; i < before.count; i++) {
        if (before.items[i] < 0 || after.items[i] < 0)
            return vyre_refuse(b, VYRE_E_ARGUMENT, "Use slice to remove elements.",
                               "the padding of axis %d is negative", i);
        padding[i] = (struct vyre_padding){.before = before.items[i], .after = after.items[i]};
    }
    return vyre_pad(b, a->in[0], padding, vyre_attr(a, "value")->value);
}

vyre_value vyre_wrapped_index(vyre_builder *b, const struct vyre_args *a, int axis) {
    vyre_value index = a->in[1];
    if (!vyre_type_is_signed(vyre_type_of(b, index)))
        return index;
    vyre_value from_end = vyre_add(b, index, vyre_int(b, vyre_length(b, a->in[0], axis)));
    return vyre_where(b, vyre_lt(b, index, vyre_int(b, 0)), from_end, index);
}

static vyre_value gather(vyre_builder *b, struct vyre_args *a) {
    int axis = vyre_attr_axis(b, a);
    return vyre_take(b, a->in[0], vyre_wrapped_index(b, a, axis), axis);
}

static vyre_value scatter_add(vyre_builder *b, struct vyre_args *a) {
    int axis = vyre_attr_axis(b, a);
    return vyre_add_at(b, a->in[0], vyre_wrapped_index(b, a, axis), a->in[2], axis);
}

static vyre_value check_index(vyre_builder *b, struct vyre_args *a) {
    return vyre_check_index(b, a->in[0], vyre_attr_within(b, a, "length", 0, VYRE_MAX_ELEMENTS),
                            vyre_attr(a, "from_end")->integer);
}

#define FAMILY "core"

const struct vyre_definition vyre_layout_ops[] = {
    {OP(reshape, "The same elements in another shape, of which one entry may be -1"),
     INPUTS(ANY("x")), ATTRIBUTES(ATTR(LIST, "shape")),
     EXAMPLE("x=[1,2,3,4] shape=2,-1", "y=[[1,2],[3,4]]")},
    {OP(transpose, "Reorders the axes: axis i of y is axes[i] of x"), INPUTS(ANY("x")),
     ATTRIBUTES(ATTR(LIST, "axes", DERIVED("reversed"))),
     EXAMPLE("x=[[1,2],[3,4]]", "y=[[1,3],[2,4]]")},
    {OP(broadcast, "Repeats x to fill a shape, as numpy.broadcast_to"), INPUTS(ANY("x")),
     ATTRIBUTES(ATTR(LIST, "shape")), EXAMPLE("x=[1,2] shape=2,2", "y=[[1,2],[1,2]]")},
    {OP(slice, "Python's start:stop:step, with an entry for each axis"), INPUTS(ANY("x")),
     ATTRIBUTES(ATTR(LIST, "start"), ATTR(LIST, "stop"), ATTR(LIST, "step", DERIVED("ones"))),
     EXAMPLE("x=[0,1,2,3,4] start=-1 stop=0 step=-2", "y=[4,2]")},
    {OP(update_slice, "x with update written from start, where it must fit"),
     INPUTS(ANY("x"), ANY("update")), ATTRIBUTES(ATTR(LIST, "start")),
     EXAMPLE("x=[1,2,3,4] update=[8,9] start=1", "y=[1,8,9,4]")},
    {OP(concat, "a, then b, along an axis"), INPUTS(ANY("a"), ANY("b")), ATTRIBUTES(AXIS(0)),
     EXAMPLE("a=[1,2] b=[3]", "y=[1,2,3]")},
    {OP(pad, "Puts copies of a value before and after each axis"), INPUTS(ANY("x")),
     ATTRIBUTES(ATTR(LIST, "before"), ATTR(LIST, "after"), ATTR(ELEMENT, "value", DEFAULT(0))),
     EXAMPLE("x=[1,2] before=1 after=2 value=9", "y=[9,1,2,9,9]")},
    {OP(gather, "numpy.take, where an index out of range reads 0"),
     INPUTS(ANY("x"), INDEX("index")), ATTRIBUTES(AXIS(0)),
     EXAMPLE("x=[10,20,30] index=[1,-1,7]", "y=[20,30,0]")},
    {OP(scatter_add, "x with updates added where gather would read them"),
     INPUTS(NUMBER("x"), INDEX("index"), NUMBER("updates")), ATTRIBUTES(AXIS(0)),
     EXAMPLE("x=[0,0,0] index=[0,-1,0] updates=[1,2,3]", "y=[4,0,2]")},
    {OP(check_index, "Indices into an axis, as i32 from its start. One out of range fails the job"),
     INPUTS(INTEGER("index")), ATTRIBUTES(ATTR(INT, "length"), FLAG("from_end", true)),
     EXAMPLE("index=[1,-1] length=3", "y=[1,2]")},
    {OP(iota, "Each element's position along an axis"),
     ATTRIBUTES(ATTR(LIST, "shape"), AXIS(0), ATTR(TYPE, "dtype", DEFAULT(i32))),
     EXAMPLE("shape=2,3 axis=1", "y=[[0,1,2],[0,1,2]]")},
    END_OF_OPS,
};
