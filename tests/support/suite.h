// What each test program gives to the shared main().
#pragma once

#include <check.h>

Suite *test_suite(void);
