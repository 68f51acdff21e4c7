// What each test program gives to the shared main().
#pragma once

#include <check.h>

Suite *test_suite(void);

// Reports that the running test cannot be done here. The test, or its child, must then return.
void test_skip(const char *reason);

// Runs that suite, and gives the exit status: 77 if no test failed but some were skipped.
int test_run_suite(void);
