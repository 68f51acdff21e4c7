// Puts a shader together: the kernel's statements, and above them the declarations that they need.
#include "vulkan/backend.h"

#include "vulkan/glsl/writer.h"

#include <stdlib.h>

#define AS_DECLARATION(id, name) extern const char vyre_glsl_##name[];
VYRE_GLSL_LIBRARIES(AS_DECLARATION)
#undef AS_DECLARATION

// From the SPIR-V specification: GLSL has no words for these.
enum {
    OP_BITCAST = 124,
    MODE_KEEP_NAN = 4461,
    MODE_ROUND_TO_EVEN = 4462,
    CAPABILITY_KEEP_NAN = 4466,
    CAPABILITY_ROUND_TO_EVEN = 4467,
};

static void require(struct vyre_string *out, bool needed, const char *extension) {
    if (needed)
        vyre_append(out, "#extension GL_%s : require\n", extension);
}

static void define(struct vyre_string *out, bool holds, const char *name) {
    if (holds)
        vyre_append(out, "#define %s\n", name);
}

static void set_mode(struct vyre_string *out, bool wanted, int capability, int mode, int width) {
    if (wanted)
        vyre_append(out, "spirv_execution_mode(capabilities = [%d], %d, %d);\n", capability, mode,
                    width);
}

static void write_features(const struct vyre_writer *w, struct vyre_string *out) {
    const struct vyre_target *target = w->target;
    bool subgroups = w->libraries & VYRE_GLSL_SUBGROUPS;
    // CPU devices claim to round to even, and do not.
    bool f16 = w->uses_f16 && target->float16 && !target->is_cpu;
    vyre_append(out, "#version 460\n");
    require(out, true, "EXT_shader_8bit_storage");
    require(out, true, "EXT_shader_16bit_storage");
    require(out, true, "EXT_shader_explicit_arithmetic_types_int64");
    require(out, f16 || w->uses_matrices, "EXT_shader_explicit_arithmetic_types_float16");
    require(out, w->uses_matrices, "EXT_control_flow_attributes");
    require(out, w->uses_bf16_matrices, "EXT_bfloat16");
    require(out, w->uses_matrices, "KHR_memory_scope_semantics");
    require(out, w->uses_matrices, "KHR_cooperative_matrix");
    require(out, f16 || target->keeps_nan || w->uses_bf16_matrices, "EXT_spirv_intrinsics");
    require(out, w->uses_float_atomics, "EXT_shader_atomic_float");
    require(out, w->uses_wide_atomics, "EXT_shader_atomic_int64");
    require(out, subgroups, "KHR_shader_subgroup_arithmetic");
    require(out, subgroups, "KHR_shader_subgroup_ballot");
    require(out, subgroups, "KHR_shader_subgroup_shuffle");
    vyre_append(out, "%s", w->uses_matrices ? "#pragma use_vulkan_memory_model\n" : "");
    set_mode(out, target->keeps_nan, CAPABILITY_KEEP_NAN, MODE_KEEP_NAN, 32);
    set_mode(out, f16, CAPABILITY_ROUND_TO_EVEN, MODE_ROUND_TO_EVEN, 16);
    set_mode(out, f16 && target->f32_rounds_as_f16, CAPABILITY_ROUND_TO_EVEN, MODE_ROUND_TO_EVEN,
             32);
    set_mode(out, f16 && target->f64_rounds_as_f16, CAPABILITY_ROUND_TO_EVEN, MODE_ROUND_TO_EVEN,
             64);
    define(out, target->keeps_nan && !target->is_cpu, "KEEPS_NAN");
    define(out, f16, "NATIVE_F16");
    define(out, target->is_cpu, "CPU_DEVICE");
    define(out, target->is_cpu && target->fma != VYRE_FMA_SPLITS, "EXACT_DIVISION");
    define(out, target->fma != VYRE_FMA_FUSES, "FMA_MAY_SPLIT");
    // GLSL's own way to take a word as two bf16 would need 16-bit integers.
    if (w->uses_bf16_matrices)
        vyre_append(out, "spirv_instruction(id = %d) bf16vec2 unpack_bf16(uint word);\n",
                    OP_BITCAST);
}

