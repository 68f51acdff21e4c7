// Parses ir.NAME(words, operands, [attributes]), which spells any one instruction.
#include "ir/text/primitive.h"

#include "ir/text/callee.h"
#include "ir/text/operand.h"
#include "ir/text/spelling.h"

enum { MAX_ATTRIBUTES = 4 * VYRE_MAX_RANK };

static bool has_primitive_form(vyre_opcode op) {
    return op == VYRE_OP_CONST || vyre_op_has(op, VYRE_TRAIT_PRIMITIVE);
}

// Reads the word that comes first, if this operation has one: its type, or its first attribute.
static size_t read_word(struct vyre_parser *p, const struct operand *word,
                        struct vyre_operation *operation, int64_t *attributes) {
    struct name name = vyre_token_name(&word->at);
    if (vyre_op_has(operation->op, VYRE_TRAIT_TYPED))
        operation->type = vyre_type_named(name.text);
    else if (operation->op == VYRE_OP_REDUCE)
        attributes[operation->attribute_count++] = vyre_opcode_named(name.text);
    else if (operation->op == VYRE_OP_CALL)
        attributes[operation->attribute_count++] = vyre_parse_body_number(p, word);
    else
        return 0;
    return 1;
}

struct operand vyre_parse_primitive(struct vyre_parser *p, const struct token *at,
                                    const struct operand *arguments, size_t count) {
    int64_t attributes[MAX_ATTRIBUTES];
    vyre_value *operands = VYRE_NEW(&p->arena, vyre_value, count);
    struct vyre_operation operation = {.op = vyre_opcode_named(vyre_token_name(at).text),
                                       .operands = operands,
                                       .attributes = attributes};
    if (!has_primitive_form(operation.op))
        vyre_parser_fail(p, at, VYRE_E_NOT_FOUND, "Use a primitive that the manual lists.",
                         "there is no primitive ir.%s", vyre_token_name(at).text);
    if (!vyre_parser_allocated(p, operands) || vyre_parser_failed(p))
        return (struct operand){0};

    size_t first =
        count && arguments->is_word ? read_word(p, arguments, &operation, attributes) : 0;
    if (count > first && arguments[count - 1].kind == OPERAND_LIST) {
        const struct operand *list = &arguments[--count];
        if (list->count >= MAX_ATTRIBUTES)
            vyre_parser_fail(p, &list->at, VYRE_E_LIMIT, "Shorten the list.",
                             "no primitive takes %zu attributes", list->count);
        for (size_t i = 0; i < list->count && !vyre_parser_failed(p); i++)
            attributes[operation.attribute_count++] = list->list[i];
    }
    for (const struct operand *x = arguments + first; x < arguments + count; x++)
        operands[operation.operand_count++] =
            token_is(&x->at, "_") ? VYRE_NO_VALUE : vyre_operand_as(p, x, VYRE_VOID);
    vyre_value value = vyre_emit(p->b, &operation);
    if (operation.op == VYRE_OP_CHECK)
        return vyre_operand_of_results(p, at, &value, 0);
    return (struct operand){.at = *at, .value = value};
}
