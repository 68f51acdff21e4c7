// Turns a caller's settings, and the defaults, into the attributes of a call.
#include "ops/registry/registry.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Past every length, yet small enough that a formula can multiply two without overflow.
#define INTEGER_LIMIT (VYRE_MAX_ELEMENTS + 1)

struct setting_number {
    double real;
    bool whole; // It is an integer that fits 64 bits, and `bits` is its two's complement.
    uint64_t bits;
};

// One attribute while it is being read.
struct reading {
    vyre_builder *b;
    const struct vyre_args *a;
    const struct vyre_op_attribute *spec;
    struct vyre_attribute *out;
};

static struct setting_number number_from_double(double real) {
    struct setting_number n = {real, real == trunc(real) && real >= -0x1p63 && real < 0x1p64, 0};
    if (n.whole)
        n.bits = real < 0 ? (uint64_t)(int64_t)real : (uint64_t)real;
    return n;
}

static struct setting_number number_from_cell(vyre_type type, vyre_cell cell) {
    double real = vyre_cell_to_double(type, cell);
    return vyre_type_is_float(type) ? number_from_double(real)
                                    : (struct setting_number){real, true, cell};
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t");
}

// Gives where the number ends, or NULL if `text` does not start with one.
static const char *scan_number(const char *text, struct setting_number *n) {
    // The host's locale may write its decimals with a comma.
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return NULL;
    char *end;
    *n = number_from_double(strtod_l(text, &end, plain));
    freelocale(plain);

    // A double does not hold every 64-bit integer.
    char *integer_end;
    int base = memchr(text, 'x', (size_t)(end - text)) ? 16 : 10;
    errno = 0;
    uint64_t bits = n->real < 0 ? (uint64_t)strtoll(text, &integer_end, base)
                                : strtoull(text, &integer_end, base);
    if (integer_end == end)
        *n = (struct setting_number){n->real, errno == 0, bits};
    return end == text ? NULL : skip_spaces(end);
}

static int64_t saturated(struct setting_number n) {
    return (int64_t)fmax(-(double)INTEGER_LIMIT, fmin(n.real, (double)INTEGER_LIMIT));
}

static bool fits(struct setting_number n, vyre_type type) {
    if (vyre_type_is_float(type))
        return true;
    bool sign_kept = (n.real < 0) == (vyre_type_is_signed(type) && (int64_t)n.bits < 0);
    return n.whole && sign_kept && vyre_cell_from_int(type, (int64_t)n.bits) == n.bits;
}

// The type that an attribute has as a value in a program, or VYRE_VOID.
static vyre_type value_type(const struct reading *r) {
    return r->spec->kind == VYRE_ATTRIBUTE_ELEMENT ? r->a->type : r->spec->scalar;
}

static bool push_item(struct vyre_integers *list, struct setting_number n) {
    if (!n.whole || list->count == VYRE_MAX_RANK)
        return false;
    list->items[list->count++] = saturated(n);
    return true;
}

static bool take_number(const struct reading *r, struct setting_number n) {
    vyre_type type = value_type(r);
    if (type && !fits(n, type))
        return false;
    r->out->real = n.real;
    r->out->integer = type ? (int64_t)n.bits : saturated(n);
    switch (r->spec->kind) {
    case VYRE_ATTRIBUTE_BOOL:
        return fits(n, VYRE_BOOL);
    case VYRE_ATTRIBUTE_INT:
        return n.whole;
    case VYRE_ATTRIBUTE_LIST:
        return push_item(&r->out->list, n);
    default:
        return r->spec->kind == VYRE_ATTRIBUTE_FLOAT || r->spec->kind == VYRE_ATTRIBUTE_ELEMENT;
    }
}

static bool take_list(const struct reading *r, const int64_t *items, size_t count) {
    bool ok = r->spec->kind == VYRE_ATTRIBUTE_LIST;
    for (size_t i = 0; ok && i < count; i++)
        ok = push_item(&r->out->list, number_from_cell(VYRE_I64, (vyre_cell)items[i]));
    return ok;
}

