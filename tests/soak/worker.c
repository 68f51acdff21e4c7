// One client of the soak: the things that it does at random, each with its check.
#include "ir/base/math.h"
#include "proto/channel.h"
#include "tests/soak/weights.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <vyre/ops.h>

enum {
    WORDS = 64,              // In the buffer that lasts as long as the connection.
    MOST_WORDS = 600 * 1000, // In any other: enough to go through shared memory.
    MOST_BURST = 256,
    NAMES = 6,
    FIRST_USER = 61001,
    USERS = 4,
};

// Most of its threads write out of bounds, where other clients' buffers lie.
#define STEP                                                         \
    "kernel step(x: inout u32[64], a: u32, b: u32) threads(256) {\n" \
    "    let i = i32(global_id.x) - 96\n"                            \
    "    x[i] = x[i] * a + b\n"                                      \
    "}"
// Some tens of milliseconds of work, so that a cancel that fails harms no device.
#define SLOW                                                  \
    "kernel slow(x: inout u32[1], turns: u32) groups(%u) {\n" \
    "    var v = global_id.x\n"                               \
    "    for i in 0..turns { v = v * 69069 + i }\n"           \
    "    let total = group_sum(v)\n"                          \
    "    if local_id.x == 0 { atomic_add(x, 0, total) }\n"    \
    "}"
#define UPDATE "tensor update(x: inout u32[%zu], a: u32, b: u32) { x = x * a + b }"
#define SUMS "tensor sums(x: in u32[%zu], y: out u32[%zu]) { y = cumsum(x ^ %u) }"

// They differ, so that what leaves the device leaves gaps.
static const size_t kept_lengths[] = {1001, 23456, 100000};

// A buffer that lasts as long as the connection. Word i holds first + i * stride.
struct kept {
    vyre_buffer *buffer;
    vyre_module *update;
    uint32_t first, stride;
};

struct worker {
    struct soak *soak;
    struct random random;
    vyre_client *client;
    vyre_module *step;
    vyre_buffer *state;
    uint32_t model[WORDS]; // What `state` holds after the jobs so far.
    uint32_t *words;       // MOST_WORDS, for any use.
    struct kept *kept;
    size_t kept_count;
};

// --- Parts

static uint32_t any_word(struct worker *w) {
    return (uint32_t)random_bits(&w->random);
}

static size_t any_length(struct worker *w) {
    return (size_t)random_int(&w->random, 1, one_in(&w->random, 16) ? MOST_WORDS : 5000);
}

// The first word tells what all the others are.
static uint32_t *make_pattern(struct worker *w, uint32_t first, size_t length) {
    for (size_t i = 0; i < length; i++)
        w->words[i] = first + (uint32_t)i * 0x9e3779b9;
    return w->words;
}

static vyre_buffer *create(struct worker *w, size_t length, bool shared) {
    vyre_buffer *buffer;
    struct vyre_buffer_params params = {.size = 4 * length, .shared = shared};
    MUST(vyre_buffer_create(w->client, &params, &buffer, &error));
    return buffer;
}

static vyre_buffer *create_pattern(struct worker *w, size_t length) {
    vyre_buffer *buffer = create(w, length, false);
    MUST(vyre_buffer_write(buffer, 0, make_pattern(w, any_word(w), length), 4 * length, &error));
    return buffer;
}

static void check(struct worker *w, vyre_buffer *buffer, const uint32_t *wanted, const char *what) {
    size_t size = vyre_buffer_size(buffer);
    uint32_t *got = malloc(size);
    if (!got)
        err(1, "cannot check %s", what);
    MUST(vyre_buffer_read(buffer, 0, got, size, &error));
    for (size_t i = 0; i < size / 4; i++)
        if (got[i] != wanted[i])
            errx(1, "word %zu of %zu in %s is %#x, not %#x", i, size / 4, what, got[i], wanted[i]);
    free(got);
    w->soak->checks++;
}

__attribute__((format(printf, 2, 3))) static vyre_module *load(struct worker *w, const char *format,
                                                               ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    vyre_program *program;
    vyre_module *module;
    MUST(vyre_parse(text, length, NULL, 0, &program, &error));
    MUST(vyre_module_load(w->client, program, &module, &error));
    vyre_program_destroy(program);
    w->soak->programs++;
    return module;
}

// Chooses the scalars of a step, and takes it in the model. An odd factor forgets no earlier fault.
static void model_step(struct worker *w, vyre_cell scalars[2]) {
    uint32_t a = any_word(w) | 1, b = any_word(w);
    for (size_t i = 0; i < WORDS; i++)
        w->model[i] = w->model[i] * a + b;
    scalars[0] = a;
    scalars[1] = b;
}

