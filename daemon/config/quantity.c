// Parses numbers with units.
#include "daemon/config/quantity.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct unit {
    const char *name;
    double scale;
};

// clang-format off
static const struct unit size_units[] = {
    {"", 1}, {"B", 1}, {"bytes", 1},
    {"K", 0x1p10}, {"Ki", 0x1p10}, {"KiB", 0x1p10}, {"kB", 1e3},
    {"M", 0x1p20}, {"Mi", 0x1p20}, {"MiB", 0x1p20}, {"MB", 1e6},
    {"G", 0x1p30}, {"Gi", 0x1p30}, {"GiB", 0x1p30}, {"GB", 1e9},
    {"T", 0x1p40}, {"Ti", 0x1p40}, {"TiB", 0x1p40}, {"TB", 1e12},
    {0}};
static const struct unit time_units[] = {
    {"ns", 1}, {"us", 1e3}, {"ms", 1e6},
    {"s", 1e9}, {"sec", 1e9}, {"second", 1e9}, {"seconds", 1e9},
    {"m", 60e9}, {"min", 60e9}, {"minute", 60e9}, {"minutes", 60e9},
    {"h", 3600e9},
    {0}};
// clang-format on

// Returns the unit that follows the number, or NULL if there is no number.
static const char *parse_number(const char *text, double *number) {
    char *rest;
    *number = strtod(text, &rest);
    // Refuse the signs, exponents, hexadecimal numbers and "inf" that strtod() would accept.
    if (rest == text || rest != text + strspn(text, "0123456789."))
        return NULL;
    return rest + strspn(rest, " \t");
}

static bool parse_with_unit(const char *text, const struct unit *units, uint64_t *out) {
    double number;
    const char *rest = parse_number(text, &number);
    for (const struct unit *unit = units; rest && unit->name; unit++) {
        double scaled = number * unit->scale + 0.5;
        if (strcasecmp(rest, unit->name) == 0 && scaled < 0x1p62) {
            *out = (uint64_t)scaled;
            return true;
        }
    }
    return false;
}

bool parse_bytes(const char *text, uint64_t *bytes) {
    return parse_with_unit(text, size_units, bytes);
}

bool parse_duration(const char *text, uint64_t *ns) {
    return parse_with_unit(strcmp(text, "0") == 0 ? "0s" : text, time_units, ns);
}

bool parse_percent(const char *text, double *percent) {
    const char *unit = parse_number(text, percent);
    return unit && strcmp(unit, "%") == 0 && *percent <= 100;
}

bool parse_count(const char *text, int base, uint64_t *count) {
    char *rest;
    errno = 0;
    *count = strtoull(text, &rest, base);
    return isdigit((unsigned char)*text) && !*rest && !errno;
}
