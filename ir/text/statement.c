// Parses statements, with an explicit stack of open blocks.
#include "ir/text/statement.h"

#include "ir/builder/state.h"
#include "ir/text/expression.h"
#include "ir/text/function.h"
#include "ir/text/operand.h"
#include "ir/text/spelling.h"

struct open_block {
    uint32_t symbols; // How many there were before it.
    unsigned ends;    // The constructs that its "}" closes: one more for each `else if`.
    bool is_then;     // An `else` may follow.
};

typedef VYRE_LIST(struct open_block) block_stack;
typedef VYRE_LIST(struct token) name_list;

static vyre_value parse_value(struct vyre_parser *p, vyre_type type) {
    struct operand x = vyre_parse_expression(p);
    blame(p, &x.at);
    return vyre_operand_as(p, &x, type);
}

static bool is_written_buffer(const struct vyre_parser *p, const struct symbol *symbol) {
    const struct vyre_instr *instr =
        symbol->kind == SYMBOL_PARAMETER ? vyre_instr_of(p->b, symbol->value) : NULL;
    return instr && instr->op == VYRE_OP_BUFFER && vyre_is_written(instr->attrs[0]);
}

static void declare(struct vyre_parser *p, const struct token *at, enum symbol_kind kind,
                    vyre_value value) {
    struct name name = vyre_token_name(at);
    const struct symbol *hidden = vyre_parser_find(p, name.text);
    if (vyre_parser_failed(p) || token_is(at, "_"))
        return;
    if (hidden && p->level == VYRE_TENSOR && is_written_buffer(p, hidden))
        vyre_parser_fail(p, at, VYRE_E_PROGRAM,
                         "To store into it, leave out let or var. Otherwise choose another name.",
                         "this would hide the output '%s'", name.text);
    vyre_name(p->b, value, name.text);
    vyre_parser_declare(p, (struct symbol){.kind = kind, .name = name.text, .value = value});
}

// --- Declarations and assignments

// "a, b = f(...)", whose first name has been read. Stores the names and returns their values.
static const vyre_value *parse_several(struct vyre_parser *p, const struct token *first,
                                       name_list *names) {
    const char *fix = "Write it as: let values, indices = topk(x, k=5)";
    PARSER_PUSH(p, &p->arena, names, *first);
    while (skip(p, ",")) {
        struct token name = vyre_parser_take_name(p, fix);
        PARSER_PUSH(p, &p->arena, names, name);
    }
    vyre_parser_expect(p, "=", fix);
    struct operand x = vyre_parse_expression(p);
    size_t count = x.kind == OPERAND_RESULTS ? x.count : 1;
    if (count != names->count)
        vyre_parser_fail(p, first, VYRE_E_PROGRAM,
                         "Give one name to each result, and _ to one that is not needed.",
                         "%u names are given to %zu result%s", names->count, count,
                         count == 1 ? "" : "s");
    return vyre_parser_failed(p) ? NULL : x.results;
}

static void parse_let(struct vyre_parser *p) {
    const char *fix = "Write it as: let name = value";
    struct token name = vyre_parser_take_name(p, fix);
    if (looking_at(p, ",")) {
        name_list names = {0};
        const vyre_value *values = parse_several(p, &name, &names);
        for (uint32_t i = 0; values && i < names.count; i++)
            declare(p, &names.items[i], SYMBOL_LET, values[i]);
        return;
    }
    vyre_type type = skip(p, ":") ? vyre_parser_take_type(p) : VYRE_VOID;
    vyre_parser_expect(p, "=", fix);
    declare(p, &name, SYMBOL_LET, parse_value(p, type));
}

// What follows "[".
static int64_t parse_length(struct vyre_parser *p, const struct token *name) {
    int64_t length = vyre_parse_integer(p);
    vyre_parser_expect(p, "]", "Give an array one length, as in f32[16 * 16], and index it flat.");
    blame(p, name);
    return length;
}

