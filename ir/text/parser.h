// What the parts of the parser share.
//
// Like a builder, a parser keeps its first error. Its text then seems to end, so every loop stops.
#pragma once

#include "ir/base/map.h"
#include "ir/program.h"
#include "ir/text/lex.h"
#include "ir/text/number.h"
#include "ir/text/parse.h"

// --- What headers say, before sizes are known

struct dimension {
    struct lexer at;
    const char *size; // If that stands alone.
};

struct parameter {
    struct vyre_param param; // With its rank for a shape.
    struct token at;
    struct dimension *dims;
    struct lexer fallback;
};

struct size {
    const char *name;
    struct token at; // Its first use.
};

struct definition {
    vyre_level level;
    const char *name;
    struct token at;
    VYRE_LIST(struct parameter) parameters;
    VYRE_LIST(struct size) sizes;
    struct vyre_map parameter_numbers, size_numbers; // By name, from 1.
    struct lexer launch;                             // After the parameters.
    size_t length;                                   // Of its text.
};

// A definition that has been built for some sizes.
struct instance {
    vyre_program *program;
    uint32_t body; // In the table of the last caller whose `ir.call` has put it there...
    size_t caller; // ...which has this serial.
};

struct source {
    struct vyre_arena arena;
    struct vyre_error error; // The first, or VYRE_OK.
    vyre_text_library *library;
    VYRE_LIST(struct definition) definitions;
    struct vyre_map definition_numbers, instance_numbers; // From 1.
    VYRE_LIST(struct instance) instances;
    size_t parsed; // Bytes of all the instances.
};

// --- The state of one body

enum operand_kind {
    OPERAND_VALUE,
    OPERAND_NUMBER,
    OPERAND_CHOICE,  // where(value, choices[0], choices[1]), which has no type yet.
    OPERAND_WORD,    // Names nothing, but may mean something to the function that it is given to.
    OPERAND_LIST,    // Of integers.
    OPERAND_RESULTS, // Of a call that has none, or several.
};

struct operand {
    enum operand_kind kind;
    vyre_value value;
    struct token at;    // Where it starts.
    bool is_word;       // `at` is all of it.
    struct token label; // The name before "=" in a call; otherwise TOKEN_END.
    size_t count;       // Of the list or the results.
    union {
        struct number number;
        const struct number *choices;
        const int64_t *list;
        const vyre_value *results;
    };
};

enum symbol_kind { SYMBOL_SIZE, SYMBOL_PARAMETER, SYMBOL_LET, SYMBOL_VAR };

struct symbol {
    enum symbol_kind kind;
    const char *name;
    vyre_value value;
    int64_t size;
    const char *from; // What gave the size.
    bool used;
    uint32_t hidden; // The number of the symbol that had this name before, or 0.
};

// Whether an instruction's result follows from constants alone, and what it is.
struct known {
    bool known;
    vyre_cell cell;
};

struct vyre_parser {
    struct source *source;
    struct lexer lexer;
    struct vyre_arena arena;
    vyre_builder *b; // NULL while headers are read.
    vyre_level level;
    const struct definition *definition;
    uint32_t depth; // Of calls, from 1.
    size_t serial;  // Differs for each instance, and is never 0.
    VYRE_LIST(struct symbol) symbols;
    struct vyre_map symbol_numbers; // By name, from 1.
    VYRE_LIST(struct operand) operands;
    VYRE_LIST(struct known) constants; // By instruction, as far as has been asked.
};

struct name {
    char text[VYRE_MAX_NAME + 1];
};

// --- parser.c: tokens, errors and names

bool vyre_parser_failed(struct vyre_parser *p);
// `at` is NULL if the fault is not in the text.
void vyre_parser_fail(struct vyre_parser *p, const struct token *at, vyre_status code,
                      const char *fix, const char *cause, ...)
    __attribute__((format(printf, 5, 6)));
// Fails with "expected WANTED, but found" the current token.
void vyre_parser_unexpected(struct vyre_parser *p, const char *wanted, const char *fix);
// Passes on whether an allocation succeeded, having failed if not.
bool vyre_parser_allocated(struct vyre_parser *p, bool succeeded);
#define PARSER_PUSH(p, arena, list, ...) \
    vyre_parser_allocated(p, VYRE_PUSH(arena, list, __VA_ARGS__))

