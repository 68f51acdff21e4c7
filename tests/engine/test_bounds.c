// The bounds on all accounts together: the device, its budget, swap, the host, and newcomers.
#include "daemon/engine/base/host_memory.h"
#include "tests/engine/arrays.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MEMORY (8 * MIB)

struct hoard {
    struct array arrays[1024];
    size_t count;
    struct vyre_error refusal;
};

// Takes ever smaller arrays, until not even the smallest is given.
static void take_all(struct user *user, struct hoard *hoard) {
    for (uint64_t bytes = 256 * KIB; bytes >= 256; bytes /= 4)
        while ((hoard->arrays[hoard->count] = array_try(user, bytes, &hoard->refusal)).buffer)
            ck_assert_uint_lt(++hoard->count, VYRE_LEN(hoard->arrays));
}

START_TEST(four_newcomers_get_in_after_four_greedy_tenants) {
    struct rig rig;
    static struct hoard hoard;
    start_small(&rig, MEMORY, _i ? 2 * MEMORY : 0, NULL);
    for (int i = 0; i < 4; i++)
        take_all(rig_user(&rig, NULL), &hoard);
    ck_assert_int_eq(hoard.refusal.code, VYRE_E_DEVICE_MEMORY);
    ck_assert(strstr(hoard.refusal.cause, "together use") && strstr(hoard.refusal.cause, "limit"));
    ck_assert_uint_gt(rig_stats(&rig).buffer_bytes, (_i ? 2.5 : 0.85) * MEMORY);
    struct array own[4];
    for (int i = 0; i < 4; i++)
        own[i] = array_create(rig_user(&rig, NULL), MEMORY / 50 / 4 * 4);
    arrays_check(&rig.users[0], hoard.arrays, hoard.count);
    for (int i = 0; i < 4; i++)
        array_check(&rig.users[4 + i], &own[i]);
    ck_assert_uint_le(surroundings.most_allocated, MEMORY);
    ck_assert_uint_le(rig_stats(&rig).swap_held_bytes, 2 * MEMORY);
    arrays_destroy(own, 4);
    arrays_destroy(hoard.arrays, hoard.count);
    stop_small(&rig);
}
END_TEST

START_TEST(stated_quotas_may_add_up_to_nearly_all) {
    struct rig rig;
    start_small(&rig, MEMORY, 0, NULL);
    for (int i = 0; i < 8; i++) {
        uint64_t quota = MEMORY * 12 / 100 / KIB * KIB;
        struct user *user = rig_user(&rig, &(struct account_limits){.memory_bytes = quota});
        ck_assert_uint_eq(user_word(user, user_buffer(user, quota), 0), 0);
    }
    stop_small(&rig);
}
END_TEST

START_TEST(scattered_buffers_are_moved_together) {
    enum { MOST = 4096 };
    static struct array kept[MOST], round[MOST];
    struct rig rig;
    size_t kept_count = 0;
    start_small(&rig, MEMORY, 0, "trim-ms=1000000");
    struct user *user = rig_user(&rig, NULL);
    for (uint64_t bytes = 2 * KIB; bytes <= 128 * KIB; bytes *= 2) {
        size_t count = MEMORY * 55 / 100 / bytes;
        arrays_create(user, round, count, bytes);
        for (size_t i = 0; i < count; i++) {
            if (i % 16)
                array_destroy(&round[i]);
            else
                kept[kept_count++] = round[i];
        }
    }
    arrays_check(user, kept, kept_count);
    ck_assert_uint_le(surroundings.most_allocated, MEMORY);
    ck_assert_uint_gt(rig_stats(&rig).compacted_bytes, 0);
    ck_assert_uint_eq(rig_stats(&rig).swap_held_bytes, 0);
    arrays_destroy(kept, kept_count);
    stop_small(&rig);
}
END_TEST

