// Applies an op by name, in a caller's builder or as a program of its own.
#include "ops/registry/registry.h"

#include "ir/base/fail.h"

#include <stdio.h>
#include <string.h>

struct op_call {
    const char *op;
    const vyre_value *inputs;
    size_t input_count;
    const struct vyre_setting *settings;
    size_t setting_count;
    bool declare_scalars;
};

void vyre_refuse_usage(vyre_builder *b, const struct vyre_args *a, const char *cause, ...) {
    struct vyre_error error;
    char signature[sizeof error.fix];
    char fix[sizeof error.fix];
    snprintf(fix, sizeof fix, "Call it as %s.",
             vyre_op_signature(&a->definition->op, signature, sizeof signature));
    va_list arguments;
    va_start(arguments, cause);
    vyre_vfail(&error, VYRE_E_ARGUMENT, fix, cause, arguments);
    va_end(arguments);
    vyre_refuse(b, error.code, error.fix, "%s", error.cause);
}

static void take_inputs(vyre_builder *b, struct vyre_args *a, const struct op_call *request) {
    const struct vyre_op_input *spec;
    size_t i = 0;
    for (; (spec = vyre_op_input(&a->definition->op, i)); i++) {
        a->in[i] = i < request->input_count ? request->inputs[i] : VYRE_NO_VALUE;
        if (!a->in[i] && !spec->optional)
            vyre_refuse_usage(b, a, "the input %s is missing", spec->name);
    }
    if (request->input_count > i)
        vyre_refuse_usage(b, a, "it has %zu inputs, but was given %zu", i, request->input_count);
}

// The input whose type the others must share, or -1. A literal leads only among literals.
static int leading_input(const vyre_builder *b, const struct vyre_args *a) {
    int leader = -1;
    for (int i = 0; i < VYRE_OP_MAX_INPUTS; i++) {
        if (!a->in[i] || !a->definition->inputs[i].shares_type)
            continue;
        if (!vyre_is_literal(a->in[i]))
            return i;
        vyre_type type = vyre_type_of(b, a->in[i]);
        if (leader < 0 || vyre_type_is_float(type) ||
            (vyre_type_is_signed(type) && !vyre_type_is_float(vyre_type_of(b, a->in[leader]))))
            leader = i;
    }
    return leader;
}

static vyre_value settle_input(vyre_builder *b, vyre_value x, const struct vyre_op_input *spec,
                               vyre_type wanted) {
    return vyre_settle(b, x, spec->types & VYRE_TYPE_BIT(wanted) ? wanted : spec->usual);
}

static void check_types(vyre_builder *b, struct vyre_args *a) {
    const struct vyre_op_input *specs = a->definition->inputs;
    int leader = leading_input(b, a);
    if (leader >= 0) {
        vyre_value x = a->in[leader];
        a->type = vyre_type_of(b, settle_input(b, x, &specs[leader], vyre_type_of(b, x)));
    }
    for (int i = 0; i < VYRE_OP_MAX_INPUTS; i++) {
        if (!a->in[i])
            continue;
        a->in[i] = settle_input(b, a->in[i], &specs[i],
                                specs[i].shares_type ? a->type : vyre_type_of(b, a->in[i]));
        vyre_type type = vyre_type_of(b, a->in[i]);
        if (!(specs[i].types & VYRE_TYPE_BIT(type)))
            vyre_refuse(b, VYRE_E_TYPE, "Cast it; nothing is converted implicitly.",
                        "%s must be of type %s%s", vyre_describe_input(b, a, i).text,
                        vyre_type_set_name(specs[i].types),
                        specs[i].types == TYPES_INDEX ? " (i32, u32 or i64)" : "");
        else if (specs[i].shares_type && type != a->type)
            vyre_refuse(b, VYRE_E_TYPE, "Cast one of them; nothing is converted implicitly.",
                        "%s and %s must have one type", vyre_describe_input(b, a, leader).text,
                        vyre_describe_input(b, a, i).text);
    }
}

static void expand(vyre_builder *b, struct vyre_args *a, const struct op_call *request) {
    if (vyre_builder_error(b))
        return;
    struct vyre_error error;
    const struct vyre_op *op = vyre_op_find(request->op, &error);
    if (!op) {
        vyre_refuse(b, error.code, error.fix, "%s", error.cause);
        return;
    }
    a->definition = vyre_definition_of(op);

    // The op takes over the place in the source that its caller is at.
    struct vyre_label outer = vyre_set_label(b, (struct vyre_label){0});
    vyre_set_label(b, (struct vyre_label){op->name, outer.line, outer.column});
    take_inputs(b, a, request);
    check_types(b, a);
    vyre_read_settings(b, a, request->settings, request->setting_count, request->declare_scalars);
    if (!vyre_builder_error(b))
        vyre_match_shapes(b, a);
    if (!vyre_builder_error(b))
        a->out[0] = a->definition->formula(b, a);
    vyre_set_label(b, outer);
}

vyre_value vyre_apply(vyre_builder *b, const char *op, const vyre_value *inputs, size_t input_count,
                      const struct vyre_setting *settings, size_t setting_count,
                      vyre_value *outputs, size_t output_count) {
    struct vyre_args a = {0};
    expand(b, &a, &(struct op_call){op, inputs, input_count, settings, setting_count, false});
    if (vyre_builder_error(b))
        memset(a.out, 0, sizeof a.out);
    for (size_t i = 0; i < output_count; i++)
        outputs[i] = i < VYRE_OP_MAX_OUTPUTS ? a.out[i] : VYRE_NO_VALUE;
    return a.out[0];
}

static void store_output(vyre_builder *b, const struct vyre_args *a, const char *name,
                         vyre_value x) {
    for (int i = 0; i < VYRE_OP_MAX_INPUTS; i++) {
        if (a->in[i] && !strcmp(a->definition->inputs[i].name, name)) {
            vyre_assign(b, a->in[i], x);
            return;
        }
    }
    vyre_output(b, name, x);
}

vyre_status vyre_op_program(const char *op, const struct vyre_operand *inputs, size_t input_count,
                            const struct vyre_setting *settings, size_t setting_count,
                            vyre_program **out, struct vyre_error *error) {
    *out = NULL;
    const struct vyre_op *found = vyre_op_find(op, error);
    if (!found)
        return VYRE_E_NOT_FOUND;

    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, found->name);
    vyre_set_label(b, (struct vyre_label){.op = found->name});
    vyre_value buffers[VYRE_OP_MAX_INPUTS] = {0};
    const struct vyre_op_input *spec;
    for (size_t i = 0; i < input_count && (spec = vyre_op_input(found, i)); i++)
        if (inputs[i].type != VYRE_VOID)
            buffers[i] = vyre_param_buffer(b, spec->name, spec->inout ? VYRE_INOUT : VYRE_IN,
                                           inputs[i].type, inputs[i].shape);

    struct vyre_args a = {0};
    expand(b, &a, &(struct op_call){op, buffers, input_count, settings, setting_count, true});
    for (size_t i = 0; i < VYRE_OP_MAX_OUTPUTS; i++)
        if (a.out[i])
            store_output(b, &a, vyre_op_output(found, i), a.out[i]);
    return vyre_builder_finish(b, out, error);
}
