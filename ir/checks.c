// Describes a failed check, in the same words for the interpreter and for a device.
#include "ir/checks.h"

#include "ir/base/fail.h"

#include <inttypes.h>
#include <stdio.h>

static vyre_status describe_index(const char *op, vyre_type type, const struct vyre_instr *check,
                                  vyre_cell cell, struct vyre_error *error) {
    bool negative = vyre_type_is_signed(type) && (int64_t)cell < 0;
    char index[24], also[32] = "", fix[sizeof error->fix];
    snprintf(index, sizeof index, "%s%" PRIu64, negative ? "-" : "", negative ? -cell : cell);
    int64_t least = check->attrs[0], most = check->attrs[1];
    if (least > most)
        return vyre_fail(error, VYRE_E_INDEX, "Give it a longer array, or no indices.",
                         "%s: index %s is out of range, as every index is for an array this short",
                         op, index);
    if (check->attr_count > 2)
        snprintf(also, sizeof also, ", or %" PRId64, check->attrs[2]);
    snprintf(fix, sizeof fix, "Give an index from %" PRId64 " to %" PRId64 "%s.", least, most,
             also);
    return vyre_fail(error, VYRE_E_INDEX, fix,
                     "%s: index %s is out of the range %" PRId64 " to %" PRId64, op, index, least,
                     most);
}

vyre_status vyre_check_failed(const vyre_program *program, uint32_t site, vyre_cell index,
                              struct vyre_error *error) {
    uint32_t number = site >> VYRE_SITE_SHIFT, x = site % (1U << VYRE_SITE_SHIFT);
    const struct vyre_body *body = number < program->body_count ? &program->bodies[number] : NULL;
    if (!body || x >= body->count || body->instrs[x].op != VYRE_OP_CHECK)
        return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT,
                         "a kernel reported a check that its program does not have");
    const struct vyre_instr *check = &body->instrs[x];
    struct vyre_label label = program->labels[check->label];
    const char *op = label.op ? label.op : body->name;
    vyre_status status =
        check->arg_count > 1
            ? describe_index(op, body->instrs[check->args[1]].type, check, index, error)
            : vyre_fail(error, VYRE_E_CHECK, "Give it data for which the condition holds.",
                        "%s: the condition of a check is false", op);
    if (error) {
        error->line = label.line;
        error->column = label.column;
    }
    return status;
}
