// Writes the instructions that only compute a value.
#include "vulkan/glsl/writer.h"

#include <stdio.h>

enum {
    INTS = VYRE_GLSL_INTEGERS,
    FLOATS = VYRE_GLSL_FLOATS,
    EXPS = VYRE_GLSL_FLOATS | VYRE_GLSL_EXPONENTIALS,
    ANGLES = VYRE_GLSL_FLOATS | VYRE_GLSL_ANGLES,
};

// $0 to $2 are the operands, $B the first one's bits, $T their GLSL type and $W their width.
struct form {
    const char *text;
    unsigned libraries;
};

// Where a type has no form of its own, it uses the one for integers.
static const struct forms {
    struct form integer, real, boolean;
} forms[] = {
    [VYRE_OP_NEG] = {{"$T(0) - $0"}, {"-$0"}},
    [VYRE_OP_ABS] = {{"$0 < $T(0) ? $T(0) - $0 : $0"}, {"absolute($0)", FLOATS}},
    [VYRE_OP_SIGN] = {{"$T($0 > $T(0)) - $T($0 < $T(0))"},
                      {"$0 > 0.0 ? 1.0 : $0 < 0.0 ? -1.0 : $0"}},
    [VYRE_OP_SQRT] = {.real = {"sqrt($0)"}},
    [VYRE_OP_RSQRT] = {.real = {"inversesqrt($0)"}},
    [VYRE_OP_RECIP] = {.real = {"divide(1.0, $0)", FLOATS}},
    [VYRE_OP_EXP] = {.real = {"e_to($0)", EXPS}},
    [VYRE_OP_EXP2] = {.real = {"two_to($0)", EXPS}},
    [VYRE_OP_LOG] = {.real = {"logarithm2($0) * 0.693147181", EXPS}},
    [VYRE_OP_LOG2] = {.real = {"logarithm2($0)", EXPS}},
    [VYRE_OP_SIN] = {.real = {"sine($0)", ANGLES}},
    [VYRE_OP_COS] = {.real = {"cosine($0)", ANGLES}},
    [VYRE_OP_TANH] = {.real = {"hyperbolic_tangent($0)", EXPS}},
    [VYRE_OP_ERF] = {.real = {"error_function($0)", EXPS}},
    [VYRE_OP_FLOOR] = {.real = {"floor($0)"}},
    [VYRE_OP_CEIL] = {.real = {"ceil($0)"}},
    [VYRE_OP_ROUND] = {.real = {"roundEven($0)"}},
    [VYRE_OP_NOT] = {{"~$0"}, .boolean = {"!$0"}},
    [VYRE_OP_POPCOUNT] = {{"$T(ones($B))", INTS}},
    [VYRE_OP_CLZ] = {{"$T($Wu - width($B))", INTS}},
    [VYRE_OP_ADD] = {{"$0 + $1"}},
    [VYRE_OP_SUB] = {{"$0 - $1"}},
    [VYRE_OP_MUL] = {{"$0 * $1"}},
    [VYRE_OP_DIV] = {{"divide($0, $1)", INTS}, {"divide($0, $1)", FLOATS}},
    [VYRE_OP_REM] = {{"remainder($0, $1)", INTS}, {"remainder($0, $1)", FLOATS}},
    [VYRE_OP_POW] = {{"power($0, $1)", INTS}, {"power($0, $1)", EXPS}},
    [VYRE_OP_MINIMUM] = {{"min($0, $1)"}, {"minimum($0, $1)", FLOATS}, {"$0 && $1"}},
    [VYRE_OP_MAXIMUM] = {{"max($0, $1)"}, {"maximum($0, $1)", FLOATS}, {"$0 || $1"}},
    [VYRE_OP_FMIN] = {{"min($0, $1)"}, {"least($0, $1)", FLOATS}},
    [VYRE_OP_FMAX] = {{"max($0, $1)"}, {"greatest($0, $1)", FLOATS}},
    [VYRE_OP_EQ] = {{"$0 == $1"}},
    [VYRE_OP_NE] = {{"$0 != $1"}},
    [VYRE_OP_LT] = {{"$0 < $1"}, .boolean = {"uint($0) < uint($1)"}},
    [VYRE_OP_LE] = {{"$0 <= $1"}, .boolean = {"uint($0) <= uint($1)"}},
    [VYRE_OP_GT] = {{"$0 > $1"}, .boolean = {"uint($0) > uint($1)"}},
    [VYRE_OP_GE] = {{"$0 >= $1"}, .boolean = {"uint($0) >= uint($1)"}},
    [VYRE_OP_AND] = {{"$0 & $1"}, .boolean = {"$0 && $1"}},
    [VYRE_OP_OR] = {{"$0 | $1"}, .boolean = {"$0 || $1"}},
    [VYRE_OP_XOR] = {{"$0 ^ $1"}, .boolean = {"$0 != $1"}},
    [VYRE_OP_SHL] = {{"$0 << uint($1) % $Wu"}},
    [VYRE_OP_SHR] = {{"$0 >> uint($1) % $Wu"}},
    [VYRE_OP_MUL_HIGH] = {{"high_product($0, $1)", INTS}},
    [VYRE_OP_FMA] = {{"$0 * $1 + $2"}, {"fma($0, $1, $2)"}},
    [VYRE_OP_WHERE] = {{"$0 ? $1 : $2"}},
};

