// The calls that check conditions and indices when a program runs.
#include "ir/base/math.h"
#include "ir/builder/emit.h"

#include <inttypes.h>

void vyre_check(vyre_builder *b, vyre_value condition) {
    VYRE_EMIT(b, .op = VYRE_OP_CHECK, VYRE_VALUES(condition));
}

// Casts integers to i32 if that holds both them and the bounds, and otherwise to i64. A u64 of 2^63
// or more becomes 2^63 - 1.
static vyre_value comparable(vyre_builder *b, vyre_value x, int64_t least, int64_t most) {
    vyre_type type = vyre_type_of(b, x);
    if (type == VYRE_U64)
        x = vyre_minimum(b, x, vyre_int(b, INT64_MAX));
    bool narrow = (type == VYRE_I32 || vyre_type_size(type) < 4) &&
                  VYRE_MIN(least, most) >= INT32_MIN && VYRE_MAX(least, most) <= INT32_MAX;
    vyre_type wanted = narrow ? VYRE_I32 : VYRE_I64;
    return type == wanted ? x : vyre_cast(b, wanted, x);
}

vyre_value vyre_check_range(vyre_builder *b, vyre_value index, int64_t least, int64_t most,
                            const int64_t *also) {
    index = vyre_settle(b, index, VYRE_VOID);
    if (!vyre_type_is_int(vyre_type_of(b, index)))
        return vyre_refuse(b, VYRE_E_TYPE, "Cast it to an integer type.",
                           "an index must be an integer, not %s", vyre_describe(b, index).text);
    vyre_value x = comparable(b, index, least, most);
    vyre_value above = vyre_ge(b, x, vyre_int(b, least));
    vyre_value holds = vyre_and(b, above, vyre_le(b, x, vyre_int(b, most)));
    if (also) {
        x = comparable(b, index, *also, *also);
        holds = vyre_or(b, holds, vyre_eq(b, x, vyre_int(b, *also)));
    }
    VYRE_EMIT(b, .op = VYRE_OP_CHECK, VYRE_VALUES(holds, index),
              .attributes = (int64_t[]){least, most, also ? *also : 0},
              .attribute_count = also ? 3 : 2);
    return holds;
}

vyre_value vyre_check_index(vyre_builder *b, vyre_value index, int64_t length, bool from_end) {
    if (length < 0 || length > VYRE_MAX_ELEMENTS)
        return vyre_refuse(b, VYRE_E_ARGUMENT, "Give the length of an axis.",
                           "no axis has a length of %" PRId64, length);
    index = vyre_settle(b, index, VYRE_VOID);
    from_end &= vyre_type_is_signed(vyre_type_of(b, index));
    vyre_value holds = vyre_check_range(b, index, from_end ? -length : 0, length - 1, NULL);
    vyre_value x = vyre_cast(b, VYRE_I32, index);
    if (from_end) {
        vyre_value negative = vyre_lt(b, x, vyre_int(b, 0));
        x = vyre_where(b, negative, vyre_add(b, x, vyre_int(b, length)), x);
    }
    return vyre_where(b, holds, x, vyre_int(b, length));
}
