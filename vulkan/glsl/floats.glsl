// Float arithmetic, with the results at the edges that IEEE 754 gives and GLSL does not promise.

#define INF uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

// Mesa drops the abs of what is never below zero, and so leaves -0 its sign. Mesa 26 does the same to
// a mask that it can see; the top bit of first_group is never set.
float absolute(float x) { return uintBitsToFloat(floatBitsToUint(x) & (first_group | 0x7fffffffu)); }

float with_sign(float magnitude, float x) {
    return uintBitsToFloat(floatBitsToUint(magnitude) | floatBitsToUint(x) & 0x80000000u);
}

float minimum(float a, float b) { return a < b || isnan(a) ? a : b; }
float maximum(float a, float b) { return a > b || isnan(a) ? a : b; }
#ifdef KEEPS_NAN
// SPIR-V's NMin and NMax, which GLSL has no names for.
spirv_instruction(set = "GLSL.std.450", id = 79) float least(float a, float b);
spirv_instruction(set = "GLSL.std.450", id = 80) float greatest(float a, float b);
#else
float least(float a, float b) { return a < b || isnan(b) ? a : b; }
float greatest(float a, float b) { return a > b || isnan(b) ? a : b; }
#endif

// Corrects a quotient that is within a few ULP of a / b, with no need for a fused fma. The remainder
// is so small that the low words of the significands' products give it exactly.
float corrected(float a, float b, float rough) {
    uvec3 bits = floatBitsToUint(vec3(a, b, rough));
    uvec3 exponents = bits >> 23 & 0xffu, digits = bits & 0x7fffffu | 0x800000u;
    uint shift = (exponents.x + 150u - exponents.y - exponents.z) % 32u;
    float ulps = float(int((digits.x << shift) - digits.y * digits.z)) / float(digits.y);
    precise float better = (float(digits.z) + ulps) * 1.1920929e-7 * uintBitsToFloat(bits.z & 0xff800000u);
    return min(min(exponents.x, exponents.y), exponents.z) == 0u || exponents.z == 0xffu ? rough : better;
}

// A GPU multiplies by a rough reciprocal, which can make 6 / 3 less than 2. One correction mends it.
float divide(float a, float b) {
#ifdef EXACT_DIVISION
    return a / b;
#else
    float scale = abs(b) > 8.5e37 ? 0.25 : 1.0; // Or the reciprocal would be flushed to zero.
    precise float dividend = a * scale, divisor = b * scale, r = 1.0 / divisor;
    precise float rough = dividend * r;
#ifdef FMA_MAY_SPLIT
    return corrected(dividend, divisor, rough);
#else
    precise float better = fma(fma(-rough, divisor, dividend), r, rough);
    return abs(better) > 0.0 ? better : rough;
#endif
#endif
}

// Exact, by long division on the significands.
float remainder(float a, float b) {
    if (!(abs(a) < INF && abs(b) >= 1.17549435e-38))
        return NAN;
    if (abs(a) < abs(b))
        return a;
    uint x = floatBitsToUint(abs(a)), y = floatBitsToUint(abs(b));
    uint64_t divisor = y & 0x7fffffu | 0x800000u, rest = (x & 0x7fffffu | 0x800000u) % divisor;
    for (uint gap = (x >> 23) - (y >> 23); gap != 0u; gap -= min(gap, 40u))
        rest = (rest << min(gap, 40u)) % divisor;
    return with_sign(float(uint(rest)) * 1.1920929e-7 * uintBitsToFloat(y & 0x7f800000u), a);
}
