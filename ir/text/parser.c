// The parser's tokens, errors and names.
#include "ir/text/parser.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "ir/base/nearest.h"
#include "ir/text/spelling.h"

#include <stdio.h>

static void stop(struct vyre_parser *p) {
    p->lexer.at = p->lexer.end;
    p->lexer.token.kind = TOKEN_END;
    p->lexer.token.length = 0;
}

bool vyre_parser_failed(struct vyre_parser *p) {
    struct vyre_error *error = &p->source->error;
    if (!error->code && p->b && vyre_builder_error(p->b))
        *error = *vyre_builder_error(p->b);
    if (error->code)
        stop(p);
    return error->code;
}

void vyre_parser_fail(struct vyre_parser *p, const struct token *at, vyre_status code,
                      const char *fix, const char *cause, ...) {
    if (vyre_parser_failed(p))
        return;
    struct vyre_error *error = &p->source->error;
    va_list arguments;
    va_start(arguments, cause);
    vyre_vfail(error, code, fix, cause, arguments);
    va_end(arguments);
    if (at) {
        error->line = at->line;
        error->column = at->column;
    }
    stop(p);
}

void vyre_parser_unexpected(struct vyre_parser *p, const char *wanted, const char *fix) {
    const struct token *found = &p->lexer.token;
    if (found->kind == TOKEN_END || found->kind == TOKEN_LINE_END)
        vyre_parser_fail(p, found, VYRE_E_SYNTAX, fix, "expected %s, but the %s ends", wanted,
                         found->kind == TOKEN_END ? "text" : "line");
    else
        vyre_parser_fail(p, found, VYRE_E_SYNTAX, fix, "expected %s, but found '%.40s'", wanted,
                         vyre_token_name(found).text);
}

bool vyre_parser_allocated(struct vyre_parser *p, bool succeeded) {
    if (!succeeded && !vyre_parser_failed(p)) {
        vyre_out_of_memory(&p->source->error);
        stop(p);
    }
    return succeeded;
}

// Writes as much of the name as fits, and returns its whole length.
static size_t unquote(const struct token *token, struct name *name) {
    size_t quoted = token->kind == TOKEN_QUOTED, length = 0;
    for (size_t i = quoted; i + quoted < token->length; i++, length++) {
        char c = token->text[i];
        struct number byte;
        if (c == '\\' && i + 4 < token->length && token->text[i + 1] == 'x' &&
            vyre_number_read((char[]){'0', 'x', token->text[i + 2], token->text[i + 3]}, 4,
                             &byte)) {
            c = (char)byte.exact;
            i += 3;
        }
        if (length < VYRE_MAX_NAME)
            name->text[length] = c;
    }
    name->text[VYRE_MIN(length, VYRE_MAX_NAME)] = '\0';
    return length;
}

struct name vyre_token_name(const struct token *token) {
    struct name name;
    unquote(token, &name);
    return name;
}

static void refuse_stray(struct vyre_parser *p, const struct token *token) {
    unsigned first = (unsigned char)token->text[0];
    size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : first >= 0xc2 ? 2 : 1;
    if (first == '`')
        vyre_parser_fail(p, token, VYRE_E_SYNTAX, "Close the name with a backquote on its line.",
                         "this quoted name is never closed");
    else if (first < ' ' || (first >= 0x7f && length == 1) || first > 0xf4 ||
             length != token->length)
        vyre_parser_fail(p, token, VYRE_E_SYNTAX, "Save the program as plain text in UTF-8.",
                         "the byte 0x%02x is not text here", first);
    else
        vyre_parser_fail(p, token, VYRE_E_SYNTAX,
                         "Remove it, or type its plain ASCII form. A comment starts with #.",
                         "the character '%s' has no meaning here", vyre_token_name(token).text);
}

static void check_token(struct vyre_parser *p) {
    const struct token *token = &p->lexer.token;
    struct name name;
    if (vyre_parser_failed(p))
        return;
    if (token->kind == TOKEN_STRAY)
        refuse_stray(p, token);
    else if (token->length > VYRE_MAX_NAME && unquote(token, &name) > VYRE_MAX_NAME)
        vyre_parser_fail(p, token, VYRE_E_LIMIT, "Shorten it.",
                         "'%.20s...' is longer than the limit of %d bytes", name.text,
                         VYRE_MAX_NAME);
}