static struct vyre_phrase fill_in(const char *form, vyre_type type, const char *const operands[3]) {
    struct vyre_phrase out = {""};
    size_t at = 0;
    for (const char *c = form; *c && at < sizeof out.text; c++) {
        char *end = out.text + at;
        size_t room = sizeof out.text - at;
        if (*c != '$')
            at += (size_t)snprintf(end, room, "%c", *c);
        else if (*++c == 'W')
            at += (size_t)snprintf(end, room, "%zu", 8 * vyre_type_size(type));
        else if (*c == 'B')
            at += (size_t)snprintf(end, room, "%s", vyre_glsl_to_bits(type, operands[0]).text);
        else
            at += (size_t)snprintf(end, room, "%s",
                                   *c == 'T' ? vyre_glsl_type(type) : operands[*c - '0']);
    }
    return out;
}

static bool is_split_fma(const struct vyre_writer *w, unsigned op) {
    return op == VYRE_OP_FMA && w->target->fma == VYRE_FMA_SPLITS;
}

struct vyre_phrase vyre_glsl_apply(struct vyre_writer *w, unsigned op, vyre_type type,
                                   const char *const operands[3]) {
    struct form form = forms[op].integer;
    if (type == VYRE_F32 && forms[op].real.text && !is_split_fma(w, op))
        form = forms[op].real;
    if (type == VYRE_BOOL && forms[op].boolean.text)
        form = forms[op].boolean;
    w->libraries |= form.libraries;
    struct vyre_phrase result = fill_in(form.text, type, operands);
    bool wraps = vyre_type_is_int(type) && vyre_type_size(type) < 4 &&
                 !vyre_op_has(op, VYRE_TRAIT_NO_OVERFLOW);
    return wraps ? vyre_glsl_from_bits(type, result.text) : result;
}

static struct vyre_phrase cast(struct vyre_writer *w, vyre_type to, vyre_type from, const char *x) {
    const char *type = vyre_glsl_type(to);
    if (to == VYRE_BOOL)
        return vyre_spell("%s != %s(0)", x, vyre_glsl_type(from));
    if (to == VYRE_F32 || from == VYRE_BOOL)
        return vyre_spell("%s(%s)", type, x);
    // Mesa 22 gets comparisons with a constant wrong once it has seen a plain sign extension.
    if (vyre_type_is_signed(from) && vyre_type_size(from) < 8 && vyre_type_size(to) == 8)
        return vyre_spell("%s(packUint2x32(uvec2(%s, %s >> 31)))", type, x, x);
    // GLSL extends by the signedness of what it converts, as a cast should.
    if (from != VYRE_F32)
        return vyre_glsl_from_bits(to, x);
    w->libraries |= INTS;
    unsigned bits = 8 * (unsigned)vyre_type_size(to) - vyre_type_is_signed(to);
    struct vyre_phrase highest = vyre_spell("%s(0x%llxul)", type, ~0ULL >> (64 - bits));
    return vyre_spell("saturate(%s, %s%s, %s, uintBitsToFloat(0x%xu))", x,
                      vyre_type_is_signed(to) ? "~" : "",
                      vyre_type_is_signed(to) ? highest.text : vyre_spell("%s(0)", type).text,
                      highest.text, (127 + bits) << 23);
}

