// A builder's life: its errors, labels, names and called bodies, and the program that it becomes.
#include "ir/base/fail.h"
#include "ir/builder/state.h"
#include "ir/uniform.h"

#include <stdio.h>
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

const struct vyre_error *vyre_builder_error(const vyre_builder *b) {
    static const struct vyre_error no_builder = {.code = VYRE_E_HOST_MEMORY,
                                                 .cause = "out of host memory",
                                                 .fix = "Free some memory, or split the work."};
    if (!b)
        return &no_builder;
    return b->error.code ? &b->error : NULL;
}

vyre_value vyre_refuse(vyre_builder *b, vyre_status code, const char *fix, const char *cause, ...) {
    if (vyre_failed(b))
        return VYRE_NO_VALUE;
    va_list arguments;
    va_start(arguments, cause);
    vyre_vfail(&b->error, code ? code : VYRE_E_PROGRAM, fix, cause, arguments);
    va_end(arguments);

    // An error inside a library op names that op, unless it begins with the name already.
    const char *op = b->label.op;
    size_t length = op ? strlen(op) : 0;
    if (op && (strncmp(b->error.cause, op, length) != 0 || !strchr(": ", b->error.cause[length])))
        vyre_fail(&b->error, b->error.code, fix, "%s: %s", op, b->error.cause);
    b->error.line = b->label.line;
    b->error.column = b->label.column;
    return VYRE_NO_VALUE;
}

vyre_value vyre_exhausted(vyre_builder *b) {
    if (!vyre_failed(b))
        vyre_out_of_memory(&b->error);
    return VYRE_NO_VALUE;
}

vyre_level vyre_level_of(const vyre_builder *b) {
    return b ? b->body.level : VYRE_TENSOR;
}

const struct vyre_instr *vyre_instr_of(const vyre_builder *b, vyre_value x) {
    static const struct vyre_instr none = {.shape = &vyre_single};
    return b && x < b->instrs.count ? &b->instrs.items[x] : &none;
}

uint32_t vyre_instr_count(const vyre_builder *b) {
    return b ? b->instrs.count : 0;
}

const struct vyre_shape *vyre_shape_of(const vyre_builder *b, vyre_value x) {
    return vyre_instr_of(b, x)->shape;
}

// The start of a name, as much as the limit allows, in the program's memory; or NULL.
static const char *keep_name(vyre_builder *b, const char *name) {
    size_t length = strnlen(name, VYRE_MAX_NAME);
    char *copy = VYRE_NEW(&b->arena, char, length + 1);
    if (!copy)
        vyre_exhausted(b);
    return copy ? memcpy(copy, name, length) : NULL;
}

// The builder's one copy of an op's name, or NULL.
static const char *intern(vyre_builder *b, const char *op) {
    uint32_t *number = vyre_map_at(&b->op_names, &b->scratch, op, strnlen(op, VYRE_MAX_NAME));
    if (number && !*number && VYRE_PUSH(&b->scratch, &b->op_texts, keep_name(b, op)))
        *number = b->op_texts.count;
    if (number && *number)
        return b->op_texts.items[*number - 1];
    vyre_exhausted(b);
    return NULL;
}

struct vyre_label vyre_set_label(vyre_builder *b, struct vyre_label label) {
    if (vyre_failed(b))
        return (struct vyre_label){0};
    struct vyre_label old = b->label;
    label.op = label.op ? intern(b, label.op) : NULL;
    b->label = label;
    b->label_number = 0;
    return old;
}

uint32_t vyre_number_label(vyre_builder *b, struct vyre_label label) {
    if (!label.op && !label.line)
        return 0;
    label.op = label.op ? intern(b, label.op) : NULL;
    // A place in a text seldom comes back once it is left, and a map of a million is slow.
    if (label.column) {
        const struct vyre_label *last = &b->labels.items[b->labels.count - 1];
        bool same =
            last->op == label.op && last->line == label.line && last->column == label.column;
        return same || VYRE_PUSH(&b->arena, &b->labels, label) ? b->labels.count - 1
                                                               : vyre_exhausted(b);
    }
    uint64_t key[] = {(uintptr_t)label.op, (uint64_t)label.line << 32 | label.column};
    uint32_t *number = vyre_map_at(&b->label_numbers, &b->scratch, key, sizeof key);
    if (number && !*number && VYRE_PUSH(&b->arena, &b->labels, label))
        *number = b->labels.count - 1;
    return number && *number ? *number : vyre_exhausted(b);
}

struct vyre_label vyre_label_of(const vyre_builder *b, vyre_value x) {
    return vyre_failed(b) ? (struct vyre_label){0} : b->labels.items[vyre_instr_of(b, x)->label];
}

vyre_value vyre_name(vyre_builder *b, vyre_value x, const char *name) {
    if (!vyre_failed(b) && name && x && x < b->instrs.count && !b->instrs.items[x].name)
        b->instrs.items[x].name = keep_name(b, name);
    return x;
}

struct vyre_phrase vyre_describe(const vyre_builder *b, vyre_value x) {
    const char *name = vyre_instr_of(b, x)->name;
    struct vyre_phrase type = vyre_shape_phrase(vyre_type_of(b, x), vyre_shape_of(b, x)), named;
    if (vyre_level_of(b) != VYRE_TENSOR && vyre_shape_of(b, x)->rank == 0)
        snprintf(type.text, sizeof type.text, "%s", vyre_type_name(vyre_type_of(b, x)));
    if (!name)
        return type;
    snprintf(named.text, sizeof named.text, "'%.48s' (%s)", name, type.text);
    return named;
}

// The bodies that it calls are in the table from `first` on.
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
            *(int64_t *)instr->attrs += first; // The copy's own.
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
