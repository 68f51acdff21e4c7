// Runs a test program's suite.
#include "tests/support/suite.h"

#include <stdlib.h>

int test_run_suite(void) {
    // Check's default of four seconds is too short for sanitizers on a busy machine.
    setenv("CK_DEFAULT_TIMEOUT", "300", 0);
    SRunner *runner = srunner_create(test_suite());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