// Spells x so that the driver cannot see that it is zero. Mesa 22 folds a product with a known zero
// to zero, even if the other factor is NaN and even under `precise`. It does the same to a quotient
// with a known zero on either side. In a choice between 1 or -1 and a known zero, it gives the zero
// either sign. A constant zero is hidden on any device. Other values, which the driver might work
// out to be zero, are worth the extra instruction only on a CPU.
static struct vyre_phrase hide_zero(const struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    struct vyre_phrase value = vyre_glsl_value(w, x);
    bool hides = instr->op == VYRE_OP_CONST ? !(instr->attrs[0] & INT32_MAX) : w->target->is_cpu;
    if (instr->type != VYRE_F32 || !hides)
        return value;
    return vyre_spell("uintBitsToFloat(floatBitsToUint(%s) | first_group >> 31)", value.text);
}

static struct vyre_phrase elementwise(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    struct vyre_phrase names[3] = {{""}};
    bool multiplies = instr->op == VYRE_OP_MUL || instr->op == VYRE_OP_FMA;
    bool chooses = instr->op == VYRE_OP_WHERE && w->target->is_cpu;
    bool adds = instr->op == VYRE_OP_ADD || instr->op == VYRE_OP_SUB;
    for (unsigned i = 0; i < instr->arg_count; i++) {
        bool hides = chooses || (multiplies && i < 2) || instr->op == VYRE_OP_DIV;
        // Mesa also drops a constant zero from a sum, though -0 + 0 is 0.
        hides |= adds && w->instrs[instr->args[i]].op == VYRE_OP_CONST;
        names[i] = (hides ? hide_zero : vyre_glsl_value)(w, instr->args[i]);
    }
    vyre_value last = instr->args[instr->arg_count - 1];
    vyre_type from = w->instrs[last].type;
    if (instr->op == VYRE_OP_CAST)
        return cast(w, instr->type, from, names[0].text);
    if (instr->op == VYRE_OP_BITCAST)
        return vyre_glsl_from_bits(instr->type, vyre_glsl_to_bits(from, names[0].text).text);
    bool divides = instr->op == VYRE_OP_DIV || instr->op == VYRE_OP_REM;
    if (divides && from == VYRE_U32 && w->notes[last].range.low > 0)
        return vyre_spell("%s %c %s", names[0].text, instr->op == VYRE_OP_DIV ? '/' : '%',
                          names[1].text);
    return vyre_glsl_apply(w, instr->op, from,
                           (const char *[]){names[0].text, names[1].text, names[2].text});
}

static struct vyre_phrase round_pair(struct vyre_writer *w, vyre_value low, vyre_value high) {
    vyre_type format = (vyre_type)w->instrs[low].attrs[0];
    w->libraries |= VYRE_GLSL_HALVES;
    w->uses_f16 |= format == VYRE_F16;
    return vyre_spell("pack_%s(%s, %s)", vyre_type_name(format), VYRE_ARG(w, low, 0),
                      high ? VYRE_ARG(w, high, 0) : "0.0");
}

// A wide load is held as the words that it read.
static struct vyre_phrase word_of_lane(const struct vyre_writer *w, const struct vyre_instr *lane,
                                       unsigned word) {
    size_t size = vyre_type_size(lane->type);
    bool one_word = (size_t)w->instrs[lane->args[0]].attrs[0] * size <= 4;
    size_t at = (size_t)lane->attrs[0] * size / 4 + word;
    return one_word ? vyre_spell("v%u", lane->args[0]) : vyre_spell("v%u[%zu]", lane->args[0], at);
}

