// Parses expressions by precedence, with explicit stacks of operands and of what is still open.
#include "ir/text/expression.h"

#include "ir/text/function.h"
#include "ir/text/operand.h"
#include "ir/text/primitive.h"
#include "ir/text/spelling.h"

#include <math.h>

enum open_kind { OPEN_OPERATOR, OPEN_ROUND, OPEN_CALL, OPEN_PRIMITIVE, OPEN_INDEX, OPEN_LIST };

// An operator that lacks its last operand, or a bracket that is not yet closed.
struct open {
    enum open_kind kind;
    struct token at;
    uint32_t first; // Its first operand's place on their stack.
    vyre_opcode op;
    int precedence;
    vyre_value outcome; // The variable of a `&&` or `||` that may skip its right side.
    struct token label; // Of the argument being read.
};

struct expression {
    struct vyre_parser *p;
    struct open open[VYRE_MAX_TEXT_DEPTH];
    unsigned depth;
};

static void push(struct vyre_parser *p, struct operand operand) {
    if (p->operands.count >= 2 * VYRE_MAX_PARAMETERS)
        vyre_parser_fail(p, &operand.at, VYRE_E_LIMIT, "Split the expression with let.",
                         "an expression has more than the limit of %d arguments open at once",
                         2 * VYRE_MAX_PARAMETERS);
    else
        PARSER_PUSH(p, &p->arena, &p->operands, operand);
}

static void push_open(struct expression *e, struct open open) {
    if (e->depth == VYRE_MAX_TEXT_DEPTH)
        vyre_parser_fail(e->p, &open.at, VYRE_E_LIMIT, "Split the expression with let.",
                         "an expression nests deeper than the limit of %d", VYRE_MAX_TEXT_DEPTH);
    else
        e->open[e->depth++] = open;
}

static struct open *innermost(struct expression *e) {
    return e->depth ? &e->open[e->depth - 1] : NULL;
}

static struct operand *last_operand(struct vyre_parser *p) {
    return &p->operands.items[p->operands.count - 1];
}

// --- Operands

static struct operand read_number(struct vyre_parser *p) {
    struct operand x = {.kind = OPERAND_NUMBER, .at = vyre_parser_take(p)};
    if (!vyre_number_read(x.at.text, x.at.length, &x.number))
        vyre_parser_fail(p, &x.at, VYRE_E_SYNTAX,
                         "Write a number as 42, 0xff, 1.5 or 1e-5, with no suffix. An integer has "
                         "at most 64 bits.",
                         "'%.40s' is not a number", vyre_token_name(&x.at).text);
    return x;
}

// Reads a position, such as global_id.x.
static struct operand read_member(struct vyre_parser *p, const struct token *name) {
    vyre_opcode op = vyre_opcode_named(vyre_token_name(name).text);
    if (!vyre_op_has(op, VYRE_TRAIT_POSITION))
        vyre_parser_fail(p, name, VYRE_E_PROGRAM,
                         "Only global_id, local_id, group_id and group_count have members.",
                         "'%s' has no members", vyre_token_name(name).text);
    if (!looking_at(p, "x") && !looking_at(p, "y") && !looking_at(p, "z")) {
        vyre_parser_unexpected(p, "x, y or z", "Name an axis, as in global_id.x.");
        return (struct operand){.at = *name};
    }
    int64_t axis = vyre_parser_take(p).text[0] - 'x';
    struct vyre_operation position = {.op = op, .attributes = &axis, .attribute_count = 1};
    return (struct operand){.at = *name, .value = vyre_emit(p->b, &position)};
}

static struct operand read_word(struct vyre_parser *p, const struct token *word) {
    struct operand x = {.kind = OPERAND_NUMBER, .at = *word, .is_word = true};
    struct symbol *symbol = is_name(word) ? vyre_parser_find(p, vyre_token_name(word).text) : NULL;
    if (symbol && symbol->kind == SYMBOL_SIZE) {
        symbol->used = true;
        x.number = vyre_number_integer(symbol->size);
    } else if (symbol) {
        bool stored = symbol->kind == SYMBOL_VAR && p->level != VYRE_TENSOR;
        x.kind = OPERAND_VALUE;
        x.value = stored ? vyre_get(p->b, symbol->value) : symbol->value;
    } else if (token_is(word, "true") || token_is(word, "false")) {
        x.number = vyre_number_bool(token_is(word, "true"));
    } else if (token_is(word, "inf") || token_is(word, "nan")) {
        x.number = vyre_number_decimal(token_is(word, "inf") ? INFINITY : NAN);
    } else if (token_is(word, "subgroup_size") || token_is(word, "subgroup_lane")) {
        return vyre_parse_call(p, word, &x, 0);
    } else {
        x.kind = OPERAND_WORD;
    }
    return x;
}

static bool starts_with_word(const struct vyre_parser *p) {
    const struct token *token = &p->lexer.token;
    if (token_is(token, "var")) { // A keyword, but also an op.
        struct token after = vyre_parser_peek(p);
        return token_is(&after, "(");
    }
    return is_name(token) || token_is(token, "true") || token_is(token, "false") ||
           token_is(token, "inf") || token_is(token, "nan");
}

