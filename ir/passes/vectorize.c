// Merges accesses to neighbouring elements into accesses of up to 16 bytes.
//
// Accesses form a bundle if they differ only by a constant within one aligned run, and nothing
// between them could touch that memory. Its loads move up to the first, and its stores down to the
// last.
#include "ir/base/math.h"
#include "ir/passes/identities.h"
#include "ir/passes/passes.h"

enum { WIDEST = 16 };

struct bundle {
    vyre_value base;
    uint32_t offset, lanes;
    vyre_value members[WIDEST]; // By lane.
    vyre_value wide[WIDEST];    // The wide load that starts at each lane, once it is made.
};

struct memory_state {
    uint32_t lanes; // The most that one access may have.
    // An access that might conflict starts a new epoch, and a bundle lies within one.
    uint32_t load_epoch, store_epoch;
    vyre_value stored_base;
};

struct vectorizer {
    struct vyre_pass *pass;
    const struct vyre_range *ranges;
    struct memory_state *memories; // By instruction.
    uint32_t *bundle_of;           // By instruction, counted from 1.
    VYRE_LIST(struct bundle) bundles;
    struct vyre_map open;
    uint32_t basic_block; // Counts the runs of straight-line code.
};

static void note_memories(struct vectorizer *v) {
    const struct vyre_body *from = v->pass->from;
    for (uint32_t i = 0; i < from->param_count; i++) {
        uint64_t aligned = v->pass->feeds[i].offset | WIDEST;
        v->memories[from->param_values[i]].lanes =
            (uint32_t)((aligned & -aligned) / vyre_type_size(from->params[i].type));
    }
    for (vyre_value x = 1; x < from->count; x++) {
        const struct vyre_instr *instr = &from->instrs[x];
        if (instr->op == VYRE_OP_SHARED && instr->attrs[0] % 4 == 0 &&
            (instr->type == VYRE_F32 || instr->type == VYRE_U32))
            v->memories[x].lanes = 4;
    }
}

static struct bundle *find_bundle(struct vectorizer *v, vyre_value x, struct vyre_sum index,
                                  uint32_t lanes) {
    const struct vyre_instr *instr = &v->pass->from->instrs[x];
    const struct memory_state *memory = &v->memories[instr->args[0]];
    bool loads = instr->op == VYRE_OP_LOAD;
    uint32_t offset = index.offset & ~(lanes - 1);
    uint32_t key[] = {instr->op,
                      instr->args[0],
                      index.base,
                      offset,
                      v->basic_block,
                      loads ? memory->load_epoch : memory->store_epoch,
                      loads && instr->arg_count > 2 ? instr->args[2] : VYRE_NO_VALUE};
    uint32_t *number = vyre_map_at(&v->open, v->pass->arena, key, sizeof key);
    if (number && !*number &&
        VYRE_PUSH(v->pass->arena, &v->bundles,
                  (struct bundle){.base = index.base, .offset = offset, .lanes = lanes}))
        *number = v->bundles.count;
    v->bundle_of[x] = number ? *number : 0;
    return v->bundle_of[x] ? &v->bundles.items[*number - 1] : NULL;
}

static void note_access(struct vectorizer *v, vyre_value x) {
    const struct vyre_instr *instr = &v->pass->from->instrs[x];
    struct memory_state *memory = &v->memories[instr->args[0]];
    struct vyre_sum index = vyre_as_sum(v->pass->from->instrs, instr->args[1]);
    bool stores = instr->op == VYRE_OP_STORE;
    // Two stores with one base and different offsets cannot overlap.
    memory->store_epoch += !stores || index.base != memory->stored_base;
    memory->load_epoch += stores;
    memory->stored_base = stores ? index.base : memory->stored_base;

    unsigned zeros = index.base ? VYRE_MIN(v->ranges[index.base].zeros, 4) : 4;
    uint32_t lanes = VYRE_MIN(memory->lanes, 1U << zeros);
    struct bundle *bundle = lanes > 1 ? find_bundle(v, x, index, lanes) : NULL;
    if (bundle && bundle->members[index.offset % lanes]) {
        v->bundle_of[x] = 0;
        memory->store_epoch++;
        // An earlier store to this element must not move past this one.
        if (stores)
            bundle->lanes = 1;
    } else if (bundle) {
        bundle->members[index.offset % lanes] = x;
    }
}

