// No memory shows what another client left in it, and no file of a client's can fault the daemon.
#include "tests/daemon/raw.h"

#include <fcntl.h>
#include <sys/mman.h>

#define SECRET 0x5ec2e75e

// The driver's own bounds checks must not be what passes these.
static vyre_client *start_with_neighbour(void) {
    start(NULL, "no-robust-access,no-import");
    return can_change_user() ? connect_as(ALICE) : test_daemon_connect(&vyred);
}

// Leaves the secret in free device memory, and in the daemon's memory for staging and transfers.
static void litter(vyre_client *neighbour) {
    for (int shared = 0; shared < 2; shared++) {
        vyre_buffer *buffer =
            shared ? new_shared_buffer(neighbour, MIB) : new_buffer(neighbour, MIB);
        struct vyre_task fill = {
            .kind = VYRE_TASK_FILL, .to = buffer, .size = MIB, .pattern = SECRET};
        ck_assert_ok(vyre_submit(neighbour, &fill, 1, NULL, NULL, &error));
        ck_assert_uint_eq(word_at(buffer, 9), SECRET);
        vyre_buffer_destroy(buffer);
    }
    ck_assert_ok(vyre_sync(neighbour, VYRE_FOREVER, &error));
}

static void run_and_wait(vyre_client *owner, const char *text, vyre_buffer *buffer) {
    ck_assert_ok(vyre_wait(owner, run_on(load(owner, text), buffer), VYRE_FOREVER, &error));
}