// True if it has read a whole operand, and false if it has only opened a bracket.
static bool read_from_word(struct expression *e) {
    struct vyre_parser *p = e->p;
    struct open open = {.at = vyre_parser_take(p), .first = p->operands.count};
    blame(p, &open.at);
    if (token_is(&open.at, "ir") && skip(p, ".")) {
        open.kind = OPEN_PRIMITIVE;
        open.at = vyre_parser_take(p);
        vyre_parser_expect(p, "(", "Write a primitive as ir.NAME(...).");
    } else if (skip(p, "(")) {
        open.kind = OPEN_CALL;
    } else {
        push(p, skip(p, ".") ? read_member(p, &open.at) : read_word(p, &open.at));
        if (!skip(p, "["))
            return true;
        open.kind = OPEN_INDEX;
    }
    push_open(e, open);
    return false;
}

// The same, but it also returns false if it has only read a unary operator.
static bool read_operand(struct expression *e) {
    struct vyre_parser *p = e->p;
    struct open open = {.at = p->lexer.token, .first = p->operands.count};
    if (open.at.kind == TOKEN_NUMBER) {
        push(p, read_number(p));
        return true;
    }
    if (starts_with_word(p))
        return read_from_word(e);
    if (skip(p, "(")) {
        open.kind = OPEN_ROUND;
    } else if (skip(p, "[")) {
        open.kind = OPEN_LIST;
    } else if (skip(p, "-") || skip(p, "!") || skip(p, "~")) {
        open.op = token_is(&open.at, "-") ? VYRE_OP_NEG : VYRE_OP_NOT;
        open.precedence = PRECEDENCE_UNARY;
    } else {
        vyre_parser_unexpected(p, "a value",
                               "Complete the expression. To carry it over a line end, put it in "
                               "round brackets.");
    }
    push_open(e, open);
    return false;
}

// --- Operators

static const struct infix *infix_of(const struct token *token) {
    for (const struct infix *infix = vyre_infixes; infix->text; infix++) {
        if (token_is(token, infix->text))
            return infix;
    }
    return NULL;
}

// Whether the right side of the operator just read has an atomic. Only then must `&&` or `||`
// really skip that side: nothing else in an expression has an effect, and a branch would hinder the
// optimiser.
static bool atomic_ahead(const struct vyre_parser *p, int precedence) {
    for (struct lexer ahead = p->lexer;; vyre_lex_next(&ahead)) {
        const struct token *token = &ahead.token;
        if (token->kind == TOKEN_END || token->kind == TOKEN_LINE_END || token_is(token, "{") ||
            token_is(token, "}") || token_is(token, ";"))
            return false;
        if (token->length > strlen("atomic_") && !memcmp(token->text, "atomic_", strlen("atomic_")))
            return true;
        // The lexer has counted the bracket that it stands on.
        unsigned outer = p->lexer.brackets - (looking_at(p, "(") || looking_at(p, "["));
        const struct infix *infix = infix_of(token);
        bool ends = token_is(token, ",") || (infix && infix->precedence <= precedence);
        if (ahead.brackets < outer || (ahead.brackets == outer && ends))
            return false;
    }
}

static void need_bool(struct vyre_parser *p, struct operand *x) {
    *x = (struct operand){.at = x->at, .value = vyre_operand_as(p, x, VYRE_BOOL)};
}

static void open_infix(struct expression *e, const struct infix *infix) {
    struct vyre_parser *p = e->p;
    struct open open = {.first = p->operands.count - 1,
                        .op = infix->op,
                        .precedence = infix->precedence,
                        .at = vyre_parser_take(p)};
    if (infix->precedence <= PRECEDENCE_BOTH) {
        blame(p, &open.at);
        need_bool(p, last_operand(p));
        if (p->level == VYRE_KERNEL && atomic_ahead(p, infix->precedence)) {
            vyre_value left = last_operand(p)->value;
            open.outcome = vyre_var(p->b, left);
            vyre_if(p->b, infix->op == VYRE_OP_AND ? left : vyre_not(p->b, left));
        }
    }
    push_open(e, open);
}

static struct operand apply_operator(struct vyre_parser *p, const struct open *open,
                                     struct operand *operands, size_t count) {
    struct operand *last = &operands[count > 1];
    if (open->precedence <= PRECEDENCE_BOTH || token_is(&open->at, "!"))
        need_bool(p, last);
    struct operand result = {0};
    if (open->outcome) {
        vyre_set(p->b, open->outcome, last->value);
        vyre_end(p->b);
        result.value = vyre_get(p->b, open->outcome);
    } else {
        result = vyre_parse_elementwise(p, &open->at, open->op, operands, count);
    }
    result.at = count == 1 ? open->at : operands[0].at;
    return result;
}

// --- Brackets

static struct operand make_list(struct vyre_parser *p, const struct open *open,
                                const struct operand *items, size_t count) {
    int64_t *list = VYRE_NEW(&p->arena, int64_t, count);
    vyre_parser_allocated(p, list);
    for (size_t i = 0; list && i < count; i++)
        list[i] = vyre_operand_integer(p, &items[i]);
    return (struct operand){.kind = OPERAND_LIST, .at = open->at, .list = list, .count = count};
}

