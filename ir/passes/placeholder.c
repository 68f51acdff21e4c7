// Stands in for the planner until it is in.
#include "ir/builder/state.h"
#include "ir/lower/expand.h"

vyre_value vyre_call_filling(vyre_builder *b, const vyre_program *callee,
                             const vyre_value *arguments) {
    return vyre_emit_call(b, callee, arguments, true);
}
