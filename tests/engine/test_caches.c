// The caches of plans and pipelines, in memory and on disk.
#include "tests/engine/rig.h"

#include "daemon/engine/layers.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct folder {
    char path[32];
    glob_t files;
};

static void folder_make(struct folder *folder) {
    *folder = (struct folder){.path = "/tmp/vyre-cache-XXXXXX"};
    ck_assert_ptr_nonnull(mkdtemp(folder->path));
}

static size_t folder_list(struct folder *folder) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, "%s/*", folder->path);
    globfree(&folder->files);
    glob(pattern, 0, NULL, &folder->files);
    return folder->files.gl_pathc;
}

static void folder_remove(struct folder *folder) {
    for (size_t i = folder_list(folder); i--;)
        ck_assert_int_eq(unlink(folder->files.gl_pathv[i]), 0);
    globfree(&folder->files);
    ck_assert_int_eq(rmdir(folder->path), 0);
}

// Starts an engine, runs the variants from `first` to `last` in that order, and stops it.
static struct engine_stats visit(struct engine_params params, int first, int last) {
    struct rig rig;
    rig_start(&rig, &params);
    struct user *user = rig_user(&rig, NULL);
    for (int i = 0; i <= abs(last - first); i++)
        user_run_variant(user, first < last ? first + i : first - i);
    struct engine_stats stats = rig_stats(&rig);
    rig_stop(&rig);
    return stats;
}

START_TEST(a_restart_finds_the_same_entries_in_any_order) {
    struct folder folder;
    folder_make(&folder);
    struct engine_params params = {.cache_dir = folder.path};
    ck_assert_uint_eq(visit(params, 1, 3).pipelines_compiled, 3);
    struct engine_stats again = visit(params, 3, 1);
    ck_assert(again.pipelines_compiled == 0 && again.pipelines_from_disk == 3);
    ck_assert_uint_eq(folder_list(&folder), 3);
    folder_remove(&folder);
}
END_TEST

static void flip_byte(const char *path, off_t offset) {
    int fd = open(path, O_RDWR | O_CLOEXEC);
    char byte = 0;
    ck_assert_int_eq(pread(fd, &byte, 1, offset), 1);
    byte ^= 1;
    ck_assert_int_eq(pwrite(fd, &byte, 1, offset), 1);
    close(fd);
}

static off_t size_of(const char *path) {
    struct stat file;
    ck_assert_int_eq(stat(path, &file), 0);
    return file.st_size;
}

START_TEST(a_damaged_file_is_a_miss_and_is_rebuilt) {
    struct folder folder;
    folder_make(&folder);
    struct engine_params params = {.cache_dir = folder.path};
    visit(params, 1, 8);
    ck_assert_uint_eq(folder_list(&folder), 8);
    char **files = folder.files.gl_pathv;
    ck_assert_int_eq(truncate(files[0], 0), 0);
    ck_assert_int_eq(truncate(files[1], size_of(files[1]) - 1), 0);
    flip_byte(files[2], 39);
    flip_byte(files[3], 200);
    flip_byte(files[4], size_of(files[4]) - 1);
    // A sound file under another's name.
    ck_assert_int_eq(rename(files[5], files[6]), 0);

    struct engine_stats repair = visit(params, 1, 8);
    ck_assert(repair.pipelines_compiled == 7 && repair.pipelines_from_disk == 1);
    ck_assert_uint_eq(visit(params, 1, 8).pipelines_from_disk, 8);
    folder_remove(&folder);
}
END_TEST

START_TEST(entries_of_another_toolchain_are_ignored) {
    struct folder folder;
    folder_make(&folder);
    visit((struct engine_params){.cache_dir = folder.path}, 1, 1);
    struct engine_stats other =
        visit((struct engine_params){.cache_dir = folder.path, .testing = "no-wide-atomics"}, 1, 1);
    ck_assert(other.pipelines_compiled == 1 && other.pipelines_from_disk == 0);
    ck_assert_uint_eq(folder_list(&folder), 2);
    folder_remove(&folder);
}
END_TEST