// "1,2,3", with or without square brackets.
static bool parse_list(const char *text, struct vyre_integers *list) {
    bool bracketed = *text == '[';
    const char *closing = bracketed ? "]" : "";
    for (const char *at = skip_spaces(text + bracketed); strcmp(at, closing) != 0;) {
        struct setting_number n;
        at = scan_number(at, &n);
        if (!at || !push_item(list, n) || (*at != ',' && strcmp(at, closing) != 0))
            return false;
        at = skip_spaces(at + (*at == ','));
    }
    return true;
}

// The number of a word among those with commas between them, or -1.
static int find_choice(const char *choices, const char *word) {
    for (int i = 0; *choices; i++) {
        size_t length = strcspn(choices, ",");
        if (strlen(word) == length && !strncmp(choices, word, length))
            return i;
        choices += length + (choices[length] == ',');
    }
    return -1;
}

static bool take_text(const struct reading *r, const char *text) {
    switch (r->spec->kind) {
    case VYRE_ATTRIBUTE_LIST:
        return parse_list(text, &r->out->list);
    case VYRE_ATTRIBUTE_WORD:
        r->out->integer = find_choice(r->spec->choices, text);
        return r->out->integer >= 0;
    case VYRE_ATTRIBUTE_TYPE:
        r->out->integer = vyre_type_named(text);
        return r->out->integer != VYRE_VOID;
    default:
        break;
    }
    bool truth = !strcasecmp(text, "true");
    if (truth || !strcasecmp(text, "false"))
        return (r->spec->kind == VYRE_ATTRIBUTE_BOOL || value_type(r) == VYRE_BOOL) &&
               take_number(r, number_from_double(truth));
    struct setting_number n;
    const char *end = scan_number(text, &n);
    return end && !*end && take_number(r, n);
}

static void refuse_setting(const struct reading *r, const char *given) {
    static const char *const wanted[] = {
        [VYRE_ATTRIBUTE_BOOL] = "true or false",
        [VYRE_ATTRIBUTE_INT] = "an integer",
        [VYRE_ATTRIBUTE_FLOAT] = "a number",
        [VYRE_ATTRIBUTE_LIST] = "a list of at most 8 integers, such as 1,2,3",
        [VYRE_ATTRIBUTE_WORD] = "one of ",
        [VYRE_ATTRIBUTE_TYPE] = "the name of a type, such as f16 or i32",
        [VYRE_ATTRIBUTE_ELEMENT] = "a value",
    };
    vyre_type type = value_type(r);
    char fix[sizeof((struct vyre_error *)0)->fix];
    snprintf(fix, sizeof fix, "Set %s to %s%s%s%s.", r->spec->name, wanted[r->spec->kind],
             r->spec->choices ? r->spec->choices : "", type ? " that fits " : "",
             type ? vyre_type_name(type) : "");
    vyre_refuse(r->b, VYRE_E_ARGUMENT, fix, "%s cannot be %s", r->spec->name, given);
}

static void read_text(const struct reading *r, const char *text) {
    struct vyre_phrase quoted;
    if (take_text(r, text))
        return;
    snprintf(quoted.text, sizeof quoted.text, "'%.100s'", text);
    refuse_setting(r, quoted.text);
}

static void read_number(const struct reading *r, struct setting_number n) {
    struct vyre_phrase written;
    if (take_number(r, n))
        return;
    snprintf(written.text, sizeof written.text, "%.10g", n.real);
    refuse_setting(r, written.text);
}

static void read_computed(const struct reading *r, vyre_value x) {
    vyre_type type = value_type(r);
    vyre_type given = vyre_type_of(r->b, x);
    const struct vyre_shape *shape = vyre_shape_of(r->b, x);
    r->out->known = false;
    if (!type)
        refuse_setting(r, "computed at run time");
    else if (vyre_shape_count(shape) != 1)
        refuse_setting(r, "an array");
    else if (vyre_type_is_float(given) && !vyre_type_is_float(type))
        refuse_setting(r, "a float");
    x = shape->rank ? vyre_reshape(r->b, x, NULL) : x;
    r->out->value = given == type ? x : vyre_cast(r->b, type, x);
}

