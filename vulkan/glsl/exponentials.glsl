// Exponentials, logarithms, and the functions made from them.

float two_to(float x) {
#ifdef CPU_DEVICE
    // Its exp2 clamps the argument, which loses a NaN and the top half of the last binade.
    return isnan(x) ? x : x > 64.0 ? exp2(x - 1.0) * 2.0 : exp2(x);
#else
    return exp2(x);
#endif
}

float e_to(float x) { return two_to(x * 1.44269504); }

// Near 1, log2 is promised only an absolute error, so the series of 2 atanh takes over.
float logarithm2(float x) {
    float s = (x - 1.0) / (x + 1.0), t = s * s;
    float series = s * (2.88539008 + t * (0.961796694 + t * (0.577078016 + t * (0.412198583 + t * 0.320598898))));
#ifdef CPU_DEVICE
    if (!(x >= 1.17549435e-38 && x < INF))
        return abs(x) < 1.17549435e-38 ? -INF : x > 0.0 ? x : NAN;
#endif
    return x > 0.7 && x < 1.42 ? series : log2(x);
}

float hyperbolic_tangent(float x) {
    float t = x * x;
    float series = x + x * t * (-0.333333333 + t * (0.133333333 + t * (-0.0539682540 + t * 0.0218694885)));
    float outer = 1.0 - 2.0 / (exp2(min(abs(x), 15.0) * 2.88539008) + 1.0);
    return abs(x) > 0.3 ? with_sign(outer, x) : series;
}

// Minimax fits: of erf(x) / x below 0.5, and of log2(erfc(x)) above it.
float error_function(float x) {
    float t = x * x, a = abs(x);
    float inner = x * (1.128379017 + t * (-0.376107337 + t * (0.112456243 + t * -0.02438915)));
    float tail = -3.421872818e-4 + a * (-1.625792421 + a * (-0.9233292175 + a * (-0.1435072373 + a * (2.702535914e-2 + a * -2.469597696e-3))));
    return a > 0.5 ? with_sign(1.0 - exp2(tail), x) : inner;
}

float power(float x, float y) {
    if (y == 0.0 || x == 1.0 || (x == -1.0 && isinf(y)))
        return 1.0;
    bool whole = y == floor(y);
    if (whole && abs(y) < 32.0) {
        uint n = uint(abs(y));
        float x1 = y < 0.0 ? divide(1.0, x) : x, x2 = x1 * x1, x4 = x2 * x2, x8 = x4 * x4;
        vec4 low = mix(vec4(1.0), vec4(x1, x2, x4, x8), bvec4(n & uvec4(1, 2, 4, 8)));
        return low.x * low.y * low.z * low.w * (n >= 16u ? x8 * x8 : 1.0);
    }
    if (x < 0.0 && x > -INF && !whole)
        return NAN;
    float magnitude = two_to(y * logarithm2(abs(x)));
    return whole && floor(y * 0.5) != y * 0.5 ? with_sign(magnitude, x) : magnitude;
}
