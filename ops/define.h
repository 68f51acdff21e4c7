// How an op is defined: a formula, and an entry in the table at the end of the same file.
#pragma once

#include "ir/base/math.h"
#include "ir/shape.h"

#include <vyre/ops.h>

#define VYRE_OP_MAX_INPUTS 8
#define VYRE_OP_MAX_ATTRIBUTES 8
#define VYRE_OP_MAX_OUTPUTS 4

struct vyre_integers {
    int count;
    int64_t items[VYRE_MAX_RANK];
};

// An attribute's value in one call. Integers lie within ±2^31, unless their scalar is a u64.
struct vyre_attribute {
    bool given;      // It was set, or has a default that is not derived.
    bool known;      // Its value, or its default as a scalar, is known while building.
    int64_t integer; // Also a bool, a type, or the number of a word among the choices.
    double real;
    struct vyre_integers list;
    vyre_value value; // Of an element, or of an attribute that can be a run-time scalar.
};

// What a formula is given, already checked against its table entry.
struct vyre_args {
    const struct vyre_definition *definition;
    vyre_value in[VYRE_OP_MAX_INPUTS]; // VYRE_NO_VALUE where one was left out.
    vyre_type type;                    // The type that the inputs share.
    struct vyre_attribute attributes[VYRE_OP_MAX_ATTRIBUTES];
    vyre_value out[VYRE_OP_MAX_OUTPUTS]; // A formula returns its first output and stores the rest.

    // What the inputs' shapes gave each letter and, last, the leading axes.
    struct vyre_size {
        bool bound;
        int input;
        int64_t length;
    } sizes['Z' - 'A' + 2];
    struct vyre_shape leading;
};

typedef vyre_value vyre_formula(vyre_builder *b, struct vyre_args *a);

struct vyre_definition {
    struct vyre_op op;
    vyre_formula *formula;
    int variant; // Tells apart the ops that share a formula.
    const struct vyre_op_input *inputs;
    const struct vyre_op_attribute *attributes;
    const char *const *outputs; // NULL stands for just "y".
};

// The tables, in the order that they are listed. Each ends with END_OF_OPS.
// clang-format off
#define VYRE_OP_TABLES(X)                                                                          \
    X(elementwise) X(reduction) X(scan) X(order) X(layout)                                         \
    X(activation) X(norm) X(linear) X(convolution) X(pooling)                                      \
    X(token) X(attention) X(rope) X(cache) X(delta) X(random) X(sample) X(optim) X(quant)          \
    X(floats) X(exponential) X(trigonometry) X(integers) X(semiring) X(fft)                        \
    X(normal) X(gamma) X(bessel) X(reduce) X(bitset) X(graph)                                      \
    X(checksum) X(fnv) X(blake3) X(sha256) X(text) X(decode) X(visual)                             \
    X(search) X(automaton) X(brackets)
// clang-format on
#define VYRE_AS_DECLARATION(name) extern const struct vyre_definition vyre_##name##_ops[];
VYRE_OP_TABLES(VYRE_AS_DECLARATION)
#undef VYRE_AS_DECLARATION

// --- For formulas

const struct vyre_attribute *vyre_attr(const struct vyre_args *a, const char *name);

static inline int64_t vyre_size(const struct vyre_args *a, char letter) {
    return a->sizes[letter - 'A'].length;
}

// The number of elements in the leading axes.
static inline int64_t vyre_rows(const struct vyre_args *a) {
    return vyre_shape_count(&a->leading);
}

// Checks an input against a shape such as "[..,K/8]", and binds the letters that are new. A
// dimension is a letter, a number, or two of those joined by one of + - * /. A shape that ends
// in ",..]" allows any further axes.
bool vyre_match_shape(vyre_builder *b, struct vyre_args *a, int input, const char *pattern);

// Refuses an integer attribute outside [least, most], and gives `least` in its place.
int64_t vyre_attr_within(vyre_builder *b, const struct vyre_args *a, const char *name,
                         int64_t least, int64_t most);

