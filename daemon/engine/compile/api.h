// The engine's calls for programs and compile children. See "daemon/engine/engine.h" for the rules.
#pragma once

#include "daemon/engine/memory/api.h"

#include <sys/types.h>
#include <vyre/program.h>

struct executable; // A program and its hash. It counts its references.

// Takes the program over, even if it fails. Returns NULL if memory ran out. It is safe on any
// thread, and slow for a large program.
struct executable *executable_create(vyre_program *program);
struct executable *executable_ref(struct executable *executable);
void executable_unref(struct executable *executable); // Accepts NULL.
const vyre_program *executable_program(const struct executable *executable);
// Charges the account, once, until the executable's last reference goes. Fails with VYRE_E_QUOTA.
vyre_status executable_charge(struct executable *executable, struct account *account,
                              uint64_t bytes, struct vyre_error *error);

// The engine compiles shaders in copies of its own process, so main() must begin with:
//     if (is_compile_child(argc, argv))
//         return compile_child_main();
bool is_compile_child(int argc, char **argv);
int compile_child_main(void);
// Kills a compile child, and has it reaped in the background.
void end_compile_child(pid_t pid);
