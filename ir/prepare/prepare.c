// Rebuilds a tensor program, an instruction at a time, in the form that fusion handles.
#include "ir/prepare/prepare.h"

#include "ir/base/fail.h"
#include "ir/builder/builder.h"
#include "ir/lower/expand.h"
#include "ir/prepare/rewrites.h"
#include "ir/prepare/transposes.h"
#include "ir/prepare/views.h"
#include "ir/scalar.h"

struct sorted {
    bool needs_indices;
    vyre_value values, indices;
};

struct preparer {
    const vyre_program *program;
    struct vyre_rewriter r;
    const struct vyre_body *from;
    vyre_value *moved;
    struct sorted *sorts;    // By instruction.
    bool *feeds_convolution; // By instruction: whether one reads it, or what is made of it.
    vyre_value repeats;      // Whether any REPEAT_IF so far holds.
    vyre_value repeat_flag;
    struct vyre_map made; // From each operation to its value, so that none is repeated.
    VYRE_LIST(vyre_value) origins;
};

static vyre_value reuse(vyre_builder *b, const struct vyre_operation *operation) {
    enum { MOST_OPERANDS = 2 + VYRE_MAX_RANK };
    struct preparer *p = b->filter_state;
    int64_t key[1 + MOST_OPERANDS + 3 * VYRE_MAX_RANK];
    size_t size = 0;
    key[size++] = operation->op | operation->type << 8 | (int64_t)operation->operand_count << 16;
    for (size_t i = 0; i < operation->operand_count; i++)
        key[size++] = operation->operands[i];
    for (size_t i = 0; i < operation->attribute_count; i++)
        key[size++] = operation->attributes[i];
    uint32_t *made = vyre_map_at(&p->made, &b->scratch, key, size * sizeof key[0]);
    if (made && !*made)
        *made = vyre_emit_plain(b, operation);
    return made ? *made : vyre_exhausted(b);
}

// The builder's filter. It simplifies views, and reuses any value that has been made already.
static vyre_value canonicalize(vyre_builder *b, const struct vyre_operation *given) {
    struct vyre_operation operation = *given;
    vyre_opcode op = operation.op;
    if (vyre_op_has(op, VYRE_TRAIT_PARAMETER) || op == VYRE_OP_CALL)
        return vyre_emit_plain(b, &operation);
    if (!vyre_op_has(op, VYRE_TRAIT_TYPED))
        operation.type = VYRE_VOID;
    if (!vyre_is_view(op))
        return reuse(b, &operation);
    struct vyre_view view = vyre_simplest_view(b, &operation);
    if (!view.op || vyre_failed(b))
        return view.operand;
    return reuse(b, &(struct vyre_operation){view.op, VYRE_VOID, &view.operand, 1, view.attrs,
                                             view.attr_count});
}

static vyre_value filled(vyre_builder *b, vyre_type type, const struct vyre_shape *shape,
                         vyre_cell cell) {
    return vyre_broadcast(b, vyre_const(b, type, cell), shape);
}

// Makes x fit to be the base of an update or the argument of a kernel, which need it in memory. A
// constant or a broadcast gets a private copy: making it again is cheaper than copying it, and its
// other uses can then still take it as a single value.
static vyre_value for_memory(vyre_builder *b, vyre_value x) {
    unsigned op = vyre_instr_of(b, vyre_unshaped(b->instrs.items, x))->op;
    return op == VYRE_OP_BROADCAST || op == VYRE_OP_CONST || op == VYRE_OP_SCALAR
               ? vyre_private_copy(b, x)
               : x;
}

static vyre_value call(vyre_builder *b, struct vyre_operation operation, vyre_value *operands) {
    const struct vyre_param *params = b->callees.items[operation.attributes[0]].params;
    for (size_t i = 0; i < operation.operand_count; i++) {
        const struct vyre_param *param = &params[i];
        if (!operands[i] && param->access == VYRE_OUT && operation.attribute_count > 1)
            continue; // The callee fills it.
        if (!operands[i])
            operands[i] = filled(b, param->type, param->shape, param->fallback);
        if (param->access != VYRE_BY_VALUE)
            operands[i] = for_memory(b, operands[i]);
    }
    return vyre_emit(b, &operation);
}

