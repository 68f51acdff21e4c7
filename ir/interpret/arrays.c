// The meaning of each operation on whole arrays of cells.
#include "ir/interpret/arrays.h"

#include "ir/scalar.h"
#include "ir/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct vyre_total vyre_total_start(vyre_opcode op, vyre_type type) {
    return (struct vyre_total){.op = op, .type = type, .cell = vyre_identity(op, type)};
}

void vyre_total_take(struct vyre_total *total, vyre_cell x) {
    vyre_type type = total->type;
    if (total->op == VYRE_OP_ADD && vyre_type_is_float(type)) {
        total->sum += vyre_cell_to_double(type, x);
        total->cell = vyre_cell_from_double(type, total->sum);
    } else {
        total->cell = vyre_evaluate(total->op, type, type, (vyre_cell[]){total->cell, x});
    }
}

void vyre_total_take_product(struct vyre_total *total, vyre_cell x, vyre_cell y) {
    vyre_type type = total->type;
    vyre_cell factors[] = {vyre_as_stored(type, x), vyre_as_stored(type, y)};
    vyre_total_take(total, vyre_evaluate(VYRE_OP_MUL, type, type, factors));
}

static void elementwise(const struct vyre_instr *instr, const struct vyre_cells *in,
                        vyre_cell *out) {
    vyre_type operand_type = in[instr->arg_count - 1].type;
    for (int64_t i = 0, count = vyre_shape_count(instr->shape); i < count; i++) {
        vyre_cell operands[3];
        for (int k = 0; k < instr->arg_count; k++)
            operands[k] = in[k].items[i];
        out[i] = vyre_evaluate(instr->op, instr->type, operand_type, operands);
    }
}

static void fill(vyre_cell *out, const struct vyre_shape *shape, vyre_cell value) {
    for (int64_t i = 0, count = vyre_shape_count(shape); i < count; i++)
        out[i] = value;
}

static void copy(vyre_cell *out, const struct vyre_cells *x) {
    memcpy(out, x->items, (size_t)vyre_shape_count(x->shape) * sizeof *out);
}

// --- Operations that only move elements

// Where each element of one array lies in another. The arithmetic wraps, so a stride may be
// negative, or huge along an axis that has one element.
struct strided_view {
    uint64_t offset;
    uint64_t strides[VYRE_MAX_RANK];
};

static struct strided_view row_major(const struct vyre_shape *shape) {
    struct strided_view view = {0};
    uint64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= (uint64_t)shape->dims[axis];
    }
    return view;
}

static void narrow(struct strided_view *view, int axis, int64_t start, int64_t step) {
    view->offset += (uint64_t)start * view->strides[axis];
    view->strides[axis] *= (uint64_t)step;
}

static uint64_t locate(const struct strided_view *view, const struct vyre_shape *shape,
                       int64_t element) {
    uint64_t place = view->offset;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        place += (uint64_t)(element % shape->dims[axis]) * view->strides[axis];
        element /= shape->dims[axis];
    }
    return place;
}

static void read_through(const struct strided_view *view, const struct vyre_cells *x,
                         const struct vyre_shape *shape, vyre_cell *out) {
    for (int64_t i = 0, count = vyre_shape_count(shape); i < count; i++)
        out[i] = x->items[locate(view, shape, i)];
}

static void write_through(const struct strided_view *view, const struct vyre_cells *x,
                          vyre_cell *out) {
    for (int64_t i = 0, count = vyre_shape_count(x->shape); i < count; i++)
        out[locate(view, x->shape, i)] = x->items[i];
}

static void broadcast(const struct vyre_instr *instr, const struct vyre_cells *x, vyre_cell *out) {
    struct strided_view plain = row_major(x->shape), view = {0};
    int added = instr->shape->rank - x->shape->rank;
    for (int axis = 0; axis < x->shape->rank; axis++)
        view.strides[added + axis] = x->shape->dims[axis] == 1 ? 0 : plain.strides[axis];
    read_through(&view, x, instr->shape, out);
}

static void transpose(const struct vyre_instr *instr, const struct vyre_cells *x, vyre_cell *out) {
    struct strided_view plain = row_major(x->shape), view = {0};
    for (int axis = 0; axis < x->shape->rank; axis++)
        view.strides[axis] = plain.strides[instr->attrs[axis]];
    read_through(&view, x, instr->shape, out);
}

static void slice(const struct vyre_instr *instr, const struct vyre_cells *x, vyre_cell *out) {
    struct strided_view view = row_major(x->shape);
    const int64_t *range = instr->attrs;
    for (int axis = 0; axis < x->shape->rank; axis++, range += 3)
        narrow(&view, axis, range[0], range[1]);
    read_through(&view, x, instr->shape, out);
}

