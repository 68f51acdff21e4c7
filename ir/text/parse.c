// Settles a definition's sizes, and builds the program for them.
#include "ir/text/parse.h"

#include "ir/base/fail.h"
#include "ir/base/string.h"
#include "ir/shape.h"
#include "ir/text/expression.h"
#include "ir/text/header.h"
#include "ir/text/operand.h"
#include "ir/text/statement.h"

#include <inttypes.h>
#include <stdio.h>

// Callees are parsed once for each set of sizes, and that work needs a bound of its own.
#define MAX_PARSED_BYTES (2 * (size_t)VYRE_MAX_TEXT_BYTES)

struct instantiation {
    const struct definition *definition;
    const struct token *call; // Or NULL.
    const struct vyre_given *given;
    size_t given_count;
};

// Where to report a fault in what was given for something that is declared at `own`.
static const struct token *error_position(const struct instantiation *request,
                                          const struct token *own) {
    return request->call ? request->call : own;
}

// --- Sizes, which are the first symbols

static void settle_size(struct vyre_parser *p, const struct token *at, const char *name,
                        int64_t value, const char *from) {
    const struct symbol *size = vyre_parser_find(p, name);
    if (value < 0)
        vyre_parser_fail(p, at, VYRE_E_ARGUMENT, "Give a size of 0 or more.",
                         "size %s cannot be %" PRId64, name, value);
    else if (size && size->size != value)
        vyre_parser_fail(p, at, VYRE_E_SHAPE, "Give arrays and sizes that agree.",
                         "size %s is %" PRId64 " in '%s', but %" PRId64 " in '%s'", name, value,
                         from, size->size, size->from);
    else if (!size)
        vyre_parser_declare(
            p, (struct symbol){.kind = SYMBOL_SIZE, .name = name, .size = value, .from = from});
}

static void settle_shape(struct vyre_parser *p, const struct instantiation *request,
                         const struct parameter *parameter, const struct vyre_shape *shape) {
    const struct vyre_param *param = &parameter->param;
    const struct token *at = error_position(request, &parameter->at);
    int rank = shape ? shape->rank : 0;
    if (param->access == VYRE_BY_VALUE)
        vyre_parser_fail(p, at, VYRE_E_ARGUMENT, "Give it when the program runs.",
                         "'%s' is a scalar, not a buffer or a size", param->name);
    else if (rank != param->shape->rank)
        vyre_parser_fail(p, at, VYRE_E_SHAPE, "Reshape the array, or change the declaration.",
                         "'%s' is declared with %d dimension%s, but its array has the shape %s",
                         param->name, param->shape->rank, param->shape->rank == 1 ? "" : "s",
                         vyre_shape_phrase(VYRE_VOID, shape).text);
    for (int i = 0; i < rank && !vyre_parser_failed(p); i++) {
        if (parameter->dims[i].size)
            settle_size(p, at, parameter->dims[i].size, shape->dims[i], param->name);
    }
}

static void settle_sizes(struct vyre_parser *p, const struct instantiation *request) {
    const struct definition *d = request->definition;
    for (size_t i = 0; i < request->given_count; i++) {
        const struct vyre_given *given = &request->given[i];
        uint32_t number = number_of(&d->parameter_numbers, given->name);
        if (number)
            settle_shape(p, request, &d->parameters.items[number - 1], given->shape);
        else if (given->shape)
            vyre_parser_fail(p, request->call, VYRE_E_ARGUMENT, "Check the name's spelling.",
                             "'%s' has no buffer named '%s'", d->name, given->name);
        else
            settle_size(p, error_position(request, &d->at), given->name, given->size, given->name);
    }
    for (uint32_t i = 0; i < d->sizes.count; i++) {
        const struct size *size = &d->sizes.items[i];
        if (vyre_parser_find(p, size->name))
            continue;
        char fix[160];
        snprintf(fix, sizeof fix, "Give it as %.40s=VALUE, or give an array where it stands alone.",
                 size->name);
        vyre_parser_fail(p, error_position(request, &size->at), VYRE_E_ARGUMENT, fix,
                         "size %s of '%s' has no value", size->name, d->name);
    }
}