static void parse_shared(struct vyre_parser *p) {
    const char *fix = "Write it as: shared tile: f32[256]";
    struct token name = vyre_parser_take_name(p, fix);
    vyre_parser_expect(p, ":", fix);
    vyre_type type = vyre_parser_take_type(p);
    vyre_parser_expect(p, "[", fix);
    int64_t length = parse_length(p, &name);
    declare(p, &name, SYMBOL_LET, vyre_shared(p->b, type, length));
}

static void parse_var(struct vyre_parser *p) {
    const char *fix = "Write it as: var name = value, or var name: f32";
    struct token name = vyre_parser_take_name(p, fix);
    vyre_type type = skip(p, ":") ? vyre_parser_take_type(p) : VYRE_VOID;
    bool has_length = type && skip(p, "[");
    int64_t length = has_length ? parse_length(p, &name) : 0;
    if (has_length && p->level == VYRE_KERNEL) {
        declare(p, &name, SYMBOL_LET, vyre_array(p->b, type, length));
        return;
    }
    vyre_value first = VYRE_NO_VALUE;
    if (type && !looking_at(p, "="))
        first = vyre_const(p->b, type, 0);
    else if (vyre_parser_expect(p, "=", fix))
        first = parse_value(p, type);
    blame(p, &name);
    if (has_length)
        first = vyre_broadcast(p->b, first, VYRE_SHAPE(length));
    // With no control flow, a tensor program's variable is only a name that can be bound again.
    declare(p, &name, SYMBOL_VAR, p->level == VYRE_TENSOR ? first : vyre_var(p->b, first));
}

// The operation of a compound assignment such as "+=", or VYRE_OP_NONE.
static vyre_opcode compound_op(const struct token *token) {
    if (token->kind != TOKEN_SYMBOL || token->length != 2 || token->text[1] != '=' ||
        strchr("=!<>", token->text[0]))
        return VYRE_OP_NONE;
    const struct infix *infix = vyre_infixes;
    while (infix->text[0] != token->text[0] || infix->text[1])
        infix++;
    return infix->op;
}

// Reads "= value" or "+= value", for a target that holds `old` if it is the second.
static vyre_value parse_new_value(struct vyre_parser *p, vyre_type type, vyre_value old) {
    struct token at = p->lexer.token;
    vyre_opcode op = compound_op(&at);
    if (!op) {
        vyre_parser_expect(p, "=", "Assign with =, +=, -= or *=.");
        return parse_value(p, type);
    }
    vyre_parser_take(p);
    struct operand operands[] = {{.at = at, .value = old}, vyre_parse_expression(p)};
    blame(p, &at);
    return vyre_parse_elementwise(p, &at, op, operands, 2).value;
}

// A copy of the symbol that an assignment names. The parser fails if it cannot be assigned in that
// way.
static struct symbol find_target(struct vyre_parser *p, const struct token *at, bool indexed) {
    struct name name = vyre_token_name(at);
    const struct symbol *symbol = vyre_parser_find(p, name.text);
    if (!symbol)
        vyre_parser_undefined(p, at);
    if (!symbol || vyre_parser_failed(p))
        return (struct symbol){0};
    unsigned op = symbol->value ? vyre_instr_of(p->b, symbol->value)->op : VYRE_OP_NONE;
    bool memory = op == VYRE_OP_SHARED || op == VYRE_OP_ARRAY ||
                  (op == VYRE_OP_BUFFER && symbol->kind == SYMBOL_PARAMETER);
    if (indexed && p->level == VYRE_TENSOR)
        vyre_parser_fail(p, at, VYRE_E_PROGRAM, "Assign the whole array, or use update_slice().",
                         "a tensor program cannot index with square brackets");
    else if (indexed && !memory)
        vyre_parser_fail(p, at, VYRE_E_PROGRAM, "Index a buffer, shared memory or an array.",
                         "'%s' has no elements to store into", name.text);
    else if (!indexed && memory && p->level != VYRE_TENSOR)
        vyre_parser_fail(p, at, VYRE_E_PROGRAM, "Store one element, as in y[0] = value.",
                         "'%s' is memory, and cannot be assigned whole here", name.text);
    else if (!memory && symbol->kind != SYMBOL_VAR)
        vyre_parser_fail(p, at, VYRE_E_PROGRAM, "Declare a value that changes with var.",
                         "'%s' is not a variable, so it cannot be assigned", name.text);
    return *symbol;
}

