// Parses a text whose sizes nobody has chosen.
#include "tests/support/sizes.h"

#include "ir/base/math.h"

vyre_status parse_text(const char *text, size_t length, vyre_program **out,
                       struct vyre_error *error) {
    vyre_signature *signature;
    *out = NULL;
    vyre_status status = vyre_signature_read(text, length, &signature, error);
    if (status)
        return status;
    struct vyre_given sizes[16] = {0};
    size_t count = 0;
    while (count < VYRE_LEN(sizes) && (sizes[count].name = vyre_signature_size(signature, count)))
        sizes[count++].size = 8;
    status = vyre_parse(text, length, sizes, count, out, error);
    vyre_signature_destroy(signature);
    return status;
}