static struct operand make_load(struct vyre_parser *p, const struct open *open,
                                const struct operand *operands) {
    if (p->level == VYRE_TENSOR)
        vyre_parser_fail(p, &open->at, VYRE_E_PROGRAM, "Use slice() or gather().",
                         "a tensor program cannot index with square brackets");
    vyre_value memory = vyre_operand_value(p, &operands[0], VYRE_VOID);
    vyre_value index = vyre_operand_value(p, &operands[1], VYRE_VOID);
    return (struct operand){.at = open->at, .value = vyre_load(p->b, memory, index)};
}

// Replaces the innermost open thing and its operands with their result.
static void reduce(struct expression *e) {
    struct vyre_parser *p = e->p;
    const struct open *open = &e->open[--e->depth];
    struct operand none = {0}, result;
    size_t count = p->operands.count - open->first;
    struct operand *operands = count ? &p->operands.items[open->first] : &none;
    blame(p, &open->at);
    switch (open->kind) {
    case OPEN_OPERATOR:
        result = apply_operator(p, open, operands, count);
        break;
    case OPEN_ROUND:
        result = operands[0];
        break;
    case OPEN_CALL:
        result = vyre_parse_call(p, &open->at, operands, count);
        break;
    case OPEN_PRIMITIVE:
        result = vyre_parse_primitive(p, &open->at, operands, count);
        break;
    case OPEN_INDEX:
        result = make_load(p, open, operands);
        break;
    default:
        result = make_list(p, open, operands, count);
    }
    p->operands.count = open->first;
    push(p, result);
}

static void reduce_operators(struct expression *e, int precedence) {
    while (!vyre_parser_failed(e->p) && e->depth && innermost(e)->kind == OPEN_OPERATOR &&
           innermost(e)->precedence >= precedence)
        reduce(e);
}

static const char *closer(const struct open *open) {
    return open->kind == OPEN_INDEX || open->kind == OPEN_LIST ? "]" : ")";
}

static bool takes_several(const struct open *open) {
    return open->kind == OPEN_CALL || open->kind == OPEN_PRIMITIVE || open->kind == OPEN_LIST;
}

// Where an operand is wanted. True if one has been completed.
static bool before_operand(struct expression *e) {
    struct vyre_parser *p = e->p;
    struct open *open = innermost(e);
    if (open && takes_several(open) && open->label.kind == TOKEN_END) {
        if (skip(p, closer(open))) {
            if (!vyre_parser_failed(p))
                reduce(e);
            return true;
        }
        struct token after = vyre_parser_peek(p);
        if (open->kind == OPEN_CALL && is_name(&p->lexer.token) && token_is(&after, "=")) {
            open->label = vyre_parser_take(p);
            vyre_parser_take(p);
        }
    }
    return read_operand(e);
}

static void refuse_unclosed(struct vyre_parser *p, const struct open *open) {
    const struct token *found = &p->lexer.token;
    if (open->kind == OPEN_INDEX && token_is(found, ","))
        vyre_parser_fail(p, found, VYRE_E_SYNTAX, "Index it flat, as in x[row * columns + column].",
                         "a buffer takes one index, whatever its shape");
    else if (found->line > open->at.line)
        vyre_parser_fail(p, &open->at, VYRE_E_SYNTAX, "Close the bracket.",
                         "the bracket here has no '%s' before line %u", closer(open), found->line);
    else
        vyre_parser_expect(p, closer(open), "Close the bracket, or add what is missing inside it.");
}

// After an operand that ends an item of the innermost bracket. True if that closes the bracket.
static bool after_item(struct expression *e) {
    struct vyre_parser *p = e->p;
    struct open *open = innermost(e);
    last_operand(p)->label = open->label;
    open->label = (struct token){0};
    if (takes_several(open) && skip(p, ","))
        return false;
    if (!skip(p, closer(open)))
        refuse_unclosed(p, open);
    if (!vyre_parser_failed(p))
        reduce(e);
    return true;
}

struct operand vyre_parse_expression(struct vyre_parser *p) {
    // Only the first `depth` entries are read, and clearing the rest would cost more than parsing.
    struct expression e;
    e.p = p;
    e.depth = 0;
    p->operands.count = 0;
    bool have_operand = false;
    while (!vyre_parser_failed(p)) {
        if (!have_operand) {
            have_operand = before_operand(&e);
            continue;
        }
        const struct infix *infix = infix_of(&p->lexer.token);
        reduce_operators(&e, infix ? infix->precedence : 0);
        if (vyre_parser_failed(p))
            break;
        if (infix)
            open_infix(&e, infix);
        else if (!e.depth)
            return *last_operand(p);
        have_operand = !infix && after_item(&e);
    }
    return (struct operand){0};
}

int64_t vyre_parse_integer(struct vyre_parser *p) {
    struct operand x = vyre_parse_expression(p);
    return vyre_operand_integer(p, &x);
}
