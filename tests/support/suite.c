// Runs a test program's suite.
#include "tests/support/suite.h"

#include <err.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { EXIT_SKIPPED = 77 }; // vyre_test() gives CTest the same number.

// Check has no skips, and runs each test in a process of its own, so the count is shared memory.
static atomic_uint *skips;

void test_skip(const char *reason) {
    printf("SKIPPED %s: %s\n", tcase_name(), reason);
    fflush(stdout);
    ++*skips;
}

int test_run_suite(void) {
    skips = mmap(NULL, sizeof *skips, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (skips == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map memory");
    // Check's default of four seconds is too short for sanitizers on a busy machine.
    setenv("CK_DEFAULT_TIMEOUT", "300", 0);
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    if (*skips)
        printf("Of those checks, %u did not run.\n", *skips);
    if (failed)
        return EXIT_FAILURE;
    return *skips ? EXIT_SKIPPED : EXIT_SUCCESS;
}
