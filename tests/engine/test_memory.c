// Buffers: zeroing, quotas, a full device, and shared memory.
#include "tests/engine/rig.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vyre/builder.h>

#define MIB (1 << 20)

static struct buffer *allocate(struct user *user, uint64_t size) {
    struct buffer *buffer = NULL;
    ck_assert_ok(buffer_allocate(user->stream, ++user->sent, size, &buffer, &error));
    return buffer;
}

static const uint64_t sizes[] = {1001, 70 * MIB};

START_TEST(memory_is_zeroed_for_its_next_owner) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *first = rig_user(&rig, NULL), *second = rig_user(&rig, NULL);
    struct buffer *secret = allocate(first, sizes[_i]);
    struct task fill = {
        .kind = TASK_FILL, .to = {secret}, .size = sizes[_i], .pattern = UINT32_MAX};
    user_expect(first, user_submit(first, &fill, 1), VYRE_OK);
    buffer_unref(secret);

    // Another stream reads it, before its own has had a turn.
    struct buffer *fresh = user_buffer(second, sizes[_i]);
    const char zeros[1000] = {0};
    ck_assert_mem_eq(user_read(first, fresh, sizes[_i] - 1000, 1000), zeros, 1000);
    ck_assert_mem_eq(user_read(second, fresh, 0, 1000), zeros, 1000);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_quota_refuses_buffers_and_still_lets_jobs_run) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, &(struct account_limits){.memory_bytes = MIB});
    struct buffer *all = user_buffer(user, MIB), *more = NULL;
    ck_assert_uint_eq(user_word(user, all, 5), 0);
    struct vyre_error refusal;
    ck_assert_int_eq(buffer_allocate(user->stream, 9, 1, &more, &refusal), VYRE_E_QUOTA);
    ck_assert(strstr(refusal.cause, "uses 1048576 bytes") && strstr(refusal.cause, "of 1048576"));
    ck_assert_status(buffer_allocate(user->stream, 9, UINT64_MAX, &more, &error), VYRE_E_QUOTA);
    ck_assert(user_usage(user).device_bytes == MIB && user_usage(user).host_bytes == 0);
    ck_assert_uint_eq(rig_stats(&rig).buffer_bytes, MIB);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_full_device_fails_one_buffer_alone) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "device-memory=104857600"});
    struct user *user = rig_user(&rig, NULL);
    struct buffer *held = allocate(user, 70 * MIB), *failed = user_buffer(user, 80 * MIB);
    uint64_t creation = user->sent;
    uint64_t use = user_write(user, failed, "abcd", 4);
    ck_assert_uint_eq(user_word(user, user_buffer(user, 100), 0), 0);
    user_expect(user, creation, VYRE_E_DEVICE_MEMORY);
    user_expect(user, use, VYRE_E_DEVICE_MEMORY);
    ck_assert_uint_eq(rig_stats(&rig).buffer_bytes, 70 * MIB + 100);

    buffer_unref(held);
    ck_assert_uint_eq(user_word(user, user_buffer(user, 80 * MIB), 0), 0);
    rig_stop(&rig);
}
END_TEST

START_TEST(ten_thousand_buffers_share_a_few_allocations) {
    enum { COUNT = 10000 };
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "max-allocations=16,trim-ms=1"});
    struct user *user = rig_user(&rig, NULL);
    static struct buffer *buffers[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        buffers[i] = allocate(user, 8000);
        user_write(user, buffers[i], &i, sizeof i);
    }
    for (uint32_t i = 0; i < COUNT; i += 999)
        ck_assert_uint_eq(user_word(user, buffers[i], 0), i);
    ck_assert_uint_eq(rig_stats(&rig).jobs_failed, 0);

    uint64_t peak = rig_stats(&rig).allocated_bytes;
    for (uint32_t i = 0; i < COUNT; i++)
        buffer_unref(buffers[i]);
    ck_assert_uint_eq(user_usage(user).device_bytes, 0);
    buffer_unref(allocate(user, 70 * MIB));
    user_wait(user, user->sent);
    rig_run_until(&rig, rig_stats(&rig).allocated_bytes <= peak);
    rig_stop(&rig);
}
END_TEST

