// What vyre makes of the devices that each vendor's driver describes.
#include "tests/engine/fake_vulkan.h"
#include "tests/support/status.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <string.h>
#include <vyre/ops.h>

#define DISCRETE VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
#define INTEGRATED VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
#define INDEPENDENCE(which) VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_##which
#define ANV(type, narrowest) \
    VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, type, 32, narrowest, INDEPENDENCE(NONE)

static const struct fake_driver nvidia = {VK_DRIVER_ID_NVIDIA_PROPRIETARY,
                                          DISCRETE,
                                          32,
                                          32,
                                          INDEPENDENCE(ALL),
                                          .float_atomics = true,
                                          .shared_wide_atomics = true,
                                          .matrices = {{16, 8, 8}, {16, 16, 16}, {16, 8, 16}}};
static const struct fake_driver rdna3 = {VK_DRIVER_ID_MESA_RADV,
                                         DISCRETE,
                                         64,
                                         32,
                                         INDEPENDENCE(32_BIT_ONLY),
                                         .float_atomics = true,
                                         .shared_wide_atomics = true,
                                         .coherent_memory = true,
                                         .matrices = {{16, 16, 16}}};
static const struct fake_driver arc = {ANV(DISCRETE, 8), true, .matrices = {{8, 8, 16}}};
static const struct fake_driver xe2 = {ANV(INTEGRATED, 16), true, .matrices = {{8, 16, 16}}};
static const struct fake_driver dg1 = {ANV(DISCRETE, 8), false, .matrices = {{8, 8, 16}}};
static const struct fake_driver meteor_lake = {ANV(INTEGRATED, 8), true, .matrices = {{8, 8, 16}}};

static struct vyre_adapter adapter;

// Gives the GLSL of the program's first kernel, once shaderc has compiled it, or NULL for an error.
static char *glsl_of(const char *text, struct vyre_error *refusal) {
    vyre_program *program;
    struct vyre_plan *plan;
    ck_assert_ok(vyre_parse(text, strlen(text), NULL, 0, &program, &error));
    vyre_status status = vyre_plan_create(program, &adapter.common.target, NULL, &plan, refusal);
    vyre_program_destroy(program);
    if (status != VYRE_OK)
        return NULL;
    char *glsl = vyre_glsl_generate(plan->steps[0].kernel, &adapter.common.target);
    struct shaderc_compiler *shaderc = vyre_shaderc_create();
    struct vyre_string spirv = {0};
    if (!plan->steps[0].kernel->uses_matrices ||
        vyre_shaderc_compile(shaderc, vyre_glsl_probe_matrices, &spirv, NULL) == VYRE_OK)
        ck_assert_ok(vyre_shaderc_compile(shaderc, glsl, &spirv, &error));
    vyre_string_free(&spirv);
    vyre_shaderc_destroy(shaderc);
    vyre_plan_destroy(plan);
    return glsl;
}

static bool glsl_has(const char *text, const char *wanted) {
    char *glsl = glsl_of(text, NULL);
    ck_assert_ptr_nonnull(glsl);
    bool has = strstr(glsl, wanted);
    free(glsl);
    return has;
}

START_TEST(uncached_memory_is_enabled_where_there_is_any) {
    fake_probe(&rdna3, &adapter);
    ck_assert(adapter.features.coherence.deviceCoherentMemory);
    fake_probe(&nvidia, &adapter);
    ck_assert(!adapter.features.coherence.deviceCoherentMemory);
}
END_TEST

START_TEST(only_nvidias_division_relies_on_a_fused_fma) {
    const struct fake_driver *drivers[] = {&nvidia, &rdna3, &arc};
    fake_probe(drivers[_i], &adapter);
    const char *divides = "tensor t(x: in f32[9], y: inout f32[9]) { y = x / y }";
    ck_assert_int_eq(glsl_has(divides, "#define FMA_MAY_SPLIT"), drivers[_i] != &nvidia);
}
END_TEST

