// Checks an op's inputs against shapes such as "[..,K]", and finds what the letters stand for.
#include "ops/registry/registry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LEADING = 'Z' - 'A' + 1 };

// One input while it is being matched.
struct match {
    vyre_builder *b;
    struct vyre_args *a;
    int input;
    const char *pattern;
};

struct vyre_phrase vyre_describe_input(const vyre_builder *b, const struct vyre_args *a,
                                       int input) {
    vyre_value x = a->in[input];
    struct vyre_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s (%s)", a->definition->inputs[input].name,
             vyre_shape_phrase(vyre_type_of(b, x), vyre_shape_of(b, x)).text);
    return phrase;
}

// Blames the input that bound `size` too, if there is one.
static bool refuse(const struct match *m, const struct vyre_size *size) {
    const struct vyre_op_input *inputs = m->a->definition->inputs;
    struct vyre_phrase given = vyre_describe_input(m->b, m->a, m->input);
    char fix[sizeof((struct vyre_error *)0)->fix];
    if (!size || !size->bound || size->input == m->input) {
        snprintf(fix, sizeof fix, "Give %s the shape %s.", inputs[m->input].name, m->pattern);
        vyre_refuse(m->b, VYRE_E_SHAPE, fix, "%s does not fit %s", given.text, m->pattern);
        return false;
    }
    const struct vyre_op_input *other = &inputs[size->input];
    snprintf(fix, sizeof fix, "Give %s the shape %s where %s has %s.", inputs[m->input].name,
             m->pattern, other->name, other->shape ? other->shape : "its own");
    vyre_refuse(m->b, VYRE_E_SHAPE, fix, "%s does not agree with %s", given.text,
                vyre_describe_input(m->b, m->a, size->input).text);
    return false;
}

static void bind(const struct match *m, struct vyre_size *size, int64_t length) {
    if (!size->bound)
        *size = (struct vyre_size){.bound = true, .input = m->input, .length = length};
}

// Reads a letter or a number. A number is kept in `spare`.
static struct vyre_size *read_term(const struct match *m, const char **at,
                                   struct vyre_size *spare) {
    if (**at >= 'A' && **at <= 'Z')
        return &m->a->sizes[*(*at)++ - 'A'];
    char *end;
    bind(m, spare, strtol(*at, &end, 10));
    *at = end;
    return spare;
}

// Whether x `sign` y is `length`, for a value of the one that is still unbound, if any.
static bool solve(const struct match *m, struct vyre_size *x, char sign, struct vyre_size *y,
                  int64_t length) {
    const struct vyre_size *known = x->bound ? x : y;
    struct vyre_size *unknown = x->bound ? y : x;
    switch (sign) {
    case '+':
        bind(m, unknown, length - known->length);
        return unknown->length >= 0 && x->length + y->length == length;
    case '-':
        return x->length - y->length == length;
    case '*':
        bind(m, unknown, known->length ? length / known->length : 0);
        return x->length * y->length == length;
    default:
        return x->length == length * y->length;
    }
}

static bool match_dimension(const struct match *m, const char *at, int64_t length, bool compound) {
    struct vyre_size spare[2] = {0};
    struct vyre_size *x = read_term(m, &at, &spare[0]);
    char sign = *at++;
    if (sign == ',' || sign == ']') {
        bind(m, x, length);
        return x->length == length || refuse(m, x);
    }
    if (!compound)
        return true;
    struct vyre_size *y = read_term(m, &at, &spare[1]);
    return solve(m, x, sign, y, length) || refuse(m, x->input == m->input ? y : x);
}

static bool match_leading(const struct match *m, struct vyre_shape shape, int rank) {
    struct vyre_size *size = &m->a->sizes[LEADING];
    shape.rank = rank;
    if (!size->bound)
        m->a->leading = shape;
    bind(m, size, 0);
    return vyre_shape_equal(&shape, &m->a->leading) || refuse(m, size);
}

// Without `compound`, only the dimensions that are one letter or number.
static bool match_input(const struct match *m, bool compound) {
    const struct vyre_shape *shape = vyre_shape_of(m->b, m->a->in[m->input]);
    bool has_leading = m->pattern[1] == '.';
    const char *at = has_leading ? m->pattern + strlen("[..") : m->pattern;
    bool has_trailing = strstr(at, ",..]") != NULL;
    int named = has_trailing ? -1 : 0;
    for (const char *c = at; c[1]; c++)
        named += *c == '[' || *c == ',';
    if (has_leading || has_trailing ? shape->rank < named : shape->rank != named)
        return refuse(m, NULL);
    int first = has_leading ? shape->rank - named : 0;
    if (has_leading && !match_leading(m, *shape, first))
        return false;
    for (int axis = first; axis < first + named; axis++) {
        if (!match_dimension(m, ++at, shape->dims[axis], compound))
            return false;
        at += strcspn(at, ",]");
    }
    return true;
}

bool vyre_match_shape(vyre_builder *b, struct vyre_args *a, int input, const char *pattern) {
    return match_input(&(struct match){b, a, input, pattern}, true);
}

void vyre_match_shapes(vyre_builder *b, struct vyre_args *a) {
    // "D+P" may come before the input that says what P is, so such dimensions wait a round.
    for (int round = 0; round < 2; round++) {
        const struct vyre_op_input *input;
        for (int i = 0; (input = vyre_op_input(&a->definition->op, (size_t)i)); i++)
            if (a->in[i] && input->shape &&
                !match_input(&(struct match){b, a, i, input->shape}, round == 1))
                return;
    }
}
