// Spells types, constants and statements in GLSL.
#include "vulkan/glsl/writer.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

void vyre_write(struct vyre_writer *w, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vyre_append(&w->code, "%*s", 4 * (int)w->indent, "");
    vyre_vappend(&w->code, format, arguments);
    vyre_append_bytes(&w->code, "\n", 1);
    va_end(arguments);
}

struct vyre_phrase vyre_spell(const char *format, ...) {
    struct vyre_phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

const char *vyre_glsl_unsigned(vyre_type type) {
    return vyre_type_size(type) == 8 ? "uint64_t" : "uint";
}

const char *vyre_glsl_type(vyre_type type) {
    if (!vyre_type_is_int(type))
        return type == VYRE_BOOL ? "bool" : "float";
    return vyre_glsl_unsigned(type) + vyre_type_is_signed(type); // Without the "u".
}

static struct vyre_phrase constant(vyre_type type, vyre_cell cell) {
    if (type == VYRE_BOOL)
        return vyre_spell("%s", cell ? "true" : "false");
    if (type == VYRE_F32) {
        // A decimal point would depend on the locale, and the compiler's rounding.
        double value = vyre_cell_to_double(type, cell);
        if (value == floor(value) && !signbit(value) && value < 0x1p24)
            return vyre_spell("%d.0", (int)value);
        return vyre_spell("uintBitsToFloat(0x%08" PRIx64 "u)", cell);
    }
    bool wide = vyre_type_size(type) == 8;
    struct vyre_phrase bits =
        vyre_spell("%" PRIu64 "%s", wide ? cell : (uint32_t)cell, wide ? "ul" : "u");
    return vyre_type_is_signed(type) ? vyre_spell("%s(%s)", vyre_glsl_type(type), bits.text) : bits;
}

struct vyre_phrase vyre_glsl_value(const struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    if (instr->op == VYRE_OP_CONST)
        return constant(instr->type, (vyre_cell)instr->attrs[0]);
    return vyre_spell("v%u", x);
}

struct vyre_phrase vyre_glsl_word(struct vyre_word word) {
    return word.place ? vyre_spell("c%u", word.place) : vyre_spell("%uu", word.value);
}

struct vyre_phrase vyre_glsl_from_bits(vyre_type type, const char *bits) {
    int width = 8 * (int)vyre_type_size(type);
    if (type == VYRE_BOOL)
        return vyre_spell("%s != 0u", bits);
    if (type == VYRE_F32)
        return vyre_spell("uintBitsToFloat(%s)", bits);
    if (width >= 32)
        return vyre_spell("%s(%s)", vyre_glsl_type(type), bits);
    if (vyre_type_is_signed(type))
        return vyre_spell("bitfieldExtract(int(%s), 0, %d)", bits, width);
    return vyre_spell("(uint(%s) & 0x%xu)", bits, (1U << width) - 1);
}

struct vyre_phrase vyre_glsl_to_bits(vyre_type type, const char *value) {
    if (type == VYRE_F32)
        return vyre_spell("floatBitsToUint(%s)", value);
    return vyre_type_is_signed(type) ? vyre_glsl_from_bits(vyre_bits_type(type), value)
                                     : vyre_spell("%s", value);
}
