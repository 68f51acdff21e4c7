// What the doctor command finds, printed as it is found.
#pragma once

#include <stdbool.h>

enum severity {
    FINE,
    NOTE,    // Worth knowing, but no fault.
    WARNING, // Jobs run, but worse than they could.
    PROBLEM, // No job can run.
};

struct findings {
    enum severity worst;
};

// `fix` may be NULL.
void add_finding(struct findings *findings, enum severity severity, const char *fix,
                 const char *format, ...) __attribute__((format(printf, 4, 5)));
