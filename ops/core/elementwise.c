// The core ops that work element by element.
#include "ops/arrays.h"

static vyre_value unary(vyre_builder *b, struct vyre_args *a) {
    return vyre_unary(b, (vyre_opcode)a->definition->variant, a->in[0]);
}

static vyre_value binary(vyre_builder *b, struct vyre_args *a) {
    return vyre_binary(b, (vyre_opcode)a->definition->variant, a->in[0], a->in[1]);
}

static vyre_value cast(vyre_builder *b, struct vyre_args *a) {
    return vyre_cast(b, (vyre_type)vyre_attr(a, "dtype")->integer, a->in[0]);
}

static vyre_value bitcast(vyre_builder *b, struct vyre_args *a) {
    return vyre_bitcast(b, (vyre_type)vyre_attr(a, "dtype")->integer, a->in[0]);
}

static vyre_value where(vyre_builder *b, struct vyre_args *a) {
    return vyre_where(b, a->in[0], a->in[1], a->in[2]);
}

static vyre_value clamp(vyre_builder *b, struct vyre_args *a) {
    vyre_value least = vyre_attr(a, "min")->value, most = vyre_attr(a, "max")->value;
    vyre_value y = least ? vyre_maximum(b, a->in[0], least) : a->in[0];
    return most ? vyre_minimum(b, y, most) : y;
}