static struct executable *finish(struct rig *rig, vyre_builder *b) {
    vyre_program *program = NULL;
    ck_assert_ok(vyre_builder_finish(b, &program, &error));
    return rig->executables[rig->executable_count++] = executable_create(program);
}

// Sums what a kernel leaves in a buffer of its own, which has to be scratch.
static struct executable *needing_scratch(struct rig *rig, int64_t n) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "needs_scratch");
    const vyre_program *advance = executable_program(rig_program(rig, rig_advance, n));
    const vyre_value arguments[] = {vyre_iota(b, VYRE_U32, VYRE_SHAPE(n), 0), vyre_uint(b, 1)};
    vyre_value advanced = vyre_result(b, vyre_call(b, advance, arguments), 0);
    vyre_output(b, "sum", vyre_reduce(b, VYRE_OP_ADD, advanced, 1));
    return finish(rig, b);
}

START_TEST(scratch_is_charged_and_gives_way_to_buffers) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "trim-ms=1000000"});
    struct user *user = rig_user(&rig, &(struct account_limits){.memory_bytes = 2 * MIB});
    struct buffer *sum = user_buffer(user, 4);
    const uint32_t lengths[] = {1000, MIB / 4, 3000};
    for (size_t i = 0; i < VYRE_LEN(lengths); i++) {
        uint32_t n = lengths[i];
        user_run(user, needing_scratch(&rig, n), BINDINGS(ON(sum)));
        ck_assert_uint_eq(user_word(user, sum, 0), 2 * n * (n - 1) + n);
    }
    ck_assert(rig_stats(&rig).scratch_bytes >= MIB && user_usage(user).device_bytes > MIB);
    user_buffer(user, 3 * MIB / 2);
    ck_assert_uint_eq(rig_stats(&rig).scratch_bytes, 0);
    user_expect(user, user_run(user, needing_scratch(&rig, MIB / 4), BINDINGS(ON(sum))),
                VYRE_E_QUOTA);
    rig_stop(&rig);
}
END_TEST

START_TEST(idle_scratch_is_let_go) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "trim-ms=1"});
    struct user *user = rig_user(&rig, NULL);
    struct buffer *sum = user_buffer(user, 4);
    user_expect(user, user_run(user, needing_scratch(&rig, 1000), BINDINGS(ON(sum))), VYRE_OK);
    rig_run_until(&rig, rig_stats(&rig).scratch_bytes == 0);
    ck_assert_uint_eq(user_usage(user).device_bytes, 256);
    rig_stop(&rig);
}
END_TEST

// Has this many arrays of N words in scratch at once. Array k holds 4i + k.
static struct executable *needing_arrays(struct rig *rig, uint32_t count, int64_t n) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "needs_arrays");
    const vyre_program *advance = executable_program(rig_program(rig, rig_advance, n));
    vyre_value arrays[8];
    for (uint32_t k = 0; k < count; k++) {
        const vyre_value arguments[] = {vyre_iota(b, VYRE_U32, VYRE_SHAPE(n), 0), vyre_uint(b, k)};
        arrays[k] = vyre_result(b, vyre_call(b, advance, arguments), 0);
    }
    vyre_value mixed = vyre_uint(b, 0);
    for (uint32_t k = 0; k < count; k++)
        mixed = vyre_add(b, vyre_mul(b, mixed, vyre_uint(b, 7)), arrays[k]);
    vyre_output(b, "sum", vyre_reduce(b, VYRE_OP_ADD, mixed, 1));
    return finish(rig, b);
}

static uint32_t sum_of_arrays(uint32_t count, uint32_t n) {
    uint32_t sum = 0;
    for (uint32_t k = 0; k < count; k++)
        sum = sum * 7 + 2 * n * (n - 1) + k * n;
    return sum;
}

static struct user *start_with_small_buffers(struct rig *rig, uint64_t quota) {
    rig_start(rig, &(struct engine_params){.testing = "buffer-bytes=1048576,trim-ms=1000000"});
    return rig_user(rig, &(struct account_limits){.memory_bytes = quota});
}

