// Starts a private vyred for a test, in a temporary folder. Any trouble fails the test.
//
// The daemon takes the CPU device of the Vulkan driver that the environment names, if it names
// one. $VYRE_TEST_DEVICE replaces "cpu" as its --device.
#pragma once

#include "tests/support/status.h"

#include <stdio.h>
#include <sys/types.h>
#include <vyre/client.h>

struct test_daemon_params {
    const char *program;            // In place of vyred.
    const char *config;             // The text of its config file.
    const char *const *flags;       // More arguments, ending with NULL.
    const char *const *environment; // "NAME=VALUE", ending with NULL. $VYRE_TESTING is added to.
};

struct test_daemon {
    pid_t pid;       // 0 while it is not running.
    char folder[64]; // Holds the rest, and whatever a test puts there.
    char socket[96], cache[96], config[96], log[96];
};

// Returns once it listens. `params` may be NULL. The daemon dies with the calling thread.
void test_daemon_start(struct test_daemon *daemon, const struct test_daemon_params *params);
// Makes only the folder, for test_daemon_resume().
void test_daemon_prepare(struct test_daemon *daemon);
// Sends SIGTERM and asserts a clean exit, but keeps the folder, and so the cache.
void test_daemon_halt(struct test_daemon *daemon);
// Starts a daemon again, in the folder of one that has ended.
void test_daemon_resume(struct test_daemon *daemon, const struct test_daemon_params *params);
// The same, for one that may not start. Its pid is then 0, and this gives its wait status.
int test_daemon_try(struct test_daemon *daemon, const struct test_daemon_params *params);
// Halts it if it is running, and removes the folder.
void test_daemon_stop(struct test_daemon *daemon);

vyre_client *test_daemon_connect(const struct test_daemon *daemon);
// What it has logged so far, for free().
char *test_daemon_log(const struct test_daemon *daemon);

// A number from the daemon's status, by a path such as "jobs.done" or "tenants.0.memory_bytes".
int64_t test_status_number(vyre_client *client, const char *path);
// The sum of a number over all the tenants in the status.
int64_t test_tenants_total(vyre_client *client, const char *name);

// A program that runs with $VYRE_SOCKET set to a daemon's, or to nothing if that is NULL.
struct test_program {
    pid_t pid;
    FILE *output; // Its standard output and error together.
};
void test_program_start(struct test_program *program, const struct test_daemon *daemon,
                        const char *const *argv);
// Gives its exit status, and the rest of its output for free().
int test_program_finish(struct test_program *program, char **output);
