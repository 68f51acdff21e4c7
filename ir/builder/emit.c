// Appends one instruction, once it has passed the checks that all share and then its own rule.
#include "ir/builder/emit.h"

#include "ir/builder/rules.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_ATTRIBUTES = 3 * VYRE_MAX_RANK,
    // How many times the limit the compiler's own expansions may grow to.
    COMPILER_ALLOWANCE = 8,
};

static bool (*const rules[VYRE_OP_LIMIT])(struct vyre_draft *d) = {
#define AS_RULE(id, number, text, levels, least, most, rule) [number] = vyre_rule_##rule,
    VYRE_OPCODES(AS_RULE) VYRE_INTERNAL_OPCODES(AS_RULE)
#undef AS_RULE
};

static const char *const level_names[] = {
    [VYRE_KERNEL] = "kernel", [VYRE_BLOCK] = "block", [VYRE_TENSOR] = "tensor program"};

static bool check_room(vyre_builder *b) {
    uint32_t limit =
        b->body.level == VYRE_TENSOR ? VYRE_MAX_INSTRUCTIONS : VYRE_MAX_KERNEL_INSTRUCTIONS;
    limit *= b->is_compiler ? COMPILER_ALLOWANCE : 1;
    return b->instrs.count + b->callee_instrs <= limit ||
           vyre_refuse(b, VYRE_E_LIMIT, "Split the program, or use a loop.",
                       "the %s is past the limit of %u instructions", level_names[b->body.level],
                       limit);
}

static bool check_operands(struct vyre_draft *d) {
    const struct vyre_opcode_info *info = &vyre_op_table[d->op];
    if (!(info->levels >> d->b->body.level & 1))
        return vyre_reject(d, VYRE_E_PROGRAM, "Use the operations of the program's level.",
                           "it cannot be used in a %s", level_names[d->b->body.level]);
    if (d->arg_count < info->least_operands || d->arg_count > info->most_operands ||
        d->attr_count > MOST_ATTRIBUTES)
        return vyre_reject(d, VYRE_E_PROGRAM, "Give it what <vyre/opcodes.h> lists.",
                           "it does not take %zu operands and %zu attributes", d->arg_count,
                           d->attr_count);
    for (size_t i = 0; i < d->arg_count; i++) {
        vyre_value x = d->args[i];
        if (x >= d->b->instrs.count || (!x && d->op != VYRE_OP_CALL))
            return vyre_reject(d, VYRE_E_PROGRAM, "Use values that this builder gave earlier.",
                               "operand %zu is not an earlier instruction", i);
        if (!vyre_in_scope(d->b, x))
            return vyre_reject(d, VYRE_E_PROGRAM, "Carry it out in a variable.",
                               "%s was made inside an if or a loop that has ended",
                               VYRE_OPERAND_TEXT(d, i));
    }
    return true;
}

static bool check_shape(struct vyre_draft *d) {
    if (d->shape.rank == 0)
        return true;
    int64_t count = vyre_shape_count(&d->shape);
    if (count < 0)
        return vyre_reject(d, VYRE_E_LIMIT, "Split the array.",
                           "%s is past the limit of %" PRId64 " elements",
                           vyre_shape_phrase(d->type, &d->shape).text, VYRE_MAX_ELEMENTS);
    if (d->b->body.level != VYRE_BLOCK || d->op == VYRE_OP_BUFFER)
        return true;
    return (d->shape.rank == 1 && count <= VYRE_MAX_BLOCK_LENGTH) ||
           vyre_reject(d, VYRE_E_LIMIT, "Use shorter vectors, and more groups or a loop.",
                       "%s is past a block's limit of one axis of %d elements",
                       vyre_shape_phrase(d->type, &d->shape).text, VYRE_MAX_BLOCK_LENGTH);
}

static bool inside_loop(const vyre_builder *b) {
    for (uint32_t depth = b->depth; depth; depth--)
        if (vyre_is_loop(b->instrs.items[b->openers[depth]].op))
            return true;
    return false;
}

// Checks a construct's nesting and follows it. `x` is the number that the instruction will have.
static bool nest(struct vyre_draft *d, vyre_value x) {
    vyre_builder *b = d->b;
    bool placed = true;
    if (vyre_is_opener(d->op)) {
        if (b->depth == (b->is_compiler ? VYRE_MAX_DEPTH : VYRE_MAX_NESTING))
            return vyre_reject(d, VYRE_E_LIMIT, "Flatten the conditions and loops.",
                               "nesting is past the limit of %d", VYRE_MAX_NESTING);
        b->openers[++b->depth] = x;
    } else if (d->op == VYRE_OP_ELSE) {
        placed = b->instrs.items[b->openers[b->depth]].op == VYRE_OP_IF;
        b->openers[b->depth] = placed ? x : b->openers[b->depth];
    } else if (d->op == VYRE_OP_END) {
        placed = b->depth > 0;
        b->depth -= placed;
    } else if (d->op == VYRE_OP_BREAK || d->op == VYRE_OP_CONTINUE) {
        placed = inside_loop(b);
    }
    return placed || vyre_reject(d, VYRE_E_PROGRAM, "Put it inside the construct that it is for.",
                                 "it is outside any %s", d->op == VYRE_OP_ELSE ? "if" : "loop");
}

