// Declares memory and writes the accesses to it, each behind a guard on its index.
#include "vulkan/glsl/writer.h"

// A buffer is declared once for each type that it is accessed as. Other memory has one element
// type.
enum view { BYTES, SHORTS, WORDS, LONGS, QUADS, PAIRS, INTS, SIGNED_LONGS, FLOATS, VIEW_COUNT };

static const struct {
    const char *type, *suffix;
} views[VIEW_COUNT] = {
    [BYTES] = {"uint8_t", "u8"},   [SHORTS] = {"uint16_t", "u16"},      [WORDS] = {"uint", "u32"},
    [LONGS] = {"uint64_t", "u64"}, [QUADS] = {"uvec4", "x4"},           [PAIRS] = {"uvec2", "x2"},
    [INTS] = {"int", "i32"},       [SIGNED_LONGS] = {"int64_t", "i64"}, [FLOATS] = {"float", "f32"},
};

static enum view view_of_size(size_t bytes) {
    static const enum view by_size[] = {
        [1] = BYTES, [2] = SHORTS, [4] = WORDS, [8] = PAIRS, [16] = QUADS};
    return by_size[bytes];
}

// The view for single elements. It is signed only where the hardware's atomics need to know the
// sign.
static enum view element_view(const struct vyre_instr *memory) {
    if (vyre_type_size(memory->type) == 8)
        return memory->type == VYRE_I64 ? SIGNED_LONGS : LONGS;
    if (memory->type == VYRE_I32)
        return INTS;
    return memory->op == VYRE_OP_BUFFER ? view_of_size(vyre_type_size(memory->type)) : WORDS;
}

// One access. Its GLSL is a block, in which the variable `i` holds the index.
struct access {
    struct vyre_writer *w;
    vyre_value x, memory;
    const struct vyre_instr *instr, *declared;
    size_t size; // Of an element.
    unsigned lanes;
    uint32_t binding; // Of a buffer.
    struct vyre_word length, skew;
};

static unsigned lanes_of(const struct vyre_instr *instr) {
    if (instr->op == VYRE_OP_LOAD_WIDE)
        return (unsigned)instr->attrs[0];
    return instr->op == VYRE_OP_STORE_WIDE ? instr->arg_count / 2U - 1 : 1;
}

static struct access begin(struct vyre_writer *w, vyre_value x, uint32_t part) {
    const struct vyre_instr *instr = &w->instrs[x], *declared = &w->instrs[instr->args[0]];
    struct access a = {w,
                       x,
                       instr->args[0],
                       instr,
                       declared,
                       vyre_type_size(declared->type),
                       lanes_of(instr),
                       .length = {(uint32_t)vyre_shape_count(declared->shape)}};
    struct vyre_phrase index = vyre_glsl_value(w, instr->args[1]);
    if (declared->op == VYRE_OP_BUFFER) {
        a.binding = w->notes[a.memory].place + part;
        const struct vyre_window *window = &w->kernel->detail->windows[a.binding];
        a.length = window->length;
        a.skew = window->skew;
        if (window->first.place || window->first.value)
            index = vyre_spell("%s - %s", index.text, vyre_glsl_word(window->first).text);
    }
    vyre_write(w, "{");
    w->indent++;
    vyre_write(w, "uint i = %s;", index.text);
    return a;
}

static void end(const struct access *a) {
    a->w->indent--;
    vyre_write(a->w, "}");
}

// "condition && ", or nothing for one that always holds.
static struct vyre_phrase provided(const struct access *a, unsigned operand) {
    const struct vyre_instr *condition =
        operand < a->instr->arg_count ? &a->w->instrs[a->instr->args[operand]] : NULL;
    if (!condition || (condition->op == VYRE_OP_CONST && condition->attrs[0]))
        return vyre_spell("%s", "");
    return vyre_spell("%s && ", VYRE_ARG(a->w, a->x, operand));
}

