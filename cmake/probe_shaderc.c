// Prints the types in which the shaderc that it is linked with can use tensor cores.
#include <shaderc/shaderc.h>
#include <stdio.h>
#include <string.h>

#define REQUIRING(extension) "#version 460\n#extension " extension " : require\nvoid main() {}\n"

static bool compiles(shaderc_compiler_t compiler, const char *glsl) {
    shaderc_compilation_result_t result = shaderc_compile_into_spv(
        compiler, glsl, strlen(glsl), shaderc_compute_shader, "probe", "main", NULL);
    bool compiled =
        shaderc_result_get_compilation_status(result) == shaderc_compilation_status_success;
    shaderc_result_release(result);
    return compiled;
}

int main(void) {
    shaderc_compiler_t compiler = shaderc_compiler_initialize();
    if (!compiles(compiler, REQUIRING("GL_KHR_cooperative_matrix")))
        printf("none");
    else
        printf(compiles(compiler, REQUIRING("GL_EXT_bfloat16")) ? "f16 and bf16" : "f16");
    shaderc_compiler_release(compiler);
    return 0;
}