START_TEST(scratch_may_fill_the_quota_with_several_buffers) {
    struct rig rig;
    struct user *user = start_with_small_buffers(&rig, 4 * MIB);
    struct buffer *sums = user_buffer(user, 2048);
    // Queued together, so that each must wait for the scratch of those ahead of it.
    const uint32_t shapes[][2] = {{1, 1000}, {6, 150000}, {3, MIB / 4}, {8, 110000}, {2, 1000}};
    for (size_t i = 0; i < VYRE_LEN(shapes); i++)
        user_run(user, needing_arrays(&rig, shapes[i][0], shapes[i][1]),
                 BINDINGS(ON(sums, 256 * i)));
    for (size_t i = 0; i < VYRE_LEN(shapes); i++)
        ck_assert_uint_eq(user_word(user, sums, 64 * i), sum_of_arrays(shapes[i][0], shapes[i][1]));
    ck_assert_uint_gt(rig_stats(&rig).scratch_bytes, 3 * MIB);
    rig_stop(&rig);
}
END_TEST

START_TEST(scratch_past_a_limit_is_refused_and_leaves_nothing) {
    struct rig rig;
    struct user *user = start_with_small_buffers(&rig, 4 * MIB);
    struct buffer *sum = user_buffer(user, 4);
    user_expect(user, user_run(user, needing_arrays(&rig, 5, MIB / 4), BINDINGS(ON(sum))),
                VYRE_E_QUOTA);
    ck_assert_uint_eq(rig_stats(&rig).scratch_bytes, 0);
    const struct outcome *outcome = user_expect(
        user, user_run(user, needing_arrays(&rig, 1, MIB / 2), BINDINGS(ON(sum))), VYRE_E_LIMIT);
    ck_assert_ptr_nonnull(strstr(outcome->cause, "limit of 1048576 in one buffer"));
    ck_assert_uint_eq(rig_stats(&rig).scratch_bytes, 0);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_recording_keeps_its_several_scratch_buffers) {
    struct rig rig;
    struct user *user = start_with_small_buffers(&rig, 8 * MIB);
    struct buffer *sums = user_buffer(user, 512);
    const struct task tasks[] = {{.kind = TASK_RUN,
                                  .executable = needing_arrays(&rig, 2, MIB / 4),
                                  .bindings = BINDINGS(ON(sums)),
                                  .binding_count = 1},
                                 {.kind = TASK_RUN,
                                  .executable = needing_arrays(&rig, 5, 150000),
                                  .bindings = BINDINGS(ON(sums, 256)),
                                  .binding_count = 1}};
    struct recording *recording = user_record(user, tasks, VYRE_LEN(tasks), 0);
    for (int round = 0; round < 3; round++) {
        user_write(user, sums, (char[512]){0}, 512);
        for (int play = 0; play < 6; play++)
            user_replay(user, recording, NULL, 0);
        ck_assert_uint_eq(user_word(user, sums, 0), sum_of_arrays(2, MIB / 4));
        ck_assert_uint_eq(user_word(user, sums, 64), sum_of_arrays(5, 150000));
        ck_assert_uint_lt(rig_stats(&rig).scratch_bytes, 4 * MIB);
    }
    recording_unref(recording);
    rig_stop(&rig);
}
END_TEST

// Its plan is small, but takes tens of MiB to make.
static struct executable *costly_to_plan(struct rig *rig) {
    vyre_builder *b = vyre_builder_create(VYRE_TENSOR, "costly");
    vyre_value x = vyre_iota(b, VYRE_U32, VYRE_SHAPE(1), 0);
    for (uint64_t i = 0; i < 300000; i++)
        vyre_add(b, x, x);
    vyre_output(b, "x", x);
    return finish(rig, b);
}

START_TEST(planning_is_charged_while_it_lasts) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "plan-reserve=1048576"});
    struct user *poor = rig_user(&rig, &(struct account_limits){.memory_bytes = MIB});
    struct user *rich = rig_user(&rig, NULL);
    struct buffer *x = user_buffer(poor, 4), *y = user_buffer(rich, 4);
    user_wait(rich, rich->sent);
    struct executable *costly = costly_to_plan(&rig);
    uint64_t explanation = ++poor->sent;
    ck_assert_ok(stream_explain(poor->stream, explanation, costly, false, &error));
    user_expect(poor, explanation, VYRE_E_QUOTA);

    // Both wait for one plan, which is first tried under the smaller quota.
    uint64_t refused = user_run(poor, costly, BINDINGS(ON(x)));
    uint64_t served = user_run(rich, costly, BINDINGS(ON(y)));
    ck_assert(strstr(user_expect(poor, refused, VYRE_E_QUOTA)->cause, "limit of 1048576"));
    rig_run_until(&rig, user_usage(rich).host_bytes > 2 * MIB);
    user_expect(rich, served, VYRE_OK);
    ck_assert_uint_eq(user_usage(rich).host_bytes, 0);
    rig_stop(&rig);
}
END_TEST

