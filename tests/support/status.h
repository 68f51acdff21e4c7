// Assertions on the status of a call.
#pragma once

#include <check.h>
#include <vyre/error.h>

// For a call whose last argument is `&error`: these declare it.
#define ck_assert_status(call, expected)                                                   \
    do {                                                                                   \
        struct vyre_error error = {0};                                                     \
        vyre_status status_ = (call);                                                      \
        ck_assert_msg(status_ == (expected), "%s gave %s, not %s: %s", #call,              \
                      vyre_status_name(status_), vyre_status_name(expected), error.cause); \
    } while (0)
#define ck_assert_ok(call) ck_assert_status(call, VYRE_OK)
