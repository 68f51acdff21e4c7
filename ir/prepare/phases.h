// A transposed convolution, as an ordinary one of stride 1 with more filters.
//
// Tap k of input i adds to the position i * stride + k * dilation. Taps that are a period of
// stride / gcd(stride, dilation) apart reach the same positions, and form a phase. Each phase is
// computed as a convolution, and the phases are then interleaved. This needs no atomics, and
// multiplies none of the zeros that spreading the input out by the stride would bring.
#pragma once

#include "ir/builder/convolution.h"

struct vyre_phases {
    struct vyre_convolution transposed, forward;
    struct vyre_phase_axis {
        int64_t gcd, period, count;
        int64_t
            first; // Window i of phase p gives the position (first + i) * stride + p * dilation.
    } axes[VYRE_MAX_SPATIAL_AXES];
    int64_t count; // Over all axes.
};

struct vyre_phases vyre_plan_phases(const struct vyre_convolution *transposed);

// Turns the filters [G * O, taps, C] into those of the forward convolution, [G * phases * C, its
// taps, O]. A phase with fewer taps than the first gets zeros.
vyre_value vyre_phase_filters(vyre_builder *b, const struct vyre_phases *p, vyre_value w);

// Turns the forward convolution's result into the transposed one's. Both have their channels last.
vyre_value vyre_interleave_phases(vyre_builder *b, const struct vyre_phases *p, vyre_value z);
