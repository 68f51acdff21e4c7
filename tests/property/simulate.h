// Carries out a plan in the interpreter. That tests the compiler for any kind of device without a
// driver, and shows races in the kernels that it writes.
#pragma once

#include "ir/plan.h"
#include "tests/support/host.h"

// As host_try(), by way of a plan for the target. Scratch and shared memory start as rubbish.
vyre_status simulate(struct host *host, const struct vyre_target *target, struct vyre_error *error);
// The same, with one parameter published. The matmuls that read it run as merged ones do, among
// rows of rubbish. The test fails if there is none.
vyre_status simulate_merged(struct host *host, const struct vyre_target *target, size_t published,
                            struct vyre_error *error);
