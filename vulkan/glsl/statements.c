// Writes a kernel's instructions in order, and its control flow.
#include "vulkan/glsl/writer.h"

static bool is_short(const struct vyre_writer *w, vyre_value x) {
    return vyre_type_is_word(w->instrs[x].type) && w->notes[x].range.high <= INT32_MAX;
}

static void write_for(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *loop = &w->instrs[x], *step = &w->instrs[loop->args[2]];
    const char *type = vyre_glsl_type(loop->type);
    struct vyre_phrase start = vyre_glsl_value(w, loop->args[0]),
                       stop = vyre_glsl_value(w, loop->args[1]),
                       by = vyre_glsl_value(w, loop->args[2]);
    // NVIDIA's driver would unroll such a loop eight times, and take seconds to compile that.
    if (w->uses_matrices && w->notes[x].poll)
        vyre_write(w, "[[dont_unroll]]");
    // Drivers unroll the plain form, but it is right only where the index cannot wrap past the end.
    bool by_one = step->op == VYRE_OP_CONST && step->attrs[0] == 1;
    if (by_one || (loop->type == VYRE_U32 && is_short(w, loop->args[1]) &&
                   is_short(w, loop->args[2]) && w->notes[loop->args[2]].range.low)) {
        vyre_write(w, "for (%s v%u = %s; v%u < %s; v%u += %s) {", type, x, start.text, x, stop.text,
                   x, by.text);
        return;
    }
    w->libraries |= VYRE_GLSL_INTEGERS;
    vyre_write(w, "%s left%u = turns(%s, %s, %s);", vyre_glsl_unsigned(loop->type), x, start.text,
               stop.text, by.text);
    vyre_write(w, "for (%s v%u = %s; left%u != 0u; left%u--, v%u += %s) {", type, x, start.text, x,
               x, x, by.text);
}

static void write_poll(struct vyre_writer *w, const struct vyre_note *note) {
    bool group = note->poll == VYRE_POLL_GROUP;
    const char *who = group ? "group" : "thread";
    if (note->poll)
        vyre_write(w, "if ((%s_budget -= %u) < 0 && %s_stops()) %s;", who, note->iteration_cost,
                   who, group ? "return" : "break");
}

static void write_control(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    w->indent -= instr->op == VYRE_OP_ELSE || instr->op == VYRE_OP_END;
    switch (instr->op) {
    case VYRE_OP_SET:
        vyre_write(w, "%s = %s;", VYRE_ARG(w, x, 0), VYRE_ARG(w, x, 1));
        break;
    case VYRE_OP_IF:
        vyre_write(w, "if (%s) {", VYRE_ARG(w, x, 0));
        break;
    case VYRE_OP_ELSE:
        vyre_write(w, "} else {");
        break;
    case VYRE_OP_FOR:
        write_for(w, x);
        break;
    case VYRE_OP_LOOP:
        vyre_write(w, "for (;;) {");
        break;
    case VYRE_OP_END:
        vyre_write(w, "}");
        break;
    default:
        vyre_write(w, "%s;", vyre_opcode_name(instr->op));
    }
    w->indent += vyre_is_opener(instr->op) || instr->op == VYRE_OP_ELSE;
    write_poll(w, &w->notes[x]);
}

// The first instruction after which a barrier may follow an access to a written buffer. If that
// access is inside a construct, this is the start of the outermost one, since a loop repeats.
static vyre_value first_after_write(const struct vyre_writer *w) {
    vyre_value outermost = VYRE_NO_VALUE;
    for (vyre_value x = 1, depth = 0; x < w->kernel->body->count; x++) {
        const struct vyre_instr *instr = &w->instrs[x];
        outermost = depth ? outermost : x;
        depth += vyre_is_opener(instr->op) - (instr->op == VYRE_OP_END);
        if (vyre_op_has(instr->op, VYRE_TRAITS_ACCESS) &&
            w->instrs[instr->args[0]].op == VYRE_OP_BUFFER && w->notes[instr->args[0]].written)
            return outermost;
    }
    return w->kernel->body->count;
}

static void write_barrier(struct vyre_writer *w, vyre_value x, bool after_write) {
    const struct vyre_instr *instr = &w->instrs[x];
    if (instr->attr_count && instr->attrs[0] == VYRE_SUBGROUP_BARRIER) {
        // A CPU's subgroup runs in step anyway, and lavapipe would wait here for the whole group.
        vyre_write(w, w->target->is_cpu ? "subgroupMemoryBarrierShared();" : "subgroupBarrier();");
        return;
    }
    // A barrier that also orders buffers costs several times as much, so it is used only where it
    // matters.
    bool full = after_write && instr->attr_count == 0;
    w->orders_buffers |= full;
    vyre_write(w, "%sbarrier();", full ? "groupMemoryBarrier(); " : "");
}

static void write_failure(struct vyre_writer *w, vyre_value x) {
    w->libraries |= VYRE_GLSL_CHECKS;
    vyre_write(w, "if (%s) fail_check(%s, %s);", VYRE_ARG(w, x, 0), VYRE_ARG(w, x, 1),
               VYRE_ARG(w, x, 2));
}

void vyre_write_statements(struct vyre_writer *w) {
    vyre_value after_write = first_after_write(w);
    for (vyre_value x = 1; x < w->kernel->body->count; x++) {
        unsigned op = w->instrs[x].op;
        w->orders_buffers |= vyre_is_atomic(op);
        if (op == VYRE_OP_SET || vyre_op_has(op, VYRE_TRAITS_BRANCH))
            write_control(w, x);
        else if (op == VYRE_OP_BARRIER)
            write_barrier(w, x, x > after_write);
        else if (op == VYRE_OP_FAIL_IF)
            write_failure(w, x);
        else if (vyre_op_has(op, VYRE_TRAIT_MEMORY | VYRE_TRAITS_ACCESS))
            vyre_write_memory(w, x);
        else if (vyre_op_has(op, VYRE_TRAIT_MATRIX))
            vyre_write_matrix(w, x);
        else
            vyre_write_value(w, x);
    }
}
