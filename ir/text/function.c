// Turns operators and calls into instructions.
#include "ir/text/function.h"

#include "ir/text/callee.h"
#include "ir/text/operand.h"
#include "ir/text/spelling.h"

#include <vyre/grad.h>

static struct operand value_at(const struct token *at, vyre_value value) {
    return (struct operand){.at = *at, .value = value};
}

// --- Elementwise operations

static struct operand choose(struct vyre_parser *p, const struct token *at,
                             const struct operand *operands) {
    struct operand result = value_at(at, vyre_operand_as(p, &operands[0], VYRE_BOOL));
    if (operands[1].kind == OPERAND_NUMBER && operands[2].kind == OPERAND_NUMBER) {
        const struct number both[] = {operands[1].number, operands[2].number};
        result.choices = vyre_arena_copy(&p->arena, both, 2, sizeof both[0]);
        if (vyre_parser_allocated(p, result.choices))
            result.kind = OPERAND_CHOICE;
        return result;
    }
    vyre_type type = vyre_operands_type(p, operands + 1, 2);
    vyre_value x = vyre_operand_value(p, &operands[1], type);
    vyre_value y = vyre_operand_value(p, &operands[2], type);
    return value_at(at, vyre_where(p->b, result.value, x, y));
}

struct operand vyre_parse_elementwise(struct vyre_parser *p, const struct token *at, vyre_opcode op,
                                      const struct operand *operands, size_t count) {
    if (op == VYRE_OP_WHERE)
        return choose(p, at, operands);
    const struct operand *last = &operands[count - 1];
    if (count < 3 && operands->kind == OPERAND_NUMBER && last->kind == OPERAND_NUMBER) {
        struct operand folded = {.kind = OPERAND_NUMBER, .at = *at, .number = operands->number};
        if (vyre_number_fold(op, &folded.number, &last->number))
            return folded;
    }
    vyre_type type = vyre_operands_type(p, operands, count);
    if (!type && vyre_op_has(op, VYRE_TRAIT_FLOAT_ONLY))
        type = VYRE_F32;
    vyre_value x[3] = {0};
    for (size_t i = 0; i < count; i++)
        x[i] = vyre_operand_value(p, &operands[i], type);
    if (op == VYRE_OP_MATMUL)
        return value_at(at, vyre_matmul(p->b, x[0], x[1]));
    if (op == VYRE_OP_FMA)
        return value_at(at, vyre_fma(p->b, x[0], x[1], x[2]));
    return value_at(at,
                    count == 1 ? vyre_unary(p->b, op, x[0]) : vyre_binary(p->b, op, x[0], x[1]));
}

// --- The language's own functions

static bool check_arguments(struct vyre_parser *p, const struct token *at,
                            const struct operand *arguments, size_t count, size_t arity) {
    struct name name = vyre_token_name(at);
    for (size_t i = 0; i < count; i++) {
        if (arguments[i].label.kind != TOKEN_END)
            vyre_parser_fail(p, &arguments[i].label, VYRE_E_PROGRAM, "Give its arguments in order.",
                             "%s() takes no named argument here", name.text);
    }
    if (count != arity)
        vyre_parser_fail(p, at, VYRE_E_PROGRAM,
                         token_is(at, "min") || token_is(at, "max")
                             ? "To compare two values, use minimum() or maximum()."
                             : "Add or remove arguments.",
                         "%s() takes %zu argument%s, not %zu", name.text, arity,
                         arity == 1 ? "" : "s", count);
    return !vyre_parser_failed(p);
}

static vyre_value call_atomic(struct vyre_parser *p, const struct function *f,
                              const struct operand *arguments) {
    vyre_value x[4] = {0};
    for (unsigned i = 0; i < f->arity; i++)
        x[i] = vyre_operand_value(p, &arguments[i], i < 2 ? VYRE_VOID : vyre_type_of(p->b, x[0]));
    if (f->op == VYRE_OP_ATOMIC)
        return vyre_atomic(p->b, f->combine, x[0], x[1], x[2]);
    if (f->op == VYRE_OP_EXCHANGE)
        return vyre_atomic_exchange(p->b, x[0], x[1], x[2]);
    return vyre_atomic_compare_exchange(p->b, x[0], x[1], x[2], x[3]);
}