static vyre_value scatter(vyre_builder *b, const vyre_value *xs, int axis) {
    // There are no atomics on 16-bit floats.
    vyre_type type = vyre_type_of(b, xs[0]), wide = vyre_register_type(type);
    vyre_value base = for_memory(b, vyre_cast(b, wide, xs[0]));
    return vyre_cast(b, type, vyre_add_at(b, base, xs[1], vyre_cast(b, wide, xs[2]), axis));
}

static bool is_empty(const vyre_builder *b, vyre_value x) {
    return vyre_shape_count(vyre_shape_of(b, x)) == 0;
}

// The value of an instruction whose result or operand is empty, or VYRE_NO_VALUE if neither is.
static vyre_value without_empties(vyre_builder *b, const struct vyre_instr *instr,
                                  const vyre_value *xs) {
    bool first = instr->arg_count > 0 && is_empty(b, xs[0]);
    bool second = instr->arg_count > 1 && is_empty(b, xs[1]);
    if (instr->op == VYRE_OP_BUFFER || !instr->type)
        return VYRE_NO_VALUE;
    if (vyre_count_of(instr) == 0)
        return filled(b, instr->type, instr->shape, 0);
    if (!first && !second)
        return VYRE_NO_VALUE;
    if (!first && !vyre_op_has(instr->op, VYRE_TRAIT_CONTRACTION))
        return xs[0];
    if (instr->op == VYRE_OP_PAD || instr->op == VYRE_OP_CONCAT)
        return vyre_broadcast(b, xs[1], instr->shape);
    bool reduces = instr->op == VYRE_OP_REDUCE;
    return filled(b, instr->type, instr->shape,
                  reduces ? vyre_identity((vyre_opcode)instr->attrs[0], instr->type) : 0);
}

static bool is_all_ones(const vyre_builder *b, vyre_value x) {
    const struct vyre_instr *instr = vyre_instr_of(b, x);
    for (int i = 0; i < VYRE_MOST_VIEWS && vyre_is_view(instr->op); i++)
        instr = vyre_instr_of(b, instr->args[0]);
    return instr->op == VYRE_OP_CONST &&
           vyre_cell_to_double(instr->type, (vyre_cell)instr->attrs[0]) == 1;
}

// The operand that an instruction gives back as it is, or VYRE_NO_VALUE. The gradient of a sum
// starts by multiplying by ones, and a matmul that read the product would need a copy of it.
static vyre_value unchanged_operand(struct vyre_rewriter *r, const struct vyre_instr *instr,
                                    const vyre_value *xs) {
    if (instr->op == VYRE_OP_CAST && vyre_type_of(r->b, xs[0]) == instr->type &&
        vyre_is_exact(r, xs[0]))
        return xs[0];
    for (int i = 0; instr->op == VYRE_OP_MUL && i < 2; i++)
        if (is_all_ones(r->b, xs[!i]) && vyre_shape_equal(vyre_shape_of(r->b, xs[i]), instr->shape))
            return xs[i];
    return VYRE_NO_VALUE;
}

static vyre_value sort_result(struct preparer *p, const struct vyre_instr *result) {
    const struct vyre_instr *sort = &p->from->instrs[result->args[0]];
    struct sorted *sorted = &p->sorts[result->args[0]];
    if (!sorted->values)
        sorted->values = vyre_expand_sort(
            p->r.b, p->r.target, for_memory(p->r.b, p->moved[sort->args[0]]), (int)sort->attrs[0],
            sort->attrs[1], sorted->needs_indices ? &sorted->indices : NULL);
    return result->attrs[0] ? sorted->indices : sorted->values;
}

