// The table of floods, and their texts.
#include "tests/limits/floods.h"

#include "ir/base/math.h"

#include <string.h>
#include <vyre/text.h>

#define KERNEL "kernel k(x: inout u32[64]) { var a = x[0]; "
#define KERNEL_END "; x[1] = a }"
#define TENSOR "tensor t(x: in f32[4, 8], y: out f32[4, 8]) { var a = x; "
#define TENSOR_END "; y = a }"

const struct flood floods[] = {
    {"brackets", KERNEL "a = ", "(", "a", ")", KERNEL_END, 256, "256"},
    {"signs", KERNEL "a = ", "~", "a", "", KERNEL_END, 256, "256"},
    {"calls of functions", KERNEL "a = ", "clz(", "a", ")", KERNEL_END, 256, "256"},
    {"nested conditions", KERNEL, "if a > $ { a *= a; ", "", "}", KERNEL_END, 64, "64"},
    {"else if", KERNEL "if a == 0 {}", " else if a == $ { a *= a }", "", "", KERNEL_END, 63, "64"},
    {"a name", KERNEL "let ", "b", " = 1", "", KERNEL_END, 255, "255"},
    {"axes", "tensor t(x: in f32[1", ", 1", "]) {", "", "}", 7, "8"},
    {"a kernel's arithmetic", KERNEL, "a = a * a; ", "", "", KERNEL_END, 16382, "65536"},
    {"a kernel's stores", KERNEL, "x[a + $] = a; ", "", "", KERNEL_END, 13105, "65536"},
    {"a kernel's loops", KERNEL, "for i in 0..a { a ^= i }; ", "", "", KERNEL_END, 8191, "65536"},
    {"a kernel's buffers", "kernel k(", "x$: in u8[1], ", ") {", "", "}", 28, "28"},
    {"shared memory", KERNEL, "shared s$: u8[64]; ", "", "", KERNEL_END, 256, "65536"},
    {"a thread's arrays", KERNEL, "var s$: u64[8]; ", "", "", KERNEL_END, 256, "16384"},
    {"scalars", "tensor t(y: out u32[]", ", s$: u32", ") { y = 0", " + s$", "}", 1024, "1024"},
    {"buffers", "tensor t(", "x$: inout f32[8], ", ") {", "x$ = exp(x$); ", "}", 4096, "4096"},
    {"calls of kernels", "kernel k(x: inout f32[4, 8]) { x[global_id.x] += 1 }\n" TENSOR,
     "a = k(a); ", "", "", TENSOR_END, 4095, "4096"},
    {"a tensor's arithmetic", TENSOR, "a *= x; ", "", "", TENSOR_END, 999997, "1000000"},
    {"named values", TENSOR, "let a$ = x * x\n", "", "", TENSOR_END, 999997, "1000000"},
};
const size_t flood_count = VYRE_LEN(floods);

static void repeat(struct vyre_string *out, const char *text, int times) {
    for (int i = 1; i <= times; i++)
        for (const char *at = text; *at;) {
            size_t length = strcspn(at, "$");
            vyre_append_bytes(out, at, length);
            at += length;
            if (*at && *at++)
                vyre_append(out, "%d", i);
        }
}

struct vyre_string flood_text(const struct flood *flood, int times) {
    struct vyre_string text = {0};
    repeat(&text, flood->opening, 1);
    repeat(&text, flood->closing, 1);
    size_t each = text.length;
    for (size_t i = 0; i < text.length; i++)
        each += text.text[i] == '1' ? 7 : 0;
    times = (int)VYRE_MIN((size_t)times, (VYRE_MAX_TEXT_BYTES - 1024) / each);
    text.length = 0;

    vyre_append(&text, "%s", flood->before);
    repeat(&text, flood->opening, times);
    vyre_append(&text, "%s", flood->middle);
    repeat(&text, flood->closing, times);
    vyre_append(&text, "%s", flood->after);
    return text;
}
