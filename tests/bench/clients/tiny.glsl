// The tiny kernel of backend.h, for raw Vulkan.
#version 450

layout(local_size_x = 256) in;
layout(binding = 0) buffer Arrays {
    uint x[256];
    uint y[256];
};

void main() {
    y[gl_LocalInvocationIndex] += x[gl_LocalInvocationIndex];
}
