// Turns a kernel and its feeds into launch steps: bindings, push constants and limits.
#include "ir/lower/launch.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "ir/lower/expand.h"
#include "ir/lower/kernel.h"
#include "ir/lower/polls.h"
#include "ir/lower/worst_case.h"
#include "ir/passes/optimize.h"

#include <inttypes.h>

struct launch {
    struct vyre_planner *p;
    const struct vyre_body *source; // Before the passes, with the names of its parameters.
    const struct vyre_feed *feeds;
    struct vyre_kernel kernel;
    struct vyre_note *notes;
    bool checks_for_cuts, fills_shared;
    uint32_t *constants; // The push constants that all pieces of the launch share.
};

static struct vyre_word add_word(const struct launch *l, struct vyre_kernel *kernel,
                                 uint32_t *constants, uint64_t value) {
    struct vyre_word word = {.value = (uint32_t)value};
    if (kernel->constant_count + 1 < l->p->target->max_constants) {
        constants[kernel->constant_count++] = word.value;
        word.place = kernel->constant_count;
    }
    return word;
}

// Whether the generated code has a loop for it.
static bool may_loop(const struct vyre_instr *instr) {
    return vyre_is_loop(instr->op) || vyre_is_atomic(instr->op) || instr->op == VYRE_OP_POW ||
           instr->op == VYRE_OP_SUBGROUP_REDUCE ||
           (instr->op == VYRE_OP_REM && instr->type == VYRE_F32);
}

static void note_instr(struct launch *l, vyre_value x) {
    const struct vyre_instr *instrs = l->kernel.body->instrs, *instr = &instrs[x];
    unsigned op = instr->op;
    if (vyre_op_has(op, VYRE_TRAITS_ACCESS)) {
        l->notes[instr->args[0]].read |= !vyre_op_has(op, VYRE_TRAIT_STORE);
        l->notes[instr->args[0]].written |= !vyre_op_has(op, VYRE_TRAIT_LOAD);
    }
    for (unsigned i = 0; i < instr->arg_count; i++) {
        if (instrs[instr->args[i]].op == VYRE_OP_SCALAR)
            l->kernel.uses_scalars = l->notes[instr->args[i]].read = true;
    }
    for (size_t i = 0; op == VYRE_OP_EXTENT && i < vyre_slot_size(instr->type) / 4; i++)
        l->notes[x].words[i] =
            add_word(l, &l->kernel, l->constants, (uint64_t)instr->attrs[0] >> 32 * i);
    l->kernel.pins_subgroups |=
        op == VYRE_OP_SHUFFLE_XOR || vyre_op_has(op, VYRE_TRAIT_MATRIX | VYRE_TRAIT_SUBGROUP);
    l->kernel.uses_matrices |= vyre_op_has(op, VYRE_TRAIT_MATRIX);
    l->checks_for_cuts |= l->p->target->cuts_loops && may_loop(instr);
    l->kernel.can_stop |= l->checks_for_cuts || l->notes[x].poll;
}

static bool is_bound(const struct launch *l, uint32_t param) {
    const struct vyre_note *note = &l->notes[l->kernel.body->param_values[param]];
    return l->kernel.body->params[param].access != VYRE_BY_VALUE && (note->read || note->written);
}

// How many bytes of a large array one binding holds, leaving room for any skew. No wide access
// crosses from one such part to the next.
static uint64_t part_bytes(const struct vyre_target *target) {
    return (target->max_binding_bytes / target->binding_alignment - 1) * target->binding_alignment;
}

uint64_t vyre_bindings_for(const struct vyre_target *target, uint64_t bytes) {
    return VYRE_MAX(vyre_div_up(bytes, part_bytes(target)), 1);
}

static bool is_oversized(const struct launch *l, uint32_t param) {
    const struct vyre_target *target = l->p->target;
    return is_bound(l, param) &&
           l->feeds[param].offset % target->binding_alignment + l->kernel.body->params[param].size >
               target->max_binding_bytes;
}

// An array that is larger than a binding is reached in one of two ways. If each workgroup keeps to
// its own run of the array, the launch goes in pieces of this many workgroups, and each piece binds
// the part that it needs. Otherwise this returns 0, and all the parts are bound at once.
static uint64_t groups_in_binding(const struct launch *l, uint32_t param) {
    enum { GRAIN = 16 }; // A multiple of 16 workgroups keeps each piece aligned for wide accesses.
    uint64_t per_group = l->feeds[param].per_group * vyre_type_size(l->source->params[param].type);
    uint64_t room = part_bytes(l->p->target);
    return per_group && is_oversized(l, param) ? room / per_group / GRAIN * GRAIN : 0;
}

static uint32_t count_bindings(const struct launch *l, uint32_t param) {
    if (!is_oversized(l, param) || groups_in_binding(l, param))
        return is_bound(l, param);
    return (uint32_t)vyre_bindings_for(l->p->target, l->kernel.body->params[param].size);
}

