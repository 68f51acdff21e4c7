// Fuzzes what the daemon does with a Program message: decoding, validation, planning and GLSL.
#include "proto/program.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/mutate.h"

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    struct random r = {seed};
    return mutate_message(&r, &vyre__program__descriptor, data, size, room);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    vyre_program *program;
    if (ACCEPTS(vyre_program_decode(data, size, &program, &error))) {
        check_program(program);
        vyre_program_destroy(program);
    }
    return 0;
}
