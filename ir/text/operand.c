// Turns operands into the values, constants and integers that their context needs.
#include "ir/text/operand.h"

#include "ir/builder/state.h"
#include "ir/scalar.h"

#include <stdio.h>

static vyre_type literal_type(const struct number *x, vyre_type so_far) {
    return x->kind == NUMBER_DECIMAL ? VYRE_F32 : so_far;
}

vyre_type vyre_operands_type(struct vyre_parser *p, const struct operand *operands, size_t count) {
    vyre_type type = VYRE_VOID;
    for (const struct operand *x = operands; x < operands + count; x++) {
        if (x->kind == OPERAND_VALUE)
            return vyre_type_of(p->b, x->value);
        if (x->kind == OPERAND_NUMBER)
            type = literal_type(&x->number, type);
        else if (x->kind == OPERAND_CHOICE)
            type = literal_type(&x->choices[0], literal_type(&x->choices[1], type));
    }
    return type;
}

static void refuse_number(struct vyre_parser *p, const struct token *at, const struct number *x,
                          vyre_type type) {
    const char *name = vyre_type_name(type);
    if (!type)
        vyre_parser_fail(p, at, VYRE_E_TYPE, "Write it as a decimal, or make it smaller.",
                         "this integer does not fit in 64 bits");
    else if (x->kind == NUMBER_BOOL || type == VYRE_BOOL)
        vyre_parser_fail(p, at, VYRE_E_TYPE, "Compare a number to get a bool, or cast a bool.",
                         "%s is needed here, not a %s", name,
                         type == VYRE_BOOL ? "number" : "bool");
    else
        vyre_parser_fail(p, at, VYRE_E_TYPE, "Change the number, or use a type that holds it.",
                         "the %s %.15g does not fit %s",
                         x->kind == NUMBER_DECIMAL ? "decimal" : "integer",
                         x->kind == NUMBER_DECIMAL ? x->real : (double)x->exact, name);
}

static vyre_value typed_number(struct vyre_parser *p, const struct token *at,
                               const struct number *x, vyre_type type) {
    vyre_cell cell;
    if (!type)
        type = vyre_number_type(x);
    if (vyre_number_cell(x, type, &cell))
        return vyre_const(p->b, type, cell);
    refuse_number(p, at, x, type);
    return VYRE_NO_VALUE;
}

static vyre_value number_value(struct vyre_parser *p, const struct token *at,
                               const struct number *x, vyre_type context) {
    if (x->kind == NUMBER_DECIMAL ||
        (vyre_type_is_float(context) && (x->undefined || x->real != (double)x->exact) &&
         x->kind == NUMBER_INTEGER))
        return vyre_float(p->b, x->real);
    if (x->kind == NUMBER_BOOL)
        return typed_number(p, at, x, VYRE_BOOL);
    vyre_cell cell;
    if (vyre_type_is_int(context) && vyre_number_cell(x, context, &cell)) {
        __int128_t value = vyre_type_is_signed(context) ? (int64_t)cell : (__int128_t)cell;
        if (x->undefined || value != x->exact)
            return vyre_const(p->b, context, cell);
    }
    if (x->undefined || !vyre_number_type(x))
        return typed_number(p, at, x, VYRE_VOID);
    return x->exact < 0 ? vyre_int(p->b, (int64_t)x->exact) : vyre_uint(p->b, (uint64_t)x->exact);
}

static vyre_value choice_value(struct vyre_parser *p, const struct operand *x, vyre_type context) {
    vyre_value values[2];
    if (!context)
        context = vyre_operands_type(p, x, 1);
    for (int i = 0; i < 2; i++)
        values[i] = context ? typed_number(p, &x->at, &x->choices[i], context)
                            : number_value(p, &x->at, &x->choices[i], context);
    return vyre_where(p->b, x->value, values[0], values[1]);
}

vyre_value vyre_operand_value(struct vyre_parser *p, const struct operand *x, vyre_type context) {
    switch (x->kind) {
    case OPERAND_VALUE:
        return x->value;
    case OPERAND_NUMBER:
        return number_value(p, &x->at, &x->number, context);
    case OPERAND_CHOICE:
        return choice_value(p, x, context);
    case OPERAND_WORD:
        vyre_parser_undefined(p, &x->at);
        break;
    case OPERAND_LIST:
        vyre_parser_fail(p, &x->at, VYRE_E_PROGRAM,
                         "Use a list only as an attribute, such as axes=[1, 0].",
                         "a list is not a value");
        break;
    case OPERAND_RESULTS:
        vyre_parser_fail(p, &x->at, VYRE_E_PROGRAM,
                         x->count ? "Name each of them, as in: let values, indices = topk(x, k=5)"
                                  : "Make the call a statement of its own.",
                         "'%s' gives %zu results, where one value is needed",
                         vyre_token_name(&x->at).text, x->count);
    }
    return VYRE_NO_VALUE;
}