static void pad(const struct vyre_instr *instr, const struct vyre_cells *in, vyre_cell *out) {
    struct strided_view view = row_major(instr->shape);
    const int64_t *padding = instr->attrs;
    for (int axis = 0; axis < instr->shape->rank; axis++, padding += 3)
        narrow(&view, axis, padding[0], padding[2] + 1);
    fill(out, instr->shape, in[1].items[0]);
    write_through(&view, &in[0], out);
}

static void concat(const struct vyre_instr *instr, const struct vyre_cells *in, vyre_cell *out) {
    int axis = (int)instr->attrs[0];
    struct strided_view view = row_major(instr->shape);
    write_through(&view, &in[0], out);
    narrow(&view, axis, in[0].shape->dims[axis], 1);
    write_through(&view, &in[1], out);
}

static void update_slice(const struct vyre_instr *instr, const struct vyre_cells *in,
                         vyre_cell *out) {
    const struct vyre_cells *update = &in[1], *starts = &in[2];
    struct strided_view view = row_major(instr->shape);
    copy(out, &in[0]);
    for (int64_t i = 0, count = vyre_shape_count(update->shape); i < count; i++) {
        bool inside = true;
        uint64_t place = 0;
        int64_t rest = i;
        for (int axis = instr->shape->rank - 1; axis >= 0; axis--) {
            uint64_t start = starts[axis].items[0], length = (uint64_t)instr->shape->dims[axis];
            uint64_t at = start + (uint64_t)(rest % update->shape->dims[axis]);
            inside &= at < length && (vyre_type_is_signed(starts[axis].type) || start < length);
            place += at * view.strides[axis];
            rest /= update->shape->dims[axis];
        }
        if (inside)
            out[place] = update->items[i];
    }
}

// --- Operations along axes

// An array as rows: each has `length` elements that lie `inner` apart.
struct rows {
    int64_t count, length, inner;
};

static struct rows rows_along(const struct vyre_shape *shape, int64_t first, int64_t end) {
    int64_t inner = vyre_shape_span(shape, (int)end, shape->rank);
    return (struct rows){.count = vyre_shape_span(shape, 0, (int)first) * inner,
                         .length = vyre_shape_span(shape, (int)first, (int)end),
                         .inner = inner};
}

static int64_t place_in(const struct rows *rows, int64_t row, int64_t i) {
    return (row / rows->inner * rows->length + i) * rows->inner + row % rows->inner;
}

static void iota(const struct vyre_instr *instr, vyre_cell *out) {
    struct rows rows = rows_along(instr->shape, instr->attrs[0], instr->attrs[0] + 1);
    for (int64_t row = 0; row < rows.count; row++)
        for (int64_t i = 0; i < rows.length; i++)
            out[place_in(&rows, row, i)] = vyre_cell_from_int(instr->type, i);
}

static void reduce(const struct vyre_instr *instr, const struct vyre_cells *x, vyre_cell *out) {
    vyre_opcode op = (vyre_opcode)instr->attrs[0];
    if (vyre_shape_count(x->shape) == 0) {
        fill(out, instr->shape, vyre_identity(op, instr->type));
        return;
    }
    struct rows rows = rows_along(x->shape, instr->attrs[1], instr->attrs[2]);
    for (int64_t row = 0; row < rows.count; row++) {
        struct vyre_total total = vyre_total_start(op, instr->type);
        for (int64_t i = 0; i < rows.length; i++)
            vyre_total_take(&total, x->items[place_in(&rows, row, i)]);
        out[row] = total.cell;
    }
}

static void cumsum(const struct vyre_instr *instr, const struct vyre_cells *x, vyre_cell *out) {
    struct rows rows = rows_along(x->shape, instr->attrs[0], instr->attrs[0] + 1);
    bool exclusive = instr->attrs[1], reverse = instr->attrs[2];
    for (int64_t row = 0; row < rows.count; row++) {
        struct vyre_total total = vyre_total_start(VYRE_OP_ADD, instr->type);
        for (int64_t i = 0; i < rows.length; i++) {
            int64_t place = place_in(&rows, row, reverse ? rows.length - 1 - i : i);
            vyre_cell before = total.cell;
            vyre_total_take(&total, x->items[place]);
            out[place] = exclusive ? before : total.cell;
        }
    }
}

// Both directions of numpy.take: `table` is indexed along the axis, and `picked` is what is taken
// from it or added to it.
static void follow_indices(const struct vyre_instr *instr, const struct vyre_cells *in,
                           vyre_cell *table, vyre_cell *picked) {
    struct rows from = rows_along(in[0].shape, instr->attrs[0], instr->attrs[0] + 1), to = from;
    to.length = vyre_shape_count(in[1].shape);
    for (int64_t row = 0; row < from.count; row++) {
        for (int64_t i = 0; i < to.length; i++) {
            vyre_cell index = in[1].items[i];
            if (index >= (uint64_t)from.length)
                continue;
            vyre_cell *entry = &table[place_in(&from, row, (int64_t)index)];
            vyre_cell *item = &picked[place_in(&to, row, i)];
            if (instr->op == VYRE_OP_GATHER)
                *item = *entry;
            else
                *entry = vyre_evaluate(VYRE_OP_ADD, instr->type, instr->type,
                                       (vyre_cell[]){*entry, *item});
        }
    }
}

