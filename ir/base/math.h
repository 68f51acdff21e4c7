// Small arithmetic that every layer needs.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VYRE_LEN(array) (sizeof(array) / sizeof((array)[0]))
// These evaluate an argument twice, so it must not be one that changes, such as the time.
#define VYRE_MIN(a, b) ((a) < (b) ? (a) : (b))
#define VYRE_MAX(a, b) ((a) > (b) ? (a) : (b))

// a - b, or 0 if that would be negative.
static inline uint64_t vyre_sub_or_0(uint64_t a, uint64_t b) {
    return a > b ? a - b : 0;
}

static inline uint64_t vyre_percent_of(uint64_t whole, double percent) {
    return (uint64_t)((double)whole * percent / 100);
}

static inline uint64_t vyre_div_up(uint64_t n, uint64_t d) {
    return n / d + (n % d != 0);
}

static inline uint64_t vyre_round_up(uint64_t n, uint64_t multiple) {
    return vyre_div_up(n, multiple) * multiple;
}

static inline int64_t vyre_gcd(int64_t x, int64_t y) {
    while (y) {
        int64_t rest = x % y;
        x = y;
        y = rest;
    }
    return x;
}

static inline bool vyre_is_power_of_2(uint64_t n) {
    return n && !(n & (n - 1));
}

// The least k with 2^k >= n.
static inline unsigned vyre_log2_up(uint64_t n) {
    return n > 1 ? 64 - (unsigned)__builtin_clzll(n - 1) : 0;
}

static inline uint64_t vyre_power_of_2_up(uint64_t n) {
    return UINT64_C(1) << vyre_log2_up(n);
}
