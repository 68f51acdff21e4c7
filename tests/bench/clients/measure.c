// Clocks, random data and quantiles for the benchmarks.
#include "measure.h"

#include <err.h>
#include <stdlib.h>
#include <time.h>

uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory)
        err(1, "cannot allocate");
    return memory;
}

void fill_random(uint32_t *words, size_t count) {
    uint64_t state = now_ns() * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t i = 0; i < count; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        words[i] = (uint32_t)(state >> 32);
    }
}

static int compare(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

uint64_t quantile(uint64_t *samples, size_t count, double fraction) {
    qsort(samples, count, sizeof *samples, compare);
    size_t index = (size_t)(fraction * (double)count);
    return samples[index < count ? index : count - 1];
}

uint64_t parse_number(const char *text, uint64_t most) {
    char *end = NULL;
    uint64_t number = text ? strtoull(text, &end, 10) : 0;
    if (!text || end == text || *end || number > most)
        errx(2, "expected a number up to %llu", (unsigned long long)most);
    return number;
}
