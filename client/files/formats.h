// The headers of each format, read and made.
#pragma once

#include "client/files/file.h"
#include "ir/base/string.h"

vyre_status vyre_npy_open(vyre_file *file, struct vyre_error *error);
// For any type but bf16.
void vyre_npy_header(struct vyre_string *out, vyre_type type, const struct vyre_shape *shape);

vyre_status vyre_safetensors_open(vyre_file *file, struct vyre_error *error);
// For data that follows in the tensors' order.
vyre_status vyre_safetensors_header(struct vyre_string *out, const struct vyre_host_tensor *tensors,
                                    size_t count, struct vyre_error *error);

#define VYRE_SHARD_INDEX ".safetensors.index.json"