static struct vyre_phrase lane_of(const struct vyre_writer *w, const struct vyre_instr *lane) {
    size_t size = vyre_type_size(lane->type), shift = (size_t)lane->attrs[0] * size % 4 * 8;
    struct vyre_phrase bits = word_of_lane(w, lane, 0);
    if (size == 8)
        bits = vyre_spell("packUint2x32(uvec2(%s, %s))", bits.text, word_of_lane(w, lane, 1).text);
    else if (shift)
        bits = vyre_spell("%s >> %zu", bits.text, shift);
    return vyre_glsl_from_bits(lane->type, bits.text);
}

struct vyre_phrase vyre_glsl_pack(struct vyre_writer *w, vyre_value low, vyre_value high) {
    const struct vyre_instr *a = &w->instrs[low], *b = &w->instrs[high];
    if (a->op == VYRE_OP_NARROW && b->op == VYRE_OP_NARROW && a->attrs[0] == b->attrs[0])
        return round_pair(w, low, high);
    if (a->op == VYRE_OP_LANE && b->op == VYRE_OP_LANE && a->args[0] == b->args[0] &&
        a->attrs[0] % 2 == 0 && b->attrs[0] == a->attrs[0] + 1)
        return word_of_lane(w, a, 0);
    return vyre_spell("%s | %s << 16",
                      vyre_glsl_to_bits(a->type, vyre_glsl_value(w, low).text).text,
                      vyre_glsl_to_bits(b->type, vyre_glsl_value(w, high).text).text);
}

static struct vyre_phrase widen(const struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *from = &w->instrs[w->instrs[x].args[0]];
    bool is_lane = from->op == VYRE_OP_LANE, upper = is_lane && from->attrs[0] % 2;
    struct vyre_phrase word =
        is_lane ? word_of_lane(w, from, 0) : vyre_glsl_value(w, w->instrs[x].args[0]);
    // Drivers remove a rounding that is widened again at once, so the value is made opaque to them.
    if (from->op != VYRE_OP_LOAD && !is_lane)
        word = vyre_spell("(%s | first_group >> 31)", word.text);
    if (w->instrs[x].attrs[0] == VYRE_F16)
        return vyre_spell("unpackHalf2x16(%s).%c", word.text, upper ? 'y' : 'x');
    return vyre_spell("uintBitsToFloat(%s %s)", word.text, upper ? "& 0xffff0000u" : "<< 16");
}

static struct vyre_phrase from_words(vyre_type type, const char *low, const char *high) {
    if (vyre_type_size(type) == 8)
        return vyre_spell("%s(packUint2x32(uvec2(%s, %s)))", vyre_glsl_type(type), low, high);
    return vyre_glsl_from_bits(type, low);
}

static struct vyre_phrase scalar(vyre_type type, uint32_t place) {
    return from_words(type, vyre_spell("scalars[%u][%u]", place / 2, place % 2 * 2).text,
                      vyre_spell("scalars[%u][%u]", place / 2, place % 2 * 2 + 1).text);
}

// The hardware reduces 32-bit values, and does not carry a NaN through a minimum or maximum.
static struct vyre_phrase reduce_subgroup(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    unsigned op = (unsigned)instr->attrs[0];
    struct vyre_phrase value = vyre_glsl_value(w, instr->args[0]);
    const char *type = vyre_glsl_type(instr->type);
    bool orders = op == VYRE_OP_MINIMUM || op == VYRE_OP_MAXIMUM;
    if (vyre_type_size(instr->type) == 8) {
        vyre_write(w, "uint64_t lanes%u = ballot(true);", x);
        vyre_write(w, "uint lane%u = subgroupBallotFindLSB(subgroupBallot(true));", x);
        vyre_write(w, "%s total%u = from_lane(%s, lane%u);", type, x, value.text, x);
        vyre_write(w, "for (lane%u++; lane%u < %uu; lane%u++) {", x, x, w->target->subgroup_size,
                   x);
        vyre_write(w, "    %s part = from_lane(%s, lane%u);", type, value.text, x);
        struct vyre_phrase total = vyre_spell("total%u", x);
        vyre_write(
            w, "    if ((lanes%u >> lane%u & 1ul) != 0ul) %s = %s;", x, x, total.text,
            vyre_glsl_apply(w, op, instr->type, (const char *[]){total.text, "part", ""}).text);
        vyre_write(w, "}");
        return total;
    }
    const char *name =
        orders ? (op == VYRE_OP_MINIMUM ? "Min" : "Max") : (op == VYRE_OP_ADD ? "Add" : "Mul");
    if (instr->type == VYRE_BOOL)
        return vyre_spell("subgroup%s(uint(%s)) != 0u", name, value.text);
    struct vyre_phrase total = vyre_spell("subgroup%s(%s)", name, value.text);
    if (instr->type != VYRE_F32)
        return vyre_glsl_from_bits(instr->type, total.text);
    w->libraries |= FLOATS;
    return orders ? vyre_spell("mix(%s, NAN, ballot(isnan(%s)) != 0ul)", total.text, value.text)
                  : total;
}

