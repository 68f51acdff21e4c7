// The main() of each test program that has none of its own.
#include "tests/support/suite.h"

int main(void) {
    return test_run_suite();
}
