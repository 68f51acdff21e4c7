// Compiles GLSL to SPIR-V. shaderc can crash and cannot be stopped, so give it its own process.
#pragma once

#include "ir/base/string.h"

// NULL if memory ran out.
struct shaderc_compiler *vyre_shaderc_create(void);
void vyre_shaderc_destroy(struct shaderc_compiler *compiler);

// Appends the SPIR-V to `out`; or the compiler's complaint, and gives false.
bool vyre_shaderc_compile(struct shaderc_compiler *compiler, const char *glsl, bool optimize,
                          struct vyre_string *out);

// Appends text that changes whenever this program's shaderc does.
void vyre_shaderc_identify(struct vyre_string *out);

// A shader that does nothing, and those that compile only if shaderc knows some feature.
extern const char vyre_glsl_idle[], vyre_glsl_probe_bfloat16[], vyre_glsl_probe_matrices[];
