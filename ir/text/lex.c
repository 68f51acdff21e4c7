// Cuts text into tokens.
#include "ir/text/lex.h"

#include "ir/base/math.h"

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static bool is_line_end(char c) {
    return c == '\n' || c == '\r';
}

static bool continues_character(char c) {
    return ((unsigned char)c & 0xc0) == 0x80;
}

// NUL past the end.
static char peek(const struct lexer *lexer, size_t ahead) {
    if (ahead >= (size_t)(lexer->end - lexer->at))
        return '\0';
    return lexer->at[ahead];
}

// The length of the first of `texts` that comes next, or 0.
static size_t match(const struct lexer *lexer, const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t length = 0;
        while (texts[i][length] && texts[i][length] == peek(lexer, length))
            length++;
        if (!texts[i][length])
            return length;
    }
    return 0;
}

static void take(struct lexer *lexer, size_t count) {
    unsigned characters = 0;
    for (size_t i = 0; i < count; i++)
        characters += !continues_character(lexer->at[i]);
    lexer->column += characters;
    lexer->at += count;
}

static void take_line_end(struct lexer *lexer) {
    lexer->at += peek(lexer, 0) == '\r' && peek(lexer, 1) == '\n' ? 2 : 1;
    lexer->line++;
    lexer->column = 1;
}

static void skip_space(struct lexer *lexer) {
    // Text that is copied from a web page has no-break and zero-width spaces, and files that were
    // joined have byte-order marks inside.
    static const char *const spaces[] = {"\xc2\xa0", "\xe2\x80\x8b", "\xe2\x80\xaf",
                                         "\xef\xbb\xbf"};
    for (;;) {
        char c = peek(lexer, 0);
        size_t length = c & 0x80 ? match(lexer, spaces, VYRE_LEN(spaces))
                                 : c == ' ' || c == '\t' || c == '\f' || c == '\v';
        if (length) {
            take(lexer, length);
        } else if (c == '#') {
            while (lexer->at < lexer->end && !is_line_end(*lexer->at))
                take(lexer, 1);
        } else if (lexer->brackets && is_line_end(c)) {
            take_line_end(lexer);
        } else {
            return;
        }
    }
}

static size_t word_length(const struct lexer *lexer) {
    size_t length = 0;
    while (is_letter(peek(lexer, length)) || is_digit(peek(lexer, length)))
        length++;
    return length;
}

// Takes in any letters that follow the digits, so that "1.5f" is one bad number and not two tokens.
static size_t number_length(const struct lexer *lexer) {
    bool hexadecimal = peek(lexer, 1) == 'x' || peek(lexer, 1) == 'X';
    for (size_t length = 1;; length++) {
        char c = peek(lexer, length), before = peek(lexer, length - 1);
        bool point = c == '.' && peek(lexer, length + 1) != '.';
        bool sign = (c == '+' || c == '-') && (before == 'e' || before == 'E') && !hexadecimal;
        if (!is_letter(c) && !is_digit(c) && !point && !sign)
            return length;
    }
}

// 0 if the name is not closed on its line.
static size_t quoted_length(const struct lexer *lexer) {
    for (size_t length = 1; peek(lexer, length) && !is_line_end(peek(lexer, length)); length++) {
        if (peek(lexer, length) == '`')
            return length + 1;
    }
    return 0;
}

static size_t symbol_length(const struct lexer *lexer) {
    char first = peek(lexer, 0), second = peek(lexer, 1);
    if (!first || !strchr("()[]{},;:.=<>|^&+-*/%@!~", first))
        return 0;
    bool doubled = second == first && strchr("|&<>.", first);
    return doubled || (second == '=' && strchr("=!<>+-*/%&|^", first)) ? 2 : 1;
}

static enum token_kind measure(const struct lexer *lexer, size_t *length) {
    char c = *lexer->at;
    if (is_letter(c)) {
        *length = word_length(lexer);
        return TOKEN_WORD;
    }
    if (is_digit(c) || (c == '.' && is_digit(peek(lexer, 1)))) {
        *length = number_length(lexer);
        return TOKEN_NUMBER;
    }
    *length = c == '`' ? quoted_length(lexer) : symbol_length(lexer);
    if (*length)
        return c == '`' ? TOKEN_QUOTED : TOKEN_SYMBOL;
    *length = 1;
    while (*length < 4 && continues_character(peek(lexer, *length)))
        ++*length;
    return TOKEN_STRAY;
}

void vyre_lex_next(struct lexer *lexer) {
    skip_space(lexer);
    struct token *token = &lexer->token;
    *token = (struct token){TOKEN_END, lexer->line, lexer->column, 0, lexer->at};
    if (lexer->at == lexer->end)
        return;
    char c = *lexer->at;
    if (is_line_end(c)) {
        token->kind = TOKEN_LINE_END;
        take_line_end(lexer);
        return;
    }
    token->kind = measure(lexer, &token->length);
    take(lexer, token->length);
    if (c == '(' || c == '[')
        lexer->brackets++;
    else if ((c == ')' || c == ']') && lexer->brackets)
        lexer->brackets--;
}

// How many bytes follow that cannot be, or hide, a brace or a line end.
static size_t plain_length(const struct lexer *lexer) {
    static const bool stops[256] = {
        ['{'] = true, ['}'] = true, ['#'] = true, ['`'] = true, ['\n'] = true, ['\r'] = true};
    const char *at = lexer->at;
    while (at < lexer->end && !stops[(unsigned char)*at])
        at++;
    return (size_t)(at - lexer->at);
}

bool vyre_lex_skip_braces(struct lexer *lexer) {
    for (size_t depth = 1; depth;) {
        take(lexer, plain_length(lexer));
        if (lexer->at == lexer->end)
            return false;
        char c = *lexer->at;
        depth += c == '{';
        depth -= c == '}';
        if (is_line_end(c))
            take_line_end(lexer);
        else if (c == '#')
            skip_space(lexer);
        else
            take(lexer, c == '`' && quoted_length(lexer) ? quoted_length(lexer) : 1);
    }
    return true;
}

void vyre_lex_start(struct lexer *lexer, const char *text, size_t length) {
    static const char *const byte_order_mark[] = {"\xef\xbb\xbf"};
    *lexer = (struct lexer){.at = text, .end = text + length, .line = 1, .column = 1};
    lexer->at += match(lexer, byte_order_mark, 1);
    vyre_lex_next(lexer);
}

bool vyre_is_keyword(const struct token *token) {
    // This is not a table, since the C compiler turns it into a few comparisons, and every name
    // comes through here.
    return token_is(token, "let") || token_is(token, "var") || token_is(token, "if") ||
           token_is(token, "else") || token_is(token, "for") || token_is(token, "while") ||
           token_is(token, "break") || token_is(token, "continue") || token_is(token, "return") ||
           token_is(token, "true") || token_is(token, "false") || token_is(token, "inf") ||
           token_is(token, "nan");
}