static void write_control_settings(const struct vyre_writer *w, struct vyre_string *out) {
    bool polls_as_group = w->kernel->polls_at_start;
    for (vyre_value x = 1; x < w->kernel->body->count; x++)
        polls_as_group |= w->notes[x].poll == VYRE_POLL_GROUP;
    define(out, polls_as_group, "POLLS_AS_GROUP");
    if (polls_as_group && w->kernel->detail->fills_shared)
        vyre_lend_shared(w, out);
    vyre_append(
        out,
        "#define CONTROL_BINDING %u\n#define POLL_PERIOD %d\n"
        "#define ORDER_WORD %d\n#define STATUS_WORD %d\n#define ACK_WORD %d\n"
        "#define ORDER_STOP %du\n#define STOPPED_BY_CANCEL %du\n#define STOPPED_BY_DRIVER %du\n",
        w->kernel->binding_count, VYRE_POLL_PERIOD, VYRE_CONTROL_ORDER, VYRE_CONTROL_STATUS,
        VYRE_CONTROL_ACK, VYRE_ORDER_STOP, VYRE_STOPPED_BY_CANCEL, VYRE_STOPPED_BY_DRIVER);
    if (w->kernel->has_checks)
        vyre_append(out,
                    "#define TASK_WORD %d\n#define SITE_WORD %d\n#define INDEX_LOW_WORD %d\n"
                    "#define INDEX_HIGH_WORD %d\n#define FAILED_A_CHECK %du\n",
                    VYRE_CONTROL_TASK, VYRE_CONTROL_SITE, VYRE_CONTROL_INDEX_LOW,
                    VYRE_CONTROL_INDEX_HIGH, VYRE_FAILED_A_CHECK);
}

static void write_interface(const struct vyre_writer *w, struct vyre_string *out) {
    const struct vyre_kernel *kernel = w->kernel;
    vyre_append(out, "\nlayout(local_size_x = %u) in;\n", kernel->group_size);
    vyre_append(out, "layout(push_constant) uniform Constants { uint first_group");
    for (uint32_t i = 1; i <= kernel->constant_count; i++)
        vyre_append(out, ", c%u", i);
    vyre_append(out, "; };\n");

    uint32_t last_scalar = 0;
    for (vyre_value x = 1; x < kernel->body->count; x++) {
        unsigned op = w->instrs[x].op;
        if (op == VYRE_OP_BUFFER || op == VYRE_OP_SHARED)
            vyre_declare_memory(w, x, out);
        if (op == VYRE_OP_SCALAR && w->notes[x].read && w->notes[x].place > last_scalar)
            last_scalar = w->notes[x].place;
    }
    if (kernel->uses_scalars)
        vyre_append(out, "layout(std140, binding = %u) uniform Scalars { uvec4 scalars[%u]; };\n",
                    kernel->binding_count + kernel->uses_control, last_scalar / 2 + 1);
    if (kernel->uses_control)
        write_control_settings(w, out);
}

static void write_functions(const struct vyre_writer *w, struct vyre_string *out) {
    const struct vyre_kernel *kernel = w->kernel;
#define AS_INCLUSION(id, name)         \
    if (w->libraries & VYRE_GLSL_##id) \
        vyre_append(out, "\n%s", vyre_glsl_##name);
    VYRE_GLSL_LIBRARIES(AS_INCLUSION)
#undef AS_INCLUSION

    vyre_append(out, "\nvoid kernel() {\n%s",
                kernel->polls_at_start ? "    if (group_stops()) return;\n" : "");
    // Vulkan does not say which threads make up a subgroup, so they are numbered by it.
    if (kernel->fills_subgroups)
        vyre_append(out,
                    "    uint local_id = (gl_SubgroupID * %uu + gl_SubgroupInvocationID) %% %uu;\n",
                    w->target->subgroup_size, kernel->group_size);
    else
        vyre_append(out, "    uint local_id = gl_LocalInvocationID.x;\n");
    bool zeroed = false;
    for (vyre_value x = 1; x < kernel->body->count; x++)
        zeroed |= vyre_zero_shared(w, x, out);
    vyre_append(out, "%s", zeroed ? "    barrier();\n" : "");
    vyre_append_bytes(out, w->code.text, w->code.length);
    vyre_append(out, "}\n\nvoid main() {\n    kernel();\n%s}\n",
                kernel->detail->checks_for_cuts ? "    check_for_cuts();\n" : "");
}

char *vyre_glsl_generate(const struct vyre_kernel *kernel, const struct vyre_target *target) {
    struct vyre_writer w = {.kernel = kernel,
                            .target = target,
                            .instrs = kernel->body->instrs,
                            .notes = kernel->detail->notes,
                            .indent = 1,
                            .libraries = kernel->uses_control ? VYRE_GLSL_CONTROL : 0,
                            .views = calloc(kernel->body->count, sizeof *w.views)};
    if (!w.views)
        return NULL;
    vyre_write_statements(&w);
    struct vyre_string out = {.failed = w.code.failed};
    write_features(&w, &out);
    write_interface(&w, &out);
    write_functions(&w, &out);
    vyre_string_free(&w.code);
    free(w.views);
    return vyre_string_take(&out);
}