static void assign(struct vyre_parser *p, const struct token *name, vyre_value value) {
    struct symbol target = find_target(p, name, false);
    blame(p, name);
    if (vyre_parser_failed(p))
        return;
    if (target.kind == SYMBOL_PARAMETER)
        vyre_assign(p->b, target.value, value);
    else if (p->level == VYRE_TENSOR)
        vyre_parser_find(p, target.name)->value = value;
    else
        vyre_set(p->b, target.value, value);
}

static void parse_store(struct vyre_parser *p, const struct token *name) {
    vyre_value memory = find_target(p, name, true).value;
    vyre_value index = parse_value(p, VYRE_VOID);
    vyre_parser_expect(p, "]", "Give one index, as in y[row * columns + column].");
    blame(p, name);
    vyre_value old = compound_op(&p->lexer.token) ? vyre_load(p->b, memory, index) : VYRE_NO_VALUE;
    vyre_value value = parse_new_value(p, vyre_type_of(p->b, memory), old);
    blame(p, name);
    vyre_store(p->b, memory, index, value);
}

static void parse_assignment(struct vyre_parser *p) {
    struct token name = vyre_parser_take(p);
    if (skip(p, "[")) {
        parse_store(p, &name);
    } else if (looking_at(p, ",")) {
        name_list names = {0};
        const vyre_value *values = parse_several(p, &name, &names);
        for (uint32_t i = 0; values && i < names.count; i++) {
            if (!token_is(&names.items[i], "_"))
                assign(p, &names.items[i], values[i]);
        }
    } else {
        if (!looking_at(p, "=") && !compound_op(&p->lexer.token))
            vyre_parser_unexpected(p, "an assignment or a call",
                                   "Start a declaration with let or var, and a comment with #.");
        vyre_value old = find_target(p, &name, false).value;
        vyre_type type = vyre_type_of(p->b, old);
        if (p->level != VYRE_TENSOR && compound_op(&p->lexer.token))
            old = vyre_get(p->b, old);
        assign(p, &name, parse_new_value(p, type, old));
    }
}

static void parse_call_statement(struct vyre_parser *p) {
    struct operand x = vyre_parse_expression(p);
    if (vyre_parser_failed(p) || (x.kind == OPERAND_RESULTS && !x.count))
        return;
    const struct vyre_instr *instr = x.kind == OPERAND_VALUE ? vyre_instr_of(p->b, x.value) : NULL;
    if (!instr || !vyre_is_atomic(instr->op))
        vyre_parser_fail(p, &x.at, VYRE_E_PROGRAM,
                         "Nothing changes in place: name the result with let, or assign it.",
                         "the result of '%s' is not used", vyre_token_name(&x.at).text);
}

// --- Control flow

static void open_block(struct vyre_parser *p, block_stack *blocks, unsigned ends, bool is_then) {
    vyre_parser_skip_lines(p);
    vyre_parser_expect(p, "{", "Put the body in braces, even if it is one statement.");
    PARSER_PUSH(p, &p->arena, blocks, (struct open_block){p->symbols.count, ends, is_then});
}

static void parse_if(struct vyre_parser *p, block_stack *blocks, unsigned ends) {
    vyre_if(p->b, parse_value(p, VYRE_BOOL));
    open_block(p, blocks, ends, true);
}

