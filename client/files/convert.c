// Converts elements between types, without letting an integer change or a float overflow.
#include "client/files/convert.h"

#include "ir/base/fail.h"
#include "ir/scalar.h"
#include "ir/text/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

// Holds an element of any encoding exactly.
struct element {
    bool is_float;
    double real;
    __int128_t integer;
};

static struct element element_of(vyre_type type, vyre_cell cell) {
    if (vyre_type_is_float(type))
        return (struct element){.is_float = true, .real = vyre_cell_to_double(type, cell)};
    return (struct element){.integer =
                                vyre_type_is_signed(type) ? (int64_t)cell : (__int128_t)cell};
}

static struct element decode(struct encoding encoding, const unsigned char *bytes) {
    if (!encoding.doubles)
        return element_of(encoding.type, vyre_cell_load(encoding.type, bytes, 0));
    struct element x = {.is_float = true};
    memcpy(&x.real, bytes, sizeof x.real);
    return x;
}

// False if it is not a whole number that some integer type could hold.
static bool as_integer(struct element x, __int128_t *integer) {
    if (x.is_float && (x.real != floor(x.real) || fabs(x.real) > 0x1p64))
        return false;
    *integer = x.is_float ? (__int128_t)x.real : x.integer;
    return true;
}

static bool encode(struct element x, vyre_type type, vyre_cell *cell) {
    if (x.is_float && vyre_type_is_float(type)) {
        *cell = vyre_cell_from_double(type, x.real);
        return isinf(x.real) || !isinf(vyre_cell_to_double(type, vyre_as_stored(type, *cell)));
    }
    __int128_t before = 0, after = 0;
    if (!as_integer(x, &before))
        return false;
    *cell = vyre_type_is_float(type)
                ? vyre_as_stored(type, vyre_cell_from_double(type, (double)before))
                : vyre_cell_from_int(type, (int64_t)before);
    return as_integer(element_of(type, *cell), &after) && before == after;
}

static vyre_status refuse(struct element x, vyre_type from, vyre_type type, struct origin origin,
                          struct vyre_error *error) {
    struct numeral value =
        vyre_numeral(from, x.is_float ? vyre_cell_from_double(from, x.real) : (vyre_cell)x.integer);
    if (x.is_float && (float)x.real != x.real)
        snprintf(value.text, sizeof value.text, "%.16g", x.real);
    return vyre_fail(error, VYRE_E_TYPE,
                     "Correct the value, or convert the array yourself if it may change.",
                     "element %" PRIu64 " of %s is %s, which %s cannot hold", origin.first,
                     origin.name, value.text, vyre_type_name(type));
}

vyre_status vyre_recode(struct encoding encoding, const void *from, vyre_type type, void *to,
                        size_t count, struct origin origin, struct vyre_error *error) {
    size_t size = encoded_size(encoding);
    for (size_t i = 0; i < count; i++, origin.first++) {
        const unsigned char *stored = (const unsigned char *)from + i * size;
        unsigned char bytes[sizeof(double)] = {0};
        for (size_t k = 0; k < size; k++)
            bytes[k] = stored[encoding.swapped ? size - 1 - k : k];
        vyre_cell cell;
        if (!encoding.doubles && encoding.type == type)
            cell = vyre_cell_load(type, bytes, 0);
        else if (!encode(decode(encoding, bytes), type, &cell))
            return refuse(decode(encoding, bytes), encoding.type, type, origin, error);
        vyre_cell_store(type, to, i, cell);
    }
    return VYRE_OK;
}
