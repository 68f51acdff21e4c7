// Finds which thread holds which element of a cooperative matrix. It writes one table for each way
// in which kernels reach elements, with the slot, lane * EACH + element, of each place in a matrix.
//
// SIDE, LANES and BFLOAT16 are defined above this.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#if BFLOAT16
#extension GL_EXT_bfloat16 : require
#endif
#pragma use_vulkan_memory_model

#define AREA (SIDE * SIDE)
#define EACH (AREA / LANES)
#define MATRIX(type, use) coopmat<type, gl_ScopeSubgroup, SIDE, SIDE, gl_MatrixUse##use>
#define SUMS MATRIX(float, Accumulator)
#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor

layout(local_size_x = LANES) in;
layout(std430, binding = 0) buffer Tables { float tables[]; };

// Each is the identity, and then the matrix of its own places, in one of the two types.
shared uint words[2][AREA];
shared float result[AREA];
uint tables_written = 0u;

// A matrix whose threads hold more elements than their share has no layout of the kind looked for.
void write_table(bool is_even) {
    barrier();
    for (uint i = gl_SubgroupInvocationID; i < AREA; i += LANES)
        tables[tables_written * AREA + i] = is_even ? result[i] : -1.0;
    tables_written++;
    barrier();
}

#define LOAD(matrix, type, use, kind, which) \
    MATRIX(type, use) matrix;                \
    coopMatLoad(matrix, words[kind], which * AREA / 2, SIDE / 2, BY_ROWS)

#define NUMBER(matrix, type, use)               \
    MATRIX(type, use) matrix;                   \
    for (int i = 0; i < matrix.length(); i++) \
        matrix[i] = type(float(gl_SubgroupInvocationID * EACH + i))

#define WRITE(sums, numbered)                     \
    coopMatStore(sums, result, 0, SIDE, BY_ROWS); \
    write_table(numbered.length() == EACH)

// A left operand that threads made, a right one, an accumulator, and an accumulator that they read.
#define PROBE(type, kind)                                               \
    {                                                                   \
        LOAD(left_identity, type, A, kind, 0);                          \
        LOAD(right_identity, type, B, kind, 0);                         \
        LOAD(places, type, A, kind, 1);                                 \
        NUMBER(left, type, A);                                          \
        WRITE(coopMatMulAdd(left, right_identity, SUMS(0.0)), left);    \
        NUMBER(right, type, B);                                         \
        WRITE(coopMatMulAdd(left_identity, right, SUMS(0.0)), right);   \
        NUMBER(sums, float, Accumulator);                               \
        WRITE(sums, sums);                                              \
        sums = coopMatMulAdd(places, right_identity, SUMS(0.0));        \
        for (int i = 0; i < sums.length(); i++)                         \
            result[uint(sums[i]) % AREA] = float(gl_SubgroupInvocationID * EACH + i); \
        write_table(true);                                              \
    }

void main() {
    for (uint i = gl_SubgroupInvocationID; i < AREA; i += LANES) {
        uvec2 place = (2u * i + uvec2(0, 1)) % AREA;
        vec2 pair = i < AREA / 2 ? vec2(equal(place / SIDE, place % SIDE)) : vec2(place);
        words[0][i] = packHalf2x16(pair);
        words[1][i] = floatBitsToUint(pair.x) >> 16 | floatBitsToUint(pair.y);
    }
    barrier();
    PROBE(float16_t, 0)
#if BFLOAT16
    PROBE(bfloat16_t, 1)
#endif
}