#define FAMILY "core"
#define UNARY(id, opcode, KIND, summary, x, y) \
    { OP_AS(id, unary, VYRE_OP_##opcode, summary), INPUTS(KIND("x")), EXAMPLE("x=" x, "y=" y) }
#define BINARY(id, opcode, KIND, summary, given, y)                                 \
    {                                                                               \
        OP_AS(id, binary, VYRE_OP_##opcode, summary), INPUTS(KIND("a"), KIND("b")), \
            EXAMPLE(given, "y=" y)                                                  \
    }
#define COMPARISON(id, opcode, summary, y) BINARY(id, opcode, ANY, summary, "a=[1,2,3] b=2", y)

const struct vyre_definition vyre_elementwise_ops[] = {
    UNARY("neg", NEG, NUMBER, "-x", "[1,-2]", "[-1,2]"),
    UNARY("abs", ABS, NUMBER, "The magnitude of x", "[1,-2]", "[1,2]"),
    UNARY("sign", SIGN, NUMBER, "-1, 0 or 1, or NaN for NaN", "[-3,0,2]", "[-1,0,1]"),
    UNARY("sqrt", SQRT, FLOAT, "The square root", "[4,9]", "[2,3]"),
    UNARY("rsqrt", RSQRT, FLOAT, "1 / sqrt(x)", "[4,16]", "[0.5,0.25]"),
    UNARY("recip", RECIP, FLOAT, "1 / x", "[2,-4]", "[0.5,-0.25]"),
    UNARY("exp", EXP, FLOAT, "e to the power x", "[0,1]", "[1,2.7183]"),
    UNARY("exp2", EXP2, FLOAT, "2 to the power x", "[-1,3]", "[0.5,8]"),
    UNARY("log", LOG, FLOAT, "The natural logarithm", "[1,10]", "[0,2.3026]"),
    UNARY("log2", LOG2, FLOAT, "The logarithm to base 2", "[0.5,8]", "[-1,3]"),
    UNARY("sin", SIN, FLOAT, "The sine of x radians", "[0,1]", "[0,0.8415]"),
    UNARY("cos", COS, FLOAT, "The cosine of x radians", "[0,1]", "[1,0.5403]"),
    UNARY("tanh", TANH, FLOAT, "The hyperbolic tangent", "[-100,1]", "[-1,0.7616]"),
    UNARY("erf", ERF, FLOAT, "The error function", "[0,1]", "[0,0.8427]"),
    UNARY("floor", FLOOR, FLOAT, "Rounds down", "[-1.5,2.5]", "[-2,2]"),
    UNARY("ceil", CEIL, FLOAT, "Rounds up", "[-1.5,2.5]", "[-1,3]"),
    UNARY("round", ROUND, FLOAT, "Rounds to nearest, ties to even", "[-1.5,2.5]", "[-2,2]"),
    UNARY("not", NOT, LOGICAL, "Inverts a bool, or each bit", "[0,5]", "[-1,-6]"),
    UNARY("popcount", POPCOUNT, INTEGER, "The number of set bits", "[7,-1]", "[3,32]"),
    UNARY("clz", CLZ, INTEGER, "The number of leading zero bits", "[0,1]", "[32,31]"),
    {OP(cast, "Converts. Float to integer truncates and saturates, and integers wrap"),
     INPUTS(ANY("x")), ATTRIBUTES(ATTR(TYPE, "dtype")),
     EXAMPLE("x=[-1,2.7,300] dtype=u8", "y=[0,2,255]")},
    {OP(bitcast, "Reads the bits as another type of the same size"), INPUTS(NUMBER("x")),
     ATTRIBUTES(ATTR(TYPE, "dtype")), EXAMPLE("x=[0,1] dtype=u32", "y=[0,1065353216]")},
    BINARY("add", ADD, NUMBER, "a + b", "a=[[1],[2]] b=[10,20]", "[[11,21],[12,22]]"),
    BINARY("sub", SUB, NUMBER, "a - b", "a=[5,7] b=[1,9]", "[4,-2]"),
    BINARY("mul", MUL, NUMBER, "a * b", "a=[5,7] b=[2,-1]", "[10,-7]"),
    BINARY("div", DIV, NUMBER, "a / b. Integers truncate, and give all ones for b = 0",
           "a=[1,9] b=[2,3]", "[0.5,3]"),
    BINARY("rem", REM, NUMBER, "The remainder, with the sign of a", "a=[7,-7] b=4", "[3,-3]"),
    BINARY("pow", POW, NUMBER, "a to the power b", "a=[-2,9] b=[3,0.5]", "[-8,3]"),
    BINARY("minimum", MINIMUM, NUMBER, "The lesser; NaN propagates", "a=[1,5] b=3", "[1,3]"),
    BINARY("maximum", MAXIMUM, NUMBER, "The greater; NaN propagates", "a=[1,5] b=3", "[3,5]"),
    BINARY("fmin", FMIN, NUMBER, "The lesser; NaN is ignored", "a=[1,5] b=3", "[1,3]"),
    BINARY("fmax", FMAX, NUMBER, "The greater; NaN is ignored", "a=[1,5] b=3", "[3,5]"),
    COMPARISON("eq", EQ, "a == b", "[false,true,false]"),
    COMPARISON("ne", NE, "a != b, the one comparison that is true of NaN", "[true,false,true]"),
    COMPARISON("lt", LT, "a < b", "[true,false,false]"),
    COMPARISON("le", LE, "a <= b", "[true,true,false]"),
    COMPARISON("gt", GT, "a > b", "[false,false,true]"),
    COMPARISON("ge", GE, "a >= b", "[false,true,true]"),
    BINARY("and", AND, LOGICAL, "And, of bools or of each bit", "a=[12,5] b=6", "[4,4]"),
    BINARY("or", OR, LOGICAL, "Or, of bools or of each bit", "a=[12,5] b=6", "[14,7]"),
    BINARY("xor", XOR, LOGICAL, "Exclusive or, of bools or of each bit", "a=[12,5] b=6", "[10,3]"),
    BINARY("shl", SHL, INTEGER, "a << b, with b modulo the width", "a=3 b=[1,34]", "[6,12]"),
    BINARY("shr", SHR, INTEGER, "a >> b, keeping the sign", "a=[8,-8] b=2", "[2,-2]"),
    {OP(where, "a where cond is true, and b elsewhere"),
     INPUTS(ONLY(BOOL, "cond"), ANY("a"), ANY("b")),
     EXAMPLE("cond=[true,false] a=[1,2] b=[3,4]", "y=[1,4]")},
    {OP(clamp, "minimum(maximum(x, min), max)"), INPUTS(NUMBER("x")),
     ATTRIBUTES(ATTR(ELEMENT, "min", DERIVED("lowest")), ATTR(ELEMENT, "max", DERIVED("highest"))),
     EXAMPLE("x=[-5,1,9] min=0 max=6", "y=[0,1,6]")},
    END_OF_OPS,
};
