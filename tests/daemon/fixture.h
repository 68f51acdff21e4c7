// What the daemon's tests share: a daemon with one client, small programs, and other processes.
#pragma once

#include "ir/base/math.h"
#include "tests/support/daemon.h"
#include "tests/support/suite.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)

extern struct test_daemon vyred;
extern vyre_client *client;

// Starts the daemon and the client. Both arguments may be NULL; `testing` is for $VYRE_TESTING.
void start(const char *config, const char *testing);
// A suite of tests, ending with NULL, after each of which the daemon must exit cleanly.
Suite *fixture_suite(const char *name, const TTest *const *tests);
// Adds tests that act as other users, and are reported as skipped without root. Gives the suite,
// whose vyre_test() should say ROOT.
Suite *with_root_tests(Suite *suite, const TTest *const *tests);

// Like ck_assert_status(), but the cause must also hold `words`.
#define ck_assert_refused(call, expected, words)                                         \
    do {                                                                                 \
        struct vyre_error error = {0};                                                   \
        vyre_status status_ = (call);                                                    \
        ck_assert_msg(status_ == (expected) && strstr(error.cause, words) && *error.fix, \
                      "%s gave %s: %s", #call, vyre_status_name(status_), error.cause);  \
    } while (0)

// --- Buffers and programs

vyre_buffer *new_buffer(vyre_client *owner, uint64_t size);
vyre_buffer *new_shared_buffer(vyre_client *owner, uint64_t size);
uint32_t word_at(vyre_buffer *buffer, uint64_t index);
void set_word(vyre_buffer *buffer, uint64_t index, uint32_t word);
vyre_module *load(vyre_client *owner, const char *text);

// Adds `by`, 1 unless it is given, to the first word of a buffer.
#define BUMP "kernel bump(x: inout u32[1], by: u32 = 1) threads(1) group(1) { x[0] += by }"
// Hours of work in short groups, which ends only if it is cancelled. It writes its first argument.
#define LONG_JOB                                                                \
    "kernel long_job(x: inout u32[1], turns: u32 = 20000) groups(60000000) {\n" \
    "    var v = global_id.x\n"                                                 \
    "    for i in 0..turns { v = v * v + i }\n"                                 \
    "    if v == 12345 { x[0] = v }\n"                                          \
    "}"

// Runs BUMP or LONG_JOB, with the default for its scalar.
vyre_job run_on(vyre_module *module, vyre_buffer *buffer);
// Asserts that a client's jobs run, and give the right result.
void assert_works(vyre_client *someone);

// --- The daemon, seen from outside

// Waits until a number in the status has this value.
void await_status(const char *path, int64_t value);
// Waits until a count of device time in the status has grown.
void await_device_time(const char *path);
void await_log(const char *words);
size_t daemon_open_files(void);
size_t daemon_mappings_of(const char *name);
int64_t daemon_resident_bytes(void);

// --- Other processes

#define ALICE 61001
#define BOB 61002
#define STAFF 61100 // A group that holds every user except OUTSIDER.
#define OUTSIDER 61003

// For tests that also work with one user. A test that needs several goes in with_root_tests().
bool can_change_user(void);
// Connects with the credentials of another user.
vyre_client *connect_as(uid_t user);

// Runs `body` with a client of its own in a new process, as `user` if that is not 0 and the caller
// is root. It ends when `body` returns.
struct child {
    pid_t pid;
    int fd; // A socket between the parent and the child.
};
struct child spawn(void (*body)(vyre_client *own, int fd), uid_t user);
void send_all(int fd, const void *bytes, size_t size);
void receive_all(int fd, void *bytes, size_t size);
void signal_ready(int fd);
void await_ready(int fd);
void join_child(struct child child); // Asserts that it succeeded.
void kill_child(struct child child);
