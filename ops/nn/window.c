// Plans how windows move over an array's spatial axes, and gathers what they read.
#include "ops/nn/window.h"

int vyre_spatial_rank(vyre_builder *b, const struct vyre_args *a) {
    int rank = vyre_shape_of(b, a->in[0])->rank - 2;
    if (rank >= 1 && rank <= VYRE_MAX_SPATIAL_AXES)
        return rank;
    vyre_refuse(b, VYRE_E_SHAPE, "Give x a batch axis, a channel axis and 1 to 3 more.",
                "%s has %d spatial axes", vyre_describe_input(b, a, 0).text, rank);
    return 0;
}

int64_t vyre_spatial_entry(vyre_builder *b, const struct vyre_args *a, const char *name, int axis,
                           int64_t least, int64_t fallback) {
    const struct vyre_attribute *attribute = vyre_attr(a, name);
    const struct vyre_integers *list = &attribute->list;
    if (!attribute->given)
        return fallback;
    int rank = vyre_spatial_rank(b, a);
    int64_t value = list->items[list->count == 1 ? 0 : axis];
    if (list->count != 1 && list->count != rank)
        vyre_refuse(b, VYRE_E_ARGUMENT, "Give one number, or one for each spatial axis.",
                    "%s has %d entries, but %s has %d spatial axes", name, list->count,
                    vyre_describe_input(b, a, 0).text, rank);
    else if (value < least || value > VYRE_MAX_ELEMENTS)
        vyre_refuse(b, VYRE_E_ARGUMENT, "Choose a value in that range.",
                    "%s is %lld, but must be from %lld to %lld", name, (long long)value,
                    (long long)least, (long long)VYRE_MAX_ELEMENTS);
    else
        return value;
    return least;
}

// The padding before an axis (side 0) or after it (side 1).
static int64_t padding_on(vyre_builder *b, const struct vyre_args *a, int axis, int side,
                          int64_t least) {
    const struct vyre_integers *list = &vyre_attr(a, "padding")->list;
    if (list->count != 2 * vyre_spatial_rank(b, a))
        return vyre_spatial_entry(b, a, "padding", axis, least, 0);
    int64_t value = list->items[2 * axis + side];
    if (value >= least)
        return value;
    vyre_refuse(b, VYRE_E_ARGUMENT, "Choose a value in that range.",
                "padding is %lld, but must be at least %lld", (long long)value, (long long)least);
    return least;
}

struct vyre_sweep vyre_sweep_as_asked(vyre_builder *b, const struct vyre_args *a, int axis,
                                      int64_t size, bool may_crop) {
    struct vyre_sweep s = {.size = size, .length = vyre_length(b, a->in[0], 2 + axis)};
    s.stride = vyre_spatial_entry(b, a, "stride", axis, 1, VYRE_MAX(size, 1));
    s.before = padding_on(b, a, axis, 0, may_crop ? -s.length : 0);
    s.after = padding_on(b, a, axis, 1, may_crop ? -s.length : 0);
    s.dilation = vyre_spatial_entry(b, a, "dilation", axis, 1, 1);
    return s;
}

void vyre_count_stops(vyre_builder *b, const struct vyre_args *a, int axis, struct vyre_sweep *s) {
    bool rounds_up = vyre_attr(a, "ceil_mode")->integer;
    int64_t padded = s->before + s->length + s->after, reach = s->dilation * (s->size - 1) + 1;
    int64_t room = padded - reach + (rounds_up ? s->stride - 1 : 0);
    if (VYRE_MAX(s->before, 0) + s->length + VYRE_MAX(s->after, 0) > VYRE_MAX_ELEMENTS) {
        vyre_refuse(b, VYRE_E_LIMIT, "Use less padding.", "a padded axis passes the limit of %lld",
                    (long long)VYRE_MAX_ELEMENTS);
        return;
    }
    s->stops = s->size < 1 || room < 0 ? 0 : room / s->stride + 1;
    // Rounding up adds no window that starts after x has ended.
    if (rounds_up && (s->stops - 1) * s->stride >= s->before + s->length)
        s->stops--;
    if (s->stops < 1)
        vyre_refuse(
            b, VYRE_E_SHAPE, "Use a window that is not empty and is smaller, or pad more.",
            "a window that spans %lld does not fit the padded length, %lld, of axis %d of %s",
            (long long)reach, (long long)padded, 2 + axis, vyre_describe_input(b, a, 0).text);
}

// (w * length + extra) / stops for each window w, followed by `trailing` axes of length 1.
static vyre_value adaptive_edge(vyre_builder *b, const struct vyre_sweep *s, int64_t extra,
                                int trailing) {
    vyre_type type = (s->stops + 1) * (s->length + 1) > UINT32_MAX ? VYRE_U64 : VYRE_U32;
    vyre_value stop = vyre_cast(b, type, vyre_count_up(b, s->stops, trailing));
    vyre_value scaled = vyre_plus(b, vyre_times(b, stop, (double)s->length), (double)extra);
    return vyre_cast(b, VYRE_I32, vyre_div(b, scaled, vyre_int(b, s->stops)));
}