START_TEST(the_disk_cache_keeps_to_its_size_and_its_own_files) {
    struct folder folder;
    folder_make(&folder);
    struct engine_params params = {.cache_dir = folder.path};
    visit(params, 1, 1);
    ck_assert_uint_eq(folder_list(&folder), 1);
    params.limits.cache_bytes = 3 * (uint64_t)size_of(folder.files.gl_pathv[0]) + 100;
    char notes[64];
    snprintf(notes, sizeof notes, "%s/notes.pipeline", folder.path);
    close(creat(notes, 0600));

    ck_assert_uint_le(visit(params, 2, 9).cache_bytes, params.limits.cache_bytes);
    uint64_t total = 0;
    for (size_t i = folder_list(&folder); i--;)
        total += (uint64_t)size_of(folder.files.gl_pathv[i]);
    ck_assert(total > 0 && total <= params.limits.cache_bytes && size_of(notes) == 0);
    folder_remove(&folder);
}
END_TEST

START_TEST(an_unwritable_cache_costs_one_warning) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.cache_dir = "/dev/null/cache"});
    struct user *user = rig_user(&rig, NULL);
    user_run_variant(user, 1);
    user_run_variant(user, 2);
    ck_assert_uint_eq(rig.warnings, 1);
    rig_stop(&rig);
}
END_TEST

START_TEST(equal_programs_of_different_clients_are_made_once) {
    struct rig rig;
    rig_start(&rig, NULL);
    const char *names[] = {"ours", "theirs", "anyones"};
    for (size_t i = 0; i < VYRE_LEN(names); i++) {
        struct user *user = rig_user(&rig, NULL);
        user_run(user, rig_variant(&rig, 4, names[i]), BINDINGS(ON(user_buffer(user, 4))));
    }
    for (size_t i = 0; i < VYRE_LEN(names); i++)
        ck_assert_uint_eq(user_word(&rig.users[i], rig.buffers[i], 0), 16);
    ck_assert(rig_stats(&rig).plans_made == 1 && rig_stats(&rig).pipelines_compiled == 1);
    rig_stop(&rig);
}
END_TEST

START_TEST(the_caches_in_memory_are_bounded) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "plan-cache=0,pipeline-cache=2"});
    struct user *user = rig_user(&rig, NULL);
    const int shifts[] = {1, 2, 1, 3, 1, 2};
    for (size_t i = 0; i < VYRE_LEN(shifts); i++)
        user_run_variant(user, shifts[i]);
    ck_assert(rig_stats(&rig).plans_made == 6 && rig_stats(&rig).pipelines_compiled == 4);
    rig_stop(&rig);
}
END_TEST

START_TEST(kept_plans_weigh_what_a_cpu_devices_pipelines_take) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "plan-cache=3000000,pipeline-cache=0"});
    struct user *user = rig_user(&rig, NULL);
    const int shifts[] = {1, 2, 1, 3, 2};
    for (size_t i = 0; i < VYRE_LEN(shifts); i++)
        user_run_variant(user, shifts[i]);
    ck_assert_uint_eq(rig_stats(&rig).pipelines_compiled, 4);
    rig_stop(&rig);
}
END_TEST

static void multiply(struct rig *rig) {
    const char *text = "tensor p(a: in f32[64, 64], c: out f32[64, 64]) { c = a @ a }";
    struct user *user = rig_user(rig, NULL);
    struct buffer *a = user_buffer(user, 16384), *c = user_buffer(user, 16384);
    user_expect(user, user_run(user, rig_program(rig, text, -1), BINDINGS(ON(a), ON(c))), VYRE_OK);
}

