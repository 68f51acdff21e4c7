// Stands in for libFuzzer: gives a fuzzer each of the files that it is named.
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>

#pragma weak LLVMFuzzerInitialize

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) {
    found("a replay changes no input, yet was asked to change %p: %zu of %zu bytes", (void *)data,
          size, room);
}

int main(int argc, char **argv) {
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&argc, &argv);
    for (int i = 1; i < argc; i++) {
        size_t size;
        char *data = read_path(argv[i], &size);
        puts(argv[i]);
        LLVMFuzzerTestOneInput((const uint8_t *)data, size);
        free(data);
    }
    return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
