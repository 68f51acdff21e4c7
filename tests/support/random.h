// Random numbers that are the same on every machine, for a given seed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct random {
    uint64_t state; // Any seed.
};

// SplitMix64.
static inline uint64_t random_bits(struct random *r) {
    uint64_t x = r->state += UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

// Both ends included.
static inline int64_t random_int(struct random *r, int64_t low, int64_t high) {
    return low + (int64_t)(random_bits(r) % (uint64_t)(high - low + 1));
}

static inline double random_real(struct random *r, double low, double high) {
    return low + (high - low) * (double)(random_bits(r) >> 11) * 0x1p-53;
}

static inline bool one_in(struct random *r, unsigned n) {
    return random_bits(r) % n == 0;
}

#define ANY_OF(r, array) ((array)[random_bits(r) % (sizeof(array) / sizeof((array)[0]))])
// One of some integers.
#define ONE_OF(r, ...) ANY_OF(r, ((const int64_t[]){__VA_ARGS__}))
