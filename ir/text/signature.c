// What a text's program takes, for callers that have no shapes yet.
#include "ir/base/fail.h"
#include "ir/text/header.h"

#include <stdlib.h>

// Its places in the text are never followed, so the text need not last.
struct vyre_signature {
    struct source source;
    const struct definition *program;
};

vyre_status vyre_signature_read(const char *text, size_t length, vyre_signature **out,
                                struct vyre_error *error) {
    *out = NULL;
    vyre_signature *signature = calloc(1, sizeof *signature);
    if (!signature)
        return vyre_out_of_memory(error);
    struct source *source = &signature->source;
    vyre_parse_headers(source, text, length);
    if (source->error.code) {
        vyre_status status = vyre_pass_on(error, &source->error);
        vyre_signature_destroy(signature);
        return status;
    }
    signature->program = &source->definitions.items[source->definitions.count - 1];
    *out = signature;
    return VYRE_OK;
}

void vyre_signature_destroy(vyre_signature *signature) {
    if (signature)
        vyre_source_free(&signature->source);
    free(signature);
}

const char *vyre_signature_name(const vyre_signature *signature) {
    return signature->program->name;
}

const struct vyre_param *vyre_signature_param(const vyre_signature *signature, size_t index) {
    const struct definition *program = signature->program;
    return index < program->parameters.count ? &program->parameters.items[index].param : NULL;
}

const char *vyre_signature_size(const vyre_signature *signature, size_t index) {
    const struct definition *program = signature->program;
    return index < program->sizes.count ? program->sizes.items[index].name : NULL;
}

bool vyre_signature_gives(const vyre_signature *signature, const char *buffer, const char *size) {
    uint32_t number = number_of(&signature->program->parameter_numbers, buffer);
    const struct parameter *parameter =
        number ? &signature->program->parameters.items[number - 1] : NULL;
    for (int i = 0; parameter && i < parameter->param.shape->rank; i++) {
        if (parameter->dims[i].size && strcmp(parameter->dims[i].size, size) == 0)
            return true;
    }
    return false;
}
