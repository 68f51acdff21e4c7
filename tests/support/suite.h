// What each test program gives to the shared main().
#pragma once

#include <check.h>

Suite *test_suite(void);

// Runs that suite, and gives the exit status.
int test_run_suite(void);
