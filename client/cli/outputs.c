// Where a job's results go: into files, or onto standard output.
#include "client/cli/outputs.h"

#include "client/cli/show.h"
#include "client/files/file.h"
#include "ir/base/string.h"
#include "ir/program.h"
#include "ir/shape.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_standard_output(const struct destination *file) {
    return strcmp(file->path, "-") == 0;
}

static vyre_status find_output(struct cli *cli, const struct cli_job *job, const char *name,
                               const struct array **out) {
    struct vyre_string fix = {0};
    const struct vyre_param *param;
    for (size_t i = 0; (param = vyre_program_param(job->program, i)); i++) {
        if (!vyre_is_written(param->access))
            continue;
        vyre_append(&fix, "%s %s", fix.length ? "," : "Name one of its outputs:", param->name);
        if (strcmp(param->name, name) == 0)
            *out = job->arrays[i];
    }
    vyre_append(&fix, "%s", fix.length ? "." : "Leave out -o.");
    if (!*out)
        vyre_fail(&cli->error, VYRE_E_NOT_FOUND, fix.failed ? "Check the name." : fix.text,
                  "%s has no output '%s'", vyre_program_name(job->program), name);
    vyre_string_free(&fix);
    return *out ? VYRE_OK : VYRE_E_NOT_FOUND;
}

static bool is_input(const struct cli_job *job, const struct stat *status) {
    for (size_t i = 0; i < job->given_count; i++) {
        const vyre_file *file = job->given[i].array.file;
        if (file && vyre_file_uses(file, status))
            return true;
    }
    return job->source && vyre_file_uses(job->source, status);
}

