#version 460
// Compiles only if the compiler knows cooperative matrices.
#extension GL_KHR_cooperative_matrix : require
void main() {}
