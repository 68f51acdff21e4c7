// Fourier transforms: Stockham's algorithm, in a group's registers and shared memory.
#include "ops/arrays.h"
#include "ops/kernel.h"

#include <math.h>

enum {
    THREADS = 256,
    RADIX = 16,     // The points that a thread holds.
    TILE_BITS = 12, // A group's points are one row, or several shorter ones.
    TILE = 1 << TILE_BITS,
    BANKS = 32,
};

#define TURN 6.283185307179586

// Two single values, or two arrays.
struct pair {
    vyre_value re, im;
};

static struct pair multiply(vyre_builder *b, struct pair x, struct pair y) {
    return (struct pair){vyre_fma(b, x.re, y.re, vyre_neg(b, vyre_mul(b, x.im, y.im))),
                         vyre_fma(b, x.re, y.im, vyre_mul(b, x.im, y.re))};
}

// The point that lies `count` steps of `angle` round the unit circle.
static struct pair root(vyre_builder *b, vyre_value count, double angle) {
    vyre_value whole = vyre_times(b, vyre_cast(b, VYRE_F32, count), angle);
    return (struct pair){vyre_cos(b, whole), vyre_sin(b, whole)};
}

// --- In one thread

// x, turned clockwise by k / n of the circle.
static struct pair rotate(vyre_builder *b, struct pair x, int k, int n) {
    if (k == 0)
        return x;
    if (4 * k == n)
        return (struct pair){x.im, vyre_neg(b, x.re)};
    return multiply(b, x,
                    (struct pair){vyre_number(b, VYRE_F32, cos(TURN * k / n)),
                                  vyre_number(b, VYRE_F32, -sin(TURN * k / n))});
}

static void transform_held(vyre_builder *b, struct pair *points, int count) {
    for (int done = 1; done < count; done *= 2) {
        struct pair next[RADIX];
        for (int j = 0; j < count / 2; j++) {
            struct pair x = points[j], y = rotate(b, points[j + count / 2], j % done, 2 * done);
            int to = 2 * j - j % done;
            next[to] = (struct pair){vyre_add(b, x.re, y.re), vyre_add(b, x.im, y.im)};
            next[to + done] = (struct pair){vyre_sub(b, x.re, y.re), vyre_sub(b, x.im, y.im)};
        }
        for (int j = 0; j < count; j++)
            points[j] = next[j];
    }
}

// Applies the twiddle factors, which rotate point t by t * k steps. Taking them all as powers of
// one root would multiply that root's error by up to 15.
static void twiddle(vyre_builder *b, struct pair *points, int count, vyre_value k, double step) {
    struct pair powers[RADIX];
    for (int t = 1; t < count; t++) {
        int part = t % 4 ? (t < 4 ? 1 : t % 4) : 4;
        powers[t] = t == part ? root(b, k, step * t) : multiply(b, powers[t - part], powers[part]);
        points[t] = multiply(b, points[t], powers[t]);
    }
}

// --- In one group

// A place in the tile. Its two parts have no bit in common.
struct tile_place {
    vyre_value base;
    int offset;
};

// A stage joins each `radix` transforms of length `done` into one.
struct stage {
    int done, radix;
    struct tile_place from[RADIX], to[RADIX];
    vyre_value phases[RADIX]; // Of each butterfly, at its first point.
};

static struct stage plan_stage(vyre_builder *b, int length, int done) {
    struct stage s = {.done = done, .radix = VYRE_MIN(RADIX, length / done)};
    int gap = length / s.radix;
    for (int first = 0; first < RADIX; first += s.radix) {
        int ahead = first / s.radix * THREADS;
        vyre_value butterfly = vyre_plus(b, vyre_local_id(b, 0), ahead);
        vyre_value j = vyre_rem(b, butterfly, vyre_int(b, gap));
        vyre_value k = s.phases[first] = vyre_rem(b, butterfly, vyre_int(b, done));
        vyre_value from = vyre_add(b, vyre_times(b, vyre_sub(b, butterfly, j), s.radix), j);
        vyre_value to = vyre_add(b, vyre_times(b, vyre_sub(b, butterfly, k), s.radix), k);
        for (int t = 0; t < s.radix; t++) {
            s.from[first + t] = (struct tile_place){from, t * gap};
            s.to[first + t] = (struct tile_place){to, t * done};
        }
    }
    return s;
}

static void run_stage(vyre_builder *b, const struct stage *s, struct pair *points) {
    for (int first = 0; first < RADIX; first += s->radix) {
        if (s->done > 1)
            twiddle(b, points + first, s->radix, s->phases[first], -TURN / s->done / s->radix);
        transform_held(b, points + first, s->radix);
    }
}

// Padding spreads a stage's strided accesses over the banks of shared memory.
static vyre_value in_shared(vyre_builder *b, struct tile_place place) {
    vyre_value base = vyre_add(b, place.base, vyre_div(b, place.base, vyre_int(b, BANKS)));
    return vyre_add(b, base, vyre_int(b, place.offset + place.offset / BANKS));
}

// The real and the imaginary parts pass through the tile one after the other, since a tile of both
// would not fit on every device.
static void exchange(vyre_builder *b, vyre_value tile, const struct stage *last,
                     const struct stage *next, struct pair *points) {
    for (int part = 0; part < 2; part++) {
        if (part || last->done > 1)
            vyre_barrier(b);
        for (int i = 0; i < RADIX; i++)
            vyre_store(b, tile, in_shared(b, last->to[i]), part ? points[i].im : points[i].re);
        vyre_barrier(b);
        for (int i = 0; i < RADIX; i++)
            *(part ? &points[i].im : &points[i].re) =
                vyre_load(b, tile, in_shared(b, next->from[i]));
    }
}