static void read_setting(const struct reading *r, const struct vyre_setting *setting) {
    vyre_cell cell;
    r->out->given = r->out->known = true;
    if (setting->text)
        read_text(r, setting->text);
    else if (setting->list && !take_list(r, setting->list, setting->list_length))
        refuse_setting(r, "this list");
    else if (setting->list)
        return;
    else if (!setting->value)
        read_number(r, number_from_double(setting->number));
    else if (vyre_const_value(r->b, setting->value, &cell))
        read_number(r, number_from_cell(vyre_type_of(r->b, setting->value), cell));
    else
        read_computed(r, setting->value);
}

static void complete(const struct reading *r, bool declare) {
    const struct vyre_op_attribute *spec = r->spec;
    struct vyre_attribute *out = r->out;
    if (!out->given && spec->derived)
        return;
    if (!out->given && spec->fallback)
        read_setting(r, &(struct vyre_setting){.text = spec->fallback});

    vyre_type type = value_type(r);
    vyre_cell cell =
        vyre_type_is_float(type) ? vyre_cell_from_double(type, out->real) : (vyre_cell)out->integer;
    if (declare && spec->scalar)
        out->value = vyre_param_scalar(r->b, spec->name, type, out->known ? &cell : NULL);
    else if (!out->given)
        vyre_refuse_usage(r->b, r->a, "the attribute %s is missing", spec->name);
    else if (type && out->known)
        out->value = vyre_const(r->b, type, cell);
    out->given = true;
}

static int find_attribute(const struct vyre_args *a, const char *name) {
    const struct vyre_op_attribute *specs = a->definition->attributes;
    for (int i = 0; specs && specs[i].name; i++)
        if (!strcmp(specs[i].name, name))
            return i;
    return -1;
}

void vyre_read_settings(vyre_builder *b, struct vyre_args *a, const struct vyre_setting *settings,
                        size_t count, bool declare) {
    const struct vyre_op_attribute *specs = a->definition->attributes;
    for (size_t s = 0; s < count && !vyre_builder_error(b); s++) {
        const char *name = settings[s].name ? settings[s].name : "";
        int i = find_attribute(a, name);
        if (i < 0)
            vyre_refuse_usage(b, a, "there is no attribute named '%s'", name);
        else if (a->attributes[i].given)
            vyre_refuse_usage(b, a, "the attribute %s is set twice", name);
        else if (declare && settings[s].value)
            vyre_refuse_usage(b, a, "%s is set to a value of another builder", name);
        else
            read_setting(&(struct reading){b, a, &specs[i], &a->attributes[i]}, &settings[s]);
    }
    for (int i = 0; specs && specs[i].name; i++)
        complete(&(struct reading){b, a, &specs[i], &a->attributes[i]}, declare);
}

const struct vyre_attribute *vyre_attr(const struct vyre_args *a, const char *name) {
    static const struct vyre_attribute absent;
    int i = find_attribute(a, name);
    return i < 0 ? &absent : &a->attributes[i];
}

int64_t vyre_attr_within(vyre_builder *b, const struct vyre_args *a, const char *name,
                         int64_t least, int64_t most) {
    int64_t value = vyre_attr(a, name)->integer;
    if (value >= least && value <= most)
        return value;
    vyre_refuse(b, VYRE_E_ARGUMENT, "Choose a value in that range.",
                "%s is %lld, but must be from %lld to %lld", name, (long long)value,
                (long long)least, (long long)most);
    return least;
}

struct vyre_shape vyre_attr_shape(const struct vyre_args *a) {
    const struct vyre_integers *list = &vyre_attr(a, "shape")->list;
    struct vyre_shape shape = {.rank = list->count};
    memcpy(shape.dims, list->items, sizeof shape.dims);
    return shape;
}
