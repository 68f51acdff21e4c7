// Makes the program of a library op, choosing the types of its inputs.
#include "client/cli/job.h"

#include <vyre/ops.h>

static bool takes(const struct vyre_op_input *input, vyre_type type) {
    return type && input->types & VYRE_TYPE_BIT(type);
}

// How much an array's type says about what its user meant. NumPy's defaults say little.
enum intent { INTENT_NONE, INTENT_BOOLS, INTENT_INT64, INTENT_FLOAT64, INTENT_CHOSEN };

static enum intent intent_of(const struct vyre_op_input *input, const struct array *array,
                             vyre_type *type) {
    *type = array->own;
    if (takes(input, array->own)) {
        bool from_file = array->source == ARRAY_FILE;
        return array->doubles                        ? INTENT_FLOAT64
               : from_file && array->own == VYRE_I64 ? INTENT_INT64
                                                     : INTENT_CHOSEN;
    }
    bool bools = takes(input, VYRE_BOOL) && brackets_are_bools(&array->brackets);
    bool bytes = takes(input, VYRE_U8) && array->source == ARRAY_RAW;
    *type = bools ? VYRE_BOOL : bytes ? VYRE_U8 : input->usual;
    return bools ? INTENT_BOOLS : INTENT_NONE;
}

// The type of the input that says most, among those that must agree.
static vyre_type shared_type(const struct job *job, const struct vyre_op *op) {
    vyre_type shared = VYRE_VOID, type;
    enum intent strongest = INTENT_NONE;
    const struct vyre_op_input *input;
    for (size_t i = 0; (input = vyre_op_input(op, i)); i++) {
        const struct assignment *given = job_find(job, input->name);
        if (!given || !input->shares_type)
            continue;
        enum intent intent = intent_of(input, &given->array, &type);
        if (!shared || intent > strongest) {
            shared = type;
            strongest = intent;
        }
    }
    return shared;
}

// Types that were chosen stay as they are, so that the op can refuse those that disagree.
static vyre_status type_inputs(struct cli *cli, struct job *job, const struct vyre_op *op,
                               struct vyre_operand *operands) {
    vyre_type shared = shared_type(job, op), type;
    const struct vyre_op_input *input;
    for (size_t i = 0; (input = vyre_op_input(op, i)); i++) {
        struct assignment *given = job_find(job, input->name);
        if (!given)
            continue;
        if (intent_of(input, &given->array, &type) != INTENT_CHOSEN && input->shares_type)
            type = shared;
        vyre_status status = array_set_type(cli, &given->array, type);
        if (status)
            return status;
        if (given->array.source == ARRAY_BYTES && input->types != VYRE_TYPE_BIT(VYRE_U8))
            note("'%s' is not .npy or safetensors, so it is read as bytes", given->value);
        operands[i] = (struct vyre_operand){type, &given->array.shape};
    }
    return VYRE_OK;
}

vyre_status job_prepare_op(struct cli *cli, struct job *job, const char *name) {
    const struct vyre_op *op = vyre_op_find(name, &cli->error);
    if (!op)
        return cli->error.code;
    size_t input_count = 0, setting_count = 0;
    for (const struct vyre_op_input *input; (input = vyre_op_input(op, input_count));
         input_count++) {
        struct assignment *given = job_find(job, input->name);
        if (given && array_open(cli, given->name, given->value, &given->array))
            return cli->error.code;
    }
    struct vyre_operand *operands = VYRE_NEW(&job->arena, struct vyre_operand, input_count);
    struct vyre_setting *settings = VYRE_NEW(&job->arena, struct vyre_setting, job->given_count);
    if (!operands || !settings)
        return vyre_out_of_memory(&cli->error);
    for (const struct assignment *given = job->given; given < job->given + job->given_count;
         given++) {
        if (!given->array.name)
            settings[setting_count++] =
                (struct vyre_setting){.name = given->name, .text = given->value};
    }
    vyre_status status = type_inputs(cli, job, op, operands);
    return status ? status
                  : vyre_op_program(name, operands, input_count, settings, setting_count,
                                    &job->program, &cli->error);
}
