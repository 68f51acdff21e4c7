// What the tests of the text form share.
#include "tests/text/check_text.h"

#include "ir/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *read_text(const char *path) {
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file, "cannot open %s", path);
    char *text = NULL;
    size_t room = 0;
    ck_assert_int_gt(getdelim(&text, &room, '\0', file), 0);
    fclose(file);
    return text;
}

vyre_program *must_parse(const char *text) {
    vyre_program *program;
    struct vyre_error error = {0};
    vyre_status status = parse_text(text, strlen(text), &program, &error);
    ck_assert_msg(!status, "%u:%u: %s in:\n%.2000s", error.line, error.column, error.cause, text);
    return program;
}

// The instructions with the parameters first, where a header has them, and each one's place.
struct order {
    vyre_value *values, *places;
};

static struct order order_of(const struct vyre_body *body) {
    struct order order = {calloc(body->count, sizeof(vyre_value)),
                          calloc(body->count, sizeof(vyre_value))};
    uint32_t next = 1;
    for (int parameters = 1; parameters >= 0; parameters--) {
        for (vyre_value x = 1; x < body->count; x++) {
            unsigned op = body->instrs[x].op;
            if ((op == VYRE_OP_BUFFER || op == VYRE_OP_SCALAR) == parameters) {
                order.values[next] = x;
                order.places[x] = next++;
            }
        }
    }
    return order;
}

static void check_same_body(const struct vyre_body *a, const struct vyre_body *b) {
    ck_assert_int_eq(a->level, b->level);
    ck_assert_mem_eq(a->group, b->group, sizeof a->group);
    ck_assert_mem_eq(a->groups, b->groups, sizeof a->groups);
    ck_assert_uint_eq(a->count, b->count);
    struct order first = order_of(a), second = order_of(b);
    for (uint32_t i = 1; i < a->count; i++) {
        const struct vyre_instr *x = &a->instrs[first.values[i]], *y = &b->instrs[second.values[i]];
        bool same = x->op == y->op && x->type == y->type && x->arg_count == y->arg_count &&
                    x->attr_count == y->attr_count && vyre_shape_equal(x->shape, y->shape);
        for (unsigned k = 0; same && k < x->arg_count; k++)
            same = first.places[x->args[k]] == second.places[y->args[k]];
        for (unsigned k = 0; same && k < x->attr_count; k++)
            same = x->attrs[k] == y->attrs[k];
        if (!same)
            ck_abort_msg("instruction %u of %s, a %s, differs", i, a->name,
                         vyre_opcode_name(x->op));
    }
    for (uint32_t i = 0; i < a->param_count; i++)
        ck_assert_str_eq(a->params[i].name, b->params[i].name);
    free(first.values);
    free(first.places);
    free(second.values);
    free(second.places);
}

void check_same_program(const vyre_program *a, const vyre_program *b) {
    ck_assert_str_eq(vyre_program_name(a), vyre_program_name(b));
    ck_assert_uint_eq(a->body_count, b->body_count);
    for (uint32_t i = 0; i < a->body_count; i++)
        check_same_body(&a->bodies[i], &b->bodies[i]);
}

void check_round_trip(const vyre_program *program) {
    char *text;
    vyre_program *again;
    struct vyre_error error = {0};
    ck_assert_int_eq(vyre_print(program, &text, NULL), VYRE_OK);
    vyre_status status = vyre_parse_ir(text, strlen(text), NULL, 0, &again, &error);
    ck_assert_msg(!status, "%u:%u: %s in:\n%.2000s", error.line, error.column, error.cause, text);
    check_same_program(program, again);
    vyre_program_destroy(again);
    free(text);
}
