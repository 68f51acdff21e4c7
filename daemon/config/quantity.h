// Parses numbers with units, as people write them: in any letter case, with or without a space.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Each returns false for text of another form, and for a number that is negative or too large.

// "4096", "2GiB", "2 G", "1.5 gib". K, M, G and T are binary, alone or before "iB"; "GB" is 10^9.
bool parse_bytes(const char *text, uint64_t *bytes);
// "150us", "500 ms", "2s", "1 min".
bool parse_duration(const char *text, uint64_t *ns);
// "90%".
bool parse_percent(const char *text, double *percent);
// Digits alone.
bool parse_count(const char *text, int base, uint64_t *count);
