// An engine on the CPU device, inside the test's own process. Any trouble fails the test.
#pragma once

#include "daemon/engine/engine.h"
#include "ir/base/math.h"
#include "tests/support/status.h"
#include "tests/support/suite.h"

#define RIG_MAX_TAGS 32768
#define RIG_MAX_USERS 10
#define RIG_MAX_HELD 64

// However loaded the machine, all that has been measured is short, and goes into one batch.
#define ONE_BATCH \
    "short-us=900000000,batch-us=900000000,slice-us=900000000,shared-slice-us=900000000"

struct outcome {
    vyre_status status;
    char *cause, *data;
    size_t size;
    bool was_merged;
    uint64_t device_ns, swap_ns;
    uint64_t order; // Among all of the rig's completions.
};

// A stream on an account of its own.
struct user {
    struct rig *rig;
    struct account *account;
    struct stream *stream;
    uint64_t sent, finished, heard;
    struct outcome *outcomes; // By tag.
};

// It owns the buffers and executables that the calls below give.
struct rig {
    uv_loop_t loop;
    struct engine *engine;
    struct user users[RIG_MAX_USERS];
    struct buffer *buffers[RIG_MAX_HELD];
    struct executable *executables[RIG_MAX_HELD];
    size_t user_count, buffer_count, executable_count;
    uint64_t completions;
    _Atomic unsigned warnings;
};

// `params` may be NULL. Its test setting is added to $VYRE_TESTING.
void rig_start(struct rig *rig, const struct engine_params *params);
void rig_stop(struct rig *rig);
struct engine_stats rig_stats(const struct rig *rig);

// Turns the loop until the condition holds.
#define rig_run_until(rig, condition) \
    while (!(condition))              \
    uv_run(&(rig)->loop, UV_RUN_ONCE)

struct user *rig_user(struct rig *rig, const struct account_limits *limits);
void user_leave(struct user *user);
void user_reconnect(struct user *user); // The jobs that it had get no outcome.
struct account_usage user_usage(const struct user *user);

// A program in the text form, with this value for its size N if it has one.
struct executable *rig_program(struct rig *rig, const char *text, int64_t n);
struct buffer *user_buffer(struct user *user, uint64_t size);

// These queue a job, and give its tag.
uint64_t user_submit(struct user *user, const struct task *tasks, size_t count);
uint64_t user_run(struct user *user, struct executable *executable, const struct binding *bindings);
uint64_t user_write(struct user *user, struct buffer *buffer, const void *data, size_t size);
uint64_t user_replay(struct user *user, struct recording *recording, const vyre_cell *slots,
                     size_t slot_count);

// Queues the job that compiles the recording. The caller must unreference that.
struct recording *user_record(struct user *user, const struct task *tasks, size_t count,
                              size_t slot_count);

const struct outcome *user_wait(struct user *user, uint64_t tag);
// Waits, and asserts the job's status.
const struct outcome *user_expect(struct user *user, uint64_t tag, vyre_status status);
// The bytes last as long as the rig.
const void *user_read(struct user *user, struct buffer *buffer, uint64_t offset, size_t size);
uint32_t user_word(struct user *user, struct buffer *buffer, uint64_t index);

// A tiny kernel. Each `shift` makes a pipeline of its own, and the name makes no difference.
struct executable *rig_variant(struct rig *rig, int shift, const char *name);
// Runs one, and asserts its result.
void user_run_variant(struct user *user, int shift);

#define BINDINGS(...) ((const struct binding[]){__VA_ARGS__})
#define ON(...)                  \
    {                            \
        .place = { __VA_ARGS__ } \
    }

// x[i] = x[i] * 3 + step + i, so that a group that runs twice, never or out of turn shows.
extern const char rig_advance[];
// Never ends. Even a driver that cuts its loop short takes seconds over each of its N groups.
extern const char rig_endless[];
