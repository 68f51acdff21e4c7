// Where a job's results go: into files, or onto standard output.
#pragma once

#include "client/cli/job.h"
#include "client/files/write.h"

struct destination {
    const char *path; // "-" is standard output.
    const char *real; // With its folder resolved, to tell when two name one file.
    vyre_format format;
    bool names_tensor; // It was given as FILE:TENSOR.
    VYRE_LIST(struct saved_array) arrays;
    struct draft draft;
};

struct saved_array {
    const char *name; // In the file.
    const struct array *array;
};

// Starts zeroed, and lives in the job's arena.
struct outputs {
    VYRE_LIST(struct destination) files;
    VYRE_LIST(const struct array *) printed;
};

// Reads each -o before the job runs, so that a mistake in one wastes no work.
vyre_status outputs_plan(struct cli *cli, struct cli_job *job, struct outputs *outputs);
// Either all of the files appear or none does.
vyre_status outputs_deliver(struct cli *cli, struct cli_job *job, struct outputs *outputs);