static vyre_value rewrite(struct preparer *p, const struct vyre_instr *instr, vyre_value *xs) {
    vyre_builder *b = p->r.b;
    struct vyre_operation operation = vyre_operation_of(instr);
    operation.operands = xs;
    operation.name = NULL;
    const int64_t *attrs = instr->attrs;
    switch (instr->op) {
    case VYRE_OP_DETACH:
        return xs[0];
    case VYRE_OP_RESHAPE:
        return vyre_rewrite_reshape(b, xs[0], instr->shape);
    case VYRE_OP_REDUCE:
        return vyre_rewrite_reduction(&p->r, (vyre_opcode)attrs[0], xs[0],
                                      vyre_domain_of(vyre_shape_of(b, xs[0]), attrs, 3));
    case VYRE_OP_MATMUL: // Only a merged matmul has its parts already.
        return instr->attr_count ? vyre_emit(b, &operation)
                                 : vyre_rewrite_matmul(&p->r, xs[0], xs[1]);
    case VYRE_OP_CONVOLUTION:
        return vyre_rewrite_convolution(&p->r, &operation);
    case VYRE_OP_ATTENTION:
    case VYRE_OP_ATTENTION_STATISTICS:
    case VYRE_OP_ATTENTION_GRADIENT:
        return vyre_rewrite_attention(&p->r, &operation);
    case VYRE_OP_CUMSUM:
        return vyre_expand_cumsum(b, p->r.target, for_memory(b, xs[0]), (int)attrs[0], attrs[1],
                                  attrs[2]);
    case VYRE_OP_REPEAT_IF:
        p->repeats = p->repeats ? vyre_or(b, p->repeats, xs[0]) : xs[0];
        return VYRE_NO_VALUE;
    case VYRE_OP_CHECK:
        return is_empty(b, xs[0]) ? VYRE_NO_VALUE : vyre_emit(b, &operation);
    case VYRE_OP_SORT:
    case VYRE_OP_ASSIGN:
        return VYRE_NO_VALUE;
    case VYRE_OP_RESULT:
        return p->from->instrs[instr->args[0]].op == VYRE_OP_SORT ? sort_result(p, instr)
                                                                  : vyre_emit(b, &operation);
    case VYRE_OP_SCATTER_ADD:
        return scatter(b, xs, (int)attrs[0]);
    case VYRE_OP_UPDATE_SLICE:
        xs[0] = for_memory(b, xs[0]);
        return vyre_emit(b, &operation);
    case VYRE_OP_CALL:
        return call(b, operation, xs);
    default:
        return vyre_emit(b, &operation);
    }
}

// Makes a RESULT for each buffer that a call writes, since it needs memory even if nothing reads
// it.
static void name_results(vyre_builder *b, vyre_value x) {
    struct vyre_instr instr = *vyre_instr_of(b, x);
    for (size_t i = 0; instr.op == VYRE_OP_CALL && i < instr.arg_count; i++)
        if (vyre_is_written(b->callees.items[instr.attrs[0]].params[i].access))
            vyre_result(b, x, i);
}

static void note_origin(struct preparer *p, vyre_value origin) {
    for (vyre_value x = p->origins.count; x < vyre_instr_count(p->r.b); x++) {
        name_results(p->r.b, x);
        if (!VYRE_PUSH(p->r.arena, &p->origins, origin))
            vyre_exhausted(p->r.b);
    }
}

static void rewrite_instr(struct preparer *p, vyre_value x) {
    vyre_builder *b = p->r.b;
    const struct vyre_instr *instr = &p->from->instrs[x];
    vyre_value *xs = VYRE_NEW(p->r.arena, vyre_value, instr->arg_count);
    if (!xs) {
        vyre_exhausted(b);
        return;
    }
    for (unsigned i = 0; i < instr->arg_count; i++)
        xs[i] = p->moved[instr->args[i]];
    vyre_value y = without_empties(b, instr, xs);
    y = y ? y : unchanged_operand(&p->r, instr, xs);
    y = y ? y : vyre_sink_transposes(&p->r, instr, xs, p->feeds_convolution[x]);
    y = y ? y : rewrite(p, instr, xs);
    p->moved[x] = instr->type ? vyre_reshape(b, y, instr->shape) : y;
    note_origin(p, x);
}

