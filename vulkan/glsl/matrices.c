// Writes the operations on cooperative matrices.
#include "vulkan/glsl/writer.h"

static struct vyre_phrase matrix_type(struct vyre_writer *w, vyre_type type, int64_t use) {
    static const char *const uses[] = {
        [VYRE_MATRIX_A] = "A", [VYRE_MATRIX_B] = "B", [VYRE_MATRIX_ACCUMULATOR] = "Accumulator"};
    w->uses_bf16_matrices |= type == VYRE_BF16;
    const char *element = type == VYRE_F32   ? "float"
                          : type == VYRE_F16 ? "float16_t"
                                             : "bfloat16_t";
    struct vyre_matrix_shape shape = vyre_matrix_shape_of(w->target, (enum vyre_matrix_use)use);
    return vyre_spell("coopmat<%s, gl_ScopeSubgroup, %u, %u, gl_MatrixUse%s>", element, shape.rows,
                      shape.columns, uses[use]);
}

// Only the compiler makes these accesses, at offsets inside its own shared memory, so they have no
// guards.
static void write_access(struct vyre_writer *w, vyre_value x, const char *verb,
                         struct vyre_phrase matrix, bool by_columns) {
    vyre_write(w, "coopMat%s(%s, %s, %s, %u, gl_CooperativeMatrixLayout%sMajor);", verb,
               matrix.text, VYRE_ARG(w, x, 0), VYRE_ARG(w, x, 1), (unsigned)w->instrs[x].attrs[0],
               by_columns ? "Column" : "Row");
}

static void write_from_elements(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    vyre_type type = (vyre_type)instr->attrs[0];
    vyre_write(w, "%s v%u;", matrix_type(w, type, instr->attrs[1]).text, x);
    for (unsigned i = 0; i < instr->arg_count; i++) {
        if (type == VYRE_F32)
            vyre_write(w, "v%u[%u] = %s;", x, i, VYRE_ARG(w, x, i));
        else
            vyre_write(w, "{ %svec2 pair = %s(%s); v%u[%u] = pair.x; v%u[%u] = pair.y; }",
                       vyre_type_name(type), type == VYRE_F16 ? "unpackFloat2x16" : "unpack_bf16",
                       VYRE_ARG(w, x, i), x, 2 * i, x, 2 * i + 1);
    }
}

void vyre_write_matrix(struct vyre_writer *w, vyre_value x) {
    const struct vyre_instr *instr = &w->instrs[x];
    const vyre_value *args = instr->args;
    w->uses_matrices = true;
    w->libraries |= VYRE_GLSL_SUBGROUPS;
    switch (instr->op) {
    case VYRE_OP_MATRIX: {
        struct vyre_phrase type = matrix_type(w, VYRE_F32, VYRE_MATRIX_ACCUMULATOR);
        vyre_write(w, "%s v%u = %s(0.0);", type.text, x, type.text);
        break;
    }
    case VYRE_OP_MATRIX_LOAD:
        vyre_write(w, "%s v%u;", matrix_type(w, (vyre_type)instr->attrs[2], instr->attrs[3]).text,
                   x);
        write_access(w, x, "Load", vyre_spell("v%u", x), instr->attrs[1]);
        break;
    case VYRE_OP_MATRIX_STORE:
        write_access(w, x, "Store", vyre_spell("v%u", args[2]), false);
        break;
    case VYRE_OP_MATRIX_MUL_ADD:
        vyre_write(w, "v%u = coopMatMulAdd(v%u, v%u, v%u);", args[0], args[1], args[2], args[0]);
        break;
    case VYRE_OP_MATRIX_SCALE:
        vyre_write(w, "v%u = v%u * v%u;", args[0], args[0], args[1]);
        break;
    case VYRE_OP_MATRIX_ELEMENT:
        vyre_write(w, "float v%u = v%u[%u];", x, args[0], (unsigned)instr->attrs[0]);
        break;
    default:
        write_from_elements(w, x);
    }
}