static size_t submit_steps(struct worker *w) {
    size_t count = (size_t)random_int(&w->random, 1, MOST_BURST);
    struct vyre_arg args[MOST_BURST][3];
    struct vyre_task tasks[MOST_BURST];
    for (size_t i = 0; i < count; i++) {
        vyre_cell scalars[2];
        model_step(w, scalars);
        args[i][0] = vyre_arg_buffer(w->state, 0);
        args[i][1] = vyre_arg_cell(scalars[0]);
        args[i][2] = vyre_arg_cell(scalars[1]);
        tasks[i] = (struct vyre_task){.module = w->step, .args = args[i], .arg_count = 3};
    }
    MUST(vyre_submit_each(w->client, tasks, count, NULL, NULL, &error));
    return count;
}

// Jobs count only once their result has been seen.
static void check_steps(struct worker *w, size_t count) {
    check(w, w->state, w->model, "the steps");
    w->soak->jobs += count;
}

static uint32_t *kept_words(struct worker *w, const struct kept *kept) {
    for (size_t i = 0, length = vyre_buffer_size(kept->buffer) / 4; i < length; i++)
        w->words[i] = kept->first + (uint32_t)i * kept->stride;
    return w->words;
}

static void create_kept(struct worker *w) {
    vyre_module *updates[VYRE_LEN(kept_lengths)];
    for (size_t i = 0; i < VYRE_LEN(updates); i++)
        updates[i] = load(w, UPDATE, kept_lengths[i]);
    w->kept_count = 0;
    for (size_t bytes = 0; bytes < w->soak->kept_bytes; w->kept_count++) {
        size_t kind = any_word(w) % VYRE_LEN(updates), length = kept_lengths[kind];
        if (!(w->kept = reallocarray(w->kept, w->kept_count + 1, sizeof *w->kept)))
            err(1, "cannot keep a buffer");
        struct kept *kept = &w->kept[w->kept_count];
        *kept =
            (struct kept){create(w, length, false), updates[kind], any_word(w), any_word(w) | 1};
        MUST(vyre_buffer_write(kept->buffer, 0, kept_words(w, kept), 4 * length, &error));
        bytes += 4 * length;
    }
}

static struct kept *any_kept(struct worker *w) {
    return &w->kept[any_word(w) % w->kept_count];
}

static vyre_job submit_update(struct kept *kept, uint32_t a, uint32_t b) {
    struct vyre_arg args[] = {vyre_arg_buffer(kept->buffer, 0), vyre_arg_cell(a), vyre_arg_cell(b)};
    vyre_job job;
    MUST(vyre_run(kept->update, args, 3, &job, &error));
    kept->first = kept->first * a + b;
    kept->stride *= a;
    return job;
}

static void check_kept(struct worker *w, const struct kept *kept) {
    check(w, kept->buffer, kept_words(w, kept), "a buffer that was kept");
}

static void open_connection(struct worker *w) {
    w->client = soak_connect(w->soak);
    w->step = load(w, STEP);
    w->state = create(w, WORDS, false);
    memset(w->model, 0, sizeof w->model);
    if (w->soak->kept_bytes)
        create_kept(w);
    w->soak->connections++;
}

// --- Acts

static void run_steps(struct worker *w) {
    check_steps(w, submit_steps(w));
}

static void replay_steps(struct worker *w) {
    struct vyre_arg args[] = {vyre_arg_buffer(w->state, 0), vyre_arg_slot(0), vyre_arg_slot(1)};
    struct vyre_task task = {.module = w->step, .args = args, .arg_count = 3};
    vyre_recording *recording;
    MUST(vyre_record(w->client, &task, 1, &recording, &error));
    size_t count = (size_t)random_int(&w->random, 1, 32);
    for (size_t i = 0; i < count; i++) {
        vyre_cell scalars[2];
        model_step(w, scalars);
        MUST(vyre_replay(recording, scalars, 2, NULL, NULL, &error));
    }
    vyre_recording_destroy(recording);
    check_steps(w, count);
}

static void copy(struct worker *w) {
    size_t length = any_length(w);
    vyre_buffer *to = create(w, length, one_in(&w->random, 2));
    check(w, to, memset(w->words, 0, 4 * length), "a new buffer");
    vyre_buffer *from = create_pattern(w, length);
    struct vyre_task task = {.kind = VYRE_TASK_COPY, .to = to, .from = from, .size = 4 * length};
    MUST(vyre_submit(w->client, &task, 1, NULL, NULL, &error));
    vyre_buffer_destroy(from);
    check(w, to, w->words, "a copy");
    vyre_buffer_destroy(to);
    w->soak->jobs++;
}