// Where each window starts, counted from the start of the padding.
static vyre_value starts_of(vyre_builder *b, const struct vyre_sweep *s, int trailing) {
    return s->adaptive ? adaptive_edge(b, s, 0, trailing)
                       : vyre_times(b, vyre_count_up(b, s->stops, trailing), (double)s->stride);
}

// The coordinate from which each window's taps are past x or, if `padded`, past its padding.
static vyre_value ends_of(vyre_builder *b, const struct vyre_sweep *s, int trailing, bool padded) {
    return s->adaptive ? adaptive_edge(b, s, s->length + s->stops - 1, trailing)
                       : vyre_int(b, s->length + (padded ? s->after : VYRE_MIN(s->after, 0)));
}

// Whether the taps are just the elements of x in order: each is a window, or all are one window.
static bool reads_in_order(const struct vyre_windows *w) {
    bool each = true, all = true;
    for (const struct vyre_sweep *s = w->sweeps; s < w->sweeps + w->rank; s++) {
        if (s->before || s->after < 0)
            return false;
        each &= s->size == 1 && s->stride == 1 && s->stops == s->length;
        all &= s->stops == 1 && s->dilation == 1 && s->size == s->length;
    }
    return each || all;
}

vyre_value vyre_merge_spatial(vyre_builder *b, vyre_value x) {
    const struct vyre_shape *shape = vyre_shape_of(b, x);
    return vyre_reshape(
        b, x, VYRE_SHAPE(shape->dims[0], shape->dims[1], vyre_shape_span(shape, 2, shape->rank)));
}

struct vyre_taps vyre_read_windows(vyre_builder *b, vyre_value x, const struct vyre_windows *w) {
    struct vyre_taps t = {.axes = ((1U << w->rank) - 1) << 2};
    for (int axis = 0; axis < w->rank; axis++) {
        const struct vyre_sweep *s = &w->sweeps[axis];
        int trailing = w->rank - 1 - axis;
        vyre_value tap =
            vyre_times(b, vyre_count_up(b, s->size, w->rank + trailing), (double)s->dilation);
        vyre_value at =
            vyre_plus(b, vyre_add(b, tap, starts_of(b, s, trailing)), (double)-s->before);
        // As u32, a coordinate before the start is past the end too.
        vyre_value end = ends_of(b, s, trailing, false);
        vyre_value inside =
            vyre_lt(b, vyre_cast(b, VYRE_U32, at), s->adaptive ? vyre_cast(b, VYRE_U32, end) : end);
        t.inside = axis ? vyre_and(b, t.inside, inside) : inside;
        t.places = axis ? vyre_add(b, vyre_times(b, t.places, (double)s->length), at) : at;
    }
    // A reshape has no index arithmetic, and its gradient needs no atomics.
    if (reads_in_order(w))
        t.values = vyre_reshape_tail(b, x, w->rank, vyre_shape_of(b, t.places));
    else
        t.values = vyre_take(b, vyre_merge_spatial(b, x),
                             vyre_where(b, t.inside, t.places, vyre_int(b, -1)), 2);
    return t;
}

// How many of a window's taps lie less than `distance` from its start.
static vyre_value taps_within(vyre_builder *b, const struct vyre_sweep *s, vyre_value distance) {
    vyre_value ahead = vyre_cast(b, VYRE_U32, vyre_maximum(b, distance, vyre_int(b, 0)));
    if (s->dilation > 1)
        ahead = vyre_div(b, vyre_plus(b, ahead, (double)s->dilation - 1), vyre_int(b, s->dilation));
    return vyre_minimum(b, vyre_cast(b, VYRE_I32, ahead), vyre_int(b, s->size));
}

static bool is_always_full(const struct vyre_sweep *s, bool padded) {
    int64_t last = (s->stops - 1) * s->stride + (s->size - 1) * s->dilation - s->before;
    return !s->adaptive && last < s->length + s->after &&
           (padded || (s->before <= 0 && last < s->length));
}

vyre_value vyre_count_taps(vyre_builder *b, const struct vyre_windows *w, bool padded) {
    vyre_value count = vyre_number(b, VYRE_I32, 1);
    for (int axis = 0; axis < w->rank; axis++) {
        const struct vyre_sweep *s = &w->sweeps[axis];
        int trailing = w->rank - 1 - axis;
        if (is_always_full(s, padded)) {
            count = vyre_times(b, count, (double)s->size);
            continue;
        }
        vyre_value start = vyre_plus(b, starts_of(b, s, trailing), (double)-s->before);
        vyre_value taps = taps_within(b, s, vyre_sub(b, ends_of(b, s, trailing, padded), start));
        if (!padded && s->before > 0)
            taps = vyre_sub(b, taps, taps_within(b, s, vyre_neg(b, start)));
        count = vyre_mul(b, count, taps);
    }
    return count;
}
