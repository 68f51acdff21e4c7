// One client of the demo: it runs a text program on random data, and checks the outputs.
#pragma once

#include <vyre/error.h>

struct report {
    char summary[64];               // The program's first line, a comment.
    double first_run_ms, repeat_ms; // The first includes connecting and compiling.
    unsigned char output[2048];     // The start of its last buffer.
};

// Fails with VYRE_E_INTERNAL if the device and the reference interpreter disagree.
vyre_status run_client(const char *path, struct report *report, struct vyre_error *error);
