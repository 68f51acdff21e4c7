// The backward pass of any elementwise function, from its derivative.
#include <vyre/ops.h>

vyre_value vyre_unary_backward(vyre_builder *b, vyre_value input, vyre_value grad_out,
                               vyre_derivative *derivative, void *context) {
    if (!derivative)
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Pass a function that builds f'(input).",
                           "the derivative is NULL");
    return vyre_mul(b, grad_out, derivative(b, input, context));
}

vyre_status vyre_unary_backward_program(const char *name, vyre_type type, int64_t length,
                                        vyre_derivative *derivative, void *context,
                                        vyre_program **out, struct vyre_error *error) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, name);
    vyre_set_label(b, (struct vyre_label){.op = name});
    vyre_value input = vyre_param_buffer(b, "input", VYRE_IN, type, VYRE_SHAPE(length));
    vyre_value grad_out = vyre_param_buffer(b, "grad_out", VYRE_IN, type, VYRE_SHAPE(length));
    vyre_value grad_in = vyre_param_buffer(b, "grad_in", VYRE_OUT, type, VYRE_SHAPE(length));
    vyre_assign(b, grad_in, vyre_unary_backward(b, input, grad_out, derivative, context));
    return vyre_builder_finish(b, out, error);
}
