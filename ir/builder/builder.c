// Creates a builder, and turns a finished one into a program.
#include "ir/builder/builder.h"

#include "ir/base/fail.h"
#include "ir/builder/launch.h"
#include "ir/uniform.h"

#include <stdlib.h>
#include <string.h>

vyre_builder *vyre_metered_builder(struct vyre_meter *meter, vyre_level level, const char *name) {
    vyre_builder *b = calloc(1, sizeof *b);
    if (!b)
        return NULL;
    b->arena.meter = b->scratch.meter = meter;
    name = name ? name : "program";
    b->body = (struct vyre_body){.name = vyre_arena_string(&b->arena, name),
                                 .level = level,
                                 .group = {level == VYRE_KERNEL ? 64 : 1, 1, 1},
                                 .groups = {1, 1, 1}};
    if (!b->body.name ||
        !VYRE_PUSH(&b->scratch, &b->instrs, (struct vyre_instr){.shape = &vyre_single}) ||
        !VYRE_PUSH(&b->scratch, &b->scopes, (struct vyre_scope){0}) ||
        !VYRE_PUSH(&b->arena, &b->labels, (struct vyre_label){0}))
        vyre_exhausted(b);
    if (level < VYRE_KERNEL || level > VYRE_TENSOR)
        vyre_refuse(b, VYRE_E_PROGRAM, "Use the kernel, block or tensor level.",
                    "level %d does not exist", (int)level);
    if (strlen(name) > VYRE_MAX_NAME)
        vyre_refuse(b, VYRE_E_LIMIT, "Shorten it.",
                    "the program's name is past the limit of %d bytes", VYRE_MAX_NAME);
    return b;
}

vyre_builder *vyre_builder_create(vyre_level level, const char *name) {
    return vyre_metered_builder(NULL, level, name);
}

void vyre_builder_destroy(vyre_builder *b) {
    if (b) {
        vyre_arena_free(&b->arena);
        vyre_arena_free(&b->scratch);
    }
    free(b);
}

// The checks that need the whole body.
static bool check_whole(vyre_builder *b) {
    if (b->depth) {
        b->label = vyre_label_of(b, b->openers[b->depth]);
        return vyre_refuse(b, VYRE_E_PROGRAM, "Close each if, for and loop with an end.",
                           "'%s' is never closed",
                           vyre_opcode_name(vyre_instr_of(b, b->openers[b->depth])->op));
    }
    b->label = (struct vyre_label){0};
    if (b->body.level != VYRE_TENSOR && !vyre_settle_launch(b))
        return false;
    if (b->body.level != VYRE_KERNEL || b->is_compiler)
        return true;

    struct vyre_uniformity uniformity;
    if (!vyre_find_uniformity(&b->scratch, &b->body, &uniformity))
        return vyre_exhausted(b);
    if (!uniformity.divergent_barrier)
        return true;
    b->label = vyre_label_of(b, uniformity.divergent_barrier);
    return vyre_refuse(b, VYRE_E_PROGRAM,
                       "Move it out of conditions, loops and returns that depend on the thread or "
                       "on written memory; group_max() makes a value the same for all threads.",
                       "a %s is under control flow that may differ within a group",
                       vyre_instr_of(b, uniformity.divergent_barrier)->op == VYRE_OP_BARRIER
                           ? "barrier"
                           : "group reduction");
}

static vyre_program *complete(vyre_builder *b) {
    b->body.count = b->instrs.count;
    b->body.instrs =
        vyre_arena_copy(&b->arena, b->instrs.items, b->instrs.count, sizeof *b->instrs.items);
    if (!b->body.instrs || !vyre_body_list_params(&b->arena, &b->body) || !check_whole(b) ||
        !VYRE_PUSH(&b->arena, &b->callees, b->body))
        return NULL;
    vyre_program *program = malloc(sizeof *program);
    if (program) {
        *program = (vyre_program){.arena = b->arena,
                                  .bodies = b->callees.items,
                                  .body_count = b->callees.count,
                                  .labels = b->labels.items,
                                  .label_count = b->labels.count};
        b->arena = (struct vyre_arena){0};
    }
    return program;
}

vyre_status vyre_builder_finish(vyre_builder *b, vyre_program **out, struct vyre_error *error) {
    *out = vyre_failed(b) ? NULL : complete(b);
    vyre_status status = VYRE_OK;
    if (!*out) {
        vyre_exhausted(b);
        status = vyre_pass_on(error, vyre_builder_error(b));
    }
    vyre_builder_destroy(b);
    return status;
}
