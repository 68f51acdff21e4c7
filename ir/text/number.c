// Literals, and arithmetic on them before their type is known.
#include "ir/text/number.h"

#include "ir/scalar.h"

#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool integer_fits(__int128_t value, vyre_type type) {
    __int128_t count = (__int128_t)1 << (8 * vyre_type_size(type));
    __int128_t least = vyre_type_is_signed(type) ? -count / 2 : 0;
    return value >= least && value < least + count;
}

struct number vyre_number_integer(__int128_t value) {
    struct number x = {.kind = NUMBER_INTEGER, .exact = value, .real = (double)value};
    for (vyre_type type = VYRE_I8; type <= VYRE_U64; type++) {
        x.fits |= (uint32_t)integer_fits(value, type) << type;
        x.cells[type] = (vyre_cell)value;
    }
    return x;
}

struct number vyre_number_decimal(double value) {
    return (struct number){.kind = NUMBER_DECIMAL, .real = value};
}

struct number vyre_number_bool(bool value) {
    return (struct number){.kind = NUMBER_BOOL, .exact = value};
}

// The host may have chosen a locale whose decimal point is a comma. Returns what to put back.
static locale_t enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t previous) {
    locale_t ours = uselocale(previous);
    if (ours != previous)
        freelocale(ours);
}

static bool read_integer(const char *digits, int base, struct number *out) {
    __int128_t value = 0;
    for (const char *c = digits; *c; c++) {
        value = value * base + (*c <= '9' ? *c - '0' : (*c | 0x20) - 'a' + 10);
        if (value > UINT64_MAX)
            return false;
    }
    *out = vyre_number_integer(value);
    return *digits;
}

bool vyre_number_read(const char *text, size_t length, struct number *out) {
    char copy[128];
    if (length >= sizeof copy)
        return false;
    memcpy(copy, text, length);
    copy[length] = '\0';
    if (length > 1 && copy[0] == '0' && (copy[1] == 'x' || copy[1] == 'X'))
        return strspn(copy + 2, "0123456789abcdefABCDEF") == length - 2 &&
               read_integer(copy + 2, 16, out);
    if (strspn(copy, "0123456789") == length)
        return read_integer(copy, 10, out);

    char *end;
    locale_t previous = enter_c_locale();
    *out = vyre_number_decimal(strtod(copy, &end));
    leave_c_locale(previous);
    return end == copy + length && isfinite(out->real);
}

// False for an operation that decimals do not have.
static bool fold_real(vyre_opcode op, double x, double y, double *result) {
    switch (op) {
    case VYRE_OP_ADD:
        *result = x + y;
        return true;
    case VYRE_OP_SUB:
        *result = x - y;
        return true;
    case VYRE_OP_MUL:
        *result = x * y;
        return true;
    case VYRE_OP_DIV:
        *result = x / y;
        return true;
    case VYRE_OP_REM:
        *result = fmod(x, y);
        return true;
    case VYRE_OP_MINIMUM:
        *result = isnan(x) || x < y ? x : y;
        return true;
    case VYRE_OP_MAXIMUM:
        *result = isnan(x) || x > y ? x : y;
        return true;
    default:
        return false;
    }
}

// False if the result is undefined.
static bool fold_exact(vyre_opcode op, __int128_t x, __int128_t y, __int128_t *result) {
    // Far enough from the ends of the type that no sum or negation overflows.
    const __int128_t bound = (__int128_t)1 << 120;
    switch (op) {
    case VYRE_OP_NOT:
        *result = x < 0 ? ~x : x ^ (x > UINT32_MAX ? UINT64_MAX : UINT32_MAX);
        break;
    case VYRE_OP_ADD:
    case VYRE_OP_SUB:
        *result = op == VYRE_OP_ADD ? x + y : x - y;
        break;
    case VYRE_OP_MUL:
        if (fabs((double)x * (double)y) >= (double)bound)
            return false;
        *result = x * y;
        break;
    case VYRE_OP_DIV:
    case VYRE_OP_REM:
        if (!y)
            return false;
        *result = op == VYRE_OP_DIV ? x / y : x % y;
        break;
    case VYRE_OP_SHL:
    case VYRE_OP_SHR:
        if (y < 0 || y > 63 || x > UINT64_MAX || x < INT64_MIN)
            return false;
        *result = op == VYRE_OP_SHL ? x * ((__int128_t)1 << y) : x >> y;
        break;
    case VYRE_OP_MINIMUM:
    case VYRE_OP_MAXIMUM:
        *result = (x < y) == (op == VYRE_OP_MINIMUM) ? x : y;
        break;
    default:
        *result = op == VYRE_OP_AND ? x & y : op == VYRE_OP_OR ? x | y : x ^ y;
    }
    return *result<bound && * result> - bound;
}

