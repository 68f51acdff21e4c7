// What the other headers use to refuse a number where C would quietly convert it to something else.
//
// Cells and a builder's values are both integers to the compiler, so 2.0f would pass for the bits 2
// or for the second value. Calls that take them are therefore also macros, which evaluate each
// argument once. Defining VYRE_UNCHECKED leaves the macros out. Nothing here is for direct use.
#ifndef VYRE_ARGUMENTS_H
#define VYRE_ARGUMENTS_H

#include <stdbool.h>
#include <stdint.h>

#if !defined(VYRE_UNCHECKED) && (!defined(__cplusplus) || __cplusplus >= 201103L)
#define VYRE_CHECKS_ARGUMENTS

#define VYRE_FLOAT_MESSAGE                                                                   \
    "this takes a cell or an integer, and would drop the fraction or misread the bits of a " \
    "float. Fix: Make a cell with vyre_cell_from_double(), or a literal with vyre_float(), " \
    "or cast it to an integer."
#define VYRE_VALUE_MESSAGE                                                                   \
    "this takes a vyre_value, which names a result and is not a number. Fix: Make one with " \
    "vyre_int() or vyre_float(), and keep it in a vyre_value."

#ifdef __cplusplus
extern "C++" {
#include <type_traits>

template <class T> constexpr T vyre_checked_integer(T x) {
    static_assert(!std::is_floating_point<T>::value, VYRE_FLOAT_MESSAGE);
    return x;
}

template <class T> constexpr T vyre_checked_value(T x) {
    static_assert(std::is_same<T, uint32_t>::value, VYRE_VALUE_MESSAGE);
    return x;
}
}
#define VYRE_INTEGER(...) vyre_checked_integer(+(__VA_ARGS__))
#define VYRE_VALUE(...) vyre_checked_value(+(__VA_ARGS__))
#define VYRE_IS_SIGNED(...) std::is_signed<decltype(+(__VA_ARGS__))>::value
#else
// Naming the argument only once keeps nested calls from expanding exponentially.
#define VYRE_CHECK_AS(name, test, message, ...) \
    __extension__({                             \
        __auto_type name = +(__VA_ARGS__);      \
        _Static_assert(test(name), message);    \
        name;                                   \
    })
#define VYRE_NAME_WITH(number) vyre_argument_##number
#define VYRE_NAME(number) VYRE_NAME_WITH(number)
#define VYRE_IS_INTEGER(x) (__builtin_classify_type(x) != __builtin_classify_type(0.0))
#define VYRE_IS_VALUE(x) __builtin_types_compatible_p(__typeof__(x), uint32_t)

#define VYRE_INTEGER(...) \
    VYRE_CHECK_AS(VYRE_NAME(__COUNTER__), VYRE_IS_INTEGER, VYRE_FLOAT_MESSAGE, __VA_ARGS__)
#define VYRE_VALUE(...) \
    VYRE_CHECK_AS(VYRE_NAME(__COUNTER__), VYRE_IS_VALUE, VYRE_VALUE_MESSAGE, __VA_ARGS__)
#define VYRE_IS_SIGNED(...) ((__typeof__(+(__VA_ARGS__)))-1 < 1)
#endif

// Whether a cell that came as a signed integer is a number that was never meant as a float's bits.
// As those, it would be under 1e-19 or not fit. Zero is the same either way.
static inline bool vyre_is_plain_number(uint64_t cell, bool is_signed) {
    return is_signed && cell && (cell < UINT64_C(1) << 29 || cell >> 32);
}

#endif
#endif
