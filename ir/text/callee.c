// Parses a tensor program's calls of the programs that stand before it.
#include "ir/text/callee.h"

#include "ir/builder/bodies.h"
#include "ir/text/operand.h"

struct callee_arguments {
    const struct definition *callee;
    vyre_value *values;       // For each parameter.
    struct vyre_given *given; // Room for each argument.
    size_t given_count;
    uint32_t next; // The first parameter that an argument by position can still be for.
};

// The parameter's number from 1, or 0 if there is none. Positions pass over `out` buffers.
static uint32_t parameter_for(struct callee_arguments *bound, const struct operand *argument) {
    const struct definition *callee = bound->callee;
    if (argument->label.kind != TOKEN_END)
        return number_of(&callee->parameter_numbers, vyre_token_name(&argument->label).text);
    while (bound->next < callee->parameters.count) {
        if (callee->parameters.items[bound->next++].param.access != VYRE_OUT)
            return bound->next;
    }
    return 0;
}

static void bind_size(struct vyre_parser *p, struct callee_arguments *bound,
                      const struct operand *argument) {
    if (argument->label.kind == TOKEN_END) {
        vyre_parser_fail(p, &argument->at, VYRE_E_PROGRAM,
                         "Give its in and inout buffers and its scalars in order. Its out buffers "
                         "are its results.",
                         "'%s' is given too many arguments", bound->callee->name);
        return;
    }
    const char *name = vyre_arena_string(&p->arena, vyre_token_name(&argument->label).text);
    if (vyre_parser_allocated(p, name))
        bound->given[bound->given_count++] =
            (struct vyre_given){.name = name, .size = vyre_operand_integer(p, argument)};
}

static void bind(struct vyre_parser *p, struct callee_arguments *bound,
                 const struct operand *argument) {
    uint32_t number = parameter_for(bound, argument);
    if (!number) {
        bind_size(p, bound, argument);
        return;
    }
    const struct vyre_param *param = &bound->callee->parameters.items[number - 1].param;
    vyre_value *value = &bound->values[number - 1];
    if (*value)
        vyre_parser_fail(p, &argument->at, VYRE_E_PROGRAM, "Give it once.",
                         "parameter '%s' is given twice", param->name);
    *value = vyre_operand_as(p, argument, param->type);
    if (param->access != VYRE_BY_VALUE)
        bound->given[bound->given_count++] =
            (struct vyre_given){.name = param->name, .shape = vyre_shape_of(p->b, *value)};
}

static void check_complete(struct vyre_parser *p, const struct token *at,
                           const struct callee_arguments *bound) {
    for (uint32_t i = 0; i < bound->callee->parameters.count; i++) {
        const struct vyre_param *param = &bound->callee->parameters.items[i].param;
        if (!bound->values[i] && param->access != VYRE_OUT && !param->has_default)
            vyre_parser_fail(p, at, VYRE_E_PROGRAM, "Add the argument, in order or by its name.",
                             "'%s' is given nothing for '%s'", bound->callee->name, param->name);
    }
}

const struct definition *vyre_find_callee(const struct vyre_parser *p, const char *name) {
    const struct source *source = p->source;
    uint32_t number = p->level == VYRE_TENSOR ? number_of(&source->definition_numbers, name) : 0;
    const struct definition *callee = number ? &source->definitions.items[number - 1] : NULL;
    return callee && callee < p->definition ? callee : NULL;
}

struct operand vyre_parse_program_call(struct vyre_parser *p, const struct token *at,
                                       const struct definition *callee,
                                       const struct operand *arguments, size_t count) {
    uint32_t parameter_count = callee->parameters.count;
    struct callee_arguments bound = {.callee = callee,
                                     .values = VYRE_NEW(&p->arena, vyre_value, parameter_count),
                                     .given = VYRE_NEW(&p->arena, struct vyre_given, count)};
    if (!bound.values || !bound.given) {
        vyre_parser_allocated(p, false);
        return (struct operand){0};
    }
    for (size_t i = 0; i < count; i++)
        bind(p, &bound, &arguments[i]);
    check_complete(p, at, &bound);
    struct instance *instance =
        p->source->instantiate(p, at, callee, bound.given, bound.given_count);
    if (!instance)
        return (struct operand){0};

    // As a library op's do, its results are its outputs and then what it updates.
    vyre_value call = vyre_call(p->b, instance->program, bound.values);
    size_t result_count = 0;
    for (vyre_access access = VYRE_OUT; access <= VYRE_INOUT; access++) {
        for (uint32_t i = 0; i < parameter_count; i++) {
            if (callee->parameters.items[i].param.access == access)
                bound.values[result_count++] = vyre_result(p->b, call, i);
        }
    }
    return vyre_operand_of_results(p, at, bound.values, result_count);
}

uint32_t vyre_parse_body_number(struct vyre_parser *p, const struct operand *name) {
    const struct definition *callee = vyre_find_callee(p, vyre_token_name(&name->at).text);
    if (!callee) {
        vyre_parser_fail(p, &name->at, VYRE_E_NOT_FOUND,
                         "Call it from a tensor program that comes after it.",
                         "there is no program '%s' to call here", vyre_token_name(&name->at).text);
        return 0;
    }
    struct instance *instance = p->source->instantiate(p, &name->at, callee, NULL, 0);
    if (instance && instance->caller != p->serial) {
        instance->body = vyre_add_body(p->b, instance->program);
        instance->caller = p->serial;
    }
    return instance ? instance->body : 0;
}