// Whether all of `lanes` elements, from lane `first` on, are inside the memory.
static struct vyre_phrase inside(const struct access *a, unsigned first, unsigned lanes) {
    struct vyre_phrase length = vyre_glsl_word(a->length);
    uint64_t highest = (uint64_t)a->w->notes[a->instr->args[1]].range.high + first;
    if (a->declared->op != VYRE_OP_BUFFER && highest < a->length.value)
        return vyre_spell("true");
    // A wide index is a multiple of its lanes, so adding one of them cannot wrap.
    unsigned last = a->length.value % lanes ? lanes - 1 : first;
    return last ? vyre_spell("i + %uu < %s", last, length.text) : vyre_spell("i < %s", length.text);
}

// The index of a lane from the start of the binding.
static struct vyre_phrase position(const struct access *a, unsigned lane) {
    struct vyre_phrase at = lane ? vyre_spell("i + %uu", lane) : vyre_spell("i");
    if (a->skew.value)
        at = vyre_spell("%s + %s", at.text, vyre_glsl_word(a->skew).text);
    return at;
}

// The unit of a view that holds a lane, where `per_unit` elements make one unit.
static struct vyre_phrase place(const struct access *a, enum view view, unsigned lane,
                                unsigned per_unit) {
    struct vyre_phrase at = position(a, lane);
    if (per_unit > 1)
        at = vyre_spell("(%s) / %uu", at.text, per_unit);
    if (a->declared->op == VYRE_OP_BUFFER) {
        a->w->views[a->memory] |= 1U << view;
        return vyre_spell("b%u_%s[%s]", a->binding, views[view].suffix, at.text);
    }
    if (view != QUADS && a->w->views[a->memory])
        return vyre_spell("v%u[(%s) / 4u][(%s) %% 4u]", a->memory, at.text, at.text);
    return vyre_spell("v%u[%s]", a->memory, at.text);
}

static struct vyre_phrase element(const struct access *a, unsigned lane) {
    return place(a, element_view(a->declared), lane, 1);
}

static struct vyre_phrase run(const struct access *a) {
    return place(a, view_of_size(a->lanes * a->size), 0, a->lanes);
}

static const char *register_of(const struct access *a) {
    return views[view_of_size(a->lanes * a->size < 4 ? 4 : a->lanes * a->size)].type;
}

// A run can hang over the end of its buffer, and is then read lane by lane.
static void load_ragged(const struct access *a) {
    for (unsigned lane = 0; lane + 1 < a->lanes; lane++) {
        size_t word = lane * a->size / 4;
        struct vyre_phrase guard = inside(a, lane, 1), from = element(a, lane);
        struct vyre_phrase to =
            a->lanes * a->size > 4 ? vyre_spell("v%u[%zu]", a->x, word) : vyre_spell("v%u", a->x);
        if (a->size == 8)
            vyre_write(a->w, "    if (%s) v%u.xy = unpackUint2x32(uint64_t(%s));", guard.text, a->x,
                       from.text);
        else
            vyre_write(a->w, "    if (%s) %s |= uint(%s) << %zu;", guard.text, to.text, from.text,
                       lane * a->size % 4 * 8);
    }
}

// Beside cooperative matrices a branch is costly, so the device's own check stands in for the
// guard, and a load that is not wanted is aimed past the end. No user's kernel has matrices.
static bool loads_without_branch(const struct access *a) {
    return a->w->uses_matrices && a->w->target->zeroes_outside &&
           a->declared->op == VYRE_OP_BUFFER && a->w->notes[a->memory].binding_count == 1 &&
           a->lanes * a->size >= 4 && a->length.value % a->lanes == 0 && !a->skew.value;
}