// The attribute `axis`, as an axis of the first input.
static inline int vyre_attr_axis(vyre_builder *b, const struct vyre_args *a) {
    return vyre_axis(b, a->in[0], vyre_attr(a, "axis")->integer);
}

// The attribute `shape`, which is for the builder to check.
struct vyre_shape vyre_attr_shape(const struct vyre_args *a);

// "weight (f32[3, 4])", for an error.
struct vyre_phrase vyre_describe_input(const vyre_builder *b, const struct vyre_args *a, int input);

// --- For tables. A file defines FAMILY before its table.

// clang-format off
#define TYPES_FLOAT (VYRE_TYPE_BIT(VYRE_F16) | VYRE_TYPE_BIT(VYRE_BF16) | VYRE_TYPE_BIT(VYRE_F32))
#define TYPES_INT (VYRE_TYPE_BIT(VYRE_U64 + 1) - VYRE_TYPE_BIT(VYRE_I8))
#define TYPES_INDEX (VYRE_TYPE_BIT(VYRE_I32) | VYRE_TYPE_BIT(VYRE_U32) | VYRE_TYPE_BIT(VYRE_I64))
#define TYPES_NUMBER (TYPES_FLOAT | TYPES_INT)
#define TYPES_LOGICAL (TYPES_INT | VYRE_TYPE_BIT(VYRE_BOOL))
#define TYPES_FLOAT_OR_BOOL (TYPES_FLOAT | VYRE_TYPE_BIT(VYRE_BOOL))
#define TYPES_ANY (TYPES_FLOAT | TYPES_LOGICAL)

#define OP(function, summary) OP_AS(#function, function, 0, summary)
#define OP_AS(id, function, which, summary)                                                        \
    .op.name = (id), .op.family = FAMILY, .op.description = (summary), .formula = (function),      \
    .variant = (which)
#define INPUTS(...) .inputs = (const struct vyre_op_input[]){__VA_ARGS__, {0}}
#define ATTRIBUTES(...) .attributes = (const struct vyre_op_attribute[]){__VA_ARGS__, {0}}
#define OUTPUTS(...) .outputs = (const char *const[]){__VA_ARGS__, NULL}
#define EXAMPLE(given, result) .op.example = (given), .op.expected = (result)
#define END_OF_OPS {.op.name = NULL}

// An input is a name, then SHAPED(), OPTIONAL and INOUT where they apply.
#define SHAPED(pattern) .shape = (pattern)
#define OPTIONAL .optional = true
#define INOUT .inout = true
#define SHARING(set, type, ...) {.types = (set), .usual = (type), .shares_type = true, .name = __VA_ARGS__}
#define FLOAT(...) SHARING(TYPES_FLOAT, VYRE_F32, __VA_ARGS__)
#define NUMBER(...) SHARING(TYPES_NUMBER, VYRE_F32, __VA_ARGS__)
#define ANY(...) SHARING(TYPES_ANY, VYRE_F32, __VA_ARGS__)
#define INTEGER(...) SHARING(TYPES_INT, VYRE_I32, __VA_ARGS__)
#define LOGICAL(...) SHARING(TYPES_LOGICAL, VYRE_I32, __VA_ARGS__)
#define INDEX(...) {.types = TYPES_INDEX, .usual = VYRE_I32, .name = __VA_ARGS__}
#define ONLY(type, ...) {.types = VYRE_TYPE_BIT(VYRE_##type), .usual = VYRE_##type, .name = __VA_ARGS__}

// An attribute is a kind and a name, then DEFAULT() or DERIVED(), RUN_TIME() and CHOICES().
#define ATTR(what, ...) {.kind = VYRE_ATTRIBUTE_##what, .name = __VA_ARGS__}
#define DEFAULT(value) .fallback = #value
#define DERIVED(description) .fallback = (description), .derived = true
#define RUN_TIME(type) .scalar = VYRE_##type
#define CHOICES(words) .choices = (words)
#define AXIS(value) ATTR(INT, "axis", DEFAULT(value))
#define EPS(value) ATTR(FLOAT, "eps", DEFAULT(value))
#define FLAG(id, value) ATTR(BOOL, id, .fallback = #value)
// clang-format on
