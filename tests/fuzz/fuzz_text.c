// Fuzzes the text form, with the library's ops and gradients, down to GLSL.
#include "ir/base/math.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <vyre/ops.h>

struct span {
    size_t start, length;
};

static bool in_word(uint8_t c) {
    return isalnum(c) || c == '_';
}

static bool in_line(uint8_t c) {
    return c != '\n';
}

static struct span any_span(struct random *r, const uint8_t *data, size_t size,
                            bool (*belongs)(uint8_t)) {
    size_t start = (size_t)random_int(r, 0, (int64_t)size - 1);
    while (start < size && !belongs(data[start]))
        start++;
    size_t end = start;
    while (start && belongs(data[start - 1]))
        start--;
    while (end < size && belongs(data[end]))
        end++;
    return (struct span){start, end - start};
}

// Replaces a word or a line by another of its kind, which keeps most programs valid.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    struct random r = {seed};
    if (!size || one_in(&r, 4))
        return LLVMFuzzerMutate(data, size, room);
    bool by_line = one_in(&r, 6);
    struct span old = any_span(&r, data, size, by_line ? in_line : in_word);
    struct span other = any_span(&r, data, size, by_line ? in_line : in_word);
    char was[32], new[256];
    snprintf(was, sizeof was, "%.*s", (int)old.length, (const char *)data + old.start);
    size_t op_count = 0;
    while (vyre_op_at(op_count))
        op_count++;

    if (!by_line && isdigit((unsigned char)*was))
        snprintf(new, sizeof new, "%" PRId64, any_number(&r));
    else if (vyre_type_named(was))
        snprintf(new, sizeof new, "%s", vyre_type_name(random_int(&r, 1, VYRE_TYPE_COUNT - 1)));
    else if (vyre_op_find(was, NULL) && one_in(&r, 2))
        snprintf(new, sizeof new, "%s", vyre_op_at(random_bits(&r) % op_count)->name);
    else
        snprintf(new, sizeof new, "%.*s%s", (int)other.length, (const char *)data + other.start,
                 by_line ? "\n" : "");
    if (by_line && one_in(&r, 2))
        old.length = 0;
    return replace_bytes(data, size, room, old.start, old.length, new, strlen(new));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    vyre_program *program;
    if (ACCEPTS(parse_text((const char *)data, size, &program, &error))) {
        check_program(program);
        vyre_program_destroy(program);
    }
    return 0;
}
