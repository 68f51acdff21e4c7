// Prints what the doctor command finds.
#include "client/cli/findings.h"

#include "client/cli/cli.h"
#include "ir/base/math.h"

#include <stdio.h>

void add_finding(struct findings *findings, enum severity severity, const char *fix,
                 const char *format, ...) {
    static const char *const labels[] = {"ok", "note", "warning", "problem"};
    struct vyre_error safe;
    va_list arguments;
    va_start(arguments, format);
    vyre_vfail(&safe, VYRE_OK, "", format, arguments);
    va_end(arguments);
    printf("%-9s%s\n", labels[severity], safe.cause);
    if (fix)
        printf("%-9sFix: %s\n", "", plain(fix).text);
    fflush(stdout);
    findings->worst = VYRE_MAX(findings->worst, severity);
}