struct run {
    uint32_t first, lanes;
    vyre_value last; // The member that comes last in the program.
};

// The widest aligned run around a lane in which every lane has a member.
static struct run run_around(const struct bundle *bundle, uint32_t lane) {
    for (uint32_t lanes = bundle->lanes; lanes > 1; lanes /= 2) {
        struct run run = {lane / lanes * lanes, lanes, VYRE_NO_VALUE};
        uint32_t i = run.first;
        for (; i < run.first + lanes && bundle->members[i]; i++)
            run.last = VYRE_MAX(run.last, bundle->members[i]);
        if (i == run.first + lanes)
            return run;
    }
    return (struct run){lane, 1, VYRE_NO_VALUE};
}

static vyre_value run_index(struct vyre_pass *pass, const struct bundle *bundle, struct run run) {
    vyre_value offset = vyre_u32(pass->b, bundle->offset + run.first);
    return bundle->base ? vyre_add(pass->b, pass->moved[bundle->base], offset) : offset;
}

static void store_run(struct vyre_pass *pass, const struct bundle *bundle, struct run run) {
    vyre_value operands[2 + 2 * WIDEST] = {vyre_moved_arg(pass, run.last, 0),
                                           run_index(pass, bundle, run)};
    for (uint32_t i = 0; i < run.lanes; i++) {
        operands[2 + 2 * i] = vyre_moved_arg(pass, bundle->members[run.first + i], 2);
        operands[3 + 2 * i] = vyre_moved_condition(pass, bundle->members[run.first + i]);
    }
    VYRE_EMIT(pass->b, .op = (vyre_opcode)VYRE_OP_STORE_WIDE, .operands = operands,
              .operand_count = 2 + 2 * run.lanes);
}

static void rewrite_access(struct vyre_pass *pass, struct bundle *bundle, vyre_value x) {
    const struct vyre_instr *instr = &pass->from->instrs[x];
    uint32_t lane = vyre_as_sum(pass->from->instrs, instr->args[1]).offset - bundle->offset;
    struct run run = run_around(bundle, lane);
    // Shared memory is declared in units of four, so it has no narrower runs.
    if (run.lanes < (pass->from->instrs[instr->args[0]].op == VYRE_OP_SHARED ? 4U : 2U)) {
        vyre_copy_instr(pass, x);
    } else if (instr->op == VYRE_OP_STORE) {
        if (x == run.last)
            store_run(pass, bundle, run);
    } else {
        vyre_value *wide = &bundle->wide[run.first];
        if (!*wide)
            *wide = VYRE_EMIT(pass->b, .op = (vyre_opcode)VYRE_OP_LOAD_WIDE,
                              VYRE_VALUES(vyre_moved_arg(pass, x, 0), run_index(pass, bundle, run),
                                          vyre_moved_condition(pass, x)),
                              VYRE_ATTRS(run.lanes));
        pass->moved[x] = VYRE_EMIT(pass->b, .op = (vyre_opcode)VYRE_OP_LANE, VYRE_VALUES(*wide),
                                   VYRE_ATTRS(lane - run.first));
    }
}

static bool ends_basic_block(unsigned op) {
    return op == VYRE_OP_BARRIER ||
           vyre_op_has(op, VYRE_TRAITS_BRANCH | VYRE_TRAIT_ATOMIC | VYRE_TRAIT_MATRIX_ACCESS);
}

void vyre_vectorize(struct vyre_pass *pass) {
    const struct vyre_body *from = pass->from;
    struct vectorizer v = {.pass = pass,
                           .ranges = vyre_deduce_ranges(pass->arena, from),
                           .memories = VYRE_NEW(pass->arena, struct memory_state, from->count),
                           .bundle_of = VYRE_NEW(pass->arena, uint32_t, from->count)};
    if (pass->arena->failed)
        return;
    note_memories(&v);
    for (vyre_value x = 1; x < from->count; x++) {
        unsigned op = from->instrs[x].op;
        v.basic_block += ends_basic_block(op);
        if (op == VYRE_OP_LOAD || op == VYRE_OP_STORE)
            note_access(&v, x);
    }
    for (vyre_value x = 1; x < from->count; x++) {
        if (v.bundle_of[x] && v.bundles.items)
            rewrite_access(pass, &v.bundles.items[v.bundle_of[x] - 1], x);
        else
            vyre_copy_instr(pass, x);
    }
}