static void matmul(const struct vyre_instr *instr, const struct vyre_cells *in, vyre_cell *out) {
    vyre_type type = instr->type;
    int rank = instr->shape->rank;
    int64_t height = instr->shape->dims[rank - 2], width = instr->shape->dims[rank - 1];
    int64_t depth = in[0].shape->dims[rank - 1];
    for (int64_t i = 0, count = vyre_shape_count(instr->shape); i < count; i++) {
        int64_t row = i / width * depth, column = i / width / height * depth * width + i % width;
        struct vyre_total total = vyre_total_start(VYRE_OP_ADD, type);
        for (int64_t k = 0; k < depth; k++)
            vyre_total_take_product(&total, in[0].items[row + k], in[1].items[column + k * width]);
        out[i] = total.cell;
    }
}

void vyre_compute_array(const struct vyre_instr *instr, const struct vyre_cells *in,
                        vyre_cell *out) {
    if (vyre_shape_count(instr->shape) == 0)
        return;
    switch (instr->op) {
    case VYRE_OP_IOTA:
        iota(instr, out);
        break;
    case VYRE_OP_BROADCAST:
        broadcast(instr, in, out);
        break;
    case VYRE_OP_REDUCE:
        reduce(instr, in, out);
        break;
    case VYRE_OP_RESHAPE:
    case VYRE_OP_DETACH:
        copy(out, in);
        break;
    case VYRE_OP_TRANSPOSE:
        transpose(instr, in, out);
        break;
    case VYRE_OP_SLICE:
        slice(instr, in, out);
        break;
    case VYRE_OP_PAD:
        pad(instr, in, out);
        break;
    case VYRE_OP_CONCAT:
        concat(instr, in, out);
        break;
    case VYRE_OP_UPDATE_SLICE:
        update_slice(instr, in, out);
        break;
    case VYRE_OP_GATHER:
        fill(out, instr->shape, 0);
        follow_indices(instr, in, in[0].items, out);
        break;
    case VYRE_OP_SCATTER_ADD:
        copy(out, in);
        follow_indices(instr, in, out, in[2].items);
        break;
    case VYRE_OP_CUMSUM:
        cumsum(instr, in, out);
        break;
    case VYRE_OP_ATTENTION:
    case VYRE_OP_ATTENTION_STATISTICS:
        vyre_compute_attention(instr, in, out);
        break;
    case VYRE_OP_ATTENTION_GRADIENT:
        vyre_compute_attention_gradient(instr, in, out);
        break;
    case VYRE_OP_MATMUL:
        matmul(instr, in, out);
        break;
    default:
        elementwise(instr, in, out);
    }
}

// --- Sorting

struct sort_entry {
    vyre_cell value;
    int64_t index;
};

struct order {
    vyre_type type;
    bool descending;
};

static bool sorts_below(vyre_type type, vyre_cell x, vyre_cell y) {
    if (isnan(vyre_cell_to_double(type, y)))
        return !isnan(vyre_cell_to_double(type, x));
    return vyre_evaluate(VYRE_OP_LT, VYRE_BOOL, type, (vyre_cell[]){x, y});
}

static int compare_entries(const void *left, const void *right, void *context) {
    const struct sort_entry *x = left, *y = right;
    const struct order *order = context;
    int sign =
        sorts_below(order->type, y->value, x->value) - sorts_below(order->type, x->value, y->value);
    if (sign == 0)
        return (x->index > y->index) - (x->index < y->index);
    return order->descending ? -sign : sign;
}

bool vyre_compute_sort(const struct vyre_instr *instr, const struct vyre_cells *x,
                       vyre_cell *values, vyre_cell *indices) {
    if (vyre_shape_count(x->shape) == 0)
        return true;
    struct rows rows = rows_along(x->shape, instr->attrs[0], instr->attrs[0] + 1);
    struct sort_entry *entries = calloc((size_t)rows.length, sizeof *entries);
    if (!entries)
        return false;
    for (int64_t row = 0; row < rows.count; row++) {
        for (int64_t i = 0; i < rows.length; i++)
            entries[i] =
                (struct sort_entry){vyre_as_stored(x->type, x->items[place_in(&rows, row, i)]), i};
        qsort_r(entries, (size_t)rows.length, sizeof *entries, compare_entries,
                &(struct order){x->type, instr->attrs[1]});
        for (int64_t i = 0; i < rows.length; i++) {
            values[place_in(&rows, row, i)] = entries[i].value;
            indices[place_in(&rows, row, i)] = (vyre_cell)entries[i].index;
        }
    }
    free(entries);
    return true;
}
