// What the parts of the parser share.
//
// Like a builder, a parser keeps its first error. Its text then seems to end, so every loop stops.
#pragma once

#include "ir/base/map.h"
#include "ir/program.h"
#include "ir/text/lex.h"
#include "ir/text/library.h"
#include "ir/text/number.h"

#include <vyre/text.h>

// --- What headers say, before sizes are known

struct dimension {
    struct lexer at;
    const char *size; // The name of a size, if the dimension is nothing but that.
};

struct parameter {
    struct vyre_param param; // Only the rank of its shape is known.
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

struct vyre_parser;

// Builds a definition for the given sizes, as a program that belongs to the source, or returns
// NULL. `at` is the call, if there is one.
typedef struct instance *instantiator(struct vyre_parser *caller, const struct token *at,
                                      const struct definition *definition,
                                      const struct vyre_given *given, size_t count);

struct source {
    struct vyre_arena arena;
    struct vyre_error error; // The first, or VYRE_OK.
    vyre_text_library *library;
    instantiator *instantiate; // A call in one body starts the whole parser again, for its callee.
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
    uint32_t hidden; // The number of the symbol that this one shadows, or 0.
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
