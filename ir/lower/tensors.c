// Stands in for the tensor planner until it is in.
#include "ir/base/fail.h"
#include "ir/lower/expand.h"
#include "ir/lower/planner.h"

vyre_value vyre_call_filling(vyre_builder *b, const vyre_program *callee,
                             const vyre_value *arguments) {
    return vyre_emit_call(b, callee, arguments, true);
}

void vyre_plan_tensors(struct vyre_planner *p) {
    vyre_fail(&p->error, VYRE_E_UNSUPPORTED, "Use a kernel.",
              "tensor programs are not planned yet");
}