static void write_wide_load(const struct access *a) {
    struct vyre_phrase condition = provided(a, 2);
    if (loads_without_branch(a)) {
        unsigned bytes = a->lanes * (unsigned)a->size;
        enum view view = view_of_size(bytes);
        a->w->views[a->memory] |= 1U << view;
        vyre_write(a->w, "v%u = b%u_%s[(%strue ? i : %uu) / %uu];", a->x, a->binding,
                   views[view].suffix, condition.text, (0U - bytes) / (unsigned)a->size, a->lanes);
        return;
    }
    vyre_write(a->w, "if (%s%s) v%u = %s(%s);", condition.text, inside(a, 0, a->lanes).text, a->x,
               register_of(a), run(a).text);
    if (a->length.value % a->lanes) {
        vyre_write(a->w, "else if (%s%s) {", condition.text, inside(a, 0, 1).text);
        load_ragged(a);
        vyre_write(a->w, "}");
    }
}

static void write_store(const struct access *a, unsigned lane, const char *margin) {
    struct vyre_phrase value = vyre_glsl_value(a->w, a->instr->args[2 + 2 * lane]);
    vyre_write(a->w, "%sif (%s%s) %s = %s(%s);", margin, provided(a, 3 + 2 * lane).text,
               inside(a, lane, 1).text, element(a, lane).text,
               views[element_view(a->declared)].type,
               vyre_glsl_to_bits(a->declared->type, value.text).text);
}

// One word of what a wide store writes.
static struct vyre_phrase packed_word(const struct access *a, size_t word) {
    const vyre_value *lanes = &a->instr->args[2 + 2 * (word * 4 / a->size)];
    if (a->size == 8)
        return vyre_spell("uint(%s >> %zu)", vyre_glsl_value(a->w, lanes[0]).text, word % 2 * 32);
    if (a->size == 2)
        return vyre_glsl_pack(a->w, lanes[0], lanes[2]);
    struct vyre_phrase packed = {""};
    for (size_t i = 0; i < 4 / a->size && i < a->lanes; i++) {
        struct vyre_phrase bits =
            vyre_glsl_to_bits(a->declared->type, vyre_glsl_value(a->w, lanes[2 * i]).text);
        packed = i ? vyre_spell("%s | %s << %zu", packed.text, bits.text, 8 * i * a->size) : bits;
    }
    return packed;
}

static void write_wide_store(const struct access *a) {
    struct vyre_writer *w = a->w;
    const vyre_value *args = a->instr->args;
    size_t bytes = a->lanes * a->size;
    bool splits = a->length.value % a->lanes;
    vyre_write(w, "bool whole = %s%s;", provided(a, 3).text, inside(a, 0, a->lanes).text);
    for (unsigned lane = 1; lane < a->lanes; lane++) {
        if (args[3 + 2 * lane] != args[1 + 2 * lane]) {
            vyre_write(w, "whole = whole && %s;", VYRE_ARG(w, a->x, 3 + 2 * lane));
            splits = true;
        }
    }
    vyre_write(w, "if (whole) %s = %s(", run(a).text, views[view_of_size(bytes)].type);
    for (size_t word = 0; 4 * word < bytes; word++)
        vyre_write(w, "    %s%s", packed_word(a, word).text, 4 * word + 4 < bytes ? "," : ");");
    if (splits) {
        vyre_write(w, "else {");
        for (unsigned lane = 0; lane < a->lanes; lane++)
            write_store(a, lane, "    ");
        vyre_write(w, "}");
    }
}

// The GLSL condition that an atomic which polls has been told to stop.
static struct vyre_phrase poll_of(const struct access *a) {
    return vyre_spell("(thread_budget -= %u) < 0 && thread_stops()",
                      a->w->notes[a->x].iteration_cost);
}

