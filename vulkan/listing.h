// The devices that a machine has.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <vyre/error.h>

struct vyre_device_info {
    char name[256], driver[512], uuid[37];
    bool is_cpu;
    uint64_t memory_bytes;
    const char *lacks; // What keeps vyre from using it, or NULL.
};

// Fills in up to `capacity` devices, in the order of their indices.
vyre_status vyre_list_devices(struct vyre_device_info *devices, size_t capacity, size_t *count,
                              struct vyre_error *error);
