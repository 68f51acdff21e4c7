// Reads the headers of a text's programs, and notes where to find what depends on their sizes.
#include "ir/text/header.h"

#include "ir/base/fail.h"

static const char *keep_name(struct vyre_parser *p, const struct token *token) {
    const char *name = vyre_arena_string(&p->source->arena, vyre_token_name(token).text);
    return vyre_parser_allocated(p, name) ? name : "";
}

// False if the name has a number already.
static bool give_number(struct vyre_parser *p, struct vyre_map *map, const char *name,
                        uint32_t number) {
    uint32_t *slot = vyre_map_at(map, &p->source->arena, name, strlen(name));
    if (!vyre_parser_allocated(p, slot) || *slot)
        return false;
    *slot = number;
    return true;
}

static void note_size(struct vyre_parser *p, struct definition *d, const struct token *token) {
    if (number_of(&d->size_numbers, vyre_token_name(token).text))
        return;
    struct size size = {keep_name(p, token), *token};
    if (d->sizes.count == VYRE_MAX_PARAMETERS)
        vyre_parser_fail(p, token, VYRE_E_LIMIT, "Use fewer sizes.",
                         "a program has more than the limit of %d sizes", VYRE_MAX_PARAMETERS);
    else if (PARSER_PUSH(p, &p->source->arena, &d->sizes, size))
        give_number(p, &d->size_numbers, size.name, d->sizes.count);
}

// Passes over an expression, noting its sizes. Returns how many tokens it has.
static size_t skim_expression(struct vyre_parser *p, struct definition *d) {
    size_t count = 0;
    for (unsigned depth = 0;; count++) {
        bool closes = looking_at(p, ")") || looking_at(p, "]");
        if (p->lexer.token.kind == TOKEN_END || looking_at(p, "{") || looking_at(p, ":") ||
            (!depth && (closes || looking_at(p, ","))))
            break;
        depth += looking_at(p, "(") || looking_at(p, "[");
        depth -= closes;
        struct token token = vyre_parser_take(p);
        if (is_name(&token) && !looking_at(p, "("))
            note_size(p, d, &token);
    }
    if (!count)
        vyre_parser_unexpected(p, "a number or a size",
                               "Write a number, a size such as N, or arithmetic on them.");
    return count;
}

static void read_dimensions(struct vyre_parser *p, struct definition *d,
                            struct parameter *parameter, struct vyre_shape *shape) {
    const char *fix = "Give a buffer its shape, as in f32[R, C], or [] for a single value.";
    struct dimension dims[VYRE_MAX_RANK];
    vyre_parser_expect(p, "[", fix);
    while (!vyre_parser_failed(p) && !looking_at(p, "]")) {
        if (shape->rank == VYRE_MAX_RANK) {
            vyre_parser_fail(p, &p->lexer.token, VYRE_E_LIMIT, "Merge some of its axes.",
                             "'%s' has more than the limit of %d dimensions", parameter->param.name,
                             VYRE_MAX_RANK);
            break;
        }
        struct dimension *dimension = &dims[shape->rank];
        shape->dims[shape->rank++] = -1;
        *dimension = (struct dimension){.at = p->lexer};
        if (skim_expression(p, d) == 1 && is_name(&dimension->at.token))
            dimension->size = keep_name(p, &dimension->at.token);
        if (!skip(p, ","))
            break;
    }
    vyre_parser_expect(p, "]", fix);
    parameter->dims = vyre_arena_copy(&p->source->arena, dims, (size_t)shape->rank, sizeof dims[0]);
    vyre_parser_allocated(p, parameter->dims);
}

static void read_parameter(struct vyre_parser *p, struct definition *d) {
    const char *fix = "Write a buffer as x: in f32[N] (or out, or inout), and a scalar as k: f32.";
    struct vyre_shape *shape = VYRE_NEW(&p->source->arena, struct vyre_shape, 1);
    if (!shape) {
        vyre_parser_allocated(p, false);
        return;
    }
    struct parameter parameter = {.at = vyre_parser_take_name(p, fix), .param.shape = shape};
    struct vyre_param *param = &parameter.param;
    param->name = keep_name(p, &parameter.at);
    vyre_parser_expect(p, ":", fix);
    param->access = skip(p, "in")      ? VYRE_IN
                    : skip(p, "out")   ? VYRE_OUT
                    : skip(p, "inout") ? VYRE_INOUT
                                       : VYRE_BY_VALUE;
    param->type = vyre_parser_take_type(p);
    if (param->access != VYRE_BY_VALUE) {
        read_dimensions(p, d, &parameter, shape);
    } else if (looking_at(p, "[")) {
        vyre_parser_fail(p, &parameter.at, VYRE_E_SYNTAX, fix,
                         "buffer '%s' does not say whether it is in, out or inout", param->name);
    } else if (skip(p, "=")) {
        param->has_default = true;
        parameter.fallback = p->lexer;
        skim_expression(p, d);
    }
    if (d->parameters.count == VYRE_MAX_PARAMETERS)
        vyre_parser_fail(p, &parameter.at, VYRE_E_LIMIT, "Split the program.",
                         "a program has more than the limit of %d parameters", VYRE_MAX_PARAMETERS);
    else if (PARSER_PUSH(p, &p->source->arena, &d->parameters, parameter) &&
             !give_number(p, &d->parameter_numbers, param->name, d->parameters.count))
        vyre_parser_fail(p, &parameter.at, VYRE_E_PROGRAM, "Rename one of them.",
                         "two parameters are named '%s'", param->name);
}