START_TEST(wide_atomics_on_buffers_do_not_need_those_on_shared_memory) {
    const char *on_buffer = "kernel k(y: inout u64[1]) { atomic_add(y, 0, 1) }";
    const char *on_shared =
        "kernel k(y: out u64[1]) { shared s: u64[1]; y[0] = atomic_add(s, 0, 1) }";
    fake_probe(&arc, &adapter);
    ck_assert(adapter.features.v12.shaderBufferInt64Atomics);
    ck_assert(!adapter.features.v12.shaderSharedInt64Atomics);
    ck_assert(glsl_has(on_buffer, "atomicAdd"));
    struct vyre_error refusal;
    ck_assert_ptr_null(glsl_of(on_shared, &refusal));
    ck_assert_int_eq(refusal.code, VYRE_E_UNSUPPORTED);
    ck_assert(strstr(refusal.cause, "on shared memory") && strstr(refusal.fix, "in a buffer"));
    fake_probe(&rdna3, &adapter);
    ck_assert(glsl_has(on_shared, "atomicAdd"));
}
END_TEST

START_TEST(widths_that_round_together_get_one_mode) {
    static const struct {
        const struct fake_driver *driver;
        bool f32, f64;
    } cases[] = {{&nvidia, false, false}, {&rdna3, false, true}, {&arc, true, true}};
    fake_probe(cases[_i].driver, &adapter);
    const char *rounds = "tensor t(x: in f32[9], y: out f16[9]) { y = f16(x) }";
    ck_assert(glsl_has(rounds, "4462, 16)")); // RoundingModeRTE
    ck_assert_int_eq(glsl_has(rounds, "4462, 32)"), cases[_i].f32);
    ck_assert_int_eq(glsl_has(rounds, "4462, 64)"), cases[_i].f64);
}
END_TEST

static bool knows_matrices(void) {
    bool knows = adapter.common.can & VYRE_CAN_MATRICES;
    if (!knows)
        test_skip(adapter.common.matrices_lack);
    return knows;
}

START_TEST(kernels_have_the_devices_own_matrices) {
    static const struct {
        const struct fake_driver *driver;
        uint32_t subgroup_size;
        const char *types[VYRE_MATRIX_USES];
    } cases[] = {
        {&nvidia,
         32,
         {"16, 16, gl_MatrixUseA>", "16, 16, gl_MatrixUseB", "16, 16, gl_MatrixUseAc"}},
        {&rdna3, 64, {"16, 16, gl_MatrixUseA>", "16, 16, gl_MatrixUseB", "16, 16, gl_MatrixUseAc"}},
        {&arc, 16, {"8, 16, gl_MatrixUseA>", "16, 8, gl_MatrixUseB", "8, 8, gl_MatrixUseAc"}},
        {&xe2, 16, {"8, 16, gl_MatrixUseA>", "16, 16, gl_MatrixUseB", "8, 16, gl_MatrixUseAc"}},
    };
    static const char *const programs[] = {
        "tensor t(x: in f16[256, 256], y: out f16[256, 256]) { y = x @ x }",
        "tensor t(x: in f16[1, 1, 64, 16], y: out f16[1, 1, 64, 16]) { y = attention(x, x, x) }"};
    fake_probe(cases[_i].driver, &adapter);
    ck_assert_uint_eq(adapter.common.target.subgroup_size, cases[_i].subgroup_size);
    if (!knows_matrices())
        return;
    for (size_t i = 0; i < VYRE_LEN(programs); i++) {
        char *glsl = glsl_of(programs[i], NULL);
        for (int use = 0; use < VYRE_MATRIX_USES; use++)
            ck_assert_ptr_nonnull(strstr(glsl, cases[_i].types[use]));
        free(glsl);
    }
}
END_TEST

START_TEST(matrices_that_anv_emulates_are_not_used) {
    fake_probe(_i ? &dg1 : &meteor_lake, &adapter);
    if (!knows_matrices())
        return;
    ck_assert(!adapter.common.target.f16_matrices);
    ck_assert_ptr_nonnull(strstr(adapter.common.matrices_lack, "emulate"));
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("adapters");
    tcase_add_test(tests, uncached_memory_is_enabled_where_there_is_any);
    tcase_add_loop_test(tests, only_nvidias_division_relies_on_a_fused_fma, 0, 3);
    tcase_add_test(tests, wide_atomics_on_buffers_do_not_need_those_on_shared_memory);
    tcase_add_loop_test(tests, widths_that_round_together_get_one_mode, 0, 3);
    tcase_add_loop_test(tests, kernels_have_the_devices_own_matrices, 0, 4);
    tcase_add_loop_test(tests, matrices_that_anv_emulates_are_not_used, 0, 2);
    Suite *suite = suite_create("engine_adapters");
    suite_add_tcase(suite, tests);
    return suite;
}
