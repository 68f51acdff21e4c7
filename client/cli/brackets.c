// Arrays written out on the command line, in nested brackets.
#include "client/cli/brackets.h"

#include "client/files/convert.h"
#include "ir/base/fail.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"
#define FIX "Write an array as '[[1,2],[3,4]]', with rows of one length, or name a file."

struct bracket_reader {
    struct vyre_arena *arena;
    struct brackets *out;
    const char *at;
    int depth;
    int64_t counts[VYRE_MAX_RANK + 1]; // Of the items so far at each depth.
    bool has_rank;
};

static bool is_word(const char *text, size_t length, const char *word) {
    return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

// Also as Python and JSON spell them.
static bool read_number(const char *text, size_t length, struct number *out) {
    bool negative = length && text[0] == '-';
    size_t sign = negative || (length && text[0] == '+');
    text += sign;
    length -= sign;
    if (is_word(text, length, "true") || is_word(text, length, "false"))
        *out = vyre_number_bool(is_word(text, length, "true"));
    else if (is_word(text, length, "inf") || is_word(text, length, "infinity"))
        *out = vyre_number_decimal(INFINITY);
    else if (is_word(text, length, "nan"))
        *out = vyre_number_decimal(NAN);
    else if (!length || !strchr("0123456789.", text[0]) || !vyre_number_read(text, length, out))
        return false;
    if (negative && out->kind == NUMBER_INTEGER && !out->exact) {
        out->real = -0.0;
        return true;
    }
    return !negative || vyre_number_fold(VYRE_OP_NEG, out, out);
}

// The first number or empty list sets the rank. False if this one is at another depth.
static bool reach_bottom(struct bracket_reader *r) {
    if (!r->has_rank)
        r->out->shape.rank = r->depth;
    r->has_rank = true;
    return r->depth == r->out->shape.rank;
}

// These return what is wrong, or NULL.

static const char *open_list(struct bracket_reader *r) {
    if (r->depth == VYRE_MAX_RANK)
        return "it passes the limit of 8 dimensions";
    r->counts[r->depth++]++;
    r->counts[r->depth] = 0;
    r->at++;
    return NULL;
}

static const char *close_list(struct bracket_reader *r) {
    int64_t count = r->counts[r->depth], *dimension = &r->out->shape.dims[r->depth - 1];
    if ((!count && !reach_bottom(r)) || (*dimension >= 0 && *dimension != count))
        return "its rows differ in length";
    *dimension = count;
    r->depth--;
    r->at++;
    return NULL;
}

static const char *read_item(struct bracket_reader *r) {
    size_t length = strcspn(r->at, "[]," SPACES);
    struct number number;
    if (!read_number(r->at, length, &number))
        return *r->at ? "a number is expected" : r->depth ? "a ] is missing" : "it is empty";
    if (!reach_bottom(r))
        return "its numbers are at different depths";
    r->counts[r->depth]++;
    r->at += length;
    return VYRE_PUSH(r->arena, &r->out->items, number) ? NULL : "memory ran out";
}

static const char *read_all(struct bracket_reader *r) {
    do {
        r->at += strspn(r->at, SPACES);
        bool opens = *r->at == '[';
        const char *problem = opens                       ? open_list(r)
                              : *r->at == ']' && r->depth ? close_list(r)
                                                          : read_item(r);
        if (problem)
            return problem;
        // NumPy prints with no commas, so they may be left out.
        r->at += strspn(r->at, SPACES);
        r->at += !opens && r->depth && *r->at == ',';
    } while (r->depth);
    return *r->at ? "it should end" : NULL;
}

vyre_status brackets_read(struct vyre_arena *arena, const char *name, const char *text,
                          struct brackets *out, struct vyre_error *error) {
    *out = (struct brackets){0};
    for (int i = 0; i < VYRE_MAX_RANK; i++)
        out->shape.dims[i] = -1;
    struct bracket_reader r = {.arena = arena, .out = out, .at = text};
    const char *problem = read_all(&r);
    if (!problem)
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_ARGUMENT, FIX,
                     "cannot read '%s': %s at character %td of '%.80s'", name, problem,
                     r.at - text + 1, text);
}

uint32_t brackets_count(const struct brackets *brackets, enum number_kind kind) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < brackets->items.count; i++)
        count += brackets->items.items[i].kind == kind;
    return count;
}

bool brackets_are_bools(const struct brackets *brackets) {
    return brackets->items.count && brackets_count(brackets, NUMBER_BOOL) == brackets->items.count;
}

vyre_status brackets_store(const struct brackets *brackets, const char *name, vyre_type type,
                           void *data, struct vyre_error *error) {
    vyre_status status = VYRE_OK;
    for (uint32_t i = 0; !status && i < brackets->items.count; i++) {
        const struct number *x = &brackets->items.items[i];
        bool real = x->kind == NUMBER_DECIMAL || x->exact < INT64_MIN ||
                    (x->kind == NUMBER_INTEGER && vyre_type_is_float(type));
        uint64_t integer = (uint64_t)x->exact;
        struct encoding encoding = {real           ? VYRE_F32
                                    : x->exact < 0 ? VYRE_I64
                                                   : VYRE_U64,
                                    real, false};
        status = vyre_recode(encoding, real ? (const void *)&x->real : &integer, type,
                             (char *)data + i * vyre_type_size(type), 1, (struct origin){name, i},
                             error);
    }
    return status;
}