// Moves on, and returns the token that it leaves.
struct token vyre_parser_take(struct vyre_parser *p);
struct token vyre_parser_peek(const struct vyre_parser *p); // The token after the current one.
void vyre_parser_seek(struct vyre_parser *p, const struct lexer *place);
bool vyre_parser_expect(struct vyre_parser *p, const char *text, const char *fix);
void vyre_parser_skip_lines(struct vyre_parser *p);
struct token vyre_parser_take_name(struct vyre_parser *p, const char *fix);
vyre_type vyre_parser_take_type(struct vyre_parser *p);

static inline bool looking_at(const struct vyre_parser *p, const char *text) {
    return token_is(&p->lexer.token, text);
}

static inline bool skip(struct vyre_parser *p, const char *text) {
    bool found = looking_at(p, text);
    if (found)
        vyre_parser_take(p);
    return found;
}

static inline bool is_name(const struct token *token) {
    return token->kind == TOKEN_QUOTED || (token->kind == TOKEN_WORD && !vyre_is_keyword(token));
}

// The instructions that follow, and their errors, belong to this token.
static inline void blame(struct vyre_parser *p, const struct token *token) {
    vyre_set_label(p->b, (struct vyre_label){.line = token->line, .column = token->column});
}

static inline uint32_t number_of(const struct vyre_map *map, const char *name) {
    return vyre_map_get(map, name, strlen(name));
}

// The token's text without its backquotes, cut to fit.
struct name vyre_token_name(const struct token *token);

// The symbol lasts until the next is declared. NULL if there is none.
struct symbol *vyre_parser_find(struct vyre_parser *p, const char *name);
void vyre_parser_declare(struct vyre_parser *p, struct symbol symbol);
// Forgets all but the first `count` symbols.
void vyre_parser_forget(struct vyre_parser *p, uint32_t count);
void vyre_parser_undefined(struct vyre_parser *p, const struct token *name);

// --- operand.c: operands as the things that their context needs

// The type that literals among these should take, or VYRE_VOID.
vyre_type vyre_operands_type(struct vyre_parser *p, const struct operand *operands, size_t count);
// Leaves a literal as one for the builder, unless `context` changes its value.
vyre_value vyre_operand_value(struct vyre_parser *p, const struct operand *x, vyre_type context);
// A value of exactly this type or, for VYRE_VOID, of its own.
vyre_value vyre_operand_as(struct vyre_parser *p, const struct operand *x, vyre_type type);
// Whether it is known without running the program, and if so what it is.
bool vyre_operand_constant(struct vyre_parser *p, const struct operand *x, struct number *out);
// These fail unless it is known.
vyre_cell vyre_operand_cell(struct vyre_parser *p, const struct operand *x, vyre_type type);
int64_t vyre_operand_integer(struct vyre_parser *p, const struct operand *x);

// --- The grammar

// header.c: fills in the source's definitions.
void vyre_parse_headers(struct source *source, const char *text, size_t length);
void vyre_source_free(struct source *source);

// expression.c
struct operand vyre_parse_expression(struct vyre_parser *p);
int64_t vyre_parse_integer(struct vyre_parser *p);

// function.c. `at` is the operator or the function's name.
struct operand vyre_parse_elementwise(struct vyre_parser *p, const struct token *at, vyre_opcode op,
                                      const struct operand *operands, size_t count);
struct operand vyre_parse_call(struct vyre_parser *p, const struct token *at,
                               const struct operand *arguments, size_t count);
struct operand vyre_operand_of_results(struct vyre_parser *p, const struct token *at,
                                       const vyre_value *results, size_t count);

// callee.c: a call of a kernel or block of the same text.
// NULL if there is none. A program cannot call itself, so it may have the name of an op that it
// uses.
const struct definition *vyre_find_callee(const struct vyre_parser *p, const char *name);
struct operand vyre_parse_program_call(struct vyre_parser *p, const struct token *at,
                                       const struct definition *callee,
                                       const struct operand *arguments, size_t count);
// The callee's number in the builder's table of bodies.
uint32_t vyre_parse_body_number(struct vyre_parser *p, const struct operand *name);

// primitive.c: ir.NAME(...).
struct operand vyre_parse_primitive(struct vyre_parser *p, const struct token *at,
                                    const struct operand *arguments, size_t count);

// statement.c: from "{" to "}".
void vyre_parse_body(struct vyre_parser *p);

// parse.c: a definition as a program that belongs to the source, or NULL. `at` is the call, if any.
struct instance *vyre_instantiate(struct vyre_parser *caller, const struct token *at,
                                  const struct definition *definition,
                                  const struct vyre_given *given, size_t count);
