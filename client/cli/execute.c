// Runs a bound job, through the daemon or on the interpreter.
#include "client/cli/job.h"
#include "ir/program.h"

#include <vyre/interpret.h>

static bool is_written(const struct cli_job *job, size_t index) {
    return vyre_is_written(vyre_program_param(job->program, index)->access);
}

static vyre_status interpret(struct cli *cli, struct cli_job *job, size_t count) {
    struct vyre_host_argument *arguments = VYRE_NEW(&job->arena, struct vyre_host_argument, count);
    if (!arguments)
        return vyre_out_of_memory(&cli->error);
    for (size_t i = 0; i < count; i++) {
        if (job->arrays[i] && array_load(cli, job->arrays[i]))
            return cli->error.code;
        arguments[i].data = job->arrays[i] ? job->arrays[i]->data : NULL;
        arguments[i].scalar = job->cells[i];
    }
    return vyre_interpret(job->program, &(struct vyre_interpret_params){.arguments = arguments},
                          &cli->error);
}

// A published tensor is used where it lies, unless it must change.
static bool is_borrowed(const struct cli_job *job, size_t index) {
    const struct array *array = job->arrays[index];
    return array->source == ARRAY_PUBLISHED && array->own == array->type && !is_written(job, index);
}

static vyre_status upload(struct cli *cli, struct cli_job *job, size_t index,
                          struct vyre_arg *arg) {
    struct array *array = job->arrays[index];
    if (!array || is_borrowed(job, index)) {
        *arg = array ? vyre_arg_buffer(array->published->buffer, array->published->offset)
                     : vyre_arg_cell(job->cells[index]);
        return VYRE_OK;
    }
    struct vyre_buffer_params params = {.size = array_size(array)};
    *arg = vyre_arg_buffer(NULL, 0);
    vyre_status status = vyre_buffer_create(cli->client, &params, &arg->buffer, &cli->error);
    if (status || array->source == ARRAY_ZEROS)
        return status;
    return vyre_buffer_write(arg->buffer, 0, array->data, params.size, &cli->error);
}

static vyre_status run_and_wait(struct cli *cli, const struct vyre_task *task) {
    vyre_job id;
    struct vyre_job_times times;
    if (vyre_submit(cli->client, task, 1, &(struct vyre_job_params){.timed = true}, &id,
                    &cli->error) ||
        vyre_job_times(cli->client, id, &times, &cli->error))
        return cli->error.code;
    if (cli->times)
        note("queue %s, compile %s, swap %s, device %s, in all %s",
             plain_duration((double)times.queue_ns).text,
             plain_duration((double)times.compile_ns).text,
             plain_duration((double)times.swap_ns).text,
             plain_duration((double)times.device_ns).text,
             plain_duration((double)times.latency_ns).text);
    return VYRE_OK;
}

// A program on the daemon, with its arguments. Starts zeroed.
struct loaded {
    struct vyre_task task;
    struct vyre_arg *args;
};

static vyre_status load(struct cli *cli, struct cli_job *job, struct loaded *loaded) {
    size_t count = vyre_program_param_count(job->program);
    if (!(loaded->args = VYRE_NEW(&job->arena, struct vyre_arg, count)))
        return vyre_out_of_memory(&cli->error);
    loaded->task = (struct vyre_task){.args = loaded->args, .arg_count = count};
    vyre_status status = VYRE_OK;
    for (size_t i = 0; !status && i < count; i++) {
        if (job->arrays[i] && !is_borrowed(job, i))
            status = array_load(cli, job->arrays[i]);
    }
    if (!status)
        status = cli_connect_or_start(cli);
    if (!status)
        status = vyre_module_load(cli->client, job->program, &loaded->task.module, &cli->error);
    for (size_t i = 0; !status && i < count; i++)
        status = upload(cli, job, i, &loaded->args[i]);
    return status;
}

static void unload(const struct cli_job *job, const struct loaded *loaded) {
    vyre_module_destroy(loaded->task.module);
    for (size_t i = 0; i < loaded->task.arg_count; i++) {
        if (job->arrays[i] && !is_borrowed(job, i))
            vyre_buffer_destroy(loaded->args[i].buffer);
    }
}

static vyre_status run_on_daemon(struct cli *cli, struct cli_job *job) {
    struct loaded loaded = {0};
    vyre_status status = load(cli, job, &loaded);
    if (!status)
        status = run_and_wait(cli, &loaded.task);
    for (size_t i = 0; !status && i < loaded.task.arg_count; i++) {
        if (job->arrays[i] && is_written(job, i))
            status = vyre_buffer_read(loaded.args[i].buffer, 0, job->arrays[i]->data,
                                      array_size(job->arrays[i]), &cli->error);
    }
    unload(job, &loaded);
    return status;
}

vyre_status job_execute(struct cli *cli, struct cli_job *job) {
    size_t count = vyre_program_param_count(job->program);
    return cli->reference ? interpret(cli, job, count) : run_on_daemon(cli, job);
}

vyre_status job_profile(struct cli *cli, struct cli_job *job, uint64_t runs, vyre_profile **out) {
    struct loaded loaded = {0};
    vyre_status status = load(cli, job, &loaded);
    if (!status)
        status = run_and_wait(cli, &loaded.task);
    // What the first run wrote could change how long the next one takes.
    for (size_t i = 0; !status && i < loaded.task.arg_count; i++) {
        if (job->arrays[i] && is_written(job, i)) {
            vyre_buffer_destroy(loaded.args[i].buffer);
            status = upload(cli, job, i, &loaded.args[i]);
        }
    }
    if (!status)
        status = vyre_profile_start(cli->client, &cli->error);
    for (uint64_t i = 0; !status && i < runs; i++)
        status = vyre_submit(cli->client, &loaded.task, 1, NULL, NULL, &cli->error);
    if (!status)
        status = vyre_sync(cli->client, VYRE_FOREVER, &cli->error);
    unload(job, &loaded);
    return status ? status : vyre_profile_stop(cli->client, out, &cli->error);
}
