// Clocks, random data and quantiles for the benchmarks, which exit on any failure.
#pragma once

#include <stddef.h>
#include <stdint.h>

// On the monotonic clock, which all processes share.
uint64_t now_ns(void);

// Zeroed.
void *allocate(size_t count, size_t size);

// Different in every run.
void fill_random(uint32_t *words, size_t count);

// Sorts the samples, and gives the least that is above this fraction of them.
uint64_t quantile(uint64_t *samples, size_t count, double fraction);

// A whole number from 0 to `most`, which is all of `text`.
uint64_t parse_number(const char *text, uint64_t most);
