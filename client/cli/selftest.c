// The selftest command: runs each op's example, and compares with what the registry expects.
#include "client/cli/job.h"
#include "ir/shape.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <vyre/ops.h>

static vyre_status split_words(struct cli *cli, struct cli_job *job, const char *text,
                               word_list *words) {
    char *rest = vyre_arena_string(&job->arena, text);
    for (const char *word; (word = strsep(&rest, " "));) {
        if (word[0])
            (void)VYRE_PUSH(&job->arena, words, word);
    }
    return job->arena.failed ? vyre_out_of_memory(&cli->error) : VYRE_OK;
}

static bool agree(vyre_type type, vyre_cell got, vyre_cell wanted) {
    double x = vyre_cell_to_double(type, got), y = vyre_cell_to_double(type, wanted);
    if (!vyre_type_is_float(type) || isinf(y))
        return got == wanted;
    return isnan(y) ? isnan(x) : fabs(x - y) <= 1e-4 + 1e-3 * fabs(y);
}

static vyre_status compare(struct cli *cli, const struct array *got, const struct array *wanted) {
    if (!vyre_shape_equal(&got->shape, &wanted->shape))
        return vyre_fail(&cli->error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "%s has the shape %s",
                         got->name, vyre_shape_phrase(VYRE_VOID, &got->shape).text);
    for (size_t i = 0; i < array_count(got); i++) {
        vyre_cell x = vyre_cell_load(got->type, got->data, i);
        vyre_cell y = vyre_cell_load(got->type, wanted->data, i);
        if (!agree(got->type, x, y))
            return vyre_fail(&cli->error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "%s[%zu] is %s, not %s",
                             got->name, i, vyre_numeral(got->type, x).text,
                             vyre_numeral(got->type, y).text);
    }
    return VYRE_OK;
}

static vyre_status check_output(struct cli *cli, struct cli_job *job, const char *word) {
    const char *name, *text;
    if (split_assignment(cli, &job->arena, word, &name, &text))
        return cli->error.code;
    const struct array *got = NULL;
    for (size_t i = 0; i < vyre_program_param_count(job->program); i++) {
        if (job->arrays[i] && strcmp(job->arrays[i]->name, name) == 0)
            got = job->arrays[i];
    }
    if (!got)
        return vyre_fail(&cli->error, VYRE_E_INTERNAL, VYRE_FIX_REPORT, "%s is missing", name);
    struct array wanted = {.type = got->type};
    bool failed = array_open(cli, name, text, &wanted) || array_load(cli, &wanted) ||
                  compare(cli, got, &wanted);
    array_close(&wanted);
    return failed ? cli->error.code : VYRE_OK;
}

static vyre_status test_op(struct cli *cli, const struct vyre_op *op) {
    struct cli_job job = {0};
    word_list words = {0}, expected = {0};
    bool failed = split_words(cli, &job, op->name, &words) ||
                  split_words(cli, &job, op->example, &words) ||
                  split_words(cli, &job, op->expected, &expected) ||
                  job_prepare(cli, &job, words.items, words.count) || job_bind(cli, &job) ||
                  job_execute(cli, &job);
    for (uint32_t i = 0; !failed && i < expected.count; i++)
        failed = check_output(cli, &job, expected.items[i]);
    job_free(&job);
    return failed ? cli->error.code : VYRE_OK;
}

// Those that are named, or else all. NULL past the last.
static const struct vyre_op *chosen_op(const struct cli *cli, size_t index) {
    if (!cli->words.count)
        return vyre_op_at(index);
    return index < cli->words.count ? vyre_op_find(cli->words.items[index], NULL) : NULL;
}

vyre_status command_selftest(struct cli *cli) {
    for (uint32_t i = 0; i < cli->words.count; i++) {
        if (!vyre_op_find(cli->words.items[i], &cli->error))
            return cli->error.code;
    }
    if (!cli->reference && cli_connect_or_start(cli))
        return cli->error.code;
    size_t count = 0, failures = 0;
    for (const struct vyre_op *op; (op = chosen_op(cli, count)); count++) {
        vyre_status status = test_op(cli, op);
        if (status == VYRE_E_DISCONNECTED)
            return status;
        if (status)
            printf("FAIL  %s: %s: %s\n", op->name, vyre_status_name(status), cli->error.cause);
        else
            printf("ok    %s\n", op->name);
        fflush(stdout);
        failures += status != VYRE_OK;
    }
    printf("%zu passed, %zu failed\n", count - failures, failures);
    if (!failures)
        return VYRE_OK;
    return vyre_fail(&cli->error, VYRE_E_INTERNAL,
                     "Report this as a bug in vyre, with the output of `vyre-client status`.",
                     "%zu of the %zu examples failed", failures, count);
}
