// Makes the program of a text file, with the sizes that its arguments give.
#include "client/cli/job.h"
#include "ir/base/math.h"
#include "ir/base/string.h"

#include <stdio.h>
#include <string.h>
#include <vyre/ops.h>

struct text {
    char *bytes;
    size_t length;
    vyre_signature *signature;
    VYRE_LIST(struct vyre_given) given;
};

static vyre_status read_text(struct cli *cli, struct cli_job *job, const char *path,
                             struct text *text) {
    vyre_status status = vyre_file_open(path, VYRE_FORMAT_RAW, &job->source, &cli->error);
    if (status)
        return status;
    const struct vyre_file_tensor *all = vyre_file_tensor(job->source, 0);
    if (!all->type || all->shape.dims[0] > VYRE_MAX_TEXT_BYTES)
        return vyre_fail(&cli->error, VYRE_E_LIMIT, "Check that it is a program, or split it.",
                         "'%s' is longer than the limit of %d bytes", path, VYRE_MAX_TEXT_BYTES);
    text->length = (size_t)all->shape.dims[0];
    text->bytes = VYRE_NEW(&job->arena, char, text->length);
    if (!text->bytes)
        return vyre_out_of_memory(&cli->error);
    status = vyre_file_read(job->source, all, VYRE_U8, 0, text->length, text->bytes, &cli->error);
    return status ? status
                  : vyre_signature_read(text->bytes, text->length, &text->signature, &cli->error);
}

static const struct vyre_param *find_param(const vyre_signature *signature, const char *name) {
    const struct vyre_param *param;
    for (size_t i = 0; (param = vyre_signature_param(signature, i)); i++) {
        if (strcmp(param->name, name) == 0)
            break;
    }
    return param;
}

static vyre_status refuse_name(struct cli *cli, const vyre_signature *signature,
                               const struct assignment *given) {
    struct vyre_string fix = {0};
    vyre_append(&fix, "Give a size as a whole number, or name a parameter:");
    const struct vyre_param *param;
    for (size_t i = 0; (param = vyre_signature_param(signature, i)); i++)
        vyre_append(&fix, "%s %s", i ? "," : "", param->name);
    vyre_append(&fix, ".");
    vyre_fail(&cli->error, VYRE_E_ARGUMENT, fix.failed ? "Check the name." : fix.text,
              "%s has no parameter '%s', and '%s' is not a size", vyre_signature_name(signature),
              given->name, given->value);
    vyre_string_free(&fix);
    return VYRE_E_ARGUMENT;
}

static vyre_status add_given(struct cli *cli, struct cli_job *job, struct text *text,
                             struct assignment *given) {
    const struct vyre_param *param = find_param(text->signature, given->name);
    vyre_cell cell = 0;
    if (param && param->access == VYRE_BY_VALUE)
        return read_single(cli, given, param->type, &cell);
    if (!param && read_single(cli, given, VYRE_I64, &cell))
        return refuse_name(cli, text->signature, given);
    if (param && (array_open(cli, given->name, given->value, &given->array) ||
                  array_set_type(cli, &given->array, param->type, true)))
        return cli->error.code;
    // Raw bytes have no shape of their own, so they take any that has as many elements.
    if (param && given->array.source == ARRAY_RAW && param->shape->rank != 1)
        return VYRE_OK;
    struct vyre_given settled = {given->name, param ? &given->array.shape : NULL, (int64_t)cell};
    return VYRE_PUSH(&job->arena, &text->given, settled) ? VYRE_OK
                                                         : vyre_out_of_memory(&cli->error);
}

static vyre_status shape_raw_arrays(struct cli *cli, struct cli_job *job) {
    const struct vyre_param *param;
    for (size_t i = 0; (param = vyre_program_param(job->program, i)); i++) {
        struct assignment *given = job_find(job, param->name);
        if (!given || given->array.source != ARRAY_RAW)
            continue;
        if (array_size(&given->array) != param->size)
            return vyre_fail(&cli->error, VYRE_E_SHAPE, "Give sizes that agree with the file.",
                             "'%s' has %zu bytes, but '%s' takes %ju", given->value,
                             array_size(&given->array), param->name, (uintmax_t)param->size);
        given->array.shape = *param->shape;
    }
    return VYRE_OK;
}

static vyre_status parse(struct cli *cli, struct cli_job *job, const struct text *text) {
    return vyre_parse(text->bytes, text->length, text->given.items, text->given.count,
                      &job->program, &cli->error);
}

static bool is_settled(const struct text *text, const char *size) {
    for (uint32_t i = 0; i < text->given.count; i++) {
        const struct vyre_given *given = &text->given.items[i];
        if (strcmp(given->name, size) == 0 ||
            vyre_signature_gives(text->signature, given->name, size))
            return true;
    }
    return false;
}

// A program may be right only for some sizes, so this tries a few, the same for all that are open.
static vyre_status parse_with_trials(struct cli *cli, struct cli_job *job, struct text *text) {
    static const int64_t trials[] = {16, 256, 1024, 2};
    uint32_t first = text->given.count;
    const char *size;
    for (size_t i = 0; (size = vyre_signature_size(text->signature, i)); i++) {
        if (!is_settled(text, size) &&
            !VYRE_PUSH(&job->arena, &text->given, (struct vyre_given){.name = size}))
            return vyre_out_of_memory(&cli->error);
    }
    struct vyre_error first_error = {0};
    for (size_t t = 0; t < VYRE_LEN(trials) && !job->program; t++) {
        for (uint32_t i = first; i < text->given.count; i++)
            text->given.items[i].size = trials[t];
        if (parse(cli, job, text) && !t)
            first_error = cli->error;
        if (first == text->given.count || first_error.code == VYRE_E_SYNTAX)
            break;
    }
    bool about_sizes = first_error.code == VYRE_E_SHAPE || first_error.code == VYRE_E_LIMIT;
    size_t end = strlen(first_error.fix);
    if (about_sizes && first < text->given.count)
        snprintf(first_error.fix + end, sizeof first_error.fix - end,
                 " Sizes that were not given, such as %.40s, were taken as %jd.",
                 text->given.items[first].name, (intmax_t)trials[0]);
    if (!job->program)
        return vyre_pass_on(&cli->error, &first_error);
    for (uint32_t i = first; i < text->given.count; i++)
        note("size %s was not given, so it was checked as %jd", text->given.items[i].name,
             (intmax_t)text->given.items[i].size);
    return VYRE_OK;
}

vyre_status job_prepare_text(struct cli *cli, struct cli_job *job, const char *path) {
    struct text text = {0};
    cli->program_path = path;
    vyre_status status = read_text(cli, job, path, &text);
    for (size_t i = 0; !status && i < job->given_count; i++)
        status = add_given(cli, job, &text, &job->given[i]);
    if (!status)
        status = job->tries_sizes ? parse_with_trials(cli, job, &text) : parse(cli, job, &text);
    vyre_signature_destroy(text.signature);
    return status ? status : shape_raw_arrays(cli, job);
}