static bool take_notes(struct launch *l) {
    const struct vyre_body *body = l->kernel.body;
    struct vyre_arena scratch = {.meter = l->p->arena.meter};
    const struct vyre_range *ranges = vyre_deduce_ranges(&scratch, body);
    for (vyre_value x = 0; ranges && x < body->count; x++)
        l->notes[x].range = ranges[x];
    vyre_bound_worst_case(&scratch, l->p->target, &l->kernel);
    l->kernel.can_stop = l->kernel.polls_at_start;
    bool ok = ranges && vyre_place_polls(&scratch, body, ranges, l->p->target, l->notes) &&
              !scratch.failed;
    vyre_arena_free(&scratch);
    if (!ok)
        return !vyre_out_of_memory(&l->p->error);

    for (vyre_value x = 1; x < body->count; x++)
        l->kernel.has_checks |= body->instrs[x].op == VYRE_OP_FAIL_IF;
    l->kernel.constant_count = l->kernel.has_checks;
    for (vyre_value x = 1; x < body->count; x++)
        note_instr(l, x);
    l->kernel.uses_control = l->kernel.can_stop || l->kernel.has_checks;
    for (uint32_t i = 0; i < body->param_count; i++) {
        struct vyre_note *note = &l->notes[body->param_values[i]];
        note->binding_count = count_bindings(l, i);
        note->place = note->binding_count ? l->kernel.binding_count : l->feeds[i].place;
        l->kernel.binding_count += note->binding_count;
    }
    l->kernel.group_size = body->group[0];
    l->kernel.fills_subgroups =
        l->kernel.pins_subgroups && body->group[0] % l->p->target->subgroup_size == 0;
    return true;
}

static bool within(struct launch *l, uint64_t use, uint64_t limit, const char *what) {
    return use <= limit ||
           !vyre_fail(&l->p->error, VYRE_E_LIMIT, "Ask for less, or split the kernel.",
                      "'%s' needs %" PRIu64 " %s, past this device's limit of %" PRIu64,
                      l->source->name, use, what, limit);
}

static bool check_bindings(struct launch *l) {
    const struct vyre_target *target = l->p->target;
    if (l->kernel.binding_count <= target->max_bindings)
        return true;
    const struct vyre_param *largest = NULL;
    for (uint32_t i = 0; i < l->kernel.body->param_count; i++)
        if (count_bindings(l, i) > 1 && (!largest || l->source->params[i].size > largest->size))
            largest = &l->source->params[i];
    if (!largest)
        return within(l, l->kernel.binding_count, target->max_bindings, "buffers");
    l->p->lacked_bindings = true;
    return !vyre_fail(&l->p->error, VYRE_E_LIMIT, "Split the array, and work on each part.",
                      "'%s' needs %" PRIu32 " storage bindings at once, for an array of %s and its "
                      "other arrays, past this device's limit of %" PRIu32 " bindings of %" PRIu64
                      " bytes",
                      l->source->name, l->kernel.binding_count,
                      vyre_shape_phrase(largest->type, largest->shape).text, target->max_bindings,
                      target->max_binding_bytes);
}

static bool check_atomic(struct launch *l, const struct vyre_instr *memory) {
    const struct vyre_target *target = l->p->target;
    bool is_shared = memory->op == VYRE_OP_SHARED;
    if (vyre_type_size(memory->type) < 8 ||
        (is_shared ? target->shared_atomic_64 : target->atomic_64))
        return true;
    return !vyre_fail(&l->p->error, VYRE_E_UNSUPPORTED,
                      target->atomic_64 ? "Use 32-bit integers, or keep the array in a buffer."
                                        : "Use 32-bit integers.",
                      "this device has no 64-bit atomics on %s, which '%s' needs",
                      is_shared ? "shared memory" : "buffers", l->source->name);
}

static bool check_device_limits(struct launch *l) {
    const struct vyre_body *body = l->kernel.body;
    const struct vyre_target *target = l->p->target;
    uint64_t shared = 0;
    for (vyre_value x = 1; x < body->count; x++) {
        const struct vyre_instr *instr = &body->instrs[x];
        if (instr->op == VYRE_OP_SHARED)
            shared += (uint64_t)instr->attrs[0] * vyre_slot_size(instr->type);
        if (vyre_is_atomic(instr->op) && !check_atomic(l, &body->instrs[instr->args[0]]))
            return false;
    }
    l->fills_shared = shared + 4 > target->max_shared_bytes;
    return within(l, shared, target->max_shared_bytes, "bytes of shared memory") &&
           within(l, body->group[0], target->max_group_size, "threads in a group") &&
           check_bindings(l);
}

static uint64_t groups_per_piece(const struct launch *l) {
    uint64_t most = l->kernel.body->groups[0];
    for (uint32_t i = 0; i < l->kernel.body->param_count; i++)
        if (groups_in_binding(l, i))
            most = VYRE_MIN(most, groups_in_binding(l, i));
    return most;
}

// Whether a buffer has atomics, which change a narrow element through the whole word that holds it.
static bool needs_whole_words(const struct vyre_body *body, vyre_value buffer) {
    for (vyre_value x = 1; x < body->count; x++)
        if (vyre_is_atomic(body->instrs[x].op) && body->instrs[x].args[0] == buffer)
            return true;
    return false;
}