static void parse_for(struct vyre_parser *p, block_stack *blocks) {
    const char *fix =
        "Write it as: for i in start..stop { }, with step k before the brace if needed.";
    struct token name = vyre_parser_take_name(p, fix);
    struct operand range[3] = {[2] = {OPERAND_NUMBER, .number = vyre_number_integer(1)}};
    vyre_parser_expect(p, "in", fix);
    range[0] = vyre_parse_expression(p);
    vyre_parser_expect(p, "..", fix);
    range[1] = vyre_parse_expression(p);
    if (skip(p, "step"))
        range[2] = vyre_parse_expression(p);
    blame(p, &name);
    vyre_type type = vyre_operands_type(p, range, 3);
    vyre_value values[3];
    for (int i = 0; i < 3; i++)
        values[i] = vyre_operand_value(p, &range[i], type);
    vyre_value index = vyre_for(p->b, values[0], values[1], values[2]);
    open_block(p, blocks, 1, false);
    declare(p, &name, SYMBOL_LET, index);
}

// False if the statement is of another kind.
static bool parse_opening(struct vyre_parser *p, block_stack *blocks, const struct token *after) {
    bool endless = looking_at(p, "loop") && token_is(after, "{");
    if (!endless && !looking_at(p, "if") && !looking_at(p, "for") && !looking_at(p, "while"))
        return false;
    struct token keyword = vyre_parser_take(p);
    if (p->level == VYRE_TENSOR)
        vyre_parser_fail(p, &keyword, VYRE_E_PROGRAM,
                         "Use where() or repeat_if(), or call a kernel.",
                         "a tensor program has no control flow");
    if (token_is(&keyword, "if")) {
        parse_if(p, blocks, 1);
    } else if (token_is(&keyword, "for")) {
        parse_for(p, blocks);
    } else {
        vyre_loop(p->b);
        if (!endless)
            vyre_break_unless(p->b, parse_value(p, VYRE_BOOL));
        open_block(p, blocks, 1, false);
    }
    return true;
}

// What follows "}".
static void close_block(struct vyre_parser *p, block_stack *blocks) {
    struct open_block block = blocks->items[--blocks->count];
    vyre_parser_forget(p, block.symbols);
    struct lexer after = p->lexer;
    vyre_parser_skip_lines(p);
    if (block.is_then && skip(p, "else")) {
        vyre_else(p->b);
        if (skip(p, "if"))
            parse_if(p, blocks, block.ends + 1);
        else
            open_block(p, blocks, block.ends, false);
        return;
    }
    vyre_parser_seek(p, &after);
    for (unsigned i = 0; i < block.ends; i++)
        vyre_end(p->b);
}

static void parse_simple(struct vyre_parser *p, const struct token *after) {
    if (skip(p, "let"))
        parse_let(p);
    else if (skip(p, "var"))
        parse_var(p);
    else if (is_name(after) && skip(p, "shared"))
        parse_shared(p);
    else if (skip(p, "break"))
        vyre_break(p->b);
    else if (skip(p, "continue"))
        vyre_continue(p->b);
    else if (skip(p, "return"))
        vyre_return(p->b);
    else if (!is_name(&p->lexer.token))
        vyre_parser_unexpected(p, "a statement",
                               "A statement ends at its line's end, unless a round or square "
                               "bracket is open. A comment starts with #.");
    else if (token_is(after, "(") || (looking_at(p, "ir") && token_is(after, ".")))
        parse_call_statement(p);
    else
        parse_assignment(p);

    if (p->lexer.token.kind != TOKEN_LINE_END && !looking_at(p, ";") && !looking_at(p, "}"))
        vyre_parser_unexpected(p, "the end of the statement",
                               "Start the next statement on a new line, or after a semicolon.");
}

void vyre_parse_body(struct vyre_parser *p) {
    block_stack blocks = {0};
    open_block(p, &blocks, 0, false);
    while (blocks.count && !vyre_parser_failed(p)) {
        struct token after = vyre_parser_peek(p);
        blame(p, &p->lexer.token);
        if (p->lexer.token.kind == TOKEN_LINE_END || looking_at(p, ";"))
            vyre_parser_take(p);
        else if (skip(p, "}"))
            close_block(p, &blocks);
        else if (!parse_opening(p, &blocks, &after))
            parse_simple(p, &after);
    }
}