START_TEST(kept_errors_are_charged_and_then_cut_short) {
    enum { COUNT = 8000 };
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, &(struct account_limits){.memory_bytes = 4 * MIB});
    static struct buffer *buffers[COUNT];
    static struct task fills[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        buffers[i] = allocate(user, 4);
        user_wait(user, user->sent);
        fills[i] = (struct task){.kind = TASK_FILL, .to = {buffers[i]}, .size = 8};
    }
    user_expect(user, user_submit(user, fills, COUNT), VYRE_E_ARGUMENT);
    uint64_t kept = user_usage(user).host_bytes;
    ck_assert(kept > 0 && kept + user_usage(user).device_bytes <= 4 * MIB);

    const char *causes[] = {"failed with E_ARGUMENT", "was not kept"};
    for (int i = 0; i < 2; i++) {
        struct task read = {TASK_READ, .from = {buffers[i * (COUNT - 1)]}, .size = 4};
        user->heard = 0;
        uint64_t tag = user_submit(user, &read, 1);
        ck_assert(strstr(user_expect(user, tag, VYRE_E_DEPENDENCY)->cause, causes[i]));
    }
    for (uint32_t i = 0; i < COUNT; i++)
        buffer_unref(buffers[i]);
    ck_assert_uint_eq(user_usage(user).host_bytes, 0);
    rig_stop(&rig);
}
END_TEST

static int make_memfd(size_t size, int seals) {
    int fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    ck_assert(fd >= 0 && ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, seals) == 0);
    return fd;
}

static struct buffer *import(struct user *user, int fd, uint64_t size) {
    struct buffer **buffer = &user->rig->buffers[user->rig->buffer_count++];
    ck_assert_ok(buffer_import(user->stream, ++user->sent, fd, size, buffer, &error));
    return *buffer;
}

static bool refuses_imports; // As RADV does, though it offers them.
static _Atomic unsigned imports_tried;

__typeof__(vyre_block_import) real_import __asm__("__real_vyre_block_import");
__typeof__(vyre_block_import) counted_import __asm__("__wrap_vyre_block_import");

struct vyre_block *counted_import(struct vyre_device *device, void *bytes, uint64_t size) {
    imports_tried++;
    return refuses_imports ? NULL : real_import(device, bytes, size);
}

START_TEST(shared_memory_is_read_and_written_in_place) {
    enum { N = 5000, SIZE = 4 * (N + 2) };
    enum { USUAL, NOT_OFFERED, REFUSED };
    struct rig rig;
    refuses_imports = _i == REFUSED;
    rig_start(&rig, &(struct engine_params){.testing = _i == NOT_OFFERED ? "no-import" : ""});
    struct user *user = rig_user(&rig, NULL);
    int fd = make_memfd(IMPORT_ALIGNMENT, F_SEAL_SHRINK);
    uint32_t *words = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    struct buffer *shared = import(user, fd, SIZE), *own = user_buffer(user, SIZE);
    struct executable *advance = rig_program(&rig, rig_advance, N);
    for (uint32_t round = 1; round <= 2; round++) {
        for (uint32_t i = 0; i < N + 2; i++)
            words[i] = round;
        user_run(user, advance, BINDINGS(ON(shared, 4), {.scalar = 10}));
        user_run(user, advance, BINDINGS(ON(shared, 4), {.scalar = 0}));
        struct task up = {.kind = TASK_COPY, .from = {shared}, .to = {own}, .size = SIZE};
        user_submit(user, &up, 1);
        ck_assert_mem_eq(user_read(user, own, 0, SIZE), words, SIZE);
        ck_assert(words[0] == round && words[N + 1] == round);
        ck_assert_uint_eq(words[N], 9 * round + 30 + 4 * (N - 1));
    }
    // A staged buffer is there twice.
    bool staged = user_usage(user).host_bytes > IMPORT_ALIGNMENT;
    ck_assert(staged != rig_stats(&rig).imports_memory);
    ck_assert(!refuses_imports || (staged && imports_tried == 1));
    munmap(words, SIZE);
    rig_stop(&rig);
}
END_TEST

