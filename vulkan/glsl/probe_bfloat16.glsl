#version 460
// Compiles only if the compiler knows bf16.
#extension GL_EXT_bfloat16 : require
layout(local_size_x = 1) in;

void main() {
    bfloat16_t one = bfloat16_t(1.0);
}