START_TEST(a_matmul_is_tuned_once_and_unseen_by_clients) {
    struct folder folder;
    folder_make(&folder);
    struct engine_params params = {.cache_dir = folder.path,
                                   .testing = "tune-bytes=1,tune-pause-ms=1"};
    struct rig rig;
    rig_start(&rig, &params);
    multiply(&rig);
    struct engine_stats before = rig_stats(&rig);
    rig_run_until(&rig, rig.engine->compiler.untuned_count == 0);
    struct engine_stats after = rig_stats(&rig);
    struct matmul_class class = rig.engine->compiler.classes[0];
    ck_assert_uint_eq(after.matmuls_tuned, 1);
    ck_assert_uint_eq(after.pipelines_compiled, before.pipelines_compiled + class.tilings);
    ck_assert_uint_eq(after.jobs_done, before.jobs_done);
    ck_assert_uint_eq(after.launches, before.launches);
    ck_assert_uint_eq(after.buffer_bytes, before.buffer_bytes);
    rig_stop(&rig);

    rig_start(&rig, &params);
    multiply(&rig);
    ck_assert_uint_eq(tiling_choose(&rig.engine->compiler, &class.sample, class.tilings),
                      class.best);
    ck_assert_uint_eq(rig.engine->compiler.untuned_count, 0);
    rig_stop(&rig);
    folder_remove(&folder);
}
END_TEST

START_TEST(the_engine_can_stop_during_a_trial) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "tune-bytes=1,tune-pause-ms=1"});
    multiply(&rig);
    rig_run_until(&rig, rig.engine->autotuner.trial.stream);
    ck_assert_uint_eq(rig_stats(&rig).matmuls_tuned, 0);
    rig_stop(&rig);
}
END_TEST

START_TEST(a_trial_gives_way_to_a_client_and_is_run_again) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "tune-bytes=1,tune-pause-ms=1"});
    multiply(&rig);
    rig_run_until(&rig, rig.engine->autotuner.trial.stream);
    uint64_t tag = user_write(rig.users, rig.buffers[0], "abcd", 4);
    uv_run(&rig.loop, UV_RUN_NOWAIT);
    ck_assert_ptr_null(rig.engine->autotuner.trial.stream);
    user_expect(rig.users, tag, VYRE_OK);
    rig_run_until(&rig, rig.engine->compiler.untuned_count == 0);
    ck_assert_uint_eq(rig_stats(&rig).matmuls_tuned, 1);
    rig_stop(&rig);
}
END_TEST

static void on_drained(void *context) {
    uv_stop(&((struct rig *)context)->loop);
}

START_TEST(draining_does_not_wait_for_a_trial) {
    struct rig rig;
    rig_start(&rig, &(struct engine_params){.testing = "tune-bytes=1,tune-pause-ms=1"});
    multiply(&rig);
    rig_run_until(&rig, rig.engine->autotuner.trial.stream);
    engine_drain(rig.engine, on_drained);
    uv_run(&rig.loop, UV_RUN_DEFAULT);
    ck_assert_uint_eq(rig.engine->autotuner.totals.launches, 0);
    rig_stop(&rig);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("caches");
    tcase_add_test(tests, a_restart_finds_the_same_entries_in_any_order);
    tcase_add_test(tests, a_damaged_file_is_a_miss_and_is_rebuilt);
    tcase_add_test(tests, entries_of_another_toolchain_are_ignored);
    tcase_add_test(tests, the_disk_cache_keeps_to_its_size_and_its_own_files);
    tcase_add_test(tests, an_unwritable_cache_costs_one_warning);
    tcase_add_test(tests, equal_programs_of_different_clients_are_made_once);
    tcase_add_test(tests, the_caches_in_memory_are_bounded);
    tcase_add_test(tests, kept_plans_weigh_what_a_cpu_devices_pipelines_take);
    tcase_add_test(tests, a_matmul_is_tuned_once_and_unseen_by_clients);
    tcase_add_test(tests, the_engine_can_stop_during_a_trial);
    tcase_add_test(tests, a_trial_gives_way_to_a_client_and_is_run_again);
    tcase_add_test(tests, draining_does_not_wait_for_a_trial);
    Suite *suite = suite_create("engine_caches");
    suite_add_tcase(suite, tests);
    return suite;
}
