// Fuzzes the reader of .npy files.
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    check_arrays(write_file("array.npy", data, size), VYRE_FORMAT_NPY);
    return 0;
}
