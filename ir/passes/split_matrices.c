// Splits square cooperative matrices into the pieces that the device multiplies.
#include "ir/passes/passes.h"

enum { MOST_PIECES = 2 }; // Along one axis.

// A square, by the row and then the column of each piece.
struct split_square {
    struct vyre_matrix_shape piece;
    uint32_t rows, columns; // Counted in pieces.
    vyre_value pieces[MOST_PIECES][MOST_PIECES];
};

static struct split_square *declare_square(struct vyre_pass *pass, const struct vyre_instr *instr) {
    struct split_square *square = VYRE_NEW(pass->arena, struct split_square, 1);
    if (!square)
        return NULL;
    bool loads = instr->op == VYRE_OP_MATRIX_LOAD;
    square->piece = vyre_matrix_shape_of(pass->target, loads ? (enum vyre_matrix_use)instr->attrs[3]
                                                             : VYRE_MATRIX_ACCUMULATOR);
    square->rows = pass->target->matrix_size / square->piece.rows;
    square->columns = pass->target->matrix_size / square->piece.columns;
    return square;
}

// Where the piece starts that is at this row and column of what a load or a store accesses.
static vyre_value offset_of(struct vyre_pass *pass, vyre_value access, uint32_t row,
                            uint32_t column) {
    const struct vyre_instr *instr = &pass->from->instrs[access];
    bool loads = instr->op == VYRE_OP_MATRIX_LOAD, by_columns = loads && instr->attrs[1];
    uint64_t line = by_columns ? column : row, along = by_columns ? row : column;
    size_t size = vyre_type_size(loads ? (vyre_type)instr->attrs[2] : VYRE_F32);
    return vyre_add(
        pass->b, vyre_moved_arg(pass, access, 1),
        vyre_u32(pass->b, line * (uint64_t)instr->attrs[0] + along * size / VYRE_UNIT_BYTES));
}

static vyre_value emit_with(struct vyre_pass *pass, vyre_value x, const vyre_value *operands) {
    struct vyre_operation operation = vyre_operation_of(&pass->from->instrs[x]);
    operation.operands = operands;
    return vyre_emit(pass->b, &operation);
}

// Does instruction x for piece [i][j] of the square that it makes, changes or stores.
static void emit_piece(struct vyre_pass *pass, struct split_square *const *squares, vyre_value x,
                       struct split_square *square, uint32_t i, uint32_t j) {
    const struct vyre_instr *instr = &pass->from->instrs[x];
    vyre_value *piece = &square->pieces[i][j];
    if (instr->op == VYRE_OP_MATRIX) {
        *piece = emit_with(pass, x, NULL);
    } else if (instr->op == VYRE_OP_MATRIX_SCALE) {
        emit_with(pass, x, (vyre_value[]){*piece, squares[instr->args[1]]->pieces[i][j]});
    } else if (instr->op == VYRE_OP_MATRIX_MUL_ADD) {
        const struct split_square *left = squares[instr->args[1]], *right = squares[instr->args[2]];
        for (uint32_t k = 0; k < left->columns; k++)
            emit_with(pass, x, (vyre_value[]){*piece, left->pieces[i][k], right->pieces[k][j]});
    } else {
        vyre_value offset = offset_of(pass, x, i * square->piece.rows, j * square->piece.columns);
        vyre_value made =
            emit_with(pass, x, (vyre_value[]){vyre_moved_arg(pass, x, 0), offset, *piece});
        *piece = instr->op == VYRE_OP_MATRIX_LOAD ? made : *piece;
    }
}

// The layouts of pieces are never known, so no instruction reaches a matrix's elements.
void vyre_split_matrices(struct vyre_pass *pass) {
    const struct vyre_body *from = pass->from;
    struct split_square **squares = VYRE_NEW(pass->arena, struct split_square *, from->count);
    for (vyre_value x = 1; !pass->arena->failed && x < from->count; x++) {
        const struct vyre_instr *instr = &from->instrs[x];
        if (!vyre_op_has(instr->op, VYRE_TRAIT_MATRIX)) {
            vyre_copy_instr(pass, x);
            continue;
        }
        bool declares = instr->op == VYRE_OP_MATRIX || instr->op == VYRE_OP_MATRIX_LOAD;
        struct split_square *square = squares[x] =
            declares ? declare_square(pass, instr)
                     : squares[instr->args[instr->op == VYRE_OP_MATRIX_STORE ? 2 : 0]];
        for (uint32_t i = 0; square && i < square->rows; i++)
            for (uint32_t j = 0; j < square->columns; j++)
                emit_piece(pass, squares, x, square, i, j);
    }
}
