// A program and its arguments, as the command line gives them.
#pragma once

#include "client/cli/array.h"

struct assignment {
    const char *name, *value;
    struct array array; // Opened if it has a name.
};

// Starts zeroed.
struct cli_job {
    struct vyre_arena arena;
    struct assignment *given;
    size_t given_count;
    bool tries_sizes; // A size that is not given gets a trial value.
    bool takes_zeros; // An array that has only a shape can be run on, and holds zeros.

    vyre_file *source; // The program's file, if it has one.
    vyre_program *program;
    bool gives_hashes;

    // For each of the program's parameters, once they are bound. A scalar has a cell and no array.
    struct array **arrays;
    vyre_cell *cells;
};

// Cuts "NAME=VALUE" in two.
vyre_status split_assignment(struct cli *cli, struct vyre_arena *arena, const char *word,
                             const char **name, const char **value);
// NULL if it is not given.
struct assignment *job_find(const struct cli_job *job, const char *name);

// Makes the program. The words are an op or a file, and then NAME=VALUE.
vyre_status job_prepare(struct cli *cli, struct cli_job *job, const char *const *words,
                        size_t count);
vyre_status job_prepare_op(struct cli *cli, struct cli_job *job, const char *name);
vyre_status job_prepare_text(struct cli *cli, struct cli_job *job, const char *path);

// Finds an argument for each parameter.
vyre_status job_bind(struct cli *cli, struct cli_job *job);
// Leaves the results in the arrays of the written parameters.
vyre_status job_execute(struct cli *cli, struct cli_job *job);
// Runs it once, and then profiles `runs` more runs from the same inputs. It reads no results.
vyre_status job_profile(struct cli *cli, struct cli_job *job, uint64_t runs, vyre_profile **out);
void job_free(struct cli_job *job);

// Reads one number, such as a scalar or a size.
vyre_status read_single(struct cli *cli, const struct assignment *given, vyre_type type,
                        vyre_cell *cell);