vyre_value vyre_operand_as(struct vyre_parser *p, const struct operand *x, vyre_type type) {
    if (x->kind == OPERAND_NUMBER)
        return typed_number(p, &x->at, &x->number, type);
    vyre_value value = vyre_operand_value(p, x, type);
    vyre_type found = vyre_type_of(p->b, value);
    if (type && found != type) {
        char fix[80];
        snprintf(fix, sizeof fix, "Nothing converts by itself: cast with %s(...).",
                 vyre_type_name(type));
        vyre_parser_fail(p, &x->at, VYRE_E_TYPE,
                         type == VYRE_BOOL ? "Compare it with something, as in x != 0." : fix,
                         "%s is needed here, not %s", vyre_type_name(type), vyre_type_name(found));
    }
    return value;
}

static struct known evaluate(const struct vyre_parser *p, const struct vyre_instr *instr) {
    if (instr->op == VYRE_OP_CONST)
        return (struct known){true, (vyre_cell)instr->attrs[0]};
    if (!vyre_is_elementwise(instr->op))
        return (struct known){0};
    vyre_cell operands[3] = {0};
    for (unsigned i = 0; i < instr->arg_count; i++) {
        const struct known *operand = &p->constants.items[instr->args[i]];
        if (!operand->known)
            return (struct known){0};
        operands[i] = operand->cell;
    }
    vyre_type last = vyre_type_of(p->b, instr->args[instr->arg_count - 1]);
    return (struct known){true, vyre_evaluate((vyre_opcode)instr->op, instr->type, last, operands)};
}

bool vyre_operand_constant(struct vyre_parser *p, const struct operand *x, struct number *out) {
    if (x->kind == OPERAND_NUMBER) {
        *out = x->number;
        return true;
    }
    vyre_value value = vyre_operand_as(p, x, VYRE_VOID);
    while (!vyre_parser_failed(p) && p->constants.count <= value) {
        struct known next = {0};
        if (p->constants.count)
            next = evaluate(p, vyre_instr_of(p->b, p->constants.count));
        PARSER_PUSH(p, &p->arena, &p->constants, next);
    }
    if (vyre_parser_failed(p) || !p->constants.items[value].known)
        return false;
    vyre_type type = vyre_type_of(p->b, value);
    vyre_cell cell = p->constants.items[value].cell;
    if (type == VYRE_BOOL)
        *out = vyre_number_bool(cell);
    else if (vyre_type_is_float(type))
        *out = vyre_number_decimal(vyre_cell_to_double(type, cell));
    else
        *out = vyre_number_integer(vyre_type_is_signed(type) ? (int64_t)cell : (__int128_t)cell);
    return true;
}

static bool need_constant(struct vyre_parser *p, const struct operand *x, struct number *out) {
    if (vyre_operand_constant(p, x, out))
        return true;
    vyre_parser_fail(p, &x->at, VYRE_E_PROGRAM, "Compute it from numbers and sizes alone.",
                     "a constant is needed here, but this is not known until the program runs");
    return false;
}

vyre_cell vyre_operand_cell(struct vyre_parser *p, const struct operand *x, vyre_type type) {
    struct number number;
    vyre_cell cell = 0;
    if (need_constant(p, x, &number) && !vyre_number_cell(&number, type, &cell))
        refuse_number(p, &x->at, &number, type);
    return cell;
}

int64_t vyre_operand_integer(struct vyre_parser *p, const struct operand *x) {
    struct number number;
    if (!need_constant(p, x, &number))
        return 0;
    if (number.kind != NUMBER_INTEGER)
        vyre_parser_fail(p, &x->at, VYRE_E_TYPE, "Write a whole number, with no decimal point.",
                         "an integer is needed here");
    else if (number.undefined || number.exact < INT64_MIN || number.exact > INT64_MAX)
        vyre_parser_fail(p, &x->at, VYRE_E_SHAPE, "Check the sizes that it is computed from.",
                         "this constant overflows or divides by zero");
    return vyre_parser_failed(p) ? 0 : (int64_t)number.exact;
}

struct operand vyre_operand_of_results(struct vyre_parser *p, const struct token *at,
                                       const vyre_value *results, size_t count) {
    if (count == 1)
        return (struct operand){.at = *at, .value = results[0]};
    const vyre_value *kept = vyre_arena_copy(&p->arena, results, count, sizeof *results);
    if (!vyre_parser_allocated(p, kept))
        count = 0;
    return (struct operand){.kind = OPERAND_RESULTS, .at = *at, .results = kept, .count = count};
}
