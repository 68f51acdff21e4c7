// Kernels built instruction by instruction in C.
#include "samples.h"

#include <math.h>

struct vectors {
    vyre_builder *b;
    vyre_value result, left, right;
};

static struct vectors one_thread(const char *name, vyre_type type, int64_t length,
                                 const struct vyre_shape *result) {
    struct vectors v = {.b = vyre_builder_create(VYRE_KERNEL, name)};
    v.result = vyre_param_buffer(v.b, "result", VYRE_OUT, type, result);
    v.left = vyre_param_buffer(v.b, "a", VYRE_IN, type, VYRE_SHAPE(length));
    v.right = vyre_param_buffer(v.b, "b", VYRE_IN, type, VYRE_SHAPE(length));
    vyre_set_group(v.b, 1, 1, 1);
    vyre_set_groups(v.b, 1, 1, 1);
    return v;
}

static vyre_value count_to(vyre_builder *b, int64_t stop) {
    return vyre_for(b, vyre_int(b, 0), vyre_int(b, stop), vyre_int(b, 1));
}

vyre_builder *sample_simple_add(int64_t length) {
    struct vectors v = one_thread("simple_add", VYRE_I32, length, VYRE_SHAPE(length));
    vyre_builder *b = v.b;
    vyre_value i = count_to(b, length);
    vyre_store(b, v.result, i, vyre_add(b, vyre_load(b, v.left, i), vyre_load(b, v.right, i)));
    vyre_end(b);
    return b;
}

vyre_builder *sample_simple_dotprod(int64_t length) {
    struct vectors v = one_thread("simple_dotprod", VYRE_F32, length, NULL);
    vyre_builder *b = v.b;
    vyre_value total = vyre_var(b, vyre_float(b, 0));
    vyre_value i = count_to(b, length);
    vyre_value product = vyre_mul(b, vyre_load(b, v.left, i), vyre_load(b, v.right, i));
    vyre_set(b, total, vyre_add(b, vyre_get(b, total), product));
    vyre_end(b);
    vyre_store(b, v.result, vyre_int(b, 0), vyre_get(b, total));
    return b;
}

// A thread's share of its group's row: `turns` elements that lie `block` apart, from `first`.
struct share {
    vyre_builder *b;
    vyre_value x, y, first;
    int64_t block, turns;
};

static struct share share_rows(const char *name, int64_t rows, int64_t width, int64_t block) {
    vyre_builder *b = vyre_builder_create(VYRE_KERNEL, name);
    struct share s = {.b = b, .block = block};
    if (block < 1 || width % block)
        vyre_refuse(b, VYRE_E_SHAPE, "Choose a block size that divides the width.",
                    "%s: blocks of %lld do not divide a width of %lld", name, (long long)block,
                    (long long)width);
    else
        s.turns = width / block;
    s.x = vyre_param_buffer(b, "x", VYRE_IN, VYRE_F32, VYRE_SHAPE(rows, width));
    s.y = vyre_param_buffer(b, "y", VYRE_OUT, VYRE_F32, VYRE_SHAPE(rows, width));
    vyre_set_group(b, block, 1, 1);
    vyre_set_groups(b, rows, 1, 1);
    s.first =
        vyre_add(b, vyre_mul(b, vyre_group_id(b, 0), vyre_int(b, width)), vyre_local_id(b, 0));
    return s;
}

// The loops over turns run here, in C, so the kernel is straight-line code.
static bool has_turn(const struct share *s, int64_t turn) {
    return turn < s->turns && !vyre_builder_error(s->b);
}

static vyre_value place(const struct share *s, int64_t turn) {
    return vyre_add(s->b, s->first, vyre_int(s->b, turn * s->block));
}

static vyre_builder *exponentiate(struct share s) {
    for (int64_t turn = 0; has_turn(&s, turn); turn++) {
        vyre_value at = place(&s, turn);
        vyre_store(s.b, s.y, at, vyre_exp(s.b, vyre_load(s.b, s.x, at)));
    }
    return s.b;
}

vyre_builder *sample_exp(int64_t rows, int64_t width) {
    return exponentiate(share_rows("exp", rows, width, width));
}

vyre_builder *sample_exp_block(int64_t rows, int64_t width, int64_t block) {
    return exponentiate(share_rows("exp_block", rows, width, block));
}

// Folds the upper half of what is left onto the lower half, until one value remains.
static vyre_value fold_in_shared(vyre_builder *b, vyre_opcode op, vyre_value x, int64_t width) {
    vyre_value partial = vyre_shared(b, VYRE_F32, width), lane = vyre_local_id(b, 0);
    vyre_store(b, partial, lane, x);
    vyre_barrier(b);
    for (int64_t left = width; left > 1; left -= left / 2) {
        vyre_if(b, vyre_lt(b, lane, vyre_int(b, left / 2)));
        vyre_value upper = vyre_load(b, partial, vyre_add(b, lane, vyre_int(b, left - left / 2)));
        vyre_store(b, partial, lane, vyre_binary(b, op, vyre_load(b, partial, lane), upper));
        vyre_end(b);
        vyre_barrier(b);
    }
    return vyre_load(b, partial, vyre_int(b, 0));
}

vyre_builder *sample_softmax_barrier(int64_t rows, int64_t width) {
    struct share s = share_rows("softmax_barrier", rows, width, width);
    vyre_builder *b = s.b;
    vyre_value x = vyre_load(b, s.x, s.first);
    vyre_value e = vyre_exp(b, vyre_sub(b, x, fold_in_shared(b, VYRE_OP_MAXIMUM, x, width)));
    vyre_store(b, s.y, s.first, vyre_div(b, e, fold_in_shared(b, VYRE_OP_ADD, e, width)));
    return b;
}

vyre_builder *sample_softmax_reduce(int64_t rows, int64_t width) {
    struct share s = share_rows("softmax_reduce", rows, width, width);
    vyre_builder *b = s.b;
    vyre_value x = vyre_load(b, s.x, s.first);
    vyre_value e = vyre_exp(b, vyre_sub(b, x, vyre_group_reduce(b, VYRE_OP_MAXIMUM, x)));
    vyre_store(b, s.y, s.first, vyre_div(b, e, vyre_group_reduce(b, VYRE_OP_ADD, e)));
    return b;
}

enum { MAX_TURNS = 1024 };

vyre_builder *sample_softmax_block(int64_t rows, int64_t width, int64_t block) {
    struct share s = share_rows("softmax_block", rows, width, block);
    vyre_builder *b = s.b;
    if (s.turns > MAX_TURNS)
        vyre_refuse(b, VYRE_E_LIMIT, "Choose a larger block size.",
                    "softmax_block: a thread holds at most %d elements", MAX_TURNS);

    vyre_value held[MAX_TURNS] = {0};
    vyre_value peak = vyre_float(b, -INFINITY), total = vyre_float(b, 0);
    for (int64_t turn = 0; has_turn(&s, turn); turn++) {
        held[turn] = vyre_load(b, s.x, place(&s, turn));
        peak = vyre_maximum(b, peak, held[turn]);
    }
    peak = vyre_group_reduce(b, VYRE_OP_MAXIMUM, peak);
    for (int64_t turn = 0; has_turn(&s, turn); turn++) {
        held[turn] = vyre_exp(b, vyre_sub(b, held[turn], peak));
        total = vyre_add(b, total, held[turn]);
    }
    total = vyre_group_reduce(b, VYRE_OP_ADD, total);
    for (int64_t turn = 0; has_turn(&s, turn); turn++)
        vyre_store(b, s.y, place(&s, turn), vyre_div(b, held[turn], total));
    return b;
}