static bool check_param_name(struct vyre_draft *d, const char *name) {
    if (!vyre_op_has(d->op, VYRE_TRAIT_PARAMETER) || d->b->is_compiler)
        return true;
    size_t length = name ? strnlen(name, VYRE_MAX_NAME + 1) : 0;
    if (length == 0 || length > VYRE_MAX_NAME)
        return vyre_reject(d, length ? VYRE_E_LIMIT : VYRE_E_PROGRAM, "Give it a short name.",
                           "a parameter's name must have from 1 to %d bytes", VYRE_MAX_NAME);
    uint32_t *uses = vyre_map_at(&d->b->param_names, &d->b->scratch, name, length);
    if (!uses)
        return vyre_exhausted(d->b);
    return ++*uses == 1 ||
           vyre_refuse(d->b, VYRE_E_PROGRAM, "Rename one.", "two parameters are named '%s'", name);
}

// Shares an operand's shape where it can.
static const struct vyre_shape *keep_shape(struct vyre_draft *d) {
    if (d->shape.rank == 0)
        return &vyre_single;
    if (d->arg_count && vyre_shape_equal(&d->shape, vyre_operand(d, 0)->shape))
        return vyre_operand(d, 0)->shape;
    for (int i = d->shape.rank; i < VYRE_MAX_RANK; i++)
        d->shape.dims[i] = 0;
    return vyre_arena_copy(&d->b->arena, &d->shape, 1, sizeof d->shape);
}

static vyre_value append(struct vyre_draft *d) {
    vyre_builder *b = d->b;
    if (!b->label_number)
        b->label_number = vyre_number_label(b, b->label);
    struct vyre_instr instr = {
        .op = (uint16_t)d->op,
        .type = d->type,
        .label = b->label_number,
        .arg_count = (uint16_t)d->arg_count,
        .attr_count = (uint16_t)d->attr_count,
        .args = vyre_arena_copy(&b->arena, d->args, d->arg_count, sizeof *d->args),
        .attrs = vyre_arena_copy(&b->arena, d->attrs, d->attr_count, sizeof *d->attrs),
        .shape = keep_shape(d)};
    struct vyre_scope scope = {b->depth, b->openers[b->depth]};
    if (b->arena.failed || !VYRE_PUSH(&b->scratch, &b->scopes, scope) ||
        !VYRE_PUSH(&b->scratch, &b->instrs, instr))
        return vyre_exhausted(b);
    return b->instrs.count - 1;
}

// The operands, with any literal among them made a constant of its own type.
static const vyre_value *settle_operands(vyre_builder *b, const struct vyre_operation *operation) {
    vyre_value *settled = NULL;
    for (size_t i = 0; i < operation->operand_count; i++) {
        if (!vyre_is_literal(operation->operands[i]))
            continue;
        if (!settled)
            settled = vyre_arena_copy(&b->scratch, operation->operands, operation->operand_count,
                                      sizeof *settled);
        if (!settled) {
            vyre_exhausted(b);
            break;
        }
        settled[i] = vyre_settle(b, settled[i], VYRE_VOID);
    }
    return settled ? settled : operation->operands;
}

vyre_value vyre_emit_plain(vyre_builder *b, const struct vyre_operation *operation) {
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    unsigned op = operation->op;
    if (!vyre_opcode_name(op) || (!vyre_is_public(op) && !b->is_compiler))
        return vyre_refuse(b, VYRE_E_PROGRAM, "Use an operation of this version of vyre.",
                           "operation %u does not exist", op);
    struct vyre_draft d = {.b = b,
                           .op = op,
                           .name = vyre_opcode_name(op),
                           .args = operation->operands,
                           .attrs = operation->attributes,
                           .arg_count = operation->operand_count,
                           .attr_count = operation->attribute_count,
                           .type = operation->type};
    if (!check_room(b) || !check_operands(&d) || !rules[op](&d) || !check_shape(&d) ||
        !check_param_name(&d, operation->name) || !nest(&d, b->instrs.count))
        return VYRE_NO_VALUE;
    return vyre_name(b, append(&d), operation->name);
}

vyre_value vyre_emit(vyre_builder *b, const struct vyre_operation *operation) {
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    struct vyre_operation settled = *operation;
    settled.operands = settle_operands(b, operation);
    return b->filter && !vyre_failed(b) ? b->filter(b, &settled) : vyre_emit_plain(b, &settled);
}

vyre_value vyre_emit_shaped(vyre_builder *b, struct vyre_operation operation, const int64_t *lead,
                            const struct vyre_shape *shape) {
    shape = shape ? shape : &vyre_single;
    if (shape->rank < 0 || shape->rank > VYRE_MAX_RANK)
        return vyre_refuse(b, VYRE_E_LIMIT, "Merge some axes.", "%d axes are past the limit of %d",
                           shape->rank, VYRE_MAX_RANK);
    int64_t attrs[1 + VYRE_MAX_RANK] = {lead ? *lead : 0};
    size_t first = lead != NULL;
    memcpy(attrs + first, shape->dims, (size_t)shape->rank * sizeof attrs[0]);
    operation.attributes = attrs;
    operation.attribute_count = first + (size_t)shape->rank;
    return vyre_emit(b, &operation);
}
