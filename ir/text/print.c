// Prints programs, an instruction a line, so that parsing the text makes the same instructions.
#include "ir/base/fail.h"
#include "ir/base/map.h"
#include "ir/base/string.h"
#include "ir/program.h"
#include "ir/text/lex.h"
#include "ir/text/number.h"
#include "ir/text/spelling.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <vyre/text.h>

// Hands out names that differ from each other.
struct namer {
    struct vyre_arena arena;
    struct vyre_map taken;
    uint32_t serial;
};

struct printer {
    struct vyre_string *out;
    const struct vyre_body *body;
    const char *const *callees; // Their names, or NULL.
    struct namer namer;
    const char **names; // Of each instruction.
    int depth;
};

static bool take_name(struct namer *namer, const char *name) {
    uint32_t *taken = vyre_map_at(&namer->taken, &namer->arena, name, strlen(name));
    return !taken || !(*taken)++;
}

// In backquotes, unless it is one plain word.
static const char *spell_name(struct vyre_arena *arena, const char *name) {
    struct lexer lexer;
    size_t length = strlen(name);
    vyre_lex_start(&lexer, name, length);
    bool plain = lexer.token.kind == TOKEN_WORD && lexer.token.length == length &&
                 !vyre_is_keyword(&lexer.token) && !token_is(&lexer.token, "_");
    char *spelled = VYRE_NEW(arena, char, 4 * length + 3), *to = spelled;
    if (!spelled)
        return "";
    if (plain)
        return memcpy(spelled, name, length + 1);
    *to++ = '`';
    for (const char *c = name; *c; c++) {
        if (*c < ' ' || *c > '~' || *c == '`' || *c == '\\')
            to += snprintf(to, sizeof "\\xHH", "\\x%02x", (unsigned char)*c);
        else
            *to++ = *c;
    }
    *to = '`';
    return spelled;
}

// `wanted` may be NULL.
static const char *new_name(struct namer *namer, const char *wanted) {
    if (wanted && take_name(namer, wanted))
        return spell_name(&namer->arena, wanted);
    char name[VYRE_MAX_NAME + 1];
    do
        snprintf(name, sizeof name, "%.200s%s%" PRIu32, wanted ? wanted : "", wanted ? "_" : "v",
                 ++namer->serial);
    while (!take_name(namer, name));
    return spell_name(&namer->arena, name);
}

static void print_integers(struct vyre_string *out, const int64_t *values, size_t count) {
    vyre_append(out, "[");
    for (size_t i = 0; i < count; i++)
        vyre_append(out, "%s%" PRId64, i ? ", " : "", values[i]);
    vyre_append(out, "]");
}

// --- Headers

static void print_parameter(struct printer *p, const struct vyre_param *param, const char *name) {
    static const char *const accesses[] = {
        [VYRE_BY_VALUE] = "", [VYRE_IN] = "in ", [VYRE_OUT] = "out ", [VYRE_INOUT] = "inout "};
    vyre_append(p->out, "%s: %s%s", name, accesses[param->access], vyre_type_name(param->type));
    if (param->access != VYRE_BY_VALUE)
        print_integers(p->out, param->shape->dims, (size_t)param->shape->rank);
    else if (param->has_default)
        vyre_append(p->out, " = %s", vyre_numeral(param->type, param->fallback).text);
}

static void print_clause(struct printer *p, const char *word, const uint32_t sizes[3]) {
    int count = sizes[2] != 1 ? 3 : sizes[1] != 1 ? 2 : 1;
    vyre_append(p->out, " %s(", word);
    for (int i = 0; i < count; i++)
        vyre_append(p->out, "%s%" PRIu32, i ? ", " : "", sizes[i]);
    vyre_append(p->out, ")");
}

static void print_header(struct printer *p, const char *name) {
    static const char *const levels[] = {
        [VYRE_KERNEL] = "kernel", [VYRE_BLOCK] = "block", [VYRE_TENSOR] = "tensor"};
    const struct vyre_body *body = p->body;
    vyre_append(p->out, "%s %s(", levels[body->level], name);
    for (uint32_t i = 0; i < body->param_count; i++) {
        const char **own = &p->names[body->param_values[i]];
        *own = new_name(&p->namer, body->params[i].name);
        vyre_append(p->out, "%s", i ? ", " : "");
        print_parameter(p, &body->params[i], *own);
    }
    vyre_append(p->out, ")");
    if (body->level != VYRE_TENSOR)
        print_clause(p, "groups", body->groups);
    if (body->level == VYRE_KERNEL)
        print_clause(p, "group", body->group);
    vyre_append(p->out, " {\n");
}

// --- Expressions