static void bind(const struct launch *l, uint32_t param, uint32_t part,
                 const struct vyre_step *step, struct vyre_region *region, uint64_t window[3]) {
    const struct vyre_body *body = l->kernel.body;
    const struct vyre_feed *feed = &l->feeds[param];
    uint64_t size = vyre_type_size(body->params[param].type);
    uint64_t first = 0, length = body->params[param].size / size;
    if (groups_in_binding(l, param)) {
        first = step->first_group * feed->per_group;
        length = VYRE_MIN(length - first, step->group_count * feed->per_group);
    } else if (is_oversized(l, param)) {
        uint64_t each = part_bytes(l->p->target) / size;
        first = part * each;
        length = VYRE_MIN(length - first, each);
    }
    uint64_t offset = feed->offset + first * size;
    uint64_t skew = offset % l->p->target->binding_alignment;
    vyre_value buffer = body->param_values[param];
    *region = (struct vyre_region){feed->place, offset - skew, skew + length * size,
                                   l->notes[buffer].read, l->notes[buffer].written};
    if (size < 4 && needs_whole_words(body, buffer))
        region->size = vyre_round_up(region->size, 4);
    window[0] = first;
    window[1] = length;
    window[2] = skew / size;
}

static void add_piece(const struct launch *l, struct vyre_step step) {
    struct vyre_arena *arena = &l->p->plan->arena;
    uint32_t count = l->kernel.binding_count;
    struct vyre_kernel *kernel = vyre_arena_copy(arena, &l->kernel, 1, sizeof *kernel);
    struct vyre_kernel_detail *detail = VYRE_NEW(arena, struct vyre_kernel_detail, 1);
    struct vyre_window *windows = VYRE_NEW(arena, struct vyre_window, count);
    struct vyre_region *regions = VYRE_NEW(arena, struct vyre_region, count);
    uint32_t *constants =
        vyre_arena_copy(arena, l->constants, l->p->target->max_constants, sizeof *constants);
    if (arena->failed)
        return;
    for (uint32_t i = 0, binding = 0; i < kernel->body->param_count; i++) {
        uint32_t parts = l->notes[kernel->body->param_values[i]].binding_count;
        for (uint32_t part = 0; part < parts; part++, binding++) {
            uint64_t window[3];
            bind(l, i, part, &step, &regions[binding], window);
            windows[binding].length = add_word(l, kernel, constants, window[1]);
            if (part || groups_in_binding(l, i))
                windows[binding].first = add_word(l, kernel, constants, window[0]);
            if (window[2])
                windows[binding].skew = add_word(l, kernel, constants, window[2]);
            uint64_t bytes = window[1] * vyre_type_size(kernel->body->params[i].type);
            step.bytes_read += regions[binding].read ? bytes : 0;
            step.bytes_written += regions[binding].written ? bytes : 0;
        }
    }
    *detail = (struct vyre_kernel_detail){l->notes, windows, l->checks_for_cuts, l->fills_shared};
    kernel->detail = detail;
    step.kind = VYRE_STEP_LAUNCH;
    step.kernel = kernel;
    step.regions = regions;
    step.region_count = count;
    step.constants = constants;
    (void)VYRE_PUSH(&l->p->arena, &l->p->steps, step);
}

// Lowers and optimises the kernel, and copies the result into the plan.
static bool optimize_into_plan(struct launch *l, const struct vyre_body *body) {
    struct vyre_planner *p = l->p;
    vyre_program *block = NULL, *optimised = NULL;
    if (body->level == VYRE_BLOCK && !vyre_lower_block(body, p->target, &block, &p->error))
        body = vyre_entry(block);
    if (!p->error.code && !vyre_optimize(body, l->feeds, p->target, &optimised, &p->error)) {
        struct vyre_body *kept = VYRE_NEW(&p->plan->arena, struct vyre_body, 1);
        if (kept && vyre_body_copy(&p->plan->arena, vyre_entry(optimised), kept))
            l->notes = VYRE_NEW(&p->plan->arena, struct vyre_note, kept->count);
        l->constants = VYRE_NEW(&p->arena, uint32_t, p->target->max_constants);
        l->kernel.body = kept;
    }
    vyre_program_destroy(block);
    vyre_program_destroy(optimised);
    return vyre_planner_ok(p) && l->notes;
}

void vyre_add_launch(struct vyre_planner *p, const struct vyre_body *body,
                     const struct vyre_feed *feeds, const struct vyre_step *about) {
    struct launch l = {.p = p, .source = body, .feeds = feeds};
    if (!vyre_planner_ok(p) || vyre_volume(body->groups) == 0 || !optimize_into_plan(&l, body) ||
        !take_notes(&l) || !check_device_limits(&l))
        return;
    uint64_t total = l.kernel.body->groups[0], most = groups_per_piece(&l);
    for (uint64_t first = 0; first < total; first += most) {
        struct vyre_step step = *about;
        step.first_group = (uint32_t)first;
        step.group_count = (uint32_t)VYRE_MIN(most, total - first);
        step.operations = (uint64_t)((__uint128_t)about->operations * step.group_count / total);
        add_piece(&l, step);
    }
}
