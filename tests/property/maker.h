// What the generators of the three levels share.
//
// A device may fuse, reorder and round floats differently from the interpreter. So every float
// carries a fact, worked out as the program is built, that bounds what any of that can do to it.
// Most are whole numbers small enough for all arithmetic on them to be exact. Only a float with no
// error may decide anything: a comparison, a cast to an integer, a sort.
#pragma once

#include "ir/base/math.h"
#include "ir/shape.h"
#include "tests/property/sample.h"

#include <math.h>

enum { MOST_ITEMS = 512, SMALL = 8 };

struct fact {
    // On the magnitude of finite elements. With no error they are whole numbers, unless this is
    // infinite: then they are any floats, which may be moved, compared and cast but not added.
    double bound;
    double error;
    bool special; // Some may be infinite or NaN.
};

#define ANY_FLOATS ((struct fact){INFINITY, 0, true})

struct item {
    vyre_value value;
    struct fact fact;
};

struct maker {
    struct random *r;
    vyre_builder *b;
    vyre_type palette[3];          // Most values have one of these types, so that they meet.
    struct item items[MOST_ITEMS]; // Those in scope.
    unsigned item_count;
    struct fact params[MOST_PARAMS]; // What each holds, before and after.
    unsigned param_count;
};

// --- values.c

void maker_start(struct maker *m, struct random *r, vyre_level level);
vyre_type some_type(struct maker *m);
vyre_type some_int_type(struct maker *m);
struct fact some_fact(struct maker *m, vyre_type type);
vyre_cell some_cell(struct random *r, vyre_type type, struct fact fact);
// A buffer, or with VYRE_BY_VALUE a scalar.
struct item declare(struct maker *m, vyre_access access, vyre_type type,
                    const struct vyre_shape *shape, struct fact fact);

// What holds for values that may each come from either.
struct fact either(struct fact x, struct fact y);
// The facts for a sum of two, a sum of n and a product, before rounding.
struct fact plus(struct fact x, struct fact y);
struct fact sum_of(struct fact x, int64_t n);
struct fact product_of(struct fact x, struct fact y);

// Adds a value to those in scope, as it is.
struct item keep(struct maker *m, vyre_value value, struct fact fact);
// Adds a result of arithmetic, allowing for its rounding, unless it is too large or vague to use.
void keep_computed(struct maker *m, vyre_value value, struct fact fact);

// Any item, with a liking for recent ones.
struct item pick(struct maker *m);
// An item of a type that broadcasts to a shape. It is cast or made if need be.
struct item pick_as(struct maker *m, vyre_type type, const struct vyre_shape *shape);
// The same, made to satisfy a fact that has no error.
struct item pick_within(struct maker *m, vyre_type type, const struct vyre_shape *shape,
                        struct fact fact);
// x has no error. These give a value of the new type, and one that satisfies the fact.
struct item convert(struct maker *m, struct item x, vyre_type type);
struct item confine(struct maker *m, struct item x, struct fact fact);

// Picks a way to reduce n elements of *x, which it may replace, and gives the result's fact.
struct fact plan_reduction(struct maker *m, struct item *x, int64_t n, vyre_opcode *op);
void keep_reduced(struct maker *m, vyre_opcode op, vyre_value value, struct fact fact);

// --- elementwise.c, launches.c and tensors.c

void add_elementwise(struct maker *m);
// These fill a maker that has just been started.
void make_launch(struct maker *m, unsigned steps);
void make_tensors(struct maker *m, unsigned steps, bool large);
