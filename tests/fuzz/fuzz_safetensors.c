// Fuzzes the reader of safetensors files, and of their indexes of shards.
#include "tests/fuzz/fuzz.h"

#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    const struct vyre_host_tensor tensors[] = {{"a", VYRE_U8, {1, {2}}, "12"},
                                               {"b", VYRE_F16, {0}, "34"}};
    MUST(vyre_file_write(private_path("1"), VYRE_FORMAT_SAFETENSORS, tensors, 2, &error));
    MUST(vyre_file_write(private_path("2"), VYRE_FORMAT_SAFETENSORS, tensors, 1, &error));
    return 0;
}

// With its length mended, a header that has changed still parses.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    size = LLVMFuzzerMutate(data, size, room);
    uint64_t length;
    const uint8_t *brace = memrchr(data, '}', size);
    if (seed % 8 && brace && brace > data + sizeof length && *data != '{') {
        length = (uint64_t)(brace + 1 - data) - sizeof length;
        memcpy(data, &length, sizeof length);
    }
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool is_index = size > 1 && memcmp(data, "{\"", 2) == 0;
    check_arrays(write_file(is_index ? "a.safetensors.index.json" : "a.safetensors", data, size),
                 VYRE_FORMAT_SAFETENSORS);
    return 0;
}
