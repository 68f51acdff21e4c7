// Runs the passes in order.
#include "ir/passes/optimize.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "ir/passes/passes.h"

static bool has_trait(const struct vyre_body *body, uint32_t trait) {
    for (vyre_value x = 1; x < body->count; x++)
        if (vyre_op_has(body->instrs[x].op, trait))
            return true;
    return false;
}

static bool can_regroup(const struct vyre_pass *pass) {
    return vyre_can_regroup(pass->from);
}

static bool has_collectives(const struct vyre_pass *pass) {
    return has_trait(pass->from, VYRE_TRAIT_COLLECTIVE);
}

static bool has_matrices_to_split(const struct vyre_pass *pass) {
    return pass->target->pieces.m && has_trait(pass->from, VYRE_TRAIT_MATRIX);
}

// Each pass builds through the simplifier, which validates what it makes.
static const struct step {
    const char *name;
    void (*run)(struct vyre_pass *pass);
    bool (*applies)(const struct vyre_pass *pass);
} steps[] = {
    {"storage", vyre_lower_storage, NULL},
    {"regroup", vyre_regroup, can_regroup},
    {"flatten", vyre_flatten, NULL},
    {"collectives", vyre_expand_collectives, has_collectives},
    {"split matrices", vyre_split_matrices, has_matrices_to_split},
    {"vectorize", vyre_vectorize, NULL},
    {"early loads", vyre_hoist_loads, NULL},
    {"division", vyre_reduce_division, NULL},
    {"dead code", vyre_drop_dead_code, NULL},
};

static vyre_status run_step(const struct step *step, struct vyre_pass pass, vyre_program **out,
                            struct vyre_error *error) {
    struct vyre_arena arena = {.meter = pass.target->meter};
    const struct vyre_body *from = pass.from;
    pass.arena = &arena;
    pass.moved = VYRE_NEW(&arena, vyre_value, from->count);
    pass.b = vyre_simplifier_create(arena.meter, 1);
    vyre_set_group(pass.b, from->group[0], from->group[1], from->group[2]);
    vyre_set_groups(pass.b, from->groups[0], from->groups[1], from->groups[2]);
    if (pass.moved && !vyre_failed(pass.b))
        step->run(&pass);
    if (arena.failed)
        vyre_exhausted(pass.b);
    vyre_arena_free(&arena);

    struct vyre_error fault;
    vyre_status status = vyre_builder_finish(pass.b, out, &fault);
    if (status == VYRE_E_LIMIT || status == VYRE_E_HOST_MEMORY)
        return vyre_pass_on(error, &fault);
    if (status)
        return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "the %s pass broke a rule: %s",
                         step->name, fault.cause);
    return VYRE_OK;
}

vyre_status vyre_optimize(const struct vyre_body *kernel, const struct vyre_feed *feeds,
                          const struct vyre_target *target, vyre_program **out,
                          struct vyre_error *error) {
    vyre_status status = VYRE_OK;
    *out = NULL;
    for (size_t i = 0; !status && i < VYRE_LEN(steps); i++) {
        vyre_program *last = *out;
        struct vyre_pass pass = {
            .target = target, .feeds = feeds, .from = last ? vyre_entry(last) : kernel};
        if (steps[i].applies && !steps[i].applies(&pass))
            continue;
        status = run_step(&steps[i], pass, out, error);
        vyre_program_destroy(last);
    }
    return status;
}
