// Programs of real sizes, from language and image models.
#include "tests/radv/kernels.h"

#include "ir/base/math.h"

#define MATMUL(x, w, y) "x: in T" x ", w: in T" w ", y: out T" y
#define ATTENTION(q, k) "q: in T" q ", k: in T" k ", v: in T" k ", y: out T" q
#define ATTENTION_GRADIENTS(q, k)                                                             \
    {                                                                                         \
        "q: in T" q ", k: in T" k ", v: in T" k ", g: in T" q ", dq: out T" q ", dk: out T" k \
        ", dv: out T" k,                                                                      \
            "let loss = sum(attention(q, k, v, causal=true) * g);"                            \
            "dq = grad(loss, q); dk = grad(loss, k); dv = grad(loss, v)"                      \
    }
#define CONVOLUTION(x, w, y, settings)                           \
    {                                                            \
        MATMUL(x, w, y)                                          \
        ", g: in T" y ", dx: out T" x ", dw: out T" w,           \
            "let z = conv(x, w, " settings "); y = relu(z);"     \
            "dx = grad(sum(z * g), x); dw = grad(sum(z * g), w)" \
    }

const struct sized_program sized_programs[] = {
    {MATMUL("[4096, 4096]", "[4096, 4096]", "[4096, 4096]"), "y = x @ w"},
    {MATMUL("[2048, 768]", "[3072, 768]", "[2048, 3072]") ", b: in T[3072]",
     "y = gelu(x @ transpose(w) + b)"},
    {MATMUL("[16384, 256]", "[16384, 384]", "[256, 384]"), "y = transpose(x) @ w"},
    {MATMUL("[96, 197, 64]", "[96, 64, 197]", "[96, 197, 197]"), "y = x @ w"},
    {MATMUL("[1, 4096]", "[14336, 4096]", "[1, 14336]"), "y = rms_norm(x) @ transpose(w)"},
    {MATMUL("[8, 576]", "[576, 1536]", "[8, 1536]"), "y = x @ w"},
    {MATMUL("[64, 4096]", "[4096, 4096]", "[64, 4096]"), "y = x @ transpose(w)"},
    {"x: in T[16, 4096], w: in u32[512, 4096], s: in T[32, 4096], y: out T[16, 4096]",
     "y = linear_4bit(x, w, s)"},

    {ATTENTION("[4, 32, 2048, 128]", "[4, 8, 2048, 128]"), "y = attention(q, k, v, causal=true)"},
    {ATTENTION("[8, 12, 384, 64]", "[8, 12, 384, 64]") ", mask: in T[8, 1, 1, 384]",
     "y = attention(q, k, v, mask)"},
    {ATTENTION("[1, 8, 512, 256]", "[1, 8, 512, 256]"), "y = attention(q, k, v)"},
    {ATTENTION("[1, 32, 1, 128]", "[1, 8, 8192, 128]"),
     "y = attention(q, k, v, causal=true, offset=5000)"},
    {ATTENTION("[1, 9, 1, 64]", "[1, 3, 512, 64]"), "y = attention(q, k, v)"},
    ATTENTION_GRADIENTS("[4, 12, 1024, 64]", "[4, 12, 1024, 64]"),
    ATTENTION_GRADIENTS("[1, 16, 512, 128]", "[1, 4, 512, 128]"),
    ATTENTION_GRADIENTS("[1, 4, 256, 256]", "[1, 4, 256, 256]"),

    CONVOLUTION("[32, 3, 224, 224]", "[64, 3, 7, 7]", "[32, 64, 112, 112]", "stride=2, padding=3"),
    CONVOLUTION("[32, 128, 28, 28]", "[128, 128, 3, 3]", "[32, 128, 28, 28]", "padding=1"),
    CONVOLUTION("[1, 2048, 7, 7]", "[512, 2048, 1, 1]", "[1, 512, 7, 7]", "stride=1"),
    CONVOLUTION("[32, 96, 56, 56]", "[96, 1, 7, 7]", "[32, 96, 56, 56]", "padding=3, groups=96"),

    {"x: in T[4096, 16384], y: out T[4096, 16384]", "y = softmax(x)"},
    {"x: in T[8192, 1024], y: out T[8192, 1024], z: out T[1024]",
     "let n = layer_norm(x); y = n; z = sum(n * x, axis=0)"},
    {"x: in T[4096, 4096], y: out T[4096, 4096]", "y = transpose(x) / x"},
    {"x: in T[8, 1000000], y: out T[8, 1000000]", "y = cumsum(sort(x))"},
};
const size_t sized_program_count = VYRE_LEN(sized_programs);