static void assert_zeros(vyre_buffer *buffer) {
    size_t size = vyre_buffer_size(buffer);
    unsigned char *bytes = malloc(size);
    ck_assert_ok(vyre_buffer_read(buffer, 0, bytes, size, &error));
    ck_assert(bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
    free(bytes);
}

START_TEST(new_buffers_and_their_padding_hold_zeros) {
    vyre_client *neighbour = start_with_neighbour();
    for (int shared = 0; shared < 2; shared++) {
        litter(neighbour);
        vyre_buffer *odd = shared ? new_shared_buffer(client, 5) : new_buffer(client, 5);
        run_and_wait(client,
                     "kernel peek(x: inout u8[5], reach: i32 = 300) threads(1) group(1) {\n"
                     "    for i in -reach..reach { x[0] |= x[i] }\n"
                     "}",
                     odd);
        assert_zeros(odd);
        assert_zeros(shared ? new_shared_buffer(client, 9999) : new_buffer(client, 9999));
    }
    vyre_disconnect(neighbour);
}
END_TEST

START_TEST(scratch_that_a_kernel_leaves_unwritten_holds_zeros) {
    vyre_client *neighbour = start_with_neighbour();
    vyre_buffer *y = new_buffer(client, 4);
    ck_assert_uint_eq(word_at(y, 0), 0);
    litter(neighbour);
    run_and_wait(client,
                 "kernel lazy(y: out u32[N], n: u32) threads(1) { y[n] = 1 }\n"
                 "tensor t(y: out u32[], n: u32 = 7) { y = sum(lazy(n, N=100001)) }",
                 y);
    ck_assert_uint_eq(word_at(y, 0), 1);
    ck_assert_int_gt(test_status_number(client, "jobs.launches"), 0);
    vyre_disconnect(neighbour);
}
END_TEST

START_TEST(shared_memory_and_a_threads_arrays_hold_zeros) {
    vyre_client *neighbour = start_with_neighbour();
#define USING_MEMORY(statement)                                                             \
    "kernel k(x: inout u32[1], n: u32 = 64) groups(64) {\n"                                 \
    "    shared tile: u32[4096]\n"                                                          \
    "    var own: u32[64]\n"                                                                \
    "    for i in 0..n { " statement " }\n"                                                 \
    "    barrier()\n"                                                                       \
    "    for i in 0..2 * n { atomic_or(x, 0, tile[i * 64 + (local_id.x ^ 1)] | own[i]) }\n" \
    "}"
    vyre_buffer *theirs = new_buffer(neighbour, 4), *ours = new_buffer(client, 4);
    run_and_wait(neighbour,
                 USING_MEMORY("own[i] = 0x5ec2e75e; tile[i * 64 + local_id.x] = 0x5ec2e75e"),
                 theirs);
    ck_assert_uint_eq(word_at(theirs, 0), SECRET);
    run_and_wait(client, USING_MEMORY("if i == 99 { own[i] = 1; tile[i] = 1 }"), ours);
    assert_zeros(ours);
    vyre_disconnect(neighbour);
}
END_TEST

static int sealed_memfd(unsigned flags, off_t size) {
    int fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING | flags);
    if (fd >= 0)
        ck_assert(ftruncate(fd, size) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    return fd;
}

static void send_shared(struct raw *raw, int fd, uint64_t size) {
    Vyre__CreateBuffer create = VYRE__CREATE_BUFFER__INIT;
    create.size = size;
    create.shared = true;
    raw->channel.outgoing_fd = dup(fd);
    raw_send(raw, VYRE_REQUEST(CREATE_BUFFER, 1, .create_buffer = &create));
}

// The seal stops a file from shrinking, but not from losing its pages.
static void pull_memory_from_under_jobs(const char *testing) {
    start(NULL, testing);
    struct raw raw;
    raw_greet(&raw);
    int fd = sealed_memfd(0, MIB);
    send_shared(&raw, fd, MIB);
    Vyre__Fill fill = VYRE__FILL__INIT;
    fill.to = 1;
    fill.size = MIB;
    Vyre__Task task = VYRE__TASK__INIT;
    task.kind_case = VYRE__TASK__KIND_FILL;
    task.fill = &fill;
    for (int i = 0; i < 40; i++) {
        raw_submit(&raw, &task);
        if (i < 20 && i % 2)
            ck_assert_ok(raw_outcome(&raw, &error));
        ck_assert_int_eq(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, MIB), 0);
    }
    close(fd);
    raw_send(&raw, VYRE_REQUEST(RELEASE, 1, .release = VYRE_EMPTY));
    ck_assert_ok(raw_ask(&raw, VYRE_REQUEST(SYNC, 0, .sync = VYRE_EMPTY), &error));
    ck_assert_int_eq(test_status_number(client, "jobs.done"), 40);
    await_status("memory.buffer_bytes", 0);
    vyre_channel_close(&raw.channel);
}

START_TEST(a_memfd_may_be_emptied_and_freed_while_in_use) {
    pull_memory_from_under_jobs(NULL);
}
END_TEST

START_TEST(likewise_when_it_is_staged) {
    pull_memory_from_under_jobs("no-import");
}
END_TEST

// A huge page that has been punched out may not be there to come back, which raises SIGBUS.
START_TEST(a_memfd_of_huge_pages_is_refused) {
    int fd = sealed_memfd(MFD_HUGETLB, 1024 * MIB);
    if (fd < 0)
        return; // This kernel has none.
    start(NULL, NULL);
    struct raw raw;
    raw_greet(&raw);
    send_shared(&raw, fd, 4096);
    ck_assert_refused(raw_outcome(&raw, &error), VYRE_E_ARGUMENT, "huge pages");
    vyre_channel_close(&raw.channel);
}
END_TEST

Suite *test_suite(void) {
    const TTest *tests[] = {
        new_buffers_and_their_padding_hold_zeros,
        scratch_that_a_kernel_leaves_unwritten_holds_zeros,
        shared_memory_and_a_threads_arrays_hold_zeros,
        a_memfd_may_be_emptied_and_freed_while_in_use,
        likewise_when_it_is_staged,
        a_memfd_of_huge_pages_is_refused,
        NULL,
    };
    return fixture_suite("isolation", tests);
}