// Writes an atomic that the hardware lacks, as a compare-and-swap loop on the word that holds the
// element.
static void write_swap_loop(const struct access *a) {
    struct vyre_writer *w = a->w;
    vyre_type type = a->declared->type;
    unsigned per_word = a->declared->op == VYRE_OP_BUFFER ? 4 / (unsigned)a->size : 1;
    struct vyre_phrase word = place(a, WORDS, 0, per_word), old = vyre_spell("v%u", a->x);
    struct vyre_phrase next = vyre_glsl_value(w, a->instr->args[a->instr->arg_count - 1]);
    if (a->instr->op == VYRE_OP_COMPARE_EXCHANGE)
        next =
            vyre_spell("%s == %s ? %s : %s", old.text, VYRE_ARG(w, a->x, 2), next.text, old.text);
    else if (a->instr->op == VYRE_OP_ATOMIC)
        next = vyre_glsl_apply(w, (unsigned)a->instr->attrs[0], type,
                               (const char *[]){old.text, next.text, ""});
    vyre_write(w, "if (%s) {", inside(a, 0, 1).text);
    vyre_write(w, "    int shift = int((%s) %% %uu) * %zu;", position(a, 0).text, per_word,
               8 * a->size);
    vyre_write(w, "    uint expected, found = %s;", word.text);
    vyre_write(w, "    do {");
    vyre_write(w, "        expected = found;");
    vyre_write(w, "        %s = %s;", old.text,
               vyre_glsl_from_bits(type, "expected >> shift").text);
    vyre_write(w, "        %s next = %s;", vyre_glsl_type(type), next.text);
    vyre_write(
        w,
        "        found = atomicCompSwap(%s, expected, bitfieldInsert(expected, %s, shift, %zu));",
        word.text, vyre_glsl_to_bits(type, "next").text, 8 * a->size);
    if (w->notes[a->x].poll)
        vyre_write(w, "        if (found != expected && %s) break;", poll_of(a).text);
    vyre_write(w, "    } while (found != expected);");
    vyre_write(w, "}");
}

static void write_atomic(const struct access *a) {
    static const char *const names[] = {
        [VYRE_OP_ADD] = "Add",
        [VYRE_OP_MINIMUM] = "Min",
        [VYRE_OP_MAXIMUM] = "Max",
        [VYRE_OP_AND] = "And",
        [VYRE_OP_OR] = "Or",
        [VYRE_OP_XOR] = "Xor",
        [VYRE_OP_EXCHANGE] = "Exchange",
        [VYRE_OP_COMPARE_EXCHANGE] = "CompSwap",
    };
    struct vyre_writer *w = a->w;
    bool is_float = a->declared->type == VYRE_F32;
    if (vyre_atomics_loop(a->declared, w->target)) {
        write_swap_loop(a);
        return;
    }
    w->uses_float_atomics |= is_float;
    w->uses_wide_atomics |= a->size == 8;
    struct vyre_phrase values = vyre_glsl_value(w, a->instr->args[2]);
    if (a->instr->op == VYRE_OP_COMPARE_EXCHANGE)
        values = vyre_spell("%s, %s", values.text, VYRE_ARG(w, a->x, 3));
    struct vyre_phrase guard = inside(a, 0, 1);
    if (w->notes[a->x].poll)
        guard = vyre_spell("%s && !(%s)", guard.text, poll_of(a).text);
    vyre_write(w, "if (%s) v%u = atomic%s(%s, %s);", guard.text, a->x,
               names[a->instr->op == VYRE_OP_ATOMIC ? a->instr->attrs[0] : a->instr->op],
               (is_float ? place(a, FLOATS, 0, 1) : element(a, 0)).text, values.text);
}

static void declare_array(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *array = &w->instrs[x];
    const char *type = views[element_view(array)].type;
    unsigned length = (unsigned)array->attrs[0];
    if (length == 0)
        return;
    vyre_write(w, "%s v%u[%u];", type, x, length);
    vyre_write(w, "for (uint i = 0u; i < %uu; i++) v%u[i] = %s(0);", length, x, type);
}

// Shared memory that has any wide access is declared in units of four, for all its accesses.
static void choose_shared_view(struct vyre_writer *w, vyre_value x) {
    for (vyre_value use = x + 1; use < w->kernel->body->count; use++)
        if ((lanes_of(&w->instrs[use]) > 1 ||
             vyre_op_has(w->instrs[use].op, VYRE_TRAIT_MATRIX_ACCESS)) &&
            w->instrs[use].args[0] == x)
            w->views[x] = 1U << QUADS;
}