static vyre_status import(struct user *user, uint64_t size, struct vyre_error *error) {
    struct rig *rig = user->rig;
    int fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    ck_assert(ftruncate(fd, (off_t)size) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    vyre_status status = buffer_import(user->stream, user->sent + 1, fd, size,
                                       &rig->buffers[rig->buffer_count], error);
    rig->buffer_count += status == VYRE_OK;
    if (status != VYRE_OK)
        return status;
    // A buffer that must be staged is charged again, by its job.
    const struct outcome *outcome = user_wait(user, ++user->sent);
    snprintf(error->cause, sizeof error->cause, "%s", outcome->cause);
    return error->code = outcome->status;
}

START_TEST(host_memory_has_one_limit_for_all) {
    struct rig rig;
    struct vyre_error refusal;
    start_small(&rig, 256 * MIB, 0, NULL);
    for (int i = 0; i < 4; i++) {
        struct user *user = rig_user(&rig, NULL);
        while (import(user, 16 * MIB, &refusal) == VYRE_OK)
            continue;
    }
    uint64_t held = rig_stats(&rig).host_bytes;
    ck_assert(held > 180 * MIB && held <= 256 * MIB);
    ck_assert(refusal.code == VYRE_E_QUOTA && strstr(refusal.cause, "limit on host memory"));
    struct user *newcomer = rig_user(&rig, NULL);
    ck_assert_ok(import(newcomer, 2 * MIB, &error));
    ck_assert_uint_eq(user_word(&rig.users[0], rig.buffers[0], 0), 0);
    stop_small(&rig);
}
END_TEST

START_TEST(the_drivers_budget_is_heeded_as_it_changes) {
    struct rig rig;
    struct array arrays[24];
    start_small(&rig, MEMORY, 4 * MEMORY, "trim-ms=5");
    struct user *user = rig_user(&rig, NULL);
    arrays_create(user, arrays, 4, 256 * KIB);
    surroundings.device_budget = MEMORY / 2;
    arrays_create(user, arrays + 4, 20, 256 * KIB);
    arrays_check(user, arrays, 24);
    ck_assert_uint_le(surroundings.most_allocated, MEMORY / 2);
    const char *cause =
        user_expect(user, arrays_touch(user, arrays, 24, false), VYRE_E_DEVICE_MEMORY)->cause;
    ck_assert_ptr_nonnull(strstr(cause, "beside other programs"));

    surroundings.device_budget = MEMORY / 4;
    rig_run_until(&rig, rig_stats(&rig).allocated_bytes <= MEMORY / 4);
    surroundings.device_budget = UINT64_MAX;
    while (user_wait(user, arrays_touch(user, arrays, 24, false))->status)
        uv_sleep(10);
    arrays_check(user, arrays, 24);
    arrays_destroy(arrays, 24);
    stop_small(&rig);
}
END_TEST

START_TEST(a_lower_limit_takes_effect_without_a_job) {
    struct rig rig;
    static struct array arrays[1200];
    start_small(&rig, MEMORY, 4 * MEMORY, NULL);
    struct user *user = rig_user(&rig, NULL);
    arrays_create(user, arrays, 1190, 4 * KIB);
    arrays_create(user, arrays + 1190, 10, 200 * KIB);
    set_memory(&rig, MEMORY / 4, 4 * MEMORY);
    rig_run_until(&rig, rig_stats(&rig).allocated_bytes <= MEMORY / 4);
    arrays_check(user, arrays, VYRE_LEN(arrays));
    arrays_destroy(arrays, VYRE_LEN(arrays));
    stop_small(&rig);
}
END_TEST

START_TEST(swap_takes_only_what_the_host_can_spare) {
    struct rig rig;
    static struct hoard hoard;
    start_small(&rig, MEMORY, 4 * MEMORY, "trim-ms=5");
    surroundings.host_available = 0;
    set_memory(&rig, MEMORY, 4 * MEMORY);
    struct user *user = rig_user(&rig, NULL);
    take_all(user, &hoard);
    ck_assert_int_eq(hoard.refusal.code, VYRE_E_DEVICE_MEMORY);
    ck_assert_uint_eq(rig_stats(&rig).swap_held_bytes, 0);

    surroundings.host_available = UINT64_MAX;
    struct array more;
    while (!(more = array_try(user, MIB, NULL)).buffer)
        uv_sleep(10);
    arrays_create(user, hoard.arrays + hoard.count, 32, 256 * KIB);
    hoard.count += 32;
    arrays_check(user, hoard.arrays, hoard.count);

    // When the host runs short, it gets the copies back, and only a newcomer gets more.
    uint64_t held = rig_stats(&rig).swap_held_bytes;
    surroundings.host_available = host_memory_read("").total / 20;
    rig_run_until(&rig, rig_stats(&rig).swap_held_bytes < held);
    ck_assert_ptr_null(array_try(user, 256, NULL).buffer);
    struct user *newcomer = rig_user(&rig, NULL);
    ck_assert_uint_eq(user_word(newcomer, user_buffer(newcomer, MEMORY / 50), 0), 0);
    arrays_check(user, hoard.arrays, hoard.count);
    array_check(user, &more);
    array_destroy(&more);
    arrays_destroy(hoard.arrays, hoard.count);
    stop_small(&rig);
}
END_TEST

static void put_file(const char *root, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where) {
    (void)status, (void)kind, (void)where;
    return remove(path);
}

static void expect_host(const char *root, uint64_t total, uint64_t available) {
    struct host_memory memory = host_memory_read(root);
    ck_assert_uint_eq(memory.total, total);
    ck_assert_uint_eq(memory.available, available);
}

START_TEST(the_host_has_no_more_than_any_cgroup_allows) {
    char root[] = "/tmp/vyre-test-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(root));
    put_file(root, "proc/meminfo", "MemTotal:  1000 kB\nMemFree: 1 kB\nMemAvailable:   800 kB\n");
    put_file(root, "proc/self/cgroup", "0::/pods/one\n");
    put_file(root, "sys/fs/cgroup/pods/one/memory.max", "max\n");
    expect_host(root, 1000 * KIB, 800 * KIB);
    put_file(root, "sys/fs/cgroup/pods/memory.max", "500000\n");
    put_file(root, "sys/fs/cgroup/pods/memory.current", "300000\n");
    put_file(root, "sys/fs/cgroup/pods/memory.stat", "anon 7\ninactive_file 100000\n");
    expect_host(root, 500000, 300000);

    // In a container with version 1, the mount's root is the container's own cgroup.
    put_file(root, "proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/one\n0::/\n");
    put_file(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "400000\n");
    put_file(root, "sys/fs/cgroup/memory/memory.usage_in_bytes", "450000\n");
    expect_host(root, 400000, 0);
    ck_assert_int_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("bounds");
    tcase_add_loop_test(tests, four_newcomers_get_in_after_four_greedy_tenants, 0, 2);
    tcase_add_test(tests, stated_quotas_may_add_up_to_nearly_all);
    tcase_add_test(tests, scattered_buffers_are_moved_together);
    tcase_add_test(tests, host_memory_has_one_limit_for_all);
    tcase_add_test(tests, the_drivers_budget_is_heeded_as_it_changes);
    tcase_add_test(tests, a_lower_limit_takes_effect_without_a_job);
    tcase_add_test(tests, swap_takes_only_what_the_host_can_spare);
    tcase_add_test(tests, the_host_has_no_more_than_any_cgroup_allows);
    Suite *suite = suite_create("engine_bounds");
    suite_add_tcase(suite, tests);
    return suite;
}