static bool is_bitwise(vyre_opcode op) {
    return op == VYRE_OP_NOT || op == VYRE_OP_AND || op == VYRE_OP_OR || op == VYRE_OP_XOR ||
           op == VYRE_OP_SHL || op == VYRE_OP_SHR;
}

static bool fold_integers(vyre_opcode op, struct number *x, const struct number *y) {
    struct number result = {.kind = NUMBER_INTEGER, .fits = x->fits & y->fits};
    if (!fold_real(op, x->real, y->real, &result.real) && !is_bitwise(op))
        return false;
    result.undefined =
        x->undefined || y->undefined || !fold_exact(op, x->exact, y->exact, &result.exact);
    if (result.undefined)
        result.exact = 0;
    for (vyre_type type = VYRE_I8; type <= VYRE_U64; type++) {
        if (result.fits >> type & 1)
            result.cells[type] =
                vyre_evaluate(op, type, type, (vyre_cell[]){x->cells[type], y->cells[type]});
    }
    if (is_bitwise(op))
        result.real = result.undefined ? NAN : (double)result.exact;
    *x = result;
    return true;
}

bool vyre_number_fold(vyre_opcode op, struct number *x, const struct number *y) {
    if (x->kind == NUMBER_BOOL || y->kind == NUMBER_BOOL)
        return false;
    if (op == VYRE_OP_NEG) {
        // A minus sign is part of its literal: -128 fits an i8, although 128 does not.
        if (x->undefined)
            return false;
        double real = x->kind == NUMBER_DECIMAL ? -x->real : 0 - x->real;
        if (x->kind == NUMBER_INTEGER)
            *x = vyre_number_integer(-x->exact);
        x->real = real;
        return true;
    }
    if (x->kind == NUMBER_INTEGER && y->kind == NUMBER_INTEGER)
        return fold_integers(op, x, y);
    double real;
    if (!fold_real(op, x->real, y->real, &real))
        return false;
    *x = vyre_number_decimal(real);
    return true;
}

vyre_type vyre_number_type(const struct number *x) {
    static const vyre_type preferred[] = {VYRE_U32, VYRE_I32, VYRE_U64, VYRE_I64, VYRE_VOID};
    if (x->kind != NUMBER_INTEGER)
        return x->kind == NUMBER_BOOL ? VYRE_BOOL : VYRE_F32;
    const vyre_type *type = preferred;
    while (*type && !(x->undefined ? x->fits >> *type & 1 : integer_fits(x->exact, *type)))
        type++;
    return *type;
}

bool vyre_number_cell(const struct number *x, vyre_type type, vyre_cell *cell) {
    if (x->kind == NUMBER_BOOL || type == VYRE_BOOL) {
        *cell = (vyre_cell)x->exact;
        return x->kind == NUMBER_BOOL && type == VYRE_BOOL;
    }
    if (vyre_type_is_float(type)) {
        *cell = vyre_cell_from_double(type, x->real);
        return !isfinite(x->real) || isfinite(vyre_cell_to_double(type, *cell));
    }
    if (x->kind == NUMBER_DECIMAL || !vyre_type_is_int(type))
        return false;
    bool computed = x->fits >> type & 1;
    *cell = computed ? x->cells[type] : (vyre_cell)x->exact;
    return computed || (!x->undefined && integer_fits(x->exact, type));
}

static struct numeral decimal_numeral(float value) {
    struct numeral literal;
    locale_t previous = enter_c_locale();
    int length = 0;
    for (int digits = FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        length = snprintf(literal.text, sizeof literal.text, "%.*g", digits, value);
        bool needless_exponent = strchr(literal.text, '+') && fabsf(value) < 1e9F;
        if ((float)strtod(literal.text, NULL) == value && !needless_exponent)
            break;
    }
    leave_c_locale(previous);
    if (isfinite(value) && !strpbrk(literal.text, ".e"))
        snprintf(literal.text + length, sizeof literal.text - (size_t)length, ".0");
    return literal;
}

struct numeral vyre_numeral(vyre_type type, vyre_cell cell) {
    struct numeral literal;
    if (vyre_type_is_float(type)) {
        double value = vyre_cell_to_double(type, cell);
        return isnan(value) ? (struct numeral){"nan"} : decimal_numeral((float)value);
    }
    if (type == VYRE_BOOL)
        snprintf(literal.text, sizeof literal.text, "%s", cell ? "true" : "false");
    else if (vyre_type_is_signed(type))
        snprintf(literal.text, sizeof literal.text, "%" PRId64, (int64_t)cell);
    else
        snprintf(literal.text, sizeof literal.text, "%" PRIu64, cell);
    return literal;
}
