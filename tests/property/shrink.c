// Makes a failing program smaller. Leaving out a write brings in no race and no larger error.
#include "tests/property/shrink.h"

#include "ir/builder/bodies.h"
#include "ir/builder/emit.h"

#include <check.h>
#include <stdlib.h>

static bool writes(unsigned op) {
    return op == VYRE_OP_STORE || op == VYRE_OP_BLOCK_STORE || op == VYRE_OP_ASSIGN ||
           op == VYRE_OP_CHECK || vyre_is_atomic(op);
}

static bool always_stays(unsigned op) {
    return vyre_op_has(op, VYRE_TRAITS_BRANCH) || op == VYRE_OP_SET || op == VYRE_OP_BARRIER ||
           op == VYRE_OP_BUFFER || op == VYRE_OP_SCALAR;
}

static vyre_builder *start_copy(const vyre_program *program) {
    const struct vyre_body *body = vyre_entry(program);
    vyre_builder *b = vyre_builder_create(body->level, body->name);
    if (body->level == VYRE_KERNEL)
        vyre_set_group(b, body->group[0], body->group[1], body->group[2]);
    if (body->level != VYRE_TENSOR)
        vyre_set_groups(b, body->groups[0], body->groups[1], body->groups[2]);
    vyre_program callee = *program;
    for (callee.body_count = 1; callee.body_count < program->body_count; callee.body_count++)
        vyre_add_entry(b, &callee);
    return b;
}

static vyre_program *copy_without(const vyre_program *program, const bool *dropped) {
    const struct vyre_body *body = vyre_entry(program);
    struct vyre_arena arena = {0};
    bool *live = VYRE_NEW(&arena, bool, body->count);
    vyre_value *moved = VYRE_NEW(&arena, vyre_value, body->count);
    vyre_value *operands = VYRE_NEW(&arena, vyre_value, VYRE_MAX_PARAMETERS);
    ck_assert(!arena.failed);
    for (vyre_value x = body->count - 1; x > 0; x--) {
        const struct vyre_instr *instr = &body->instrs[x];
        live[x] |= always_stays(instr->op) || (writes(instr->op) && !dropped[x]);
        for (unsigned k = 0; live[x] && k < instr->arg_count; k++)
            live[instr->args[k]] = true;
    }

    vyre_builder *b = start_copy(program);
    for (vyre_value x = 1; x < body->count; x++) {
        struct vyre_operation operation = vyre_operation_of(&body->instrs[x]);
        for (size_t k = 0; k < operation.operand_count; k++)
            operands[k] = moved[operation.operands[k]];
        operation.operands = operands;
        moved[x] = live[x] ? vyre_emit(b, &operation) : VYRE_NO_VALUE;
    }
    vyre_arena_free(&arena);
    vyre_program *copy;
    struct vyre_error error;
    ck_assert_msg(vyre_builder_finish(b, &copy, &error) == VYRE_OK, "%s", error.cause);
    return copy;
}

vyre_program *shrink(const vyre_program *program,
                     bool (*still_fails)(const vyre_program *smaller, void *context),
                     void *context) {
    const struct vyre_body *body = vyre_entry(program);
    bool *dropped = calloc(body->count, sizeof *dropped);
    ck_assert_ptr_nonnull(dropped);
    for (vyre_value x = body->count - 1; x > 0; x--) {
        if (!writes(body->instrs[x].op))
            continue;
        dropped[x] = true;
        vyre_program *smaller = copy_without(program, dropped);
        dropped[x] = still_fails(smaller, context);
        vyre_program_destroy(smaller);
    }
    vyre_program *smallest = copy_without(program, dropped);
    free(dropped);
    return smallest;
}
