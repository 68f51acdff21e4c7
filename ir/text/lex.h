// Cuts text into tokens.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum token_kind {
    TOKEN_END,
    TOKEN_LINE_END,
    TOKEN_SYMBOL,
    TOKEN_WORD,   // A name or a keyword.
    TOKEN_QUOTED, // A name in backquotes, which are part of its text. "\xHH" in it is any byte.
    TOKEN_NUMBER, // Starts like one; it may be malformed.
    TOKEN_STRAY,  // One character that starts no token.
};

struct token {
    enum token_kind kind;
    unsigned line, column; // From 1. Columns count characters.
    size_t length;
    const char *text;
};

// A place in a text. A copy can look ahead, or come back later.
struct lexer {
    struct token token; // The one at this place.
    const char *at, *end;
    unsigned line, column;
    unsigned brackets; // Open ones, inside which a line end is only space.
};

void vyre_lex_start(struct lexer *lexer, const char *text, size_t length);
void vyre_lex_next(struct lexer *lexer);
// From a "{" to just past its "}", far faster than by tokens. False if there is none.
bool vyre_lex_skip_braces(struct lexer *lexer);

// Whether it is a word that cannot name a value.
bool vyre_is_keyword(const struct token *token);

// Whether it is this word or symbol.
static inline bool token_is(const struct token *token, const char *text) {
    return token->length && token->text[0] == text[0] && token->length == strlen(text) &&
           memcmp(token->text, text, token->length) == 0;
}