static const char *operand(const struct printer *p, const struct vyre_instr *instr, unsigned i) {
    const char *name = p->names[instr->args[i]];
    return name ? name : "_";
}

static void print_operands(struct printer *p, const struct vyre_instr *instr, const char *first) {
    for (unsigned i = 0; i < instr->arg_count; i++)
        vyre_append(p->out, "%s%s", i ? ", " : first, operand(p, instr, i));
}

static void print_primitive(struct printer *p, const struct vyre_instr *instr) {
    const char *word = NULL;
    size_t skipped = 0;
    if (instr->op == VYRE_OP_CALL && p->callees)
        word = p->callees[instr->attrs[skipped++]];
    else if (instr->op == VYRE_OP_REDUCE || instr->op == VYRE_OP_GROUP_REDUCE)
        word = vyre_opcode_name((unsigned)instr->attrs[skipped++]);
    else if (!instr->arg_count && instr->type)
        word = vyre_type_name(instr->type);
    vyre_append(p->out, "ir.%s(%s", vyre_op_table[instr->op].name, word ? word : "");
    print_operands(p, instr, word ? ", " : "");
    if (instr->attr_count > skipped) {
        vyre_append(p->out, "%s", word || instr->arg_count ? ", " : "");
        print_integers(p->out, instr->attrs + skipped, instr->attr_count - skipped);
    }
    vyre_append(p->out, ")");
}

static bool print_infix(struct printer *p, const struct vyre_instr *instr) {
    for (const struct infix *infix = vyre_infixes; infix->text; infix++) {
        if (infix->op == instr->op) {
            vyre_append(p->out, "%s %s %s", operand(p, instr, 0), infix->text,
                        operand(p, instr, 1));
            return true;
        }
    }
    return false;
}

static bool print_function(struct printer *p, const struct vyre_instr *instr) {
    bool whole_vector = instr->op == VYRE_OP_REDUCE && p->body->level == VYRE_BLOCK &&
                        instr->attrs[2] > instr->attrs[1];
    for (const struct function *f = vyre_functions; f->name; f++) {
        if (f->op == instr->op && f->arity == instr->arg_count &&
            (!f->combine ||
             ((instr->attr_count == 1 || whole_vector) && instr->attrs[0] == f->combine))) {
            vyre_append(p->out, "%s(", f->name);
            print_operands(p, instr, "");
            vyre_append(p->out, ")");
            return true;
        }
    }
    return false;
}

static void print_expression(struct printer *p, const struct vyre_instr *instr) {
    const char *type = vyre_type_name(instr->type);
    if (vyre_op_has(instr->op, VYRE_TRAIT_POSITION))
        vyre_append(p->out, "%s.%c", vyre_opcode_name(instr->op), "xyz"[instr->attrs[0]]);
    else if (instr->op == VYRE_OP_CAST)
        vyre_append(p->out, "%s(%s)", type, operand(p, instr, 0));
    else if (instr->op == VYRE_OP_BITCAST)
        vyre_append(p->out, "bitcast(%s, %s)", type, operand(p, instr, 0));
    else if (instr->op == VYRE_OP_GET)
        vyre_append(p->out, "%s", operand(p, instr, 0));
    else if (instr->op == VYRE_OP_LOAD && instr->arg_count == 2)
        vyre_append(p->out, "%s[%s]", operand(p, instr, 0), operand(p, instr, 1));
    else if (instr->op == VYRE_OP_BLOCK_LOAD)
        vyre_append(p->out, "load(%s, %s, %" PRId64 ", %s)", operand(p, instr, 0),
                    operand(p, instr, 1), instr->attrs[0], operand(p, instr, 2));
    else if (!print_infix(p, instr) && !print_function(p, instr))
        print_primitive(p, instr);
}

// --- Statements

static bool has_literal(const struct vyre_instr *instr) {
    const vyre_cell plain_nan = 0x7fc00000;
    vyre_cell cell = (vyre_cell)instr->attrs[0];
    return cell == plain_nan || !isnan(vyre_cell_to_double(instr->type, cell));
}