static vyre_value call_block_access(struct vyre_parser *p, const struct function *f,
                                    const struct operand *arguments) {
    vyre_type index = vyre_operands_type(p, (struct operand[]){arguments[1], arguments[3]}, 2);
    vyre_value buffer = vyre_operand_value(p, &arguments[0], VYRE_VOID);
    vyre_value offset = vyre_operand_value(p, &arguments[1], index);
    int64_t length = vyre_operand_integer(p, &arguments[2]);
    vyre_value stride = vyre_operand_value(p, &arguments[3], index);
    if (f->op == VYRE_OP_BLOCK_LOAD)
        return vyre_block_load(p->b, buffer, offset, length, stride);
    vyre_value x = vyre_operand_value(p, &arguments[4], vyre_type_of(p->b, buffer));
    vyre_block_store(p->b, buffer, offset, length, stride, x);
    return VYRE_NO_VALUE;
}

static vyre_value call_bitcast(struct vyre_parser *p, const struct operand *arguments) {
    vyre_type type = vyre_type_named(vyre_token_name(&arguments[0].at).text);
    if (!type || !arguments[0].is_word)
        vyre_parser_fail(p, &arguments[0].at, VYRE_E_TYPE, "Write it as bitcast(u32, x).",
                         "the first argument of bitcast() is a type");
    return vyre_bitcast(p->b, type, vyre_operand_value(p, &arguments[1], VYRE_VOID));
}

// For the functions whose arguments are plain values, with no context.
static vyre_value call_plain(struct vyre_parser *p, const struct function *f,
                             const struct operand *arguments) {
    vyre_value x[2] = {0};
    for (unsigned i = 0; i < f->arity; i++)
        x[i] = vyre_operand_as(p, &arguments[i], i ? VYRE_U32 : VYRE_VOID);
    if (f->op == VYRE_OP_REDUCE && p->level == VYRE_KERNEL)
        return vyre_refuse(p->b, VYRE_E_PROGRAM, "Use group_sum(), group_max() or group_min().",
                           "%s() reduces a vector, and a kernel has none", f->name);
    if (f->op == VYRE_OP_REDUCE)
        return vyre_reduce(p->b, f->combine, x[0], (1U << vyre_shape_of(p->b, x[0])->rank) - 1);
    int64_t combine = f->combine;
    struct vyre_operation operation = {.op = f->op,
                                       .operands = x,
                                       .operand_count = f->arity,
                                       .attributes = &combine,
                                       .attribute_count = combine != VYRE_OP_NONE};
    vyre_value result = vyre_emit(p->b, &operation);
    return vyre_type_of(p->b, result) ? result : VYRE_NO_VALUE;
}

static struct operand call_function(struct vyre_parser *p, const struct token *at,
                                    const struct function *f, const struct operand *arguments) {
    vyre_value result;
    switch (f->op) {
    case VYRE_OP_ATOMIC:
    case VYRE_OP_EXCHANGE:
    case VYRE_OP_COMPARE_EXCHANGE:
        result = call_atomic(p, f, arguments);
        break;
    case VYRE_OP_BLOCK_LOAD:
    case VYRE_OP_BLOCK_STORE:
        result = call_block_access(p, f, arguments);
        break;
    case VYRE_OP_IOTA:
        result = vyre_iota(p->b, VYRE_U32, VYRE_SHAPE(vyre_operand_integer(p, arguments)), 0);
        break;
    case VYRE_OP_BITCAST:
        result = call_bitcast(p, arguments);
        break;
    default:
        if (vyre_is_elementwise(f->op))
            return vyre_parse_elementwise(p, at, f->op, arguments, f->arity);
        result = call_plain(p, f, arguments);
    }
    return vyre_operand_of_results(p, at, &result, result != VYRE_NO_VALUE);
}

// NULL if the name is left to the library, whose iota, sum and cast take attributes.
static const struct function *find_function(const struct vyre_parser *p, const char *name) {
    for (const struct function *f = vyre_functions; f->name; f++) {
        if (f->name[0] != name[0] || strcmp(f->name, name) != 0)
            continue;
        bool of_blocks = f->op == VYRE_OP_IOTA || f->op == VYRE_OP_REDUCE;
        return f->op == VYRE_OP_CAST || (of_blocks && p->level == VYRE_TENSOR) ? NULL : f;
    }
    return NULL;
}

