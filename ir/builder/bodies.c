// Fills in the table of bodies that a tensor program calls.
#include "ir/builder/bodies.h"

#include "ir/builder/state.h"

// Copies one body of a program into the table. The bodies that it calls are there from `first` on.
static void append_body(vyre_builder *b, const vyre_program *program, uint32_t number,
                        uint32_t first) {
    struct vyre_body body;
    if (vyre_failed(b))
        return;
    b->callee_instrs += program->bodies[number].count;
    if (!b->is_compiler &&
        (b->callees.count + 1 >= VYRE_MAX_BODIES || b->callee_instrs > VYRE_MAX_INSTRUCTIONS)) {
        vyre_refuse(b, VYRE_E_LIMIT, "Split the program.",
                    "the program is past the limit of %d bodies or %d instructions",
                    VYRE_MAX_BODIES, VYRE_MAX_INSTRUCTIONS);
        return;
    }
    if (!vyre_body_copy(&b->arena, &program->bodies[number], &body) ||
        !VYRE_PUSH(&b->arena, &b->callees, body)) {
        vyre_exhausted(b);
        return;
    }
    for (struct vyre_instr *instr = body.instrs + 1; instr < body.instrs + body.count; instr++) {
        instr->label = vyre_number_label(b, program->labels[instr->label]);
        if (instr->op == VYRE_OP_CALL)
            // The attributes belong to the copy, so this is safe.
            *(int64_t *)instr->attrs += first;
    }
}

uint32_t vyre_add_body(vyre_builder *b, const vyre_program *callee) {
    if (vyre_failed(b))
        return 0;
    if (b->body.level != VYRE_TENSOR || !callee)
        return vyre_refuse(b, VYRE_E_PROGRAM, "Call a finished program from a tensor program.",
                           "only a tensor program can call, and only another program");
    uint32_t first = b->callees.count;
    for (uint32_t i = 0; i < callee->body_count; i++)
        append_body(b, callee, i, first);
    return b->callees.count - 1;
}

void vyre_lend_bodies(const vyre_builder *outer, vyre_builder *inner) {
    for (uint32_t i = 0; !vyre_failed(outer) && !vyre_failed(inner) && i < outer->callees.count;
         i++)
        if (!VYRE_PUSH(&inner->arena, &inner->callees, outer->callees.items[i]))
            vyre_exhausted(inner);
}

void vyre_add_entry(vyre_builder *b, const vyre_program *callee) {
    append_body(b, callee, callee->body_count - 1, 0);
}