static void print_declaration(struct printer *p, vyre_value value) {
    const struct vyre_instr *instr = &p->body->instrs[value];
    const char *name = p->names[value] = new_name(&p->namer, instr->name);
    const char *type = vyre_type_name(instr->type);
    if (instr->op == VYRE_OP_CONST && has_literal(instr)) {
        vyre_append(p->out, "let %s: %s = %s", name, type,
                    vyre_numeral(instr->type, (vyre_cell)instr->attrs[0]).text);
    } else if (instr->op == VYRE_OP_VAR) {
        vyre_append(p->out, "var %s = %s", name, operand(p, instr, 0));
    } else if (instr->op == VYRE_OP_SHARED || instr->op == VYRE_OP_ARRAY) {
        vyre_append(p->out, "%s %s: %s[%" PRId64 "]", instr->op == VYRE_OP_ARRAY ? "var" : "shared",
                    name, type, instr->attrs[0]);
    } else if (instr->op == VYRE_OP_FOR) {
        vyre_append(p->out, "for %s in %s..%s step %s {", name, operand(p, instr, 0),
                    operand(p, instr, 1), operand(p, instr, 2));
    } else {
        vyre_append(p->out, "let %s = ", name);
        print_expression(p, instr);
    }
}

static void print_statement(struct printer *p, vyre_value value) {
    static const char *const markers[VYRE_OP_LIMIT] = {
        [VYRE_OP_ELSE] = "} else {", [VYRE_OP_LOOP] = "loop {",       [VYRE_OP_END] = "}",
        [VYRE_OP_BREAK] = "break",   [VYRE_OP_CONTINUE] = "continue", [VYRE_OP_RETURN] = "return"};
    const struct vyre_instr *instr = &p->body->instrs[value];
    if (markers[instr->op])
        vyre_append(p->out, "%s", markers[instr->op]);
    else if (instr->op == VYRE_OP_IF)
        vyre_append(p->out, "if %s {", operand(p, instr, 0));
    else if (instr->op == VYRE_OP_SET || instr->op == VYRE_OP_ASSIGN)
        vyre_append(p->out, "%s = %s", operand(p, instr, 0), operand(p, instr, 1));
    else if (instr->op == VYRE_OP_STORE && instr->arg_count == 3)
        vyre_append(p->out, "%s[%s] = %s", operand(p, instr, 0), operand(p, instr, 1),
                    operand(p, instr, 2));
    else if (instr->op == VYRE_OP_BLOCK_STORE)
        vyre_append(p->out, "store(%s, %s, %" PRId64 ", %s, %s)", operand(p, instr, 0),
                    operand(p, instr, 1), vyre_shape_count(p->body->instrs[instr->args[3]].shape),
                    operand(p, instr, 2), operand(p, instr, 3));
    else if (!instr->type && instr->op != VYRE_OP_CALL && instr->op != VYRE_OP_SORT)
        print_expression(p, instr);
    else
        print_declaration(p, value);
}

static void print_body(struct vyre_string *out, const struct vyre_body *body, const char *name,
                       const char *const *callees) {
    struct printer p = {.out = out, .body = body, .callees = callees, .depth = 1};
    p.names = VYRE_NEW(&p.namer.arena, const char *, body->count);
    if (p.names)
        print_header(&p, name);
    for (vyre_value value = 1; p.names && value < body->count; value++) {
        unsigned op = body->instrs[value].op;
        if (op == VYRE_OP_BUFFER || op == VYRE_OP_SCALAR || op == VYRE_OP_NONE)
            continue;
        p.depth -= op == VYRE_OP_END || op == VYRE_OP_ELSE;
        vyre_append(out, "%*s", 4 * p.depth, "");
        print_statement(&p, value);
        vyre_append(out, "\n");
        p.depth += vyre_is_opener(op) || op == VYRE_OP_ELSE;
    }
    vyre_append(out, "}\n");
    out->failed |= p.namer.arena.failed;
    vyre_arena_free(&p.namer.arena);
}

// A callee hides the function of its name, which the caller may need.
static void reserve_functions(struct namer *namer) {
    for (const struct function *f = vyre_functions; f->name; f++)
        take_name(namer, f->name);
    for (vyre_type type = VYRE_BOOL; type < VYRE_TYPE_COUNT; type++)
        take_name(namer, vyre_type_name(type));
}

vyre_status vyre_print(const vyre_program *program, char **text, struct vyre_error *error) {
    struct vyre_string out = {0};
    struct namer namer = {0};
    const char **callees = VYRE_NEW(&namer.arena, const char *, program->body_count);
    reserve_functions(&namer);
    for (uint32_t i = 0; callees && i + 1 < program->body_count; i++) {
        callees[i] = new_name(&namer, program->bodies[i].name);
        print_body(&out, &program->bodies[i], callees[i], callees);
        vyre_append(&out, "\n");
    }
    const struct vyre_body *entry = vyre_entry(program);
    print_body(&out, entry, spell_name(&namer.arena, entry->name), callees);
    out.failed |= namer.arena.failed;
    vyre_arena_free(&namer.arena);
    *text = vyre_string_take(&out);
    return *text ? VYRE_OK : vyre_out_of_memory(error);
}
