// Kernels built instruction by instruction in C, after the samples of Laurent Mazare's ug.
//
// Each gives a builder for vyre_builder_finish(), which reports whatever was refused.
#pragma once

#include <vyre/builder.h>

// One thread loops over everything. The parameters are the result, a and b.
vyre_builder *sample_simple_add(int64_t length);     // i32
vyre_builder *sample_simple_dotprod(int64_t length); // f32

// A group for each row. The parameters are x and y, both f32[rows, width].

// A thread for each element.
vyre_builder *sample_exp(int64_t rows, int64_t width);
vyre_builder *sample_softmax_barrier(int64_t rows, int64_t width); // Through shared memory.
vyre_builder *sample_softmax_reduce(int64_t rows, int64_t width);  // By group reductions.

// `block` threads share a row, so it must divide the width.
vyre_builder *sample_exp_block(int64_t rows, int64_t width, int64_t block);
vyre_builder *sample_softmax_block(int64_t rows, int64_t width, int64_t block);
