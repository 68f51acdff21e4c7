// Describes a plan's steps to a person.
#include "ir/base/math.h"
#include "ir/base/string.h"
#include "ir/plan.h"

#include <inttypes.h>

enum { MOST_LISTED = 64 };

// Names come from clients, and may end up on a terminal.
static void append_name(struct vyre_string *out, const char *name) {
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        vyre_append_bytes(out, *c < ' ' || *c > '~' ? "?" : (const char *)c, 1);
}

static void append_slot(struct vyre_string *out, const struct vyre_plan *plan,
                        const vyre_program *program, uint32_t slot) {
    if (slot < plan->param_count)
        append_name(out, vyre_entry(program)->params[slot].name);
    else
        vyre_append(out, "scratch %u", slot - plan->param_count);
}

static void append_traffic(struct vyre_string *out, const struct vyre_plan *plan,
                           const struct vyre_step *step, const vyre_program *program, bool writes) {
    vyre_append(out, "  %s %" PRIu64 " bytes", writes ? "writes" : "reads",
                writes ? step->bytes_written : step->bytes_read);
    const char *separator = ": ";
    for (uint32_t i = 0; i < step->region_count; i++) {
        const struct vyre_region *region = &step->regions[i];
        // A large array has a region for each of its parts.
        bool continues = i && region[-1].slot == region->slot && region[-1].offset < region->offset;
        if (!continues && (writes ? region->written : region->read)) {
            vyre_append(out, "%s", separator);
            append_slot(out, plan, program, region->slot);
            separator = ", ";
        }
    }
    vyre_append(out, "\n");
}

// Lists a library op once, rather than each of the primitives that it is made of.
void vyre_step_list_sources(const struct vyre_step *step, const vyre_program *program, size_t most,
                            struct vyre_string *out) {
    const struct vyre_body *entry = vyre_entry(program);
    struct vyre_label last = {0};
    unsigned listed = 0;
    size_t start = out->length;
    if (!step->source_count)
        append_name(out, entry->name);
    for (uint32_t i = 0; i < step->source_count; i++) {
        // Very many instructions may share one label, and add nothing to the text.
        if (i / 4 > most) {
            vyre_append(out, ", and more");
            return;
        }
        const struct vyre_instr *instr = &entry->instrs[step->sources[i]];
        struct vyre_label label = program->labels[instr->label];
        if (label.op && label.op == last.op && label.line == last.line &&
            label.column == last.column)
            continue;
        last = label;
        const char *name = label.op ? label.op : vyre_opcode_name(instr->op);
        if (instr->op == VYRE_OP_CALL)
            name = program->bodies[instr->attrs[0]].name;
        vyre_append(out, "%s", listed ? ", " : "");
        if (listed++ == MOST_LISTED || out->length - start > most) {
            vyre_append(out, "and more");
            return;
        }
        append_name(out, name);
        if (label.line)
            vyre_append(out, " (line %u)", label.line);
    }
}

// The bytes that one thread moves with an instruction, or 0 unless it accesses a buffer.
static size_t access_width(const struct vyre_body *body, const struct vyre_instr *instr) {
    if (!instr->arg_count || body->instrs[instr->args[0]].op != VYRE_OP_BUFFER)
        return 0;
    size_t lanes = instr->op == VYRE_OP_STORE_WIDE ? instr->arg_count / 2U - 1 : 1;
    lanes = instr->op == VYRE_OP_LOAD_WIDE ? (size_t)instr->attrs[0] : lanes;
    return lanes * vyre_type_size(body->instrs[instr->args[0]].type);
}

static size_t widest_access(const struct vyre_body *body) {
    size_t widest = 0;
    for (vyre_value x = 1; x < body->count; x++)
        widest = VYRE_MAX(widest, access_width(body, &body->instrs[x]));
    return widest;
}

// The most bytes that all of a launch's threads can load from one buffer, or store to it.
static uint64_t most_moved(const struct vyre_step *step, uint32_t param, bool writes) {
    const struct vyre_body *body = step->kernel->body;
    uint64_t size = body->params[param].size, each = 0;
    uint32_t depth = 0; // Of nesting, counted from the outermost loop.
    for (vyre_value x = 1; x < body->count; x++) {
        const struct vyre_instr *instr = &body->instrs[x];
        depth += depth ? vyre_op_has(instr->op, VYRE_TRAIT_OPENER) : vyre_is_loop(instr->op);
        depth -= depth && instr->op == VYRE_OP_END;
        if (!vyre_op_has(instr->op,
                         VYRE_TRAIT_ATOMIC | (writes ? VYRE_TRAIT_STORE : VYRE_TRAIT_LOAD)) ||
            instr->args[0] != body->param_values[param])
            continue;
        if (depth)
            return size;
        each += access_width(body, instr);
    }
    uint64_t threads = (uint64_t)step->group_count * step->kernel->group_size;
    return each <= size / threads ? each * threads : size;
}

uint64_t vyre_step_traffic(const struct vyre_step *step) {
    const struct vyre_body *body = step->kernel->body;
    uint64_t read = 0, written = 0;
    for (uint32_t i = 0; i < body->param_count; i++) {
        if (body->params[i].access != VYRE_BY_VALUE) {
            read += most_moved(step, i, false);
            written += most_moved(step, i, true);
        }
    }
    return VYRE_MIN(read, step->bytes_read) + VYRE_MIN(written, step->bytes_written);
}

void vyre_step_explain(const struct vyre_plan *plan, uint32_t step, const vyre_program *program,
                       struct vyre_string *out) {
    const struct vyre_step *s = &plan->steps[step];
    vyre_append(out, "step %u: ", step + 1);
    if (s->kind == VYRE_STEP_REPEAT) {
        vyre_append(out, "repeat from step %u, unless ", s->back_to + 1);
        append_slot(out, plan, program, s->regions[0].slot);
        vyre_append(out, " is 0\n");
        return;
    }
    if (s->kind != VYRE_STEP_LAUNCH) {
        vyre_append(out, "%s %" PRIu64 " bytes of ", s->kind == VYRE_STEP_COPY ? "copy" : "clear",
                    s->regions[0].size);
        for (uint32_t i = 0; i < s->region_count; i++) {
            vyre_append(out, "%s", i ? " to " : "");
            append_slot(out, plan, program, s->regions[i].slot);
        }
        vyre_append(out, "\n");
        return;
    }
    vyre_append(out, "launch %u group%s of %u threads%s%s, in accesses of up to %zu bytes\n",
                s->group_count, s->group_count == 1 ? "" : "s", s->kernel->group_size,
                s->layout ? ", " : "", s->layout ? s->layout : "", widest_access(s->kernel->body));
    if (s->source_count) {
        vyre_append(out, "  computes ");
        vyre_step_list_sources(s, program, SIZE_MAX, out);
        vyre_append(out, "\n");
    }
    append_traffic(out, plan, s, program, false);
    append_traffic(out, plan, s, program, true);
}
