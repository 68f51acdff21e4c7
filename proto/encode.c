// Turns a program into a Program message.
#include "ir/base/fail.h"
#include "ir/program.h"
#include "proto/program.h"

static void add_instruction(Vyre__Body *out, const struct vyre_instr *instr, vyre_value number) {
    out->ops[number - 1] = instr->op;
    out->types[number - 1] = instr->type;
    out->labels[number - 1] = instr->label;
    out->operand_counts[number - 1] = instr->arg_count;
    out->attribute_counts[number - 1] = instr->attr_count;
    for (unsigned i = 0; i < instr->arg_count; i++)
        out->operands[out->n_operands++] = instr->args[i] ? number - instr->args[i] : 0;
    for (unsigned i = 0; i < instr->attr_count; i++)
        out->attributes[out->n_attributes++] = instr->attrs[i];
}

// NULL if memory ran out.
static Vyre__Body *encode_body(struct vyre_arena *arena, const struct vyre_body *body) {
    size_t count = body->count - 1, operands = 0, attributes = 0, named = 0;
    for (vyre_value i = 1; i < body->count; i++) {
        operands += body->instrs[i].arg_count;
        attributes += body->instrs[i].attr_count;
        named += body->instrs[i].name != NULL;
    }

    Vyre__Body out = VYRE__BODY__INIT;
    out.name = (char *)body->name;
    out.level = body->level;
    out.group = (uint32_t *)body->group;
    out.n_group = body->level == VYRE_KERNEL ? 3 : 0;
    out.groups = (uint32_t *)body->groups;
    out.n_groups = body->level != VYRE_TENSOR ? 3 : 0;
    out.n_ops = out.n_types = out.n_labels = out.n_operand_counts = out.n_attribute_counts = count;
    out.ops = VYRE_NEW(arena, uint32_t, count);
    out.types = VYRE_NEW(arena, uint32_t, count);
    out.labels = VYRE_NEW(arena, uint32_t, count);
    out.operand_counts = VYRE_NEW(arena, uint32_t, count);
    out.attribute_counts = VYRE_NEW(arena, uint32_t, count);
    out.operands = VYRE_NEW(arena, uint32_t, operands);
    out.attributes = VYRE_NEW(arena, int64_t, attributes);
    out.names = VYRE_NEW(arena, Vyre__Name *, named);
    Vyre__Name *name = VYRE_NEW(arena, Vyre__Name, named);
    if (arena->failed)
        return NULL;

    for (vyre_value i = 1; i < body->count; i++) {
        add_instruction(&out, &body->instrs[i], i);
        if (body->instrs[i].name) {
            vyre__name__init(name);
            name->instruction = i;
            name->text = (char *)body->instrs[i].name;
            out.names[out.n_names++] = name++;
        }
    }
    return vyre_arena_copy(arena, &out, 1, sizeof out);
}

static bool encode_program(struct vyre_arena *arena, const vyre_program *program,
                           Vyre__Program *out) {
    out->bodies = VYRE_NEW(arena, Vyre__Body *, program->body_count);
    out->labels = VYRE_NEW(arena, Vyre__Label *, program->label_count);
    Vyre__Label *labels = VYRE_NEW(arena, Vyre__Label, program->label_count);
    for (uint32_t i = 0; i < program->body_count && !arena->failed; i++)
        out->bodies[out->n_bodies++] = encode_body(arena, &program->bodies[i]);
    for (uint32_t i = 1; i < program->label_count && !arena->failed; i++) {
        vyre__label__init(&labels[i]);
        labels[i].op = (char *)program->labels[i].op;
        labels[i].line = program->labels[i].line;
        labels[i].column = program->labels[i].column;
        out->labels[out->n_labels++] = &labels[i];
    }
    return !arena->failed;
}

vyre_status vyre_program_encode(const vyre_program *program, ProtobufCBinaryData *out,
                                struct vyre_error *error) {
    struct vyre_arena arena = {0};
    Vyre__Program message = VYRE__PROGRAM__INIT;
    bool ok = encode_program(&arena, program, &message) && vyre_pack(&message.base, out);
    vyre_arena_free(&arena);
    return ok ? VYRE_OK : vyre_out_of_memory(error);
}
