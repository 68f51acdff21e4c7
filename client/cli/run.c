// The commands that take a program: run, check and explain.
#include "client/cli/outputs.h"
#include "ir/shape.h"

#include <stdio.h>
#include <stdlib.h>

vyre_status command_run(struct cli *cli) {
    if (cli->times && cli->reference)
        return cli_misuse(cli, "--times are the daemon's, so they do not go with --reference");
    struct cli_job job = {0};
    struct outputs outputs = {0};
    vyre_status status = job_prepare(cli, &job, cli->words.items, cli->words.count);
    if (!status)
        status = job_bind(cli, &job);
    if (!status)
        status = outputs_plan(cli, &job, &outputs);
    if (!status)
        status = job_execute(cli, &job);
    if (!status)
        status = outputs_deliver(cli, &job, &outputs);
    job_free(&job);
    return status;
}

static void show_signature(const vyre_program *program) {
    static const char *const accesses[] = {
        [VYRE_BY_VALUE] = "", [VYRE_IN] = "in ", [VYRE_OUT] = "out ", [VYRE_INOUT] = "inout "};
    printf("ok: %s(", plain(vyre_program_name(program)).text);
    const struct vyre_param *param;
    for (size_t i = 0; (param = vyre_program_param(program, i)); i++)
        printf("%s%s: %s%s%s", i ? ", " : "", plain(param->name).text, accesses[param->access],
               vyre_type_name(param->type),
               param->access ? vyre_shape_phrase(VYRE_VOID, param->shape).text : "");
    puts(")");
}

vyre_status command_check(struct cli *cli) {
    struct cli_job job = {.tries_sizes = true};
    vyre_status status = job_prepare(cli, &job, cli->words.items, cli->words.count);
    if (!status)
        show_signature(job.program);
    job_free(&job);
    return status;
}

// Keeps line ends and tabs, and no other control character.
static void show_lines(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool wide_control = c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0;
        bool control = (*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f;
        putchar(control || wide_control ? '?' : *c);
        c += wide_control;
    }
}

vyre_status command_explain(struct cli *cli) {
    struct cli_job job = {0};
    vyre_module *module = NULL;
    char *text = NULL;
    vyre_status status = job_prepare(cli, &job, cli->words.items, cli->words.count);
    if (!status)
        status = cli_connect_or_start(cli);
    if (!status)
        status = vyre_module_load(cli->client, job.program, &module, &cli->error);
    if (!status)
        status = vyre_module_explain(module, &text, &cli->error);
    if (!status)
        show_lines(text);
    free(text);
    vyre_module_destroy(module);
    job_free(&job);
    return status;
}
