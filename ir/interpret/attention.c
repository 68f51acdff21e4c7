// The meaning of attention, of its statistics and of its gradient.
#include "ir/builder/attention.h"
#include "ir/interpret/arrays.h"
#include "ir/scalar.h"
#include "ir/shape.h"

#include <math.h>

// A query's view of its keys. Rows are counted over all batches and heads.
struct query {
    const struct vyre_instr *instr;
    const struct vyre_cells *in;
    int64_t row;
    int64_t first_key, seen; // It sees `seen` rows of the keys, from that one on.
};

static struct query query_at(const struct vyre_instr *instr, const struct vyre_cells *in,
                             int64_t row) {
    const int64_t *q = in[VYRE_QUERIES].shape->dims, *k = in[VYRE_KEYS].shape->dims;
    int64_t head = row / q[2], last = row % q[2] + (int64_t)in[VYRE_OFFSETS].items[head / q[1]];
    return (struct query){instr, in, row, head / (q[1] / k[1]) * k[2],
                          last < k[2] ? last + 1 : k[2]};
}

static double element(const struct vyre_cells *x, int64_t row, int64_t column) {
    vyre_cell cell = x->items[row * x->shape->dims[3] + column];
    return vyre_cell_to_double(x->type, vyre_as_stored(x->type, cell));
}

static double dot(const struct vyre_cells *x, int64_t x_row, const struct vyre_cells *y,
                  int64_t y_row) {
    double sum = 0;
    for (int64_t i = 0; i < x->shape->dims[3]; i++)
        sum += element(x, x_row, i) * element(y, y_row, i);
    return sum;
}

static double scale_of(const struct vyre_instr *instr) {
    return vyre_cell_to_double(VYRE_F32, (vyre_cell)instr->attrs[0]);
}

static double score(const struct query *q, int64_t key) {
    const struct vyre_cells *in = q->in;
    double sum =
        dot(&in[VYRE_QUERIES], q->row, &in[VYRE_KEYS], q->first_key + key) * scale_of(q->instr);
    if (vyre_attention_operands(q->instr->op, q->instr->arg_count) > VYRE_MASK)
        sum += vyre_cell_to_double(
            VYRE_F32, in[VYRE_MASK].items[q->row * in[VYRE_KEYS].shape->dims[2] + key]);
    return (float)sum;
}

void vyre_compute_attention(const struct vyre_instr *instr, const struct vyre_cells *in,
                            vyre_cell *out) {
    int64_t width = instr->shape->dims[3];
    bool weighs = instr->op == VYRE_OP_ATTENTION;
    for (int64_t row = 0; row < vyre_shape_span(instr->shape, 0, 3); row++) {
        struct query q = query_at(instr, in, row);
        double maximum = -INFINITY, total = 0, sums[VYRE_MAX_HEAD_WIDTH] = {0};
        for (int64_t j = 0; j < q.seen; j++)
            maximum = fmax(maximum, score(&q, j));
        maximum = maximum > -INFINITY ? maximum : 0;
        for (int64_t j = 0; j < q.seen; j++) {
            double weight = exp(score(&q, j) - maximum);
            total += weight;
            for (int64_t i = 0; weighs && i < width; i++)
                sums[i] += weight * element(&in[VYRE_VALUES], q.first_key + j, i);
        }
        for (int64_t i = 0; i < width; i++) {
            double mean = total == 0 ? 0 : sums[i] / total, statistic = i ? total : maximum;
            out[row * width + i] = vyre_cell_from_double(VYRE_F32, weighs ? mean : statistic);
        }
    }
}

// Adds to `sums` what one query and one of its keys give to a row of the result.
static void add_pair(const struct query *q, int64_t key, double *sums) {
    const struct vyre_cells *in = q->in;
    const struct vyre_cells *more = &in[vyre_attention_operands(q->instr->op, q->instr->arg_count)];
    const struct vyre_cells *g = &more[VYRE_OUTPUT_GRADIENT];
    double maximum = element(&more[VYRE_STATISTICS], q->row, 0);
    double total = element(&more[VYRE_STATISTICS], q->row, 1);
    double weight = total == 0 ? 0 : exp(score(q, key) - maximum) / total;
    double slope = weight * scale_of(q->instr) *
                   (dot(g, q->row, &in[VYRE_VALUES], q->first_key + key) -
                    dot(g, q->row, &more[VYRE_OUTPUT], q->row));
    for (int64_t i = 0; i < q->instr->shape->dims[3]; i++) {
        if (q->instr->attrs[1] == VYRE_QUERIES)
            sums[i] += slope * element(&in[VYRE_KEYS], q->first_key + key, i);
        else if (q->instr->attrs[1] == VYRE_KEYS)
            sums[i] += slope * element(&in[VYRE_QUERIES], q->row, i);
        else
            sums[i] += weight * element(g, q->row, i);
    }
}

void vyre_compute_attention_gradient(const struct vyre_instr *instr, const struct vyre_cells *in,
                                     vyre_cell *out) {
    const int64_t *dims = instr->shape->dims, *queries = in[VYRE_QUERIES].shape->dims;
    for (int64_t row = 0; row < vyre_shape_span(instr->shape, 0, 3); row++) {
        double sums[VYRE_MAX_HEAD_WIDTH] = {0};
        if (instr->attrs[1] == VYRE_QUERIES) {
            struct query q = query_at(instr, in, row);
            for (int64_t key = 0; key < q.seen; key++)
                add_pair(&q, key, sums);
        } else {
            int64_t readers = queries[1] / dims[1] * queries[2], key = row % dims[2];
            for (int64_t i = 0; i < readers; i++) {
                struct query q = query_at(instr, in, row / dims[2] * readers + i);
                if (key < q.seen)
                    add_pair(&q, key, sums);
            }
        }
        for (int64_t i = 0; i < dims[3]; i++)
            out[row * dims[3] + i] = vyre_cell_from_double(VYRE_F32, sums[i]);
    }
}
