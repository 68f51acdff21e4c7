// Calls shaderc.
#include "vulkan/shader.h"

#include "ir/base/fail.h"
#include "vulkan/backend.h"

#include <dlfcn.h>
#include <link.h>
#include <shaderc/shaderc.h>
#include <string.h>
#include <sys/stat.h>

struct shaderc_compiler *vyre_shaderc_create(void) {
    return shaderc_compiler_initialize();
}

void vyre_shaderc_destroy(struct shaderc_compiler *compiler) {
    shaderc_compiler_release(compiler);
}

// It does not run spirv-opt, since the driver optimises the code anyway.
vyre_status vyre_shaderc_compile(struct shaderc_compiler *compiler, const char *glsl,
                                 struct vyre_string *spirv, struct vyre_error *error) {
    shaderc_compile_options_t options = shaderc_compile_options_initialize();
    if (!options)
        return vyre_out_of_memory(error);
    shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan,
                                           shaderc_env_version_vulkan_1_2);
    shaderc_compilation_result_t result = shaderc_compile_into_spv(
        compiler, glsl, strlen(glsl), shaderc_compute_shader, "kernel", "main", options);
    shaderc_compile_options_release(options);
    if (!result)
        return vyre_out_of_memory(error);

    vyre_status status = VYRE_OK;
    if (shaderc_result_get_compilation_status(result) == shaderc_compilation_status_success)
        vyre_append_bytes(spirv, shaderc_result_get_bytes(result),
                          shaderc_result_get_length(result));
    else
        status = vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT,
                           "the shader compiler refused a kernel: %s",
                           shaderc_result_get_error_message(result));
    shaderc_result_release(result);
    return spirv->failed ? vyre_out_of_memory(error) : status;
}

// shaderc does not tell its version, so the file that holds it stands in for one.
void vyre_shaderc_identify(struct vyre_string *out) {
    const char *path = "/proc/self/exe";
    Dl_info info;
    void *extra = NULL;
    if (dladdr1((void *)shaderc_compile_into_spv, &info, &extra, RTLD_DL_LINKMAP)) {
        const struct link_map *library = extra;
        path = library->l_name[0] ? library->l_name : path;
    }
    struct stat file = {0};
    stat(path, &file);
    unsigned version, revision;
    shaderc_get_spv_version(&version, &revision);
    vyre_append(out, "shaderc %u.%u %lld %lld", version, revision, (long long)file.st_size,
                (long long)file.st_mtime);
}
