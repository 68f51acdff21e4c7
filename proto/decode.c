// Builds a program from a Program message. The builder does all checking but that of the encoding.
#include "ir/base/fail.h"
#include "ir/builder/bodies.h"
#include "ir/program.h"
#include "proto/pool.h"
#include "proto/program.h"

#define MALFORMED(error, ...) vyre_fail(error, VYRE_E_PROTOCOL, VYRE_FIX_PROTOCOL, __VA_ARGS__)

static vyre_status check_columns(const Vyre__Body *body, struct vyre_error *error) {
    size_t count = body->n_ops;
    if (body->n_types != count || body->n_labels != count || body->n_operand_counts != count ||
        body->n_attribute_counts != count)
        return MALFORMED(error, "the columns of a Body differ in length from Body.ops");
    uint64_t operands = 0, attributes = 0;
    for (size_t i = 0; i < count; i++) {
        operands += body->operand_counts[i];
        attributes += body->attribute_counts[i];
    }
    if (operands != body->n_operands)
        return MALFORMED(error, "Body.operand_counts does not add up to the number of operands");
    if (attributes != body->n_attributes)
        return MALFORMED(error,
                         "Body.attribute_counts does not add up to the number of attributes");
    return VYRE_OK;
}

static vyre_status check_entries(const Vyre__Body *body, size_t label_count,
                                 struct vyre_error *error) {
    const uint32_t *operand = body->operands;
    for (size_t i = 0; i < body->n_ops; i++) {
        uint32_t op = body->ops[i];
        if (!vyre_is_public(op))
            return vyre_fail(error, VYRE_E_PROTOCOL, VYRE_FIX_UPGRADE,
                             "Body.ops[%zu] is %u, which is no operation", i, op);
        if (body->types[i] >= VYRE_TYPE_COUNT)
            return MALFORMED(error, "Body.types[%zu] is %u, which is no element type", i,
                             body->types[i]);
        if (body->labels[i] > label_count)
            return MALFORMED(error, "Body.labels[%zu] is %u, which is no label", i,
                             body->labels[i]);
        for (uint32_t n = body->operand_counts[i]; n > 0; n--)
            if (*operand++ > i)
                return MALFORMED(error, "Body.operands of instruction %zu reach before the first",
                                 i + 1);
    }
    for (size_t i = 0, last = 0; i < body->n_names; last = body->names[i++]->instruction)
        if (body->names[i]->instruction <= last || body->names[i]->instruction > body->n_ops)
            return MALFORMED(error, "Body.names[%zu] is out of order or names no instruction", i);
    return VYRE_OK;
}

static vyre_status check_body(const Vyre__Body *body, size_t label_count,
                              struct vyre_error *error) {
    if (body->level < VYRE_KERNEL || body->level > VYRE_TENSOR)
        return MALFORMED(error, "Body.level is %u, which is no level", body->level);
    if (body->n_group != (body->level == VYRE_KERNEL ? 3 : 0) ||
        body->n_groups != (body->level != VYRE_TENSOR ? 3 : 0))
        return MALFORMED(error, "Body.group or Body.groups has the wrong length for its level");
    vyre_status status = check_columns(body, error);
    return status ? status : check_entries(body, label_count, error);
}

static vyre_status check_program(const Vyre__Program *program, struct vyre_error *error) {
    if (!program->n_bodies)
        return MALFORMED(error, "Program.bodies is empty");
    size_t instructions = 0;
    for (size_t i = 0; i < program->n_bodies; i++) {
        const Vyre__Body *body = program->bodies[i];
        vyre_status status = check_body(body, program->n_labels, error);
        if (status)
            return status;
        if (i && i + 1 == program->n_bodies && body->level != VYRE_TENSOR)
            return MALFORMED(error, "the last of several Program.bodies is not a tensor body");
        instructions += body->n_ops;
    }
    if (instructions > VYRE_MAX_INSTRUCTIONS || program->n_bodies > VYRE_MAX_BODIES)
        return vyre_fail(error, VYRE_E_LIMIT, "Split the program.",
                         "a program may have %d instructions in %d bodies, not %zu in %zu",
                         VYRE_MAX_INSTRUCTIONS, VYRE_MAX_BODIES, instructions, program->n_bodies);
    return VYRE_OK;
}

static struct vyre_label label_numbered(const Vyre__Program *program, uint32_t number) {
    if (!number)
        return (struct vyre_label){0};
    const Vyre__Label *label = program->labels[number - 1];
    return (struct vyre_label){*label->op ? label->op : NULL, label->line, label->column};
}

// Overwrites the body's operands with values, and each op with the value that it made.
static void replay(vyre_builder *b, const Vyre__Program *program, Vyre__Body *body) {
    vyre_value *values = body->ops;
    size_t operand = 0, attribute = 0, name = 0;
    uint32_t label = 0;
    for (size_t i = 0; i < body->n_ops && !vyre_builder_error(b); i++) {
        struct vyre_operation operation = {
            .op = (vyre_opcode)body->ops[i],
            .type = (vyre_type)body->types[i],
            .operands = body->operand_counts[i] ? &body->operands[operand] : NULL,
            .operand_count = body->operand_counts[i],
            .attributes = body->attribute_counts[i] ? &body->attributes[attribute] : NULL,
            .attribute_count = body->attribute_counts[i],
        };
        for (size_t end = operand + operation.operand_count; operand < end; operand++)
            if (body->operands[operand])
                body->operands[operand] = values[i - body->operands[operand]];
        attribute += operation.attribute_count;
        if (name < body->n_names && body->names[name]->instruction == i + 1)
            operation.name = body->names[name++]->text;
        if (body->labels[i] != label) {
            label = body->labels[i];
            vyre_set_label(b, label_numbered(program, label));
        }
        values[i] = vyre_emit(b, &operation);
    }
}

static vyre_builder *start_body(const Vyre__Body *body) {
    vyre_builder *b = vyre_builder_create((vyre_level)body->level, body->name);
    if (body->n_group)
        vyre_set_group(b, body->group[0], body->group[1], body->group[2]);
    if (body->n_groups)
        vyre_set_groups(b, body->groups[0], body->groups[1], body->groups[2]);
    return b;
}

static vyre_status build(const Vyre__Program *program, vyre_program **out,
                         struct vyre_error *error) {
    Vyre__Body *entry = program->bodies[program->n_bodies - 1];
    vyre_builder *b = start_body(entry);
    for (size_t i = 0; i + 1 < program->n_bodies && !vyre_builder_error(b); i++) {
        vyre_builder *inner = start_body(program->bodies[i]);
        if (program->bodies[i]->level == VYRE_TENSOR)
            vyre_lend_bodies(b, inner);
        replay(inner, program, program->bodies[i]);
        vyre_program *callee;
        vyre_status status = vyre_builder_finish(inner, &callee, error);
        if (status) {
            vyre_builder_destroy(b);
            return status;
        }
        vyre_add_entry(b, callee);
        vyre_program_destroy(callee);
    }
    replay(b, program, entry);
    return vyre_builder_finish(b, out, error);
}

vyre_status vyre_program_decode(const void *bytes, size_t size, vyre_program **out,
                                struct vyre_error *error) {
    struct vyre_pool pool = {0};
    const Vyre__Program *program = vyre_pool_unpack(&pool, &vyre__program__descriptor, bytes, size);
    vyre_status status = program        ? check_program(program, error)
                         : pool.starved ? vyre_out_of_memory(error)
                                        : MALFORMED(error, "the Program is malformed");
    if (program && !status)
        status = build(program, out, error);
    vyre_pool_reset(&pool);
    return status;
}
