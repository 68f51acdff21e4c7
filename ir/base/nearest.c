// Finds the name that a mistyped one was most likely meant to be.
#include "ir/base/nearest.h"

#include "ir/base/math.h"

#include <string.h>

enum { LONGEST_COMPARED = 40 };

static size_t edit_distance(const char *from, const char *to) {
    size_t length = strnlen(to, LONGEST_COMPARED);
    size_t row[LONGEST_COMPARED + 1];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; i < LONGEST_COMPARED && from[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (strncasecmp(&from[i], &to[j - 1], 1) != 0);
            size_t skipped = VYRE_MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = VYRE_MIN(replaced, skipped);
        }
    }
    return row[length];
}

void vyre_nearest_offer(struct vyre_nearest *nearest, const char *candidate) {
    size_t distance = edit_distance(nearest->wanted, candidate);
    if (!nearest->best || distance < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}