// A size may be used only in the body, so this is checked last. One that is never used is probably
// misspelt.
static void check_sizes_used(struct vyre_parser *p, const struct instantiation *request) {
    for (uint32_t i = 0; i < p->symbols.count; i++) {
        const struct symbol *symbol = &p->symbols.items[i];
        if (symbol->kind == SYMBOL_SIZE && !symbol->used)
            vyre_parser_fail(p, request->call, VYRE_E_ARGUMENT, "Check the name's spelling.",
                             "'%s' has no parameter or size named '%s'", request->definition->name,
                             symbol->name);
    }
}

// Dimensions that are not lone sizes are known only once the program is built.
static void check_shapes(struct vyre_parser *p, const struct instantiation *request,
                         const vyre_program *program) {
    const struct definition *d = request->definition;
    for (size_t i = 0; i < request->given_count; i++) {
        const struct vyre_given *given = &request->given[i];
        uint32_t number = number_of(&d->parameter_numbers, given->name);
        const struct vyre_param *param = number ? vyre_program_param(program, number - 1) : NULL;
        if (param && !vyre_shape_equal(param->shape, given->shape))
            vyre_parser_fail(p, error_position(request, &d->parameters.items[number - 1].at),
                             VYRE_E_SHAPE,
                             "Give an array of that shape, or change the declaration.",
                             "'%s' is declared as %s, but its array has the shape %s", param->name,
                             vyre_shape_phrase(VYRE_VOID, param->shape).text,
                             vyre_shape_phrase(VYRE_VOID, given->shape).text);
    }
}

// --- The header, now that sizes are known

static void build_parameter(struct vyre_parser *p, const struct parameter *parameter) {
    const struct vyre_param *param = &parameter->param;
    struct vyre_shape shape = *param->shape;
    vyre_cell fallback = 0;
    for (int i = 0; i < shape.rank; i++) {
        vyre_parser_seek(p, &parameter->dims[i].at);
        shape.dims[i] = vyre_parse_integer(p);
        if (!looking_at(p, ","))
            vyre_parser_expect(p, "]", "Put commas between dimensions.");
    }
    if (param->has_default) {
        vyre_parser_seek(p, &parameter->fallback);
        struct operand x = vyre_parse_expression(p);
        fallback = vyre_operand_cell(p, &x, param->type);
        if (!looking_at(p, ","))
            vyre_parser_expect(p, ")", "Put commas between parameters.");
    }
    blame(p, &parameter->at);
    struct symbol symbol = {.kind = SYMBOL_PARAMETER, .name = param->name};
    if (param->access == VYRE_BY_VALUE)
        symbol.value = vyre_param_scalar(p->b, param->name, param->type,
                                         param->has_default ? &fallback : NULL);
    else
        symbol.value = vyre_param_buffer(p->b, param->name, param->access, param->type, &shape);
    vyre_parser_declare(p, symbol);
}

static void build_launch(struct vyre_parser *p) {
    bool seen[2] = {false, false}; // The group's size; the launch's.
    while (p->lexer.token.kind == TOKEN_WORD) {
        struct token clause = vyre_parser_take(p);
        bool *repeated = &seen[!token_is(&clause, "group")];
        if (*repeated)
            vyre_parser_fail(
                p, &clause, VYRE_E_PROGRAM, "Give group() once, and one of groups() and threads().",
                "%s() repeats what the header has said", vyre_token_name(&clause).text);
        *repeated = true;
        int64_t axes[3] = {1, 1, 1};
        vyre_parser_take(p);
        for (int i = 0; i < 3 && !looking_at(p, ")"); i++) {
            axes[i] = vyre_parse_integer(p);
            if (!skip(p, ","))
                break;
        }
        vyre_parser_expect(p, ")", "Give one, two or three sizes, with commas between them.");
        blame(p, &clause);
        if (token_is(&clause, "group"))
            vyre_set_group(p->b, axes[0], axes[1], axes[2]);
        else if (token_is(&clause, "groups"))
            vyre_set_groups(p->b, axes[0], axes[1], axes[2]);
        else
            vyre_set_threads(p->b, axes[0], axes[1], axes[2]);
        vyre_parser_skip_lines(p);
    }
}