// Most programs are ones that others want too, and a few are new to the daemon.
static void compile(struct worker *w) {
    size_t length = (size_t)ONE_OF(&w->random, 100, 20000);
    uint32_t mask = one_in(&w->random, 64) ? any_word(w) : 1;
    vyre_module *sums = load(w, SUMS, length, length, mask);
    vyre_buffer *x = create_pattern(w, length), *y = create(w, length, false);
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), vyre_arg_buffer(y, 0)};
    MUST(vyre_run(sums, args, 2, NULL, &error));
    vyre_module_destroy(sums);
    vyre_buffer_destroy(x);
    for (size_t i = 0; i < length; i++)
        w->words[i] = (w->words[i] ^ mask) + (i ? w->words[i - 1] : 0);
    check(w, y, w->words, "running sums");
    vyre_buffer_destroy(y);
    w->soak->jobs++;
}

static void cancel(struct worker *w) {
    uint32_t groups = w->soak->on_gpu ? 100000 : 64, turns = w->soak->on_gpu ? 20000 : 4000;
    vyre_module *slow = load(w, SLOW, groups);
    vyre_buffer *x = create(w, 1, false);
    struct vyre_arg args[] = {vyre_arg_buffer(x, 0), vyre_arg_cell(turns)};
    vyre_job job;
    MUST(vyre_run(slow, args, 2, &job, &error));
    size_t behind = submit_steps(w);
    MAY(VYRE_E_TIMEOUT, vyre_wait(w->client, job, (int)ONE_OF(&w->random, 0, 1, 5, 50), &error));
    MUST(vyre_cancel(w->client, job, &error));
    if (MAY(VYRE_E_CANCELLED, vyre_wait(w->client, job, VYRE_FOREVER, &error))) {
        w->soak->cancels++;
    } else {
        // Each thread ends with a * id + b.
        uint32_t a = 1, b = 0;
        for (uint32_t i = 0; i < turns; i++) {
            a *= 69069;
            b = b * 69069 + i;
        }
        uint64_t threads = 64 * (uint64_t)groups;
        uint32_t total = (uint32_t)(threads * (threads - 1) / 2 * a + threads * b);
        check(w, x, &total, "a job that outran its cancel");
    }
    vyre_buffer_destroy(x);
    vyre_module_destroy(slow);
    check_steps(w, behind);
}

static void publish_pattern(struct worker *w, const char *name) {
    size_t length = any_length(w);
    struct vyre_tensor tensor = {.name = "pattern",
                                 .type = VYRE_U32,
                                 .shape = {1, {(int64_t)length}},
                                 .buffer = create_pattern(w, length)};
    struct vyre_publish_params params = {
        .name = name, .tensors = &tensor, .tensor_count = 1, .replace = true};
    MUST(vyre_publish(w->client, &params, &error));
    vyre_buffer_destroy(tensor.buffer);
    w->soak->publications++;
}

// All the workers of a user publish, replace, attach and withdraw the same few names.
static void share(struct worker *w) {
    char name[64];
    snprintf(name, sizeof name, SOAK_NAME "%u", w->soak->supervisor, any_word(w) % NAMES);
    vyre_publication *publication;
    MUST(vyre_attach_or_claim(w->client, name, VYRE_FOREVER, &publication, &error));
    if (!publication || one_in(&w->random, 4))
        publish_pattern(w, name);
    if (one_in(&w->random, 4))
        MAY(VYRE_E_NOT_FOUND, vyre_unpublish(w->client, name, &error));
    if (!publication)
        return;
    const struct vyre_tensor *tensor = vyre_publication_tensor(publication, 0);
    uint32_t first;
    MUST(vyre_buffer_read(tensor->buffer, 0, &first, sizeof first, &error));
    check(w, tensor->buffer, make_pattern(w, first, (size_t)tensor->shape.dims[0]), name);
    vyre_publication_close(publication);
}

static void multiply(struct worker *w) {
    multiply_by_weights(w->soak, w->client, &w->random);
}

static void hand_off(struct worker *w) {
    vyre_client *other = soak_connect(w->soak);
    vyre_buffer *given = create_pattern(w, any_length(w)), *taken;
    struct vyre_token token;
    // An offer outlives its maker until it lapses, and the soak's end waits for that.
    MUST(vyre_handoff_offer(given, 1000, &token, &error));
    if (!MAY(VYRE_E_NOT_FOUND, vyre_handoff_accept(other, &token, &taken, &error))) {
        MUST(vyre_handoff_pass(given, &error));
        MUST(vyre_handoff_wait(taken, VYRE_FOREVER, &error));
        check(w, taken, w->words, "a buffer that was handed off");
    }
    vyre_buffer_destroy(given);
    vyre_disconnect(other);
}

