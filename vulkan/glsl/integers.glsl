// Integer operations that SPIR-V leaves undefined somewhere, or lacks.

#define UNSIGNED(U) \
    U divide(U a, U b) { return b == U(0) ? ~U(0) : a / max(b, U(1)); } \
    U remainder(U a, U b) { return a % max(b, U(1)); } \
    U power(U a, U b) { \
        U product = U(1); \
        for (; b != U(0); b >>= 1) { \
            product *= (b & U(1)) != U(0) ? a : U(1); \
            a *= a; \
        } \
        return product; \
    }
#define SIGNED(S, U) \
    U magnitude(S a) { return a < S(0) ? U(0) - U(a) : U(a); } \
    S divide(S a, S b) { \
        U q = divide(magnitude(a), magnitude(b)); \
        return S(b != S(0) && (a ^ b) < S(0) ? U(0) - q : q); \
    } \
    S remainder(S a, S b) { \
        U r = remainder(magnitude(a), magnitude(b)); \
        return S(a < S(0) ? U(0) - r : r); \
    } \
    S power(S a, S b) { return b < S(0) ? S(0) : S(power(U(a), U(b))); } \
    U turns(U start, U stop, U step) { \
        return start < stop && step != U(0) ? divide(stop - start - U(1), step) + U(1) : U(0); \
    } \
    U turns(S start, S stop, S step) { \
        bool up = step > S(0); \
        U distance = up ? U(stop) - U(start) : U(start) - U(stop); \
        return (up ? start < stop : start > stop) ? turns(U(0), distance, magnitude(step)) : U(0); \
    }
UNSIGNED(uint)
UNSIGNED(uint64_t)
SIGNED(int, uint)
SIGNED(int64_t, uint64_t)

// The counts are unsigned, since Mesa 22 compares wrongly after a sign extension to 64 bits.
uint ones(uint a) { return uint(bitCount(a)); }
uint ones(uint64_t a) { return ones(uint(a)) + ones(uint(a >> 32)); }

uint width(uint a) { return uint(findMSB(a) + 1); }
uint width(uint64_t a) { return a >> 32 != 0ul ? width(uint(a >> 32)) + 32u : width(uint(a)); }

uint high_product(uint a, uint b) {
    uint high, low;
    umulExtended(a, b, high, low);
    return high;
}

// A float as an integer from `lowest` to `highest`; `beyond` is highest + 1. Converting x itself
// would let Mesa cancel this against a conversion to float, and with it that one's rounding.
#define SATURATE(T) \
    T saturate(float x, T lowest, T highest, float beyond) { \
        return x >= beyond ? highest : T(isnan(x) ? 0.0 : max(x, float(lowest))); \
    }
SATURATE(int)
SATURATE(uint)
SATURATE(int64_t)

// NVIDIA's own conversion is wrong from 2^32 on.
uint64_t saturate(float x, uint64_t lowest, uint64_t highest, float beyond) {
    bool halve = x >= beyond * 0.25;
    int64_t part = saturate(halve ? x * 0.5 : x, 0l, int64_t(highest >> 1), beyond * 0.5);
    return x >= beyond ? highest : uint64_t(part) << uint(halve);
}