static vyre_value in_buffer(vyre_builder *b, vyre_value start, struct tile_place place, int part) {
    vyre_value point = vyre_add(b, start, place.base);
    return vyre_plus(b, vyre_times(b, point, 2), 2 * place.offset + part);
}

// x is rows of at most a tile. The inverse is the transform with the two parts of each point
// swapped, before and after.
static vyre_value transform_short(vyre_builder *outer, vyre_value x, int length, bool inverse) {
    struct vyre_op_kernel kernel = vyre_kernel_begin(outer, "fft");
    vyre_builder *b = kernel.body;
    vyre_value y = vyre_kernel_buffer(&kernel, "y", VYRE_OUT, x);
    vyre_value source = vyre_kernel_buffer(&kernel, "x", VYRE_IN, x);
    vyre_value start =
        vyre_kernel_tiles(&kernel, THREADS, vyre_shape_count(vyre_shape_of(outer, x)) / 2, TILE);
    vyre_value tile =
        length > RADIX ? vyre_shared(b, VYRE_F32, TILE + TILE / BANKS) : VYRE_NO_VALUE;

    struct stage stage = plan_stage(b, length, 1);
    struct pair points[RADIX];
    for (int i = 0; i < RADIX; i++)
        points[i] =
            (struct pair){vyre_load(b, source, in_buffer(b, start, stage.from[i], inverse)),
                          vyre_load(b, source, in_buffer(b, start, stage.from[i], !inverse))};
    run_stage(b, &stage, points);
    while (stage.done * stage.radix < length) {
        struct stage next = plan_stage(b, length, stage.done * stage.radix);
        exchange(b, tile, &stage, &next, points);
        stage = next;
        run_stage(b, &stage, points);
    }
    for (int i = 0; i < 2 * RADIX; i++) {
        vyre_value part = i % 2 != inverse ? points[i / 2].im : points[i / 2].re;
        vyre_store(b, y, in_buffer(b, start, stage.to[i / 2], i % 2),
                   inverse ? vyre_times(b, part, 1.0 / length) : part);
    }
    return vyre_result(outer, vyre_kernel_end(&kernel), 0);
}

// --- Any length

static struct pair split(vyre_builder *b, vyre_value x) {
    return (struct pair){vyre_narrow(b, x, -1, (struct vyre_stride){0, 1, 1}),
                         vyre_narrow(b, x, -1, (struct vyre_stride){1, 1, 1})};
}

static vyre_value join(vyre_builder *b, struct pair x) {
    return vyre_concat(b, x.re, x.im, -1);
}

// A long row takes a stage for each factor of its length, with transposes between them.
static vyre_value transform(vyre_builder *b, const struct vyre_args *a, vyre_value x,
                            bool inverse) {
    int64_t length = vyre_size(a, 'N'), rows = vyre_rows(a);
    if (!vyre_is_power_of_2((uint64_t)length))
        return vyre_refuse(b, VYRE_E_SHAPE, "Pad each row to a power of 2.",
                           "the rows of %s have %lld points, which is no power of 2",
                           vyre_describe_input(b, a, 0).text, (long long)length);
    x = vyre_widen(b, x);
    for (int64_t done = 1, radix; done < length; done *= radix) {
        unsigned bits = vyre_log2_up((uint64_t)(length / done));
        radix = INT64_C(1) << vyre_div_up(bits, 1 + (bits - 1) / TILE_BITS);
        int64_t rest = length / done / radix;
        x = vyre_reshape(b, x, VYRE_SHAPE(rows, done, radix, rest, 2));
        x = transform_short(b, vyre_transpose(b, x, (int[]){0, 1, 3, 2, 4}), (int)radix, inverse);
        if (rest > 1) {
            vyre_value steps = vyre_mul(b, vyre_positions(b, x, 2), vyre_positions(b, x, 3));
            double angle = (inverse ? TURN : -TURN) / (double)(radix * rest);
            x = join(b, multiply(b, split(b, x), root(b, steps, angle)));
        }
        x = vyre_transpose(b, x, (int[]){0, 3, 1, 2, 4});
    }
    return vyre_with_leading(b, a, x, VYRE_SHAPE(length, 2));
}

static vyre_value fft(vyre_builder *b, struct vyre_args *a) {
    return vyre_convert(b, a->type, transform(b, a, a->in[0], vyre_attr(a, "inverse")->integer));
}

static vyre_value fft_convolve(vyre_builder *b, struct vyre_args *a) {
    struct pair x = split(b, transform(b, a, a->in[0], false));
    struct pair y = split(b, transform(b, a, a->in[1], false));
    return vyre_convert(b, a->type, transform(b, a, join(b, multiply(b, x, y)), true));
}

#define FAMILY "math"
#define POINTS(name) FLOAT(name, SHAPED("[..,N,2]"))

const struct vyre_definition vyre_fft_ops[] = {
    {OP(fft, "numpy.fft.fft or ifft, of N (real, imaginary) pairs, where N is a power of 2"),
     INPUTS(POINTS("x")), ATTRIBUTES(FLAG("inverse", false)),
     EXAMPLE("x=[[1,0],[2,1]]", "y=[[3,1],[-1,-1]]")},
    {OP(fft_convolve, "The circular convolution of two rows such as fft takes"),
     INPUTS(POINTS("a"), POINTS("b")),
     EXAMPLE("a=[[1,0],[2,0]] b=[[3,0],[0,1]]", "y=[[3,2],[6,1]]")},
    END_OF_OPS,
};
