// Takes a valid program through every stage but the driver.
#include "ir/base/math.h"
#include "ir/base/string.h"
#include "proto/program.h"
#include "tests/fuzz/fuzz.h"
#include "vulkan/backend.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <vyre/text.h>

// A large GPU, a CPU device, and one with none of the options and low limits.
#define DEVICE(group, shared, bindings, bytes, subgroup, ...)                                      \
    {                                                                                              \
        .max_group_size = (group), .max_shared_bytes = (shared) << 10, .max_bindings = (bindings), \
        .max_binding_bytes = (bytes), .binding_alignment = 16, .max_constants = 32,                \
        .subgroup_size = (subgroup), __VA_ARGS__                                                   \
    }
static const struct vyre_target targets[] = {
    DEVICE(1024, 48, 30, UINT32_MAX, 32, .keeps_nan = true, .atomic_float = true, .atomic_64 = true,
           .shared_atomic_64 = true, .float16 = true, .matrix_size = 16, .f16_matrices = true),
    DEVICE(1024, 32, 30, 128 << 20, 8, .is_cpu = true, .cpu_layouts = true, .cuts_loops = true),
    DEVICE(128, 16, 12, 128 << 20, 1, .is_cpu = false),
};

// shaderc takes a hundred times as long as the rest, so it gets one of each form of shader: of
// those that differ only in numbers of the same length, unless one is 0.
static bool is_new(const char *glsl) {
    static uint32_t seen[1 << 16];
    uint32_t hash = 0;
    for (const char *c = glsl; *c; c++) {
        bool in_number = isdigit((unsigned char)*c) &&
                         (*c != '0' || (c > glsl && isdigit((unsigned char)c[-1])));
        hash = hash * 16777619 ^ (in_number ? '1' : (unsigned char)*c);
    }
    uint32_t *place = &seen[(hash ^ hash >> 16) % VYRE_LEN(seen)], before = *place;
    *place = hash;
    return before != hash;
}

static void check_kernel(const struct vyre_kernel *kernel, const struct vyre_target *target,
                         bool compiles) {
    static struct shaderc_compiler *compiler;
    static bool knows_matrices;
    struct vyre_string reply = {0};
    struct vyre_error refusal = {0};
    if (!compiler) {
        compiler = vyre_shaderc_create();
        knows_matrices = !vyre_shaderc_compile(compiler, vyre_glsl_probe_matrices, &reply, NULL);
        vyre_string_free(&reply);
    }
    char *glsl = vyre_glsl_generate(kernel, target);
    compiles &= knows_matrices || !glsl || !strstr(glsl, "coopmat");
    if (!glsl ||
        (compiles && is_new(glsl) && vyre_shaderc_compile(compiler, glsl, &reply, &refusal)))
        found("%s\n%s", glsl ? glsl : "no GLSL", refusal.cause);
    vyre_string_free(&reply);
    free(glsl);
}

// Only the device's robust access stands behind a region, and not every device has that.
static void check_region(const vyre_program *program, const struct vyre_plan *plan,
                         const struct vyre_region *region) {
    const struct vyre_param *param = vyre_program_param(program, region->slot);
    uint64_t size = param ? vyre_round_up(param->size, 16)
                          : plan->scratch_sizes[region->slot - plan->param_count];
    if (!region->size || region->offset > size || region->size > size - region->offset ||
        (param && region->written && !vyre_is_written(param->access)))
        found("a step reaches outside what slot %u allows", region->slot);
}

static void check_plan(const vyre_program *program, const struct vyre_target *target,
                       bool compiles) {
    struct vyre_plan *plan;
    if (!ACCEPTS(vyre_plan_create(program, target, NULL, &plan, &error)))
        return;
    const struct vyre_kernel *last = NULL;
    for (uint32_t i = 0; i < plan->step_count; i++) {
        const struct vyre_step *step = &plan->steps[i];
        for (uint32_t k = 0; k < step->region_count; k++)
            check_region(program, plan, &step->regions[k]);
        struct vyre_string explanation = {0};
        vyre_step_explain(plan, i, program, &explanation);
        vyre_string_free(&explanation);
        if (step->kind == VYRE_STEP_LAUNCH && step->kernel != last)
            check_kernel(last = step->kernel, target, compiles);
    }
    vyre_plan_destroy(plan);
}

static void check_round_trips(const vyre_program *program) {
    char *text, *text_again;
    ProtobufCBinaryData bytes;
    vyre_program *parsed, *decoded;
    MUST(vyre_print(program, &text, &error));
    MUST(vyre_parse_ir(text, strlen(text), NULL, 0, &parsed, &error));
    MUST(vyre_program_encode(program, &bytes, &error));
    MUST(vyre_program_decode(bytes.data, bytes.len, &decoded, &error));
    MUST(vyre_print(decoded, &text_again, &error));
    if (strcmp(text, text_again) != 0)
        found("%s\ncomes out of its message as\n%s", text, text_again);
    vyre_program_destroy(parsed);
    vyre_program_destroy(decoded);
    free(bytes.data);
    free(text);
    free(text_again);
}

void check_program(const vyre_program *program) {
    check_round_trips(program);
    // Each program's GLSL is compiled for only one of the targets, again to save time.
    for (size_t i = 0; i < VYRE_LEN(targets); i++)
        check_plan(program, &targets[i], i == vyre_entry(program)->count % VYRE_LEN(targets));
}
