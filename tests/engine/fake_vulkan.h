// Stands in for the Vulkan calls that describe a physical device.
#pragma once

#include "vulkan/adapter.h"

// Where drivers differ. Each has all else that vyre can use, but for bf16.
struct fake_driver {
    VkDriverId id;
    VkPhysicalDeviceType type;
    uint32_t subgroup_size, min_subgroup_size;
    VkShaderFloatControlsIndependence rounding;
    bool float_atomics, shared_wide_atomics, coherent_memory;
    struct vyre_matrix_pieces matrices[3]; // Of f16, with sums in f32.
};

// Fills in the adapter as opening a device does.
void fake_probe(const struct fake_driver *driver, struct vyre_adapter *adapter);
