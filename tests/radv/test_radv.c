// Compiles kernels with RADV, for AMD GPUs that need not be there. Nothing is run.
#include "ir/base/map.h"
#include "ir/prepare/matmul_tiling.h"
#include "tests/radv/kernels.h"
#include "tests/support/examples.h"
#include "tests/support/status.h"
#include "tests/support/suite.h"
#include "vulkan/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// A pipeline cache with no code in it has only its header.
enum { CACHE_HEADER_BYTES = 32 };

static struct {
    struct vyre_device *device;
    struct shaderc_compiler *shaderc;
    struct vyre_target target;
    struct vyre_arena arena;
    struct vyre_map seen; // The GLSL that has been compiled.
    unsigned with_matrices;
    bool warned_of_stopping;
    unsigned tiling; // Which of a matmul's tilings to take.
} radv;

static unsigned choose_tiling(void *context, const struct vyre_matmul_shape *shape,
                              unsigned count) {
    (void)context, (void)shape;
    return VYRE_MIN(radv.tiling, count - 1);
}

static void print_warning(void *context, const char *message) {
    (void)context;
    fprintf(stderr, "%s\n", message);
    radv.warned_of_stopping |= strstr(message, "order to stop") != NULL;
}

// RADV aborts at a name that it does not know.
static bool knows_family(const char *family) {
    setenv("RADV_FORCE_FAMILY", family, 1);
    pid_t child = fork();
    if (child == 0) {
        size_t count;
        _exit(vyre_list_devices(NULL, 0, &count, NULL) != VYRE_OK);
    }
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool shaderc_knows(const char *probe) {
    struct vyre_string spirv = {0};
    vyre_status status = vyre_shaderc_compile(radv.shaderc, probe, &spirv, NULL);
    vyre_string_free(&spirv);
    return status == VYRE_OK;
}

static void open_radv(const char *family) {
    setenv("VK_LOADER_DRIVERS_SELECT", "*radeon*", 1);
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
    setenv("ACO_DEBUG", "validateir,validatera", 1);
    // Later releases of Mesa have another name for it.
    bool is_renamed = strcmp(family, "gfx1100") == 0 && !knows_family(family);
    setenv("RADV_FORCE_FAMILY", is_renamed ? "navi31" : family, 1);
    struct vyre_device_params params = {.choice = "gpu", .validate = true, .warn = print_warning};
    ck_assert_ok(vyre_device_open(&params, &radv.device, &error));
    const struct vyre_device_properties *properties = vyre_device_properties(radv.device);
    ck_assert_msg(strstr(properties->info.name, "Null hardware"), "%s", properties->info.name);

    ck_assert_ptr_nonnull(radv.shaderc = vyre_shaderc_create());
    radv.target = properties->target;
    radv.target.choose_tiling = choose_tiling;
    radv.target.f16_matrices &= shaderc_knows(vyre_glsl_probe_matrices);
    radv.target.bf16_matrices &= shaderc_knows(vyre_glsl_probe_bfloat16);
}

static void close_radv(void) {
    const struct vyre_device_info *info = &vyre_device_properties(radv.device)->info;
    printf("%s, %s: %u kernels, %u of them on cooperative matrices\n", info->name, info->driver,
           radv.seen.count, radv.with_matrices);
    fflush(stdout);
    vyre_arena_free(&radv.arena);
    vyre_shaderc_destroy(radv.shaderc);
    ck_assert_msg(vyre_device_close(radv.device), "the validation layers found a fault");
}

// Each pipeline gets an empty cache of its own, and the driver must leave code in it. Frees `glsl`.
static void compile(char *glsl, struct vyre_pipeline_layout layout, const char *about) {
    ck_assert_ptr_nonnull(glsl);
    uint32_t *times = vyre_map_at(&radv.seen, &radv.arena, glsl, strlen(glsl));
    ck_assert_ptr_nonnull(times);
    struct vyre_string spirv = {0}, cache = {0};
    if ((*times)++ == 0) {
        printf("%s\n", about); // The last line names a kernel that crashes the driver.
        fflush(stdout);
        ck_assert_ok(vyre_shaderc_compile(radv.shaderc, glsl, &spirv, &error));
        struct vyre_binary binary = {spirv.text, spirv.length};
        ck_assert_ok(vyre_pipeline_precompile(radv.device, layout, binary, &cache, &error));
        ck_assert_uint_gt(cache.length, 2 * CACHE_HEADER_BYTES);
        radv.with_matrices += strstr(glsl, "coopMatMulAdd") != NULL;
    }
    vyre_string_free(&spirv);
    vyre_string_free(&cache);
    free(glsl);
}

static void compile_program(const vyre_program *program, const char *about) {
    struct vyre_plan *plan;
    ck_assert_ok(vyre_plan_create(program, &radv.target, NULL, &plan, &error));
    for (const struct vyre_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->kind == VYRE_STEP_LAUNCH)
            compile(vyre_glsl_generate(step->kernel, &radv.target),
                    vyre_pipeline_layout_of(step->kernel), about);
    vyre_plan_destroy(plan);
}

static void compile_sized(const struct sized_program *sized, const char *type) {
    struct vyre_string text = {0};
    vyre_append(&text, "tensor t(");
    for (const char *c = sized->params; *c; c++)
        vyre_append(&text, "%.*s", *c == 'T' ? (int)strlen(type) : 1, *c == 'T' ? type : c);
    vyre_append(&text, ") { %s }", sized->body);
    vyre_program *program;
    ck_assert_ok(vyre_parse(text.text, text.length, NULL, 0, &program, &error));
    for (radv.tiling = 0; radv.tiling < VYRE_MOST_TILINGS; radv.tiling++)
        compile_program(program, text.text);
    vyre_program_destroy(program);
    vyre_string_free(&text);
}

static const char *const families[] = {"polaris10", "navi21", "gfx1100"};

START_TEST(every_example_compiles) {
    open_radv(families[_i]);
    for (size_t i = 0; vyre_op_at(i); i++) {
        vyre_program *program;
        ck_assert_ok(example_program(vyre_op_at(i), &program, &error));
        compile_program(program, vyre_op_at(i)->name);
        vyre_program_destroy(program);
    }
    close_radv();
}
END_TEST

START_TEST(kernels_of_real_sizes_compile) {
    static const char *const types[] = {"f32", "f16", "bf16"};
    open_radv(families[_i]);
    if (radv.target.f16_matrices)
        compile(vyre_glsl_fragment_probe(&radv.target), vyre_fragment_probe_layout, "the probe");
    for (size_t i = 0; i < sized_program_count * VYRE_LEN(types); i++)
        compile_sized(&sized_programs[i / VYRE_LEN(types)], types[i % VYRE_LEN(types)]);
    close_radv();
}
END_TEST

START_TEST(polaris_gets_a_warning_that_it_may_not_stop) {
    open_radv("polaris10");
    ck_assert(radv.warned_of_stopping);
    close_radv();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("radv");
    for (int i = 0; i < (int)VYRE_LEN(families); i++) {
        TCase *tests = tcase_create(families[i]);
        tcase_add_loop_test(tests, every_example_compiles, i, i + 1);
        tcase_add_loop_test(tests, kernels_of_real_sizes_compile, i, i + 1);
        if (i == 0)
            tcase_add_test(tests, polaris_gets_a_warning_that_it_may_not_stop);
        suite_add_tcase(suite, tests);
    }
    return suite;
}
