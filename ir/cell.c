// Converts single values to and from numbers and memory.
#include <math.h>
#include <string.h>
#include <vyre/types.h>

enum { F32_INFINITY = 0x7f800000, F16_INFINITY = 0x7c00, REBIAS = (127 - 15) << 23 };

static vyre_cell from_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float to_float(vyre_cell cell) {
    uint32_t bits = (uint32_t)cell;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t shift_to_nearest_even(uint32_t bits, unsigned shift) {
    return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

// A NaN keeps the top of its payload, and stays a NaN if that is zero.
static uint32_t narrow_payload(uint32_t bits, unsigned width) {
    uint32_t payload = (bits & 0x7fffff) >> (23 - width);
    return payload ? payload : 1U << (width - 1);
}

static uint32_t narrow_bf16(uint32_t bits) {
    if ((bits & 0x7fffffff) > F32_INFINITY)
        return (bits >> 16 & 0xff80) | narrow_payload(bits, 7);
    return shift_to_nearest_even(bits, 16);
}

static uint32_t narrow_f16(uint32_t bits) {
    uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
    if (magnitude > F32_INFINITY)
        return sign | F16_INFINITY | narrow_payload(bits, 10);
    if (to_float(magnitude) < 0x1p-14F)
        return sign | (uint32_t)lrintf(to_float(magnitude) * 0x1p24F);
    uint32_t rounded = shift_to_nearest_even(magnitude - REBIAS, 13);
    return sign | (rounded < F16_INFINITY ? rounded : F16_INFINITY);
}

static vyre_cell widen_f16(uint32_t bits) {
    uint32_t sign = (bits & 0x8000) << 16, magnitude = bits & 0x7fff;
    if (magnitude >= F16_INFINITY)
        return sign | F32_INFINITY | magnitude << 13;
    if (magnitude < 0x400)
        return sign | from_float((float)magnitude * 0x1p-24F);
    return sign | ((magnitude << 13) + REBIAS);
}

vyre_cell vyre_cell_from_int(vyre_type type, int64_t value) {
    if (vyre_type_is_float(type))
        return from_float((float)value);
    if (!vyre_type_is_int(type))
        return value != 0;
    unsigned spare = 64 - 8 * (unsigned)vyre_type_size(type);
    uint64_t raised = (uint64_t)value << spare;
    return vyre_type_is_signed(type) ? (vyre_cell)((int64_t)raised >> spare) : raised >> spare;
}

vyre_cell vyre_cell_from_double(vyre_type type, double value) {
    if (vyre_type_is_float(type))
        return from_float((float)value);
    if (!vyre_type_is_int(type))
        return value != 0;
    if (isnan(value))
        return 0;
    bool is_signed = vyre_type_is_signed(type);
    int bits = 8 * (int)vyre_type_size(type) - is_signed;
    uint64_t highest = UINT64_MAX >> (64 - bits);
    if (value >= ldexp(1, bits))
        return highest;
    if (!is_signed)
        return value > 0 ? (uint64_t)value : 0;
    return value > -ldexp(1, bits) ? (vyre_cell)(int64_t)value : ~highest;
}

double vyre_cell_to_double(vyre_type type, vyre_cell cell) {
    if (vyre_type_is_float(type))
        return to_float(cell);
    return vyre_type_is_signed(type) ? (double)(int64_t)cell : (double)cell;
}

// Arrays are little-endian on the device and on the wire, and these copy them as they are.
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "vyre needs a little-endian host");

vyre_cell vyre_cell_load(vyre_type type, const void *array, size_t index) {
    size_t size = vyre_type_size(type);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)array + index * size, size);
    switch (type) {
    case VYRE_F16:
        return widen_f16((uint32_t)bits);
    case VYRE_BF16:
        return bits << 16;
    case VYRE_F32:
        return bits;
    default:
        return vyre_cell_from_int(type, (int64_t)bits);
    }
}

void vyre_cell_store(vyre_type type, void *array, size_t index, vyre_cell cell) {
    if (type == VYRE_F16)
        cell = narrow_f16((uint32_t)cell);
    else if (type == VYRE_BF16)
        cell = narrow_bf16((uint32_t)cell);
    size_t size = vyre_type_size(type);
    memcpy((char *)array + index * size, &cell, size);
}