static void skim_launch(struct vyre_parser *p, struct definition *d) {
    const char *fix = "After the parameters come group(...), groups(...) or threads(...), and then "
                      "the body in braces.";
    vyre_parser_skip_lines(p);
    d->launch = p->lexer;
    while (skip(p, "group") || skip(p, "groups") || skip(p, "threads")) {
        vyre_parser_expect(p, "(", fix);
        do
            skim_expression(p, d);
        while (skip(p, ",") && !looking_at(p, ")"));
        vyre_parser_expect(p, ")", fix);
        vyre_parser_skip_lines(p);
    }
    if (!looking_at(p, "{"))
        vyre_parser_unexpected(p, "'{'", fix);
}

static void skim_body(struct vyre_parser *p) {
    struct token brace = p->lexer.token;
    if (!vyre_lex_skip_braces(&p->lexer))
        vyre_parser_fail(p, &brace, VYRE_E_SYNTAX, "Add the missing }.",
                         "the body that starts here is never closed");
    vyre_parser_take(p);
}

static void check_sizes(struct vyre_parser *p, const struct definition *d) {
    for (uint32_t i = 0; i < d->sizes.count; i++) {
        const struct size *size = &d->sizes.items[i];
        if (number_of(&d->parameter_numbers, size->name))
            vyre_parser_fail(p, &size->at, VYRE_E_PROGRAM,
                             "Use a size here, under a name that no parameter has.",
                             "parameter '%s' is not known until the program runs, so the header "
                             "cannot depend on it",
                             size->name);
    }
}

static struct definition read_definition(struct vyre_parser *p) {
    const char *fix = "Start a program like this: kernel name(x: in f32[N], y: out f32[N]) {";
    const char *start = p->lexer.token.text;
    struct definition d = {.level = skip(p, "kernel")   ? VYRE_KERNEL
                                    : skip(p, "block")  ? VYRE_BLOCK
                                    : skip(p, "tensor") ? VYRE_TENSOR
                                                        : 0};
    if (!d.level)
        vyre_parser_unexpected(p, "kernel, block or tensor",
                               looking_at(p, "}") ? "Remove it, or add the { that it closes."
                                                  : fix);
    d.at = vyre_parser_take_name(p, fix);
    d.name = keep_name(p, &d.at);
    vyre_parser_expect(p, "(", fix);
    while (!vyre_parser_failed(p) && !looking_at(p, ")")) {
        read_parameter(p, &d);
        if (!skip(p, ","))
            break;
    }
    vyre_parser_expect(p, ")", "Put commas between parameters, and ) after the last.");
    skim_launch(p, &d);
    check_sizes(p, &d);
    skim_body(p);
    d.length = (size_t)(p->lexer.at - start);
    return d;
}

// Every program but the last is there for the last to call.
static void offer_callees(struct vyre_parser *p) {
    struct source *source = p->source;
    const struct definition *last = &source->definitions.items[source->definitions.count - 1];
    for (uint32_t i = 0; i + 1 < source->definitions.count; i++) {
        const struct definition *d = &source->definitions.items[i];
        if (last->level != VYRE_TENSOR)
            vyre_parser_fail(p, &d[1].at, VYRE_E_PROGRAM,
                             "Give each program its own file. Only the programs that a "
                             "tensor program calls may stand before it.",
                             "'%s' cannot follow '%s' in one text", d[1].name, d->name);
        else if (!give_number(p, &source->definition_numbers, d->name, i + 1))
            vyre_parser_fail(p, &d->at, VYRE_E_PROGRAM, "Rename one of them.",
                             "two programs are named '%s'", d->name);
    }
}

void vyre_parse_headers(struct source *source, const char *text, size_t length) {
    if (length > VYRE_MAX_TEXT_BYTES) {
        vyre_fail(&source->error, VYRE_E_LIMIT, "Split the program.",
                  "the text has %zu bytes, more than the limit of %d", length, VYRE_MAX_TEXT_BYTES);
        return;
    }
    struct vyre_parser p = {.source = source};
    struct lexer start;
    vyre_lex_start(&start, length ? text : "", length);
    vyre_parser_seek(&p, &start);
    vyre_parser_skip_lines(&p);
    do {
        struct definition d = read_definition(&p);
        if (source->definitions.count == VYRE_MAX_BODIES)
            vyre_parser_fail(&p, &d.at, VYRE_E_LIMIT, "Split the program.",
                             "the text has more than the limit of %d programs", VYRE_MAX_BODIES);
        PARSER_PUSH(&p, &source->arena, &source->definitions, d);
        while (p.lexer.token.kind == TOKEN_LINE_END || looking_at(&p, ";"))
            vyre_parser_take(&p);
    } while (p.lexer.token.kind != TOKEN_END);
    if (!vyre_parser_failed(&p))
        offer_callees(&p);
}

void vyre_source_free(struct source *source) {
    for (uint32_t i = 0; i < source->instances.count; i++)
        vyre_program_destroy(source->instances.items[i].program);
    vyre_arena_free(&source->arena);
}