static void fail_a_job(struct worker *w) {
    vyre_buffer *small = create(w, WORDS - 1, false);
    struct vyre_arg args[] = {vyre_arg_buffer(small, 0), vyre_arg_cell(1), vyre_arg_cell(1)};
    vyre_job job;
    vyre_status status = MAY(VYRE_E_ARGUMENT, vyre_run(w->step, args, 3, &job, &error));
    if (!status && !MAY(VYRE_E_ARGUMENT, vyre_wait(w->client, job, VYRE_FOREVER, &error)))
        errx(1, "a job ran on a buffer that is too small");
    vyre_buffer_destroy(small);
    run_steps(w);
}

// Leaves half a greeting on one connection, and replies unread on the other.
static void stall(struct worker *w) {
    struct sockaddr_un address;
    MUST(vyre_socket_address(w->soak->socket, &address, &error));
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        send(fd, "\x09\0\0\0\x1a", (size_t)random_int(&w->random, 1, 5), MSG_NOSIGNAL) < 0)
        err(1, "cannot reach the daemon");
    size_t count = submit_steps(w);
    usleep((useconds_t)random_int(&w->random, 0, 200 * 1000));
    close(fd);
    w->soak->stalls++;
    check_steps(w, count);
}

static void reconnect(struct worker *w) {
    submit_steps(w);
    vyre_disconnect(w->client);
    open_connection(w);
}

// The buffer that it checks is seldom one of those, so most updates go through swap first.
static void update_kept(struct worker *w) {
    for (int64_t count = random_int(&w->random, 1, 4); count > 0; count--) {
        struct kept *kept = any_kept(w);
        uint32_t a = any_word(w) | 1;
        submit_update(kept, a, any_word(w));
    }
    check_kept(w, any_kept(w));
}

// The job most likely waits for its buffer to arrive. It changes no word, however far it gets.
static void cancel_a_move(struct worker *w) {
    struct kept *kept = any_kept(w);
    vyre_job job = submit_update(kept, 1, 0);
    usleep((useconds_t)ONE_OF(&w->random, 0, 100, 1000, 10000));
    MUST(vyre_cancel(w->client, job, &error));
    if (MAY(VYRE_E_CANCELLED, vyre_wait(w->client, job, VYRE_FOREVER, &error)))
        w->soak->cancels++;
    check_kept(w, kept);
}

static const struct {
    void (*perform)(struct worker *w);
    unsigned weight;
    bool needs_kept;
} acts[] = {{run_steps, 12},
            {replay_steps, 2},
            {copy, 3},
            {compile, 2},
            {cancel, 2},
            {share, 3},
            {hand_off, 1},
            {fail_a_job, 1},
            {stall, 1},
            {reconnect, 1},
            {multiply, 6},
            {update_kept, 24, true},
            {cancel_a_move, 8, true}};

static void act(struct worker *w) {
    unsigned total = 0, chosen = 0;
    for (unsigned i = 0; i < VYRE_LEN(acts); i++)
        if ((w->kept_count || !acts[i].needs_kept) &&
            any_word(w) % (total += acts[i].weight) < acts[i].weight)
            chosen = i;
    acts[chosen].perform(w);
}

// Root's workers are several tenants, if other users are allowed to use the socket.
static void choose_user(const struct soak *soak, unsigned number) {
    if (geteuid() == 0 && seteuid(FIRST_USER + number % USERS) == 0 &&
        faccessat(AT_FDCWD, soak->socket, W_OK, AT_EACCESS) != 0 && seteuid(0) != 0)
        err(1, "cannot become root again");
}

void work(struct soak *soak, unsigned number, uint64_t seed) {
    choose_user(soak, number);
    // After the change of user, which would undo it.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct worker w = {.soak = soak, .random = {seed}, .words = malloc(4 * MOST_WORDS)};
    if (!w.words || getppid() != soak->supervisor)
        errx(1, "a client could not start");
    open_connection(&w);
    do {
        note_beginning(soak, number);
        act(&w);
    } while (!soak->stopping && !one_in(&w.random, 500));
    for (size_t i = 0; i < w.kept_count; i++) {
        note_beginning(soak, number);
        check_kept(&w, &w.kept[i]);
    }
    // It leaves with jobs under way, and without a goodbye.
    submit_steps(&w);
}
