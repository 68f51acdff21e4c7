// Checks the interpreter's arguments, and starts it at the program's level.
#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "ir/interpret/run.h"

enum { DEFAULT_SUBGROUP_SIZE = 32, LARGEST_SUBGROUP = 64, DEFAULT_MAX_TURNS = 1 << 24 };

static vyre_status check_arguments(const struct vyre_body *body,
                                   const struct vyre_host_argument *arguments,
                                   struct vyre_error *error) {
    for (uint32_t i = 0; i < body->param_count; i++) {
        const struct vyre_param *param = &body->params[i];
        if (!arguments || (param->access != VYRE_BY_VALUE && param->size && !arguments[i].data))
            return vyre_fail(error, VYRE_E_ARGUMENT,
                             "Pass an argument for each parameter, with data for each buffer.",
                             "parameter '%s' has no argument", param->name);
    }
    return VYRE_OK;
}

vyre_status vyre_interpret(const vyre_program *program, const struct vyre_interpret_params *params,
                           struct vyre_error *error) {
    if (!program || !params)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Pass a finished program and its arguments.",
                         "the interpreter was given NULL for its %s",
                         program ? "params" : "program");
    struct vyre_interpreter interpreter = {
        .program = program,
        .subgroup_size = params->subgroup_size ? params->subgroup_size : DEFAULT_SUBGROUP_SIZE,
        .max_turns = params->max_turns ? params->max_turns : DEFAULT_MAX_TURNS,
        .error = error,
    };
    if (!vyre_is_power_of_2(interpreter.subgroup_size) ||
        interpreter.subgroup_size > LARGEST_SUBGROUP)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Use a power of two from 1 to 64.",
                         "a subgroup cannot have %u threads", interpreter.subgroup_size);

    const struct vyre_body *body = vyre_entry(program);
    vyre_status status = check_arguments(body, params->arguments, error);
    if (status != VYRE_OK)
        return status;
    return vyre_run_body(&interpreter, body, params->arguments);
}
