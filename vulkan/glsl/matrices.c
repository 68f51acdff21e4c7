// Writes the operations on cooperative matrices.
#include "vulkan/glsl/writer.h"

static struct vyre_phrase matrix_type(struct vyre_writer *w, vyre_type type, int64_t use) {
    static const char *const uses[] = {
        [VYRE_MATRIX_A] = "A", [VYRE_MATRIX_B] = "B", [VYRE_MATRIX_ACCUMULATOR] = "Accumulator"};
    w->uses_bf16_matrices |= type == VYRE_BF16;
    const char *element = type == VYRE_F32   ? "float"
                          : type == VYRE_F16 ? "float16_t"
                                             : "bfloat16_t";
    return vyre_spell("coopmat<%s, gl_ScopeSubgroup, %u, %u, gl_MatrixUse%s>", element,
                      w->target->matrix_size, w->target->matrix_size, uses[use]);
}

// Only the compiler makes these accesses, at offsets inside its own shared memory, so they have no
// guards.
static void write_access(struct vyre_writer *w, vyre_value x, const char *verb,
                         struct vyre_phrase matrix, bool by_columns) {
    vyre_write(w, "coopMat%s(%s, %s, %s, %u, gl_CooperativeMatrixLayout%sMajor);", verb,
               matrix.text, VYRE_ARG(w, x, 0), VYRE_ARG(w, x, 1), (unsigned)w->instrs[x].attrs[0],
               by_columns ? "Column" : "Row");
}

// Opens a loop over the elements that this thread holds, and returns x * scale - maxima for one.
static struct vyre_phrase each_difference(struct vyre_writer *w, vyre_value x) {
    const vyre_value *args = w->instrs[x].args;
    vyre_write(w, "for (int i = 0; i < v%u.length(); i++)", args[0]);
    return vyre_spell("fma(v%u[i], %s, -v%u[i])", args[0], VYRE_ARG(w, x, 1), args[2]);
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
        write_access(
            w, x, "Store",
            vyre_spell("%s(v%u)",
                       matrix_type(w, (vyre_type)instr->attrs[1], VYRE_MATRIX_ACCUMULATOR).text,
                       args[2]),
            false);
        break;
    case VYRE_OP_MATRIX_MUL_ADD:
        vyre_write(w, "v%u = coopMatMulAdd(v%u, v%u, v%u);", args[0], args[1], args[2], args[0]);
        break;
    case VYRE_OP_MATRIX_EXCESS:
        vyre_write(w, "float v%u = 0.0;", x);
        vyre_write(w, "    v%u = max(v%u, %s);", x, x, each_difference(w, x).text);
        break;
    case VYRE_OP_MATRIX_EXP2:
        vyre_write(w, "    v%u[i] = exp2(%s);", args[0], each_difference(w, x).text);
        break;
    default:
        if (instr->attr_count)
            vyre_write(w, "v%u = v%u %c v%u;", args[0], args[0],
                       instr->attrs[0] == VYRE_OP_ADD ? '+' : '*', args[1]);
        else
            vyre_write(w, "v%u = v%u;", args[0], args[1]);
    }
}
