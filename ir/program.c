// Reads, copies and destroys finished programs.
#include "ir/program.h"

#include "ir/shape.h"

#include <stdlib.h>

void vyre_program_destroy(vyre_program *program) {
    if (program)
        vyre_arena_free(&program->arena);
    free(program);
}

const char *vyre_program_name(const vyre_program *program) {
    return vyre_entry(program)->name;
}

vyre_level vyre_program_level(const vyre_program *program) {
    return vyre_entry(program)->level;
}

size_t vyre_program_param_count(const vyre_program *program) {
    return vyre_entry(program)->param_count;
}

const struct vyre_param *vyre_program_param(const vyre_program *program, size_t index) {
    const struct vyre_body *body = vyre_entry(program);
    return index < body->param_count ? &body->params[index] : NULL;
}

static struct vyre_param describe_param(const struct vyre_instr *instr) {
    struct vyre_param param = {.name = instr->name, .type = instr->type, .shape = instr->shape};
    if (instr->op == VYRE_OP_BUFFER) {
        param.access = (vyre_access)instr->attrs[0];
        param.size = (uint64_t)vyre_shape_count(instr->shape) * vyre_type_size(instr->type);
    } else if (instr->attr_count) {
        param.has_default = true;
        param.fallback = (vyre_cell)instr->attrs[0];
    }
    return param;
}

bool vyre_body_list_params(struct vyre_arena *arena, struct vyre_body *body) {
    uint32_t count = 0;
    for (vyre_value x = 1; x < body->count; x++)
        count += vyre_op_has(body->instrs[x].op, VYRE_TRAIT_PARAMETER);
    body->params = VYRE_NEW(arena, struct vyre_param, count);
    body->param_values = VYRE_NEW(arena, vyre_value, count);
    body->param_count = 0;
    for (vyre_value x = 1; !arena->failed && x < body->count; x++) {
        if (vyre_op_has(body->instrs[x].op, VYRE_TRAIT_PARAMETER)) {
            body->params[body->param_count] = describe_param(&body->instrs[x]);
            body->param_values[body->param_count++] = x;
        }
    }
    return !arena->failed;
}

bool vyre_body_copy(struct vyre_arena *arena, const struct vyre_body *from, struct vyre_body *to) {
    *to = *from;
    to->name = vyre_arena_string(arena, from->name);
    to->instrs = vyre_arena_copy(arena, from->instrs, from->count, sizeof *from->instrs);
    for (vyre_value x = 1; !arena->failed && x < to->count; x++) {
        struct vyre_instr *instr = &to->instrs[x];
        instr->args = vyre_arena_copy(arena, instr->args, instr->arg_count, sizeof *instr->args);
        instr->attrs =
            vyre_arena_copy(arena, instr->attrs, instr->attr_count, sizeof *instr->attrs);
        if (instr->shape != &vyre_single)
            instr->shape = vyre_arena_copy(arena, instr->shape, 1, sizeof *instr->shape);
        if (instr->name)
            instr->name = vyre_arena_string(arena, instr->name);
    }
    return !arena->failed && vyre_body_list_params(arena, to);
}