START_TEST(many_shared_buffers_leave_room_for_others) {
    enum { LIMIT = 20, SIZE = IMPORT_ALIGNMENT };
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "max-allocations=16"});
    struct user *hoarder = rig_user(&rig, &(struct account_limits){.imports = LIMIT});
    struct buffer *held[LIMIT], *extra = NULL;
    for (uint32_t i = 0; i < LIMIT; i++) {
        ck_assert_ok(buffer_import(hoarder->stream, ++hoarder->sent,
                                   make_memfd(SIZE, F_SEAL_SHRINK), SIZE, &held[i], &error));
        user_write(hoarder, held[i], &i, sizeof i);
        ck_assert_uint_eq(user_word(hoarder, held[i], 0), i);
    }
    ck_assert_status(buffer_import(hoarder->stream, hoarder->sent + 1,
                                   make_memfd(SIZE, F_SEAL_SHRINK), SIZE, &extra, &error),
                     VYRE_E_QUOTA);

    struct user *other = rig_user(&rig, NULL);
    ck_assert_uint_eq(user_word(other, user_buffer(other, 4), 0), 0);
    ck_assert_uint_eq(user_word(other, import(other, make_memfd(SIZE, F_SEAL_SHRINK), 4), 0), 0);

    for (uint32_t i = 0; i < LIMIT; i++)
        buffer_unref(held[i]);
    ck_assert_uint_eq(user_usage(hoarder).imports, 0);
    ck_assert_uint_eq(user_word(hoarder, import(hoarder, make_memfd(8, F_SEAL_SHRINK), 8), 0), 0);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_file_that_could_fault_the_daemon_is_refused) {
    struct rig rig;
    rig_start(&rig, NULL);
    struct user *user = rig_user(&rig, NULL);
    const int faulty[] = {make_memfd(4096, 0), make_memfd(4095, F_SEAL_SHRINK),
                          open("/dev/null", O_RDWR | O_CLOEXEC)};
    for (size_t i = 0; i < VYRE_LEN(faulty); i++) {
        struct buffer *buffer = NULL;
        ck_assert_status(buffer_import(user->stream, 1, faulty[i], 4096, &buffer, &error),
                         VYRE_E_ARGUMENT);
        ck_assert_int_eq(fcntl(faulty[i], F_GETFD), -1);
    }
    struct buffer *frozen = import(user, make_memfd(8, F_SEAL_SHRINK | F_SEAL_WRITE), 8);
    user_expect(user, user_write(user, frozen, "abcd", 4), VYRE_E_PERMISSION);
    ck_assert_uint_eq(user_word(user, frozen, 1), 0);
    user_read(user, import(user, make_memfd(0, F_SEAL_SHRINK), 0), 0, 0);
    rig_stop(&rig);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("memory");
    tcase_add_loop_test(tests, memory_is_zeroed_for_its_next_owner, 0, VYRE_LEN(sizes));
    tcase_add_test(tests, a_quota_refuses_buffers_and_still_lets_jobs_run);
    tcase_add_test(tests, a_full_device_fails_one_buffer_alone);
    tcase_add_test(tests, ten_thousand_buffers_share_a_few_allocations);
    tcase_add_test(tests, scratch_is_charged_and_gives_way_to_buffers);
    tcase_add_test(tests, idle_scratch_is_let_go);
    tcase_add_test(tests, scratch_may_fill_the_quota_with_several_buffers);
    tcase_add_test(tests, scratch_past_a_limit_is_refused_and_leaves_nothing);
    tcase_add_test(tests, a_recording_keeps_its_several_scratch_buffers);
    tcase_add_test(tests, planning_is_charged_while_it_lasts);
    tcase_add_test(tests, kept_errors_are_charged_and_then_cut_short);
    tcase_add_loop_test(tests, shared_memory_is_read_and_written_in_place, 0, 3);
    tcase_add_test(tests, many_shared_buffers_leave_room_for_others);
    tcase_add_test(tests, a_file_that_could_fault_the_daemon_is_refused);
    Suite *suite = suite_create("engine_memory");
    suite_add_tcase(suite, tests);
    return suite;
}