// Checks that the file may be written, and fills in its real path.
static vyre_status locate(struct cli *cli, struct cli_job *job, struct destination *file) {
    struct stat status;
    bool exists = stat(file->path, &status) == 0;
    if (exists && S_ISREG(status.st_mode) && is_input(job, &status))
        return vyre_fail(&cli->error, VYRE_E_FILE, "Write the output under another name.",
                         "'%s' is an input, and an input is never changed", file->path);
    errno = EISDIR;
    char real[PATH_MAX + NAME_MAX + 2], *copy = vyre_arena_string(&job->arena, file->path);
    if (!copy || (exists ? S_ISDIR(status.st_mode) : !realpath(dirname(copy), real)))
        return vyre_file_failure(&cli->error, "write", file->path);
    const char *slash = strrchr(file->path, '/');
    if (exists)
        snprintf(real, sizeof real, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    else
        snprintf(real + strlen(real), NAME_MAX + 2, "/%s", slash ? slash + 1 : file->path);
    // What is not a plain file, such as /dev/null, can take several outputs, one after another.
    file->real = exists && !S_ISREG(status.st_mode) ? NULL : vyre_arena_string(&job->arena, real);
    return job->arena.failed ? vyre_out_of_memory(&cli->error) : VYRE_OK;
}

static vyre_status add_to_file(struct cli *cli, struct cli_job *job, struct outputs *outputs,
                               struct destination file, struct saved_array saved) {
    struct destination *same = NULL;
    for (uint32_t i = 0; file.real && i < outputs->files.count; i++) {
        if (outputs->files.items[i].real && strcmp(outputs->files.items[i].real, file.real) == 0)
            same = &outputs->files.items[i];
    }
    if (same && (same->format != VYRE_FORMAT_SAFETENSORS || file.format != same->format))
        return cli_misuse(cli, "two outputs go to '%s', but only safetensors holds several",
                          file.path);
    if (same)
        same->names_tensor |= file.names_tensor;
    bool added = VYRE_PUSH(&job->arena, same ? &same->arrays : &file.arrays, saved) &&
                 (same || VYRE_PUSH(&job->arena, &outputs->files, file));
    return added ? VYRE_OK : vyre_out_of_memory(&cli->error);
}

// One row of u8 is a file's content. The bytes of any other array mean nothing without its type and
// shape, and are not the image or table that a name may promise.
static vyre_status check_is_bytes(struct cli *cli, const struct array *array, const char *path) {
    if (array->type == VYRE_U8 && array->shape.rank <= 1)
        return VYRE_OK;
    return vyre_fail(&cli->error, VYRE_E_FILE,
                     "End the name with .npy or .safetensors, which are the formats that it can "
                     "write; or, for the elements as memory holds them, write raw:FILE.",
                     "'%s' would get only the raw bytes of '%s', which is %s", path, array->name,
                     vyre_shape_phrase(array->type, &array->shape).text);
}

static bool saves_tensor(const struct destination *file, const char *name) {
    for (uint32_t i = 0; i < file->arrays.count; i++) {
        if (strcmp(file->arrays.items[i].name, name) == 0)
            return true;
    }
    return false;
}

// FILE:TENSOR reads as if it changed one tensor, but the file is written afresh.
static vyre_status check_drops_nothing(struct cli *cli, const struct destination *file) {
    vyre_file *old;
    if (!file->real || vyre_file_open(file->path, file->format, &old, NULL))
        return VYRE_OK;
    const struct vyre_file_tensor *tensor;
    for (size_t i = 0; (tensor = vyre_file_tensor(old, i)) && saves_tensor(file, tensor->name);)
        i++;
    vyre_status status = VYRE_OK;
    if (tensor)
        status = vyre_fail(
            &cli->error, VYRE_E_EXISTS, "Write to another file, or delete that one first.",
            "'%s' would be replaced whole, and lose its tensor '%s'", file->path, tensor->name);
    vyre_file_close(old);
    return status;
}

static vyre_status plan_file(struct cli *cli, struct cli_job *job, struct outputs *outputs,
                             const char *word) {
    struct saved_array saved = {0};
    const char *text;
    if (split_assignment(cli, &job->arena, word, &saved.name, &text))
        return cli->error.code;
    if (!text[0])
        return cli_misuse(cli, "-o %s names no file", word);
    if (find_output(cli, job, saved.name, &saved.array))
        return cli->error.code;

    struct destination file = {.path = text};
    bool raw = skip_raw_prefix(&file.path);
    const char *tensor = raw ? NULL : split_tensor_path(&job->arena, text, &file.path);
    saved.name = tensor ? tensor : saved.name;
    file.names_tensor = tensor;
    file.format = raw ? VYRE_FORMAT_RAW : vyre_format_of(file.path);
    if (is_standard_output(&file) && cli->json)
        return cli_misuse(cli, "raw bytes and --json cannot share standard output");
    if (!is_standard_output(&file) && locate(cli, job, &file))
        return cli->error.code;
    if (!raw && !file.format && file.real && check_is_bytes(cli, saved.array, file.path))
        return cli->error.code;
    return add_to_file(cli, job, outputs, file, saved);
}

static bool is_saved(const struct outputs *outputs, const struct array *array) {
    for (uint32_t i = 0; i < outputs->files.count; i++) {
        const struct destination *file = &outputs->files.items[i];
        for (uint32_t k = 0; k < file->arrays.count; k++) {
            if (file->arrays.items[k].array == array)
                return true;
        }
    }
    return false;
}

vyre_status outputs_plan(struct cli *cli, struct cli_job *job, struct outputs *outputs) {
    for (uint32_t i = 0; i < cli->outputs.count; i++) {
        if (plan_file(cli, job, outputs, cli->outputs.items[i]))
            return cli->error.code;
    }
    for (uint32_t i = 0; i < outputs->files.count; i++) {
        const struct destination *file = &outputs->files.items[i];
        if (file->names_tensor && check_drops_nothing(cli, file))
            return cli->error.code;
    }
    const struct vyre_param *param;
    for (vyre_access access = VYRE_OUT; access <= VYRE_INOUT; access++) {
        for (size_t i = 0; (param = vyre_program_param(job->program, i)); i++) {
            if (param->access == access && !is_saved(outputs, job->arrays[i]) &&
                !VYRE_PUSH(&job->arena, &outputs->printed, job->arrays[i]))
                return vyre_out_of_memory(&cli->error);
        }
    }
    return VYRE_OK;
}

static vyre_status write_file(struct cli *cli, struct cli_job *job, struct destination *file) {
    struct vyre_host_tensor *tensors =
        VYRE_NEW(&job->arena, struct vyre_host_tensor, file->arrays.count);
    if (!tensors)
        return vyre_out_of_memory(&cli->error);
    for (uint32_t i = 0; i < file->arrays.count; i++) {
        const struct array *array = file->arrays.items[i].array;
        tensors[i] = (struct vyre_host_tensor){file->arrays.items[i].name, array->type,
                                               array->shape, array->data};
        if (file->format == VYRE_FORMAT_NPY && array->type == VYRE_BF16)
            note("NumPy has no bf16, so '%s' is widened to f32 in '%s'", array->name, file->path);
        if (is_standard_output(file)) {
            fwrite(array->data, 1, array_size(array), stdout);
            return VYRE_OK;
        }
    }
    return vyre_draft_write(&file->draft, file->path, file->format, tensors, file->arrays.count,
                            &cli->error);
}

// Signals are blocked meanwhile, so that Ctrl-C or a limit on file size leaves no temporary file
// behind.
static vyre_status write_plain_files(struct cli *cli, struct cli_job *job,
                                     struct outputs *outputs) {
    sigset_t all, before;
    sigfillset(&all);
    signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_BLOCK, &all, &before);
    vyre_status status = VYRE_OK;
    struct destination *files = outputs->files.items;
    for (uint32_t i = 0; !status && i < outputs->files.count; i++)
        status = files[i].real ? write_file(cli, job, &files[i]) : VYRE_OK;
    for (uint32_t i = 0; !status && i < outputs->files.count; i++)
        status = vyre_draft_commit(&files[i].draft, &cli->error);
    for (uint32_t i = 0; i < outputs->files.count; i++)
        vyre_draft_drop(&files[i].draft);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

static void print_json(const struct outputs *outputs) {
    fputs("{", stdout);
    for (uint32_t i = 0; i < outputs->printed.count; i++) {
        fputs(i ? ", " : "", stdout);
        show_array_json(outputs->printed.items[i]);
    }
    puts("}");
}

vyre_status outputs_deliver(struct cli *cli, struct cli_job *job, struct outputs *outputs) {
    // Streams go first: they cannot be taken back, and they may block for ever.
    bool stdout_taken = false;
    for (uint32_t i = 0; i < outputs->files.count; i++) {
        struct destination *file = &outputs->files.items[i];
        stdout_taken |= is_standard_output(file);
        if (!file->real && write_file(cli, job, file))
            return cli->error.code;
    }
    if (outputs->files.count && write_plain_files(cli, job, outputs))
        return cli->error.code;
    if (cli->json)
        print_json(outputs);
    for (uint32_t i = 0; !cli->json && i < outputs->printed.count; i++)
        show_array(stdout_taken ? stderr : stdout, outputs->printed.items[i], job->gives_hashes);
    return VYRE_OK;
}