// Marks the instructions that are needed by the checks, or by the last assignment to each buffer.
static bool *find_live(struct preparer *p) {
    bool *live = VYRE_NEW(p->r.arena, bool, p->from->count);
    bool *assigned = VYRE_NEW(p->r.arena, bool, p->from->count);
    for (vyre_value x = p->from->count - 1; live && assigned && x; x--) {
        const struct vyre_instr *instr = &p->from->instrs[x];
        live[x] |= vyre_op_has(instr->op, VYRE_TRAIT_PARAMETER) || instr->op == VYRE_OP_REPEAT_IF ||
                   vyre_can_fail(p->program->bodies, instr);
        if (instr->op == VYRE_OP_ASSIGN) {
            live[x] = !assigned[instr->args[0]];
            assigned[instr->args[0]] = true;
        }
        bool keeps_order = vyre_commutes_with_transposes(instr->op) || instr->op == VYRE_OP_RESHAPE;
        for (unsigned i = 0; live[x] && i < instr->arg_count; i++) {
            live[instr->args[i]] = true;
            p->feeds_convolution[instr->args[i]] |=
                instr->op == VYRE_OP_CONVOLUTION || (keeps_order && p->feeds_convolution[x]);
        }
        if (live[x] && instr->op == VYRE_OP_RESULT && instr->attrs[0])
            p->sorts[instr->args[0]].needs_indices = true;
        if (live[x] && instr->op == VYRE_OP_REDUCE)
            vyre_note_reduction(&p->r, p->from->instrs[instr->args[0]].shape, instr);
    }
    return assigned ? live : NULL;
}

static void assign(struct preparer *p, vyre_value x, struct vyre_map *taken) {
    vyre_builder *b = p->r.b;
    const vyre_value *args = p->from->instrs[x].args;
    vyre_value buffer = p->moved[args[0]], value = p->moved[args[1]];
    vyre_value source = vyre_unshaped(b->instrs.items, value);
    if (source == buffer || is_empty(b, buffer))
        return;
    uint32_t *uses = vyre_map_at(taken, p->r.arena, &source, sizeof source);
    if (!uses || ++*uses > 1 || vyre_instr_of(b, source)->arg_count == 0)
        value = vyre_private_copy(b, value);
    vyre_assign(b, buffer, value);
    note_origin(p, x);
}

static void assign_repeat_flag(struct preparer *p) {
    vyre_builder *b = p->r.b;
    p->repeat_flag = vyre_param_buffer(b, NULL, VYRE_OUT, VYRE_U32, NULL);
    vyre_assign(b, p->repeat_flag, vyre_private_copy(b, vyre_cast(b, VYRE_U32, p->repeats)));
    note_origin(p, p->origins.items[p->repeats]);
}

static void rewrite_body(struct preparer *p, const bool *live) {
    vyre_builder *b = p->r.b;
    b->is_compiler = true;
    b->filter = canonicalize;
    b->filter_state = p;
    for (uint32_t i = 0; i + 1 < p->program->body_count; i++)
        if (!VYRE_PUSH(&b->arena, &b->callees, p->program->bodies[i]))
            vyre_exhausted(b);
    for (vyre_value x = 1; x < p->from->count && !vyre_failed(b); x++)
        if (live[x])
            rewrite_instr(p, x);
    struct vyre_map taken = {0};
    for (vyre_value x = 1; x < p->from->count && !vyre_failed(b); x++)
        if (live[x] && p->from->instrs[x].op == VYRE_OP_ASSIGN)
            assign(p, x, &taken);
    if (p->repeats && !vyre_failed(b))
        assign_repeat_flag(p);
    // Asking about the last instruction fills in the answers for all of them.
    if (!vyre_failed(b))
        vyre_is_exact(&p->r, vyre_instr_count(b) - 1);
    b->filter_state = NULL;
}

struct vyre_prepared vyre_prepare(struct vyre_planner *planner) {
    struct vyre_arena *arena = &planner->arena;
    vyre_builder *b = vyre_metered_builder(arena->meter, VYRE_TENSOR, NULL);
    struct preparer p = {.program = planner->program,
                         .r = {.b = b, .target = planner->target, .arena = arena},
                         .from = vyre_entry(planner->program)};
    p.moved = VYRE_NEW(arena, vyre_value, p.from->count);
    p.sorts = VYRE_NEW(arena, struct sorted, p.from->count);
    p.feeds_convolution = VYRE_NEW(arena, bool, p.from->count);
    const bool *live = p.sorts && p.feeds_convolution ? find_live(&p) : NULL;
    if (!vyre_failed(b) && p.moved && live)
        rewrite_body(&p, live);
    if (vyre_failed(b))
        vyre_pass_on(&planner->error, vyre_builder_error(b));
    return (struct vyre_prepared){b, p.moved, p.origins.items, p.r.exact.items, p.repeat_flag};
}
