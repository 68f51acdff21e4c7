// The meaning of ATTENTION.
#include "ir/builder/attention.h"
#include "ir/interpret/arrays.h"
#include "ir/scalar.h"

#include <math.h>

static double factor(const struct vyre_cells *x, int64_t index) {
    return vyre_cell_to_double(x->type, vyre_as_stored(x->type, x->items[index]));
}

// `query` and `key` count rows over all batches and heads; `column` is the key's place in its own.
static double score(const struct vyre_instr *instr, const struct vyre_cells *in, int64_t query,
                    int64_t key, int64_t column) {
    const int64_t *keys = in[VYRE_KEYS].shape->dims;
    double sum = 0;
    for (int64_t i = 0; i < keys[3]; i++)
        sum += factor(&in[VYRE_QUERIES], query * keys[3] + i) *
               factor(&in[VYRE_KEYS], key * keys[3] + i);
    sum *= vyre_cell_to_double(VYRE_F32, (vyre_cell)instr->attrs[0]);
    if (instr->arg_count > VYRE_MASK)
        sum += vyre_cell_to_double(VYRE_F32, in[VYRE_MASK].items[query * keys[2] + column]);
    return (float)sum;
}

void vyre_compute_attention(const struct vyre_instr *instr, const struct vyre_cells *in,
                            vyre_cell *out) {
    const int64_t *dims = instr->shape->dims, *keys = in[VYRE_KEYS].shape->dims;
    for (int64_t query = 0; query < dims[0] * dims[1] * dims[2]; query++) {
        int64_t head = query / dims[2], first = head / (dims[1] / keys[1]) * keys[2];
        int64_t last = query % dims[2] + (int64_t)in[VYRE_OFFSETS].items[head / dims[1]];
        int64_t seen = last < keys[2] ? last + 1 : keys[2];
        double maximum = -INFINITY, total = 0, sums[VYRE_MAX_HEAD_WIDTH] = {0};
        for (int64_t j = 0; j < seen; j++)
            maximum = fmax(maximum, score(instr, in, query, first + j, j));
        for (int64_t j = 0; j < seen; j++) {
            double weight =
                exp(score(instr, in, query, first + j, j) - (maximum > -INFINITY ? maximum : 0));
            total += weight;
            for (int64_t i = 0; i < dims[3]; i++)
                sums[i] += weight * factor(&in[VYRE_VALUES], (first + j) * dims[3] + i);
        }
        for (int64_t i = 0; i < dims[3]; i++)
            out[query * dims[3] + i] =
                vyre_cell_from_double(VYRE_F32, total == 0 ? 0 : sums[i] / total);
    }
}