// grad(loss, w), or grad(loss, w, b, ...) for several gradients from one backward pass.
static struct operand call_grad(struct vyre_parser *p, const struct token *at,
                                const struct operand *arguments, size_t count) {
    vyre_value *values = VYRE_NEW(&p->arena, vyre_value, 2 * count);
    if (!vyre_parser_allocated(p, values) ||
        !check_arguments(p, at, arguments, count, count < 2 ? 2 : count))
        return value_at(at, VYRE_NO_VALUE);
    for (size_t i = 0; i < count; i++)
        values[i] = vyre_operand_as(p, &arguments[i], VYRE_VOID);
    vyre_gradients(p->b, values[0], VYRE_NO_VALUE, values + 1, count - 1, values + count);
    return vyre_operand_of_results(p, at, values + count, count - 1);
}

// --- The library

static const char *keep_name(struct vyre_parser *p, const struct token *token) {
    const char *name = vyre_arena_string(&p->arena, vyre_token_name(token).text);
    vyre_parser_allocated(p, name);
    return name;
}

static struct vyre_text_argument library_argument(struct vyre_parser *p, const struct operand *x,
                                                  vyre_type context) {
    bool named = x->label.kind != TOKEN_END;
    struct vyre_text_argument argument = {.name = named ? keep_name(p, &x->label) : NULL,
                                          .word = x->is_word ? keep_name(p, &x->at) : NULL};
    if (named && x->kind == OPERAND_LIST) {
        argument.list = x->list;
        argument.list_length = x->count;
    } else if (named && x->kind == OPERAND_NUMBER && x->number.kind == NUMBER_BOOL) {
        argument.word = x->number.exact ? "true" : "false";
    } else if (x->kind != OPERAND_WORD || (!named && !token_is(&x->at, "_"))) {
        struct operand folded = {.kind = OPERAND_NUMBER, .at = x->at};
        bool computed =
            named && x->kind == OPERAND_VALUE && vyre_operand_constant(p, x, &folded.number);
        argument.value = vyre_operand_value(p, computed ? &folded : x, named ? VYRE_VOID : context);
        argument.real = x->kind == OPERAND_NUMBER ? &x->number.real : NULL;
    }
    return argument;
}

static struct operand call_library(struct vyre_parser *p, const struct token *at,
                                   const struct operand *arguments, size_t count) {
    struct name name = vyre_token_name(at);
    struct vyre_text_argument *given = VYRE_NEW(&p->arena, struct vyre_text_argument, count);
    if (!p->source->library)
        vyre_parser_fail(p, at, VYRE_E_NOT_FOUND,
                         "Check its spelling. For library ops, parse with vyre_parse().",
                         "there is no function '%s'", name.text);
    vyre_type context = vyre_operands_type(p, arguments, count);
    for (size_t i = 0; vyre_parser_allocated(p, given) && i < count; i++)
        given[i] = library_argument(p, &arguments[i], context);
    vyre_value results[VYRE_TEXT_MAX_RESULTS] = {0};
    if (!p->source->library || vyre_parser_failed(p))
        return value_at(at, VYRE_NO_VALUE);
    size_t result_count = p->source->library(p->b, name.text, given, count, results);
    return vyre_operand_of_results(p, at, results, result_count);
}

struct operand vyre_parse_call(struct vyre_parser *p, const struct token *at,
                               const struct operand *arguments, size_t count) {
    struct name name = vyre_token_name(at);
    const struct definition *callee = vyre_find_callee(p, name.text);
    if (callee)
        return vyre_parse_program_call(p, at, callee, arguments, count);
    if (token_is(at, "grad"))
        return call_grad(p, at, arguments, count);

    vyre_type type = vyre_type_named(name.text);
    const struct function *f = type ? NULL : find_function(p, name.text);
    // bitcast(x, dtype=u32) is the library's spelling of bitcast(u32, x).
    if (f && f->op == VYRE_OP_BITCAST && count && arguments[count - 1].label.kind != TOKEN_END)
        f = NULL;
    if (!type && !f)
        return call_library(p, at, arguments, count);
    size_t arity = f ? f->arity + (f->op == VYRE_OP_BITCAST) : 1;
    if (!check_arguments(p, at, arguments, count, arity))
        return value_at(at, VYRE_NO_VALUE);
    if (f)
        return call_function(p, at, f, arguments);
    return value_at(at, vyre_cast(p->b, type, vyre_operand_value(p, arguments, VYRE_VOID)));
}
