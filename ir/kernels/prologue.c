// Starts a fusion's kernel, with its parameters and its checks.
//
// The threads take a check's elements in order, whatever the layout does afterwards. So each
// element is checked exactly once, even if nothing else reads it, and the padding of a tile or a
// row is never checked.
#include "ir/kernels/prologue.h"

#include "ir/checks.h"
#include "ir/kernels/evaluate.h"

// Checks `lanes` elements from `thread * lanes` on, and reports the first that fails.
static void check_lanes(struct vyre_emitter *k, vyre_value x, vyre_value thread, uint32_t lanes) {
    vyre_builder *b = k->b;
    const struct vyre_instr *check = &k->g->instrs[x];
    uint32_t count = vyre_count_of(&k->g->instrs[check->args[0]]);
    vyre_value fails = VYRE_NO_VALUE, bad_index = VYRE_NO_VALUE;
    for (uint32_t lane = 0; lane < lanes; lane++) {
        vyre_value element = vyre_scaled(b, thread, lanes, vyre_u32(b, lane));
        struct vyre_index at = {0};
        vyre_push_digit(b, &at, element, count);
        vyre_value bad = vyre_not(b, vyre_element(k, check->args[0], at));
        bad = vyre_and(b, bad, vyre_lt(b, element, vyre_extent(b, count)));
        vyre_value index = vyre_element(k, check->args[check->arg_count - 1], at);
        bad_index = lane ? vyre_where(b, fails, bad_index, index) : index;
        fails = lane ? vyre_or(b, fails, bad) : bad;
    }
    uint32_t site = vyre_check_site(k->g->p->program->body_count - 1, k->g->nodes[x].origin);
    vyre_value where = vyre_extent(b, site);
    VYRE_EMIT(b, .op = (vyre_opcode)VYRE_OP_FAIL_IF,
              VYRE_VALUES(fails, where, vyre_cast(b, VYRE_U64, bad_index)));
}

static void write_check(struct vyre_emitter *k, vyre_value x, uint32_t group_size,
                        uint64_t groups) {
    vyre_builder *b = k->b;
    uint32_t count = vyre_count_of(&k->g->instrs[k->g->instrs[x].args[0]]);
    // A dense check has about as many elements as the fusion. It takes the same lanes as a map
    // would, and so shares the map's loads. In a sparse check most threads have nothing to do, and
    // branch over it.
    bool dense = count > 1 && count > k->fusion->count / 4;
    uint32_t lanes = dense ? vyre_preferred_lanes(k) : 1;
    uint64_t rounds = vyre_power_of_2_up(vyre_div_up(count, groups * group_size * lanes));

    vyre_value block = vyre_group_id(b, 0);
    if (rounds > 1) {
        vyre_value round = vyre_for(b, vyre_u32(b, 0), vyre_u32(b, rounds), vyre_u32(b, 1));
        block = vyre_scaled(b, block, rounds, round);
    }
    vyre_value thread = vyre_scaled(b, block, group_size, vyre_local_id(b, 0));
    if (!dense)
        vyre_if(b, vyre_lt(b, thread, vyre_extent(b, count)));
    check_lanes(k, x, thread, lanes);
    if (!dense)
        vyre_end(b);
    if (rounds > 1)
        vyre_end(b);
}

void vyre_begin_kernel(struct vyre_emitter *k, uint32_t group_size, uint64_t groups) {
    const struct vyre_fusion *fusion = k->fusion;
    k->b = vyre_simplifier_create(k->arena.meter, group_size);
    vyre_set_groups(k->b, (int64_t)groups, 1, 1);
    // The members come first. One that is written over an input shares that input's parameter,
    // which must therefore be declared writable.
    for (uint32_t i = 0; i < fusion->members.count; i++)
        if (k->g->nodes[fusion->members.items[i]].stored)
            vyre_param_for(k, fusion->members.items[i]);
    for (uint32_t i = 0; i < fusion->inputs.count; i++)
        vyre_param_for(k, fusion->inputs.items[i].root);
    for (uint32_t i = 0; i < fusion->scalars.count; i++)
        vyre_param_for(k, fusion->scalars.items[i]);
    for (uint32_t i = 0; !k->skips_checks && i < fusion->checks.count; i++)
        write_check(k, fusion->checks.items[i], group_size, groups);
}
