// Sine and cosine of any angle. GLSL's own are rough, and promised only from -pi to pi.

// Takes whole quarter turns out of a large angle, with the 64 bits of 2 / pi that matter to it.
float reduce_large(float angle, out uint quarters) {
    const uint64_t BITS[4] = {0ul, 0xa2f9836e4e441529ul, 0xfc2757d1f534ddc0ul, 0xdb6295993c439041ul};
    uint raw = floatBitsToUint(angle), first = (raw >> 23) - 88u;
    uint64_t window = BITS[first / 64u] << first % 64u | BITS[first / 64u + 1u] >> 1 >> 63u - first % 64u;
    uint64_t fixed_point = window * (raw & 0x7fffffu | 0x800000u);
    quarters = uint(fixed_point + (1ul << 61) >> 62);
    return float(int64_t(fixed_point << 2)) * 8.51530395e-20; // pi / 2 / 2^64
}

// The sine of |x| and that many quarter turns more.
float turned_sine(float x, uint more) {
    float angle = absolute(x), whole = roundEven(angle * 0.636619772);
    uint quarters = uint(min(whole, 8192.0));
    // pi / 2 in three parts, the first two so short that their products are exact.
    precise float r = angle - whole * 1.5703125 - whole * 4.837512969970703125e-4 - whole * 7.54978995e-8;
    if (angle >= 8192.0 && angle < INF)
        r = reduce_large(angle, quarters);
    quarters += more;
    float t = r * r;
    float sine = r + r * t * (-1.0 / 6.0 + t * (1.0 / 120.0 + t * (-1.0 / 5040.0 + t * (1.0 / 362880.0))));
    float cosine = 1.0 + t * (-0.5 + t * (1.0 / 24.0 + t * (-1.0 / 720.0 + t * (1.0 / 40320.0))));
    float y = (quarters & 1u) != 0u ? cosine : sine;
    return angle < INF ? (quarters & 2u) != 0u ? -y : y : NAN;
}

float sine(float x) {
    return uintBitsToFloat(floatBitsToUint(turned_sine(x, 0u)) ^ floatBitsToUint(x) & 0x80000000u);
}

float cosine(float x) { return turned_sine(x, 1u); }
