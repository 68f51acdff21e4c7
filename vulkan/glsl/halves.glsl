// Rounds two floats to 16 bits each, to nearest even, and packs them with the first one low.

// Leaves the result in the upper half, and anything in the lower. A device's own conversion cannot be
// told how to round, and NVIDIA's truncates.
uint round_to_bf16(float x) {
    uint bits = floatBitsToUint(x);
    return isnan(x) ? 0x7fc00000u : bits + 0x7fffu + (bits >> 16 & 1u);
}

uint pack_bf16(float low, float high) {
    return round_to_bf16(low) >> 16 | round_to_bf16(high) & 0xffff0000u;
}

// packHalf2x16 may round either way.
uint round_to_f16(float x) {
    uint bits = floatBitsToUint(x) & 0x7fffffffu;
    uint normal = min((bits - 0x38000000u + 0xfffu + (bits >> 13 & 1u)) >> 13, 0x7c00u);
    uint subnormal = uint(roundEven(uintBitsToFloat(min(bits, 0x38800000u)) * 16777216.0));
    uint magnitude = bits > 0x7f800000u ? 0x7e00u : bits < 0x38800000u ? subnormal : normal;
    return floatBitsToUint(x) >> 16 & 0x8000u | magnitude;
}

uint pack_f16(float low, float high) {
#ifdef NATIVE_F16
    return packFloat2x16(f16vec2(vec2(low, high)));
#else
    return round_to_f16(low) | round_to_f16(high) << 16;
#endif
}
