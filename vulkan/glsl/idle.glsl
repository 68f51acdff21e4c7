#version 460
// Does nothing. Compiling it pays shaderc's and the driver's start-up costs ahead of time.
layout(local_size_x = 1) in;

void main() {}