struct token vyre_parser_take(struct vyre_parser *p) {
    struct token token = p->lexer.token;
    vyre_lex_next(&p->lexer);
    check_token(p);
    return token;
}

struct token vyre_parser_peek(const struct vyre_parser *p) {
    struct lexer ahead = p->lexer;
    vyre_lex_next(&ahead);
    return ahead.token;
}

void vyre_parser_seek(struct vyre_parser *p, const struct lexer *place) {
    p->lexer = *place;
    check_token(p);
}

bool vyre_parser_expect(struct vyre_parser *p, const char *text, const char *fix) {
    if (skip(p, text))
        return true;
    char wanted[16];
    snprintf(wanted, sizeof wanted, "'%s'", text);
    vyre_parser_unexpected(p, wanted, fix);
    return false;
}

void vyre_parser_skip_lines(struct vyre_parser *p) {
    while (p->lexer.token.kind == TOKEN_LINE_END)
        vyre_parser_take(p);
}

struct token vyre_parser_take_name(struct vyre_parser *p, const char *fix) {
    if (!is_name(&p->lexer.token))
        vyre_parser_unexpected(p, "a name", fix);
    return vyre_parser_take(p);
}

vyre_type vyre_parser_take_type(struct vyre_parser *p) {
    vyre_type type = vyre_type_named(vyre_token_name(&p->lexer.token).text);
    if (!type)
        vyre_parser_unexpected(
            p, "a type",
            "Use one of bool, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16 and f32.");
    vyre_parser_take(p);
    return type;
}

struct symbol *vyre_parser_find(struct vyre_parser *p, const char *name) {
    uint32_t number = number_of(&p->symbol_numbers, name);
    return number ? &p->symbols.items[number - 1] : NULL;
}

static uint32_t *slot_of(struct vyre_parser *p, const char *name) {
    uint32_t *slot = vyre_map_at(&p->symbol_numbers, &p->arena, name, strlen(name));
    return vyre_parser_allocated(p, slot) ? slot : NULL;
}

void vyre_parser_declare(struct vyre_parser *p, struct symbol symbol) {
    symbol.name = vyre_arena_string(&p->arena, symbol.name);
    uint32_t *slot = vyre_parser_allocated(p, symbol.name) ? slot_of(p, symbol.name) : NULL;
    if (!slot)
        return;
    symbol.hidden = *slot;
    if (PARSER_PUSH(p, &p->arena, &p->symbols, symbol))
        *slot = p->symbols.count;
}

void vyre_parser_forget(struct vyre_parser *p, uint32_t count) {
    while (p->symbols.count > count) {
        const struct symbol *symbol = &p->symbols.items[--p->symbols.count];
        uint32_t *slot = slot_of(p, symbol->name);
        if (slot)
            *slot = symbol->hidden;
    }
}

void vyre_parser_undefined(struct vyre_parser *p, const struct token *name) {
    struct name wanted = vyre_token_name(name);
    if (vyre_op_has(vyre_opcode_named(wanted.text), VYRE_TRAIT_POSITION))
        vyre_parser_fail(p, name, VYRE_E_PROGRAM, "Name an axis, as in global_id.x.",
                         "'%s' needs .x, .y or .z", wanted.text);
    struct vyre_nearest nearest = {.wanted = wanted.text};
    for (uint32_t i = 0; !vyre_parser_failed(p) && i < p->symbols.count; i++)
        vyre_nearest_offer(&nearest, p->symbols.items[i].name);
    char fix[160] = "Declare it with let or var, in this block or one around it. If it is a size, "
                    "give it as NAME=VALUE.";
    if (nearest.best && nearest.distance <= (strlen(wanted.text) + 1) / 3)
        snprintf(fix, sizeof fix, "Did you mean %.100s?", nearest.best);
    vyre_parser_fail(p, name, VYRE_E_PROGRAM, fix, "'%s' is not defined", wanted.text);
}
