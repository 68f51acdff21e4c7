// Holding a GPU's clocks, against a stand-in for CUDA's driver.
#include "tests/engine/fake_cuda.h"
#include "tests/support/suite.h"
#include "vulkan/clocks.h"

#include <string.h>

static struct vyre_clocks clocks;
static struct vyre_error error;

static void start_afresh(void) {
    fake_cuda = (struct fake_cuda){0};
    clocks = (struct vyre_clocks){0};
}

static vyre_status hold(const char *library, int gpu) {
    uint8_t uuid[VYRE_UUID_BYTES];
    memset(uuid, gpu, sizeof uuid);
    return vyre_clocks_hold(&clocks, library, uuid, &error);
}

static void expect_contexts(int on_second_gpu) {
    for (int gpu = 0; gpu < FAKE_GPUS; gpu++)
        ck_assert_int_eq(fake_cuda.gpus[gpu].contexts, gpu == 1 ? on_second_gpu : 0);
}

static void expect_obstacle(vyre_status status, const char *cause, const char *fix) {
    ck_assert_int_ne(status, VYRE_OK);
    ck_assert_msg(strstr(error.cause, cause), "%s", error.cause);
    ck_assert_msg(strstr(error.fix, fix), "%s", error.fix);
    vyre_clocks_release(&clocks);
    expect_contexts(0);
}

START_TEST(one_small_context_is_held_on_the_chosen_gpu) {
    for (int reload = 0; reload < 2; reload++) {
        ck_assert_int_eq(hold(FAKE_CUDA, 1), VYRE_OK);
        ck_assert_int_eq(hold(FAKE_CUDA, 1), VYRE_OK);
        expect_contexts(1);
        ck_assert_uint_eq(fake_cuda.gpus[1].stack_bytes, 0);
        vyre_clocks_release(&clocks);
        vyre_clocks_release(&clocks);
        expect_contexts(0);
    }
}
END_TEST

START_TEST(an_exclusive_gpu_is_left_to_others) {
    fake_cuda.gpus[1].compute_mode = 3;
    expect_obstacle(hold(FAKE_CUDA, 1), "compute mode", "default");
}
END_TEST

START_TEST(each_obstacle_is_named) {
    expect_obstacle(hold(FAKE_CUDA ".absent", 1), "missing", "libcuda");
    expect_obstacle(hold("libm.so.6", 1), "too old", "libcuda");
    expect_obstacle(hold(FAKE_CUDA, FAKE_GPUS), "cannot reach", "nvidia_uvm");
    fake_cuda.gpus[1].full = true;
    expect_obstacle(hold(FAKE_CUDA, 1), "could not open", "memory");
    fake_cuda.broken = true;
    expect_obstacle(hold(FAKE_CUDA, 0), "cannot reach", "nvidia_uvm");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("clocks");
    TCase *all = tcase_create("all");
    tcase_add_checked_fixture(all, start_afresh, NULL);
    tcase_add_test(all, one_small_context_is_held_on_the_chosen_gpu);
    tcase_add_test(all, an_exclusive_gpu_is_left_to_others);
    tcase_add_test(all, each_obstacle_is_named);
    suite_add_tcase(suite, all);
    return suite;
}
