// Windows over the one to three spatial axes of x [B,C,..], as a gathered view of x.
#pragma once

#include "ops/arrays.h"

#define VYRE_MAX_SPATIAL_AXES 3

// How a window of `size` taps moves along one axis. Tap t of window w reads the coordinate
// w * stride + t * dilation - before.
struct vyre_sweep {
    int64_t size, stride, dilation;
    int64_t before, after; // Negative padding crops the axis.
    int64_t length, stops; // The axis's length, and the number of windows on it.
    // Window w is instead from floor(w * length / stops) to before ceil((w + 1) * length / stops).
    bool adaptive;
};

struct vyre_windows {
    int rank; // The number of spatial axes.
    struct vyre_sweep sweeps[VYRE_MAX_SPATIAL_AXES];
};

// What the windows read. Below, K.. is each sweep's size, and W.. is each sweep's stops.
struct vyre_taps {
    vyre_value values; // [B,C,K..,W..], with 0 in the padding.
    vyre_value inside; // [K..,W..]: whether the tap reads x.
    vyre_value places; // [K..,W..]: its flat spatial index in i32, if it does.
    unsigned axes;     // The bits of K.. in `values`.
};

// The number of spatial axes of the first input. If that is not from 1 to 3, this refuses the call
// and gives 0.
int vyre_spatial_rank(vyre_builder *b, const struct vyre_args *a);

// A list's entry for one spatial axis, where a single entry serves them all. An entry below `least`
// is refused, and a list that was not given gives `fallback`.
int64_t vyre_spatial_entry(vyre_builder *b, const struct vyre_args *a, const char *name, int axis,
                           int64_t least, int64_t fallback);

// A sweep with no stops yet, from the attributes `stride`, `padding` and `dilation`.
struct vyre_sweep vyre_sweep_as_asked(vyre_builder *b, const struct vyre_args *a, int axis,
                                      int64_t size, bool may_crop);
// Sets the stops as the attribute `ceil_mode` says, and refuses a window that does not fit.
void vyre_count_stops(vyre_builder *b, const struct vyre_args *a, int axis, struct vyre_sweep *s);

struct vyre_taps vyre_read_windows(vyre_builder *b, vyre_value x, const struct vyre_windows *w);

// How many of each window's taps lie in x or, if `padded`, in x or its padding. The result is i32,
// and broadcasts to [W..].
vyre_value vyre_count_taps(vyre_builder *b, const struct vyre_windows *w, bool padded);

// x as [B,C,S], with its spatial axes merged.
vyre_value vyre_merge_spatial(vyre_builder *b, vyre_value x);
