// Makes a failing program smaller.
#pragma once

#include <vyre/program.h>

// A copy with the same parameters, without the writes to memory for which `still_fails` allows it,
// and without whatever only they needed.
vyre_program *shrink(const vyre_program *program,
                     bool (*still_fails)(const vyre_program *smaller, void *context),
                     void *context);
