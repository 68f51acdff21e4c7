// Pairs a program's parameters with the words of the command line.
#include "client/cli/job.h"

#include <stdio.h>
#include <string.h>

vyre_status split_assignment(struct cli *cli, struct vyre_arena *arena, const char *word,
                             const char **name, const char **value) {
    size_t length = strcspn(word, "=");
    char *copy = VYRE_NEW(arena, char, length + 1);
    *name = copy ? memcpy(copy, word, length) : "";
    *value = word + length + (word[length] == '=');
    if (!length || !word[length])
        return cli_misuse(cli, "'%s' is not NAME=VALUE; a value that has spaces needs quotes",
                          word);
    return copy ? VYRE_OK : vyre_out_of_memory(&cli->error);
}

struct assignment *job_find(const struct cli_job *job, const char *name) {
    for (size_t i = 0; i < job->given_count; i++) {
        if (strcmp(job->given[i].name, name) == 0)
            return &job->given[i];
    }
    return NULL;
}

vyre_status job_prepare(struct cli *cli, struct cli_job *job, const char *const *words,
                        size_t count) {
    job->given = VYRE_NEW(&job->arena, struct assignment, count);
    if (!job->given)
        return vyre_out_of_memory(&cli->error);
    if (strchr(words[0], '=') && !strchr(words[0], '/') && !strstr(words[0], ".vyre"))
        return cli_misuse(cli, "an op or a program comes before '%s'", words[0]);
    for (size_t i = 1; i < count; i++, job->given_count++) {
        struct assignment *next = &job->given[job->given_count];
        vyre_status status =
            split_assignment(cli, &job->arena, words[i], &next->name, &next->value);
        if (status)
            return status;
        if (job_find(job, next->name))
            return cli_misuse(cli, "'%s' is given twice", next->name);
    }
    // No op has a dot or a slash in its name.
    return strpbrk(words[0], "./") ? job_prepare_text(cli, job, words[0])
                                   : job_prepare_op(cli, job, words[0]);
}

vyre_status read_single(struct cli *cli, const struct assignment *given, vyre_type type,
                        vyre_cell *cell) {
    struct vyre_arena arena = {0};
    struct brackets number;
    uint64_t stored = 0;
    // A 16-bit scalar is computed in f32, and loses nothing on the way.
    vyre_type wide = vyre_type_is_float(type) ? VYRE_F32 : type;
    bool read = !brackets_read(&arena, given->name, given->value, &number, NULL) &&
                number.shape.rank == 0 &&
                !brackets_store(&number, given->name, wide, &stored, NULL);
    vyre_arena_free(&arena);
    *cell = vyre_cell_load(wide, &stored, 0);
    return read ? VYRE_OK
                : vyre_fail(&cli->error, VYRE_E_ARGUMENT, "Give one number that its type holds.",
                            "'%s' is one %s, and cannot be '%s'", given->name, vyre_type_name(type),
                            given->value);
}

static vyre_status refuse_missing(struct cli *cli, const struct cli_job *job,
                                  const struct vyre_param *param) {
    char fix[sizeof cli->error.fix];
    snprintf(fix, sizeof fix,
             param->access == VYRE_BY_VALUE ? "Add %.60s=NUMBER."
                                            : "Add %.60s=FILE.npy, or its values in brackets.",
             param->name);
    return vyre_fail(&cli->error, VYRE_E_ARGUMENT, fix, "%s needs a value for '%s'",
                     vyre_program_name(job->program), param->name);
}

static vyre_status bind(struct cli *cli, struct cli_job *job, size_t index) {
    const struct vyre_param *param = vyre_program_param(job->program, index);
    struct assignment *given = job_find(job, param->name);
    if (!given && !param->has_default && param->access != VYRE_OUT)
        return refuse_missing(cli, job, param);
    if (param->access == VYRE_BY_VALUE) {
        // An op has taken what it was given as the default.
        job->cells[index] = param->fallback;
        return given && job->source ? read_single(cli, given, param->type, &job->cells[index])
                                    : VYRE_OK;
    }
    if (given && given->array.source == ARRAY_ZEROS && !job->takes_zeros)
        return vyre_fail(&cli->error, VYRE_E_ARGUMENT,
                         "Give a file, or values with their type, as in f32:[1,2].",
                         "%s=%s gives only a shape, which is not enough to run", given->name,
                         given->value);
    struct array *array = given ? &given->array : VYRE_NEW(&job->arena, struct array, 1);
    if (array && !given)
        *array = (struct array){.name = param->name, .type = param->type, .shape = *param->shape};
    job->arrays[index] = array;
    return array ? VYRE_OK : vyre_out_of_memory(&cli->error);
}

vyre_status job_bind(struct cli *cli, struct cli_job *job) {
    size_t count = vyre_program_param_count(job->program);
    job->arrays = VYRE_NEW(&job->arena, struct array *, count);
    job->cells = VYRE_NEW(&job->arena, vyre_cell, count);
    if (!job->arrays || !job->cells)
        return vyre_out_of_memory(&cli->error);
    vyre_status status = VYRE_OK;
    for (size_t i = 0; !status && i < count; i++)
        status = bind(cli, job, i);
    return status;
}

void job_free(struct cli_job *job) {
    for (size_t i = 0; job->arrays && i < vyre_program_param_count(job->program); i++) {
        if (job->arrays[i] && !job->arrays[i]->text)
            array_close(job->arrays[i]);
    }
    for (size_t i = 0; i < job->given_count; i++)
        array_close(&job->given[i].array);
    vyre_program_destroy(job->program);
    vyre_file_close(job->source);
    vyre_arena_free(&job->arena);
}