static struct vyre_phrase subgroup(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    w->libraries |= VYRE_GLSL_SUBGROUPS;
    switch (instr->op) {
    case VYRE_OP_SUBGROUP_LANE:
        return vyre_spell("gl_SubgroupInvocationID");
    case VYRE_OP_SUBGROUP_BALLOT:
        return vyre_spell("ballot(%s)", VYRE_ARG(w, x, 0));
    case VYRE_OP_SUBGROUP_REDUCE:
        return reduce_subgroup(w, x);
    case VYRE_OP_SHUFFLE_XOR:
        return vyre_spell("across(%s, %uu)", VYRE_ARG(w, x, 0), (unsigned)instr->attrs[0]);
    default:
        vyre_write(w, "uint lane%u = %s %% %uu;", x, VYRE_ARG(w, x, 1), w->target->subgroup_size);
        vyre_write(w, "%s found%u = from_lane(%s, lane%u);", vyre_glsl_type(instr->type), x,
                   VYRE_ARG(w, x, 0), x);
        return vyre_spell("(ballot(true) >> lane%u & 1ul) != 0ul ? found%u : %s(0)", x, x,
                          vyre_glsl_type(instr->type));
    }
}

static struct vyre_phrase expression(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    const struct vyre_note *note = &w->notes[x];
    switch (instr->op) {
    case VYRE_OP_SCALAR:
        return scalar(instr->type, note->place);
    case VYRE_OP_EXTENT:
        // Told of its alignment, a driver need not clear the low bits of each address.
        if (w->uses_matrices && note->range.zeros)
            return vyre_spell("%s(%s & ~%uu)", vyre_glsl_type(instr->type),
                              vyre_glsl_word(note->words[0]).text, (1U << note->range.zeros) - 1);
        return from_words(instr->type, vyre_glsl_word(note->words[0]).text,
                          vyre_glsl_word(note->words[1]).text);
    case VYRE_OP_GROUP_ID:
        return vyre_spell("first_group + gl_WorkGroupID.x");
    case VYRE_OP_LOCAL_ID:
        return vyre_spell("local_id");
    case VYRE_OP_VAR:
    case VYRE_OP_GET:
        return vyre_glsl_value(w, instr->args[0]);
    case VYRE_OP_LANE:
        return lane_of(w, instr);
    case VYRE_OP_WIDEN:
        return widen(w, x);
    case VYRE_OP_NARROW:
        return round_pair(w, x, VYRE_NO_VALUE);
    case VYRE_OP_PACK:
        return vyre_glsl_pack(w, instr->args[0], instr->args[1]);
    default:
        return vyre_is_elementwise(instr->op) ? elementwise(w, x) : subgroup(w, x);
    }
}

void vyre_write_value(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    if (instr->op == VYRE_OP_CONST || (instr->op == VYRE_OP_SCALAR && !w->notes[x].read))
        return;
    struct vyre_phrase value = expression(w, x);
    // Without `precise`, a driver may reorder sums and products, and take NaN times 0 to be 0.
    // Nothing is lost by it, since the simplifier has already formed the multiply-adds.
    bool precise =
        instr->type == VYRE_F32 && (instr->op == VYRE_OP_ADD || instr->op == VYRE_OP_SUB ||
                                    instr->op == VYRE_OP_MUL || is_split_fma(w, instr->op));
    vyre_write(w, "%s%s v%u = %s;", precise ? "precise " : "", vyre_glsl_type(instr->type), x,
               value.text);
}