static vyre_program *build(struct vyre_parser *p, const struct instantiation *request) {
    const struct definition *d = request->definition;
    p->serial = p->source->parsed += d->length;
    if (d->level == VYRE_TENSOR && p->depth > VYRE_MAX_CALL_DEPTH + 1)
        vyre_parser_fail(p, request->call, VYRE_E_LIMIT, "Merge some of the programs.",
                         "calls of tensor programs are past the limit of %d deep",
                         VYRE_MAX_CALL_DEPTH);
    if (p->source->parsed > MAX_PARSED_BYTES)
        vyre_parser_fail(p, request->call, VYRE_E_LIMIT, "Call it with fewer different sizes.",
                         "the programs, once for each set of sizes, pass the limit of %zu bytes",
                         MAX_PARSED_BYTES);
    p->b = vyre_builder_create(d->level, d->name);
    vyre_parser_allocated(p, p->b);
    for (uint32_t i = 0; i < d->parameters.count; i++)
        build_parameter(p, &d->parameters.items[i]);
    vyre_parser_seek(p, &d->launch);
    build_launch(p);
    vyre_parse_body(p);
    check_sizes_used(p, request);

    vyre_program *program = NULL;
    struct vyre_error *error = &p->source->error;
    if (vyre_parser_failed(p)) {
        vyre_builder_destroy(p->b);
    } else if (vyre_builder_finish(p->b, &program, error) && !error->line) {
        error->line = d->at.line;
        error->column = d->at.column;
    }
    p->b = NULL;
    return program;
}

// --- Instances

// Where the number of the instance with these sizes is kept.
static uint32_t *instance_slot(struct vyre_parser *p, const struct definition *d) {
    struct vyre_string key = {0};
    vyre_append(&key, "%td", d - p->source->definitions.items);
    for (uint32_t i = 0; i < p->symbols.count; i++)
        vyre_append(&key, "\n%s=%" PRId64, p->symbols.items[i].name, p->symbols.items[i].size);
    uint32_t *slot = key.failed ? NULL
                                : vyre_map_at(&p->source->instance_numbers, &p->source->arena,
                                              key.text, key.length);
    vyre_string_free(&key);
    return vyre_parser_allocated(p, slot) ? slot : NULL;
}

// Builds an instance and returns its number, or 0.
static uint32_t add_instance(struct vyre_parser *p, const struct instantiation *request) {
    struct source *source = p->source;
    struct instance instance = {.program = build(p, request)};
    if (instance.program && PARSER_PUSH(p, &source->arena, &source->instances, instance))
        return source->instances.count;
    vyre_program_destroy(instance.program);
    return 0;
}

// build() bounds the depth of this recursion.
static struct instance *instantiate(struct vyre_parser *caller, const struct token *at,
                                    const struct definition *definition,
                                    const struct vyre_given *given, size_t count) {
    if (vyre_parser_failed(caller))
        return NULL;
    struct source *source = caller->source;
    struct instantiation request = {definition, at, given, count};
    struct vyre_parser p = {.source = source,
                            .level = definition->level,
                            .definition = definition,
                            .depth = caller->depth + 1};
    settle_sizes(&p, &request);

    uint32_t *slot = at && !vyre_parser_failed(&p) ? instance_slot(&p, definition) : NULL;
    uint32_t number = slot ? *slot : 0;
    if (!number && !vyre_parser_failed(&p))
        number = add_instance(&p, &request);
    if (slot)
        *slot = number;
    if (number)
        check_shapes(&p, &request, source->instances.items[number - 1].program);
    vyre_arena_free(&p.arena);
    return vyre_parser_failed(caller) ? NULL : &source->instances.items[number - 1];
}

vyre_status vyre_parse_with(vyre_text_library *library, const char *text, size_t length,
                            const struct vyre_given *given, size_t given_count, vyre_program **out,
                            struct vyre_error *error) {
    struct source source = {.library = library, .instantiate = instantiate};
    struct instance *instance = NULL;
    vyre_parse_headers(&source, text, length);
    if (!source.error.code)
        instance = instantiate(&(struct vyre_parser){.source = &source}, NULL,
                               &source.definitions.items[source.definitions.count - 1], given,
                               given_count);
    *out = instance ? instance->program : NULL;
    if (instance)
        instance->program = NULL;
    vyre_source_free(&source);
    return instance ? VYRE_OK : vyre_pass_on(error, &source.error);
}

vyre_status vyre_parse_ir(const char *text, size_t length, const struct vyre_given *given,
                          size_t given_count, vyre_program **out, struct vyre_error *error) {
    return vyre_parse_with(NULL, text, length, given, given_count, out, error);
}
