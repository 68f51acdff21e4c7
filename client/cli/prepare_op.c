// Makes the program of a library op, choosing the types of its inputs.
#include "client/cli/job.h"

#include <string.h>
#include <vyre/ops.h>

static bool takes(const struct vyre_op_input *input, vyre_type type) {
    return type && input->types & VYRE_TYPE_BIT(type);
}

// How much an array's type says about what its user meant. NumPy's defaults say little.
enum intent {
    INTENT_NONE,
    INTENT_DECIMALS,
    INTENT_BOOLS,
    INTENT_INT64,
    INTENT_FLOAT64,
    INTENT_CHOSEN
};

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
    bool bytes = takes(input, VYRE_U8) && array->source == ARRAY_RAW && !array->own;
    *type = bools ? VYRE_BOOL : bytes ? VYRE_U8 : input->usual;
    if (brackets_count(&array->brackets, NUMBER_DECIMAL))
        return INTENT_DECIMALS;
    return bools ? INTENT_BOOLS : INTENT_NONE;
}

// The type of the input that says most, among those that must agree.
static vyre_type shared_type(const struct cli_job *job, const struct vyre_op *op,
                             enum intent *strongest) {
    vyre_type shared = VYRE_VOID, type;
    *strongest = INTENT_NONE;
    const struct vyre_op_input *input;
    for (size_t i = 0; (input = vyre_op_input(op, i)); i++) {
        const struct assignment *given = job_find(job, input->name);
        if (!given || !input->shares_type)
            continue;
        enum intent intent = intent_of(input, &given->array, &type);
        if (!shared || intent > *strongest) {
            shared = type;
            *strongest = intent;
        }
    }
    return shared;
}

// Hashing converted elements would look like the hash of the file, but be that of bytes which are
// not in it.
static vyre_status check_hashed(struct cli *cli, const struct array *array) {
    if (array->source != ARRAY_FILE)
        return VYRE_OK;
    if (array->own != VYRE_U8)
        return vyre_fail(&cli->error, VYRE_E_TYPE,
                         "Write raw:FILE to hash the file, or save the array as u8.",
                         "'%s' holds an array of %s, and a hash is of bytes", array->text,
                         array->stored->stored);
    note("this hashes the array in '%s'; raw:FILE hashes the file", array->text);
    return VYRE_OK;
}

// Types that were chosen stay as they are, so that the op can refuse those that disagree.
static vyre_status type_inputs(struct cli *cli, struct cli_job *job, const struct vyre_op *op,
                               struct vyre_operand *operands) {
    enum intent strongest;
    vyre_type shared = shared_type(job, op, &strongest), type;
    const struct vyre_op_input *input;
    for (size_t i = 0; (input = vyre_op_input(op, i)); i++) {
        struct assignment *given = job_find(job, input->name);
        if (!given)
            continue;
        enum intent intent = intent_of(input, &given->array, &type);
        if (intent != INTENT_CHOSEN && input->shares_type) {
            type = shared;
            intent = strongest;
        }
        given->array.keeps_integers = !intent && type == VYRE_F32 && takes(input, VYRE_I64);
        vyre_status status =
            array_set_type(cli, &given->array, type, input->types == VYRE_TYPE_BIT(type));
        if (!status && job->gives_hashes)
            status = check_hashed(cli, &given->array);
        if (status)
            return status;
        operands[i] = (struct vyre_operand){type, &given->array.shape};
    }
    return VYRE_OK;
}

vyre_status job_prepare_op(struct cli *cli, struct cli_job *job, const char *name) {
    const struct vyre_op *op = vyre_op_find(name, &cli->error);
    if (!op)
        return cli->error.code;
    job->gives_hashes = strcmp(op->family, "hash") == 0;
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
