// The library of ops: a registry, and calls that expand an op into a builder's instructions.
#ifndef VYRE_OPS_H
#define VYRE_OPS_H

#include <vyre/builder.h>
#include <vyre/text.h>

#ifdef __cplusplus
extern "C" {
#endif

// --- The registry. What it returns is static. Its structs may grow, so reach them by these calls.

struct vyre_op {
    const char *name, *family;
    const char *description; // One line.
    // NAME=VALUE words with one space between them, as `vyre-client run` takes them, such as
    // "x=[[1,2],[3,4]] axis=0". An array has its input's `usual` type; a single value is "x=3".
    const char *example;
    // Every output of the example, in the same form. Floats are within 1e-4 + 1e-3 * |value|.
    const char *expected;
};

// A set of types has bit `type` set for each member.
#define VYRE_TYPE_BIT(type) (UINT32_C(1) << (type))

struct vyre_op_input {
    const char *name;
    const char *shape; // Such as "[..,D]", or NULL for any. A letter is one size throughout a call.
    uint32_t types;    // The set that it may have.
    vyre_type usual;   // For data of no type: f32 if it may be that, else i32, else its only type.
    bool shares_type;  // All the inputs of a call that have this flag are of one type.
    bool optional, inout;
};

typedef enum vyre_attribute_kind {
    VYRE_ATTRIBUTE_BOOL = 1,
    VYRE_ATTRIBUTE_INT,
    VYRE_ATTRIBUTE_FLOAT,
    VYRE_ATTRIBUTE_LIST,    // Of integers. A number is a list of one.
    VYRE_ATTRIBUTE_WORD,    // One of `choices`.
    VYRE_ATTRIBUTE_TYPE,    // The name of a type.
    VYRE_ATTRIBUTE_ELEMENT, // A value of the type that the inputs share. It may be computed.
} vyre_attribute_kind;

struct vyre_op_attribute {
    const char *name;
    vyre_attribute_kind kind;
    const char *fallback; // The default, as text, or NULL if the attribute is required.
    const char *choices;  // Words with commas between them, or NULL.
    vyre_type scalar;     // Its type as a run-time scalar, or VYRE_VOID if it cannot be one.
    bool derived;         // The default depends on the inputs, and `fallback` only describes it.
};

// Each gives NULL past the last one.
VYRE_API const struct vyre_op *vyre_op_at(size_t index); // Family by family.
VYRE_API const struct vyre_op_input *vyre_op_input(const struct vyre_op *op, size_t index);
VYRE_API const struct vyre_op_attribute *vyre_op_attribute(const struct vyre_op *op, size_t index);
// The names of the outputs, followed by those of the inout inputs.
VYRE_API const char *vyre_op_output(const struct vyre_op *op, size_t index);

// NULL, and VYRE_E_NOT_FOUND with the nearest name as a hint, if there is no such op.
VYRE_API const struct vyre_op *vyre_op_find(const char *name, struct vyre_error *error);

// Writes a line such as "rms_norm(x: float[..,D], weight?: float[D], eps=1e-5) -> y", cut to fit,
// and returns `text`.
VYRE_API char *vyre_op_signature(const struct vyre_op *op, char *text, size_t size);

// --- Applying any op

// Gives an attribute the first of `text`, `list` and `value` that is not zero, or else `number`.
struct vyre_setting {
    const char *name;
    const char *text; // For any kind: "true", "-1", "1e-5", "1,2,3" ("" is empty), "gelu", "f16".
    const int64_t *list;
    size_t list_length;
    double number;
    vyre_value value; // A literal or constant; or any single value, if it can be a run-time scalar.
};

// Checks the inputs and settings, and appends the op's instructions under its label. Inputs go by
// position; an optional one is left out by VYRE_NO_VALUE or a short count, and a literal takes the
// type of the others. Stores the first `output_count` outputs, in vyre_op_output()'s order, and
// gives the first. An inout input is not changed: its new value is an output, for vyre_assign(), or
// VYRE_NO_VALUE if it was left out. Elementwise ops also work in kernels and blocks.
VYRE_API vyre_value vyre_apply(vyre_builder *b, const char *op, const vyre_value *inputs,
                               size_t input_count, const struct vyre_setting *settings,
                               size_t setting_count, vyre_value *outputs, size_t output_count);

struct vyre_operand {
    vyre_type type; // VYRE_VOID for an optional input that is left out.
    const struct vyre_shape *shape;
};

// Makes a tensor program of one op. Its parameters have the registry's names: the inputs that were
// given, then the scalars, then the outputs. Each attribute that can be a run-time scalar is one,
// unless its default is derived and it was not set. The scalar's default is the setting, or else
// the attribute's default, or else none. A setting's `value` cannot be used here.
VYRE_API vyre_status vyre_op_program(const char *op, const struct vyre_operand *inputs,
                                     size_t input_count, const struct vyre_setting *settings,
                                     size_t setting_count, vyre_program **out,
                                     struct vyre_error *error);

// Reads a text program that may call any op. It is otherwise vyre_parse_ir() of <vyre/text.h>.
VYRE_API vyre_status vyre_parse(const char *text, size_t length, const struct vyre_given *given,
                                size_t given_count, vyre_program **out, struct vyre_error *error);

// --- The ops that other formulas are made of. Each axis stays, with a length of 1.

VYRE_API vyre_value vyre_sum(vyre_builder *b, vyre_value x, int axis);
VYRE_API vyre_value vyre_max(vyre_builder *b, vyre_value x, int axis);
VYRE_API vyre_value vyre_min(vyre_builder *b, vyre_value x, int axis);
VYRE_API vyre_value vyre_mean(vyre_builder *b, vyre_value x, int axis);

VYRE_API vyre_value vyre_relu(vyre_builder *b, vyre_value x);
VYRE_API vyre_value vyre_sigmoid(vyre_builder *b, vyre_value x);
VYRE_API vyre_value vyre_silu(vyre_builder *b, vyre_value x);
VYRE_API vyre_value vyre_gelu(vyre_builder *b, vyre_value x, bool approximate);
VYRE_API vyre_value vyre_softmax(vyre_builder *b, vyre_value x, int axis);
VYRE_API vyre_value vyre_log_softmax(vyre_builder *b, vyre_value x, int axis);

// Over the last axis. A weight or bias may be VYRE_NO_VALUE.
VYRE_API vyre_value vyre_layer_norm(vyre_builder *b, vyre_value x, vyre_value weight,
                                    vyre_value bias, double eps);
VYRE_API vyre_value vyre_rms_norm(vyre_builder *b, vyre_value x, vyre_value weight, double eps);
// x @ weight + bias, where the bias may be VYRE_NO_VALUE.
VYRE_API vyre_value vyre_linear(vyre_builder *b, vyre_value x, vyre_value weight, vyre_value bias);

// --- The backward pass of an elementwise function f

// Builds f'(input).
typedef vyre_value vyre_derivative(vyre_builder *b, vyre_value input, void *context);

// grad_out * f'(input).
VYRE_API vyre_value vyre_unary_backward(vyre_builder *b, vyre_value input, vyre_value grad_out,
                                        vyre_derivative *derivative, void *context);

// The same as a program, whose buffers `input`, `grad_out` and `grad_in` have exactly `length`
// elements each.
VYRE_API vyre_status vyre_unary_backward_program(const char *name, vyre_type type, int64_t length,
                                                 vyre_derivative *derivative, void *context,
                                                 vyre_program **out, struct vyre_error *error);

#ifdef __cplusplus
}
#endif
#endif