static void write_access(struct vyre_writer *w, vyre_value x, uint32_t part) {
    const struct vyre_instr *instr = &w->instrs[x];
    struct access a = begin(w, x, part);
    if (instr->op == VYRE_OP_LOAD)
        vyre_write(
            w, "if (%s%s) v%u = %s;", provided(&a, 2).text, inside(&a, 0, 1).text, x,
            vyre_glsl_from_bits(
                instr->type,
                vyre_spell("%s(%s)", vyre_glsl_unsigned(instr->type), element(&a, 0).text).text)
                .text);
    else if (instr->op == VYRE_OP_LOAD_WIDE)
        write_wide_load(&a);
    else if (instr->op == VYRE_OP_STORE)
        write_store(&a, 0, "");
    else if (instr->op == VYRE_OP_STORE_WIDE)
        write_wide_store(&a);
    else
        write_atomic(&a);
    end(&a);
}

void vyre_write_memory(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    if (instr->op == VYRE_OP_ARRAY)
        declare_array(w, x);
    if (instr->op == VYRE_OP_SHARED)
        choose_shared_view(w, x);
    if (instr->arg_count == 0)
        return;
    if (instr->type) {
        const char *type = vyre_glsl_type(instr->type);
        if (instr->op == VYRE_OP_LOAD_WIDE)
            type = register_of(
                &(struct access){.size = vyre_type_size(instr->type), .lanes = lanes_of(instr)});
        vyre_write(w, "%s v%u = %s(0);", type, x, type);
    }
    // A buffer that has several bindings is tried through each. At most one guard passes.
    uint32_t part = 0;
    do
        write_access(w, x, part);
    while (++part < w->notes[instr->args[0]].binding_count);
}

static const char *shared_unit(const struct vyre_writer *w, vyre_value x, unsigned *count) {
    *count = (unsigned)w->instrs[x].attrs[0] / (w->views[x] ? 4 : 1);
    return views[w->views[x] ? QUADS : element_view(&w->instrs[x])].type;
}

void vyre_declare_memory(const struct vyre_writer *w, vyre_value x, struct vyre_string *out) {
    const struct vyre_note *note = &w->notes[x];
    if (w->instrs[x].op == VYRE_OP_SHARED) {
        unsigned count;
        const char *type = shared_unit(w, x, &count);
        vyre_append(out, "shared %s v%u[%u];\n", type, x, count);
        return;
    }
    // The views of a written buffer alias each other, so it cannot be restrict.
    const char *qualifiers = !note->written ? "readonly restrict " : "";
    if (note->written && note->read && w->orders_buffers)
        qualifiers = "coherent ";
    for (uint32_t at = note->place; at < note->place + note->binding_count; at++)
        for (unsigned view = 0; view < VIEW_COUNT; view++)
            if (w->views[x] >> view & 1)
                vyre_append(out, "layout(std430, binding = %u) %sbuffer B%u_%s { %s b%u_%s[]; };\n",
                            at, qualifiers, at, views[view].suffix, views[view].type, at,
                            views[view].suffix);
}

bool vyre_zero_shared(const struct vyre_writer *w, vyre_value x, struct vyre_string *out) {
    if (w->instrs[x].op != VYRE_OP_SHARED || w->instrs[x].attr_count > 1)
        return false;
    unsigned count;
    const char *type = shared_unit(w, x, &count);
    vyre_append(out, "    for (uint i = local_id; i < %uu; i += %uu) v%u[i] = %s(0);\n", count,
                w->kernel->group_size, x, type);
    return true;
}

void vyre_lend_shared(const struct vyre_writer *w, struct vyre_string *out) {
    vyre_value x = 1;
    while (w->instrs[x].op != VYRE_OP_SHARED)
        x++;
    unsigned count;
    vyre_append(out, "#define BORROWED v%u[0]\n#define BORROWED_TYPE %s\n", x,
                shared_unit(w, x, &count));
}
