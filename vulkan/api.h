// Vulkan, and its errors as vyre's.
#pragma once

#include "ir/base/fail.h"

#include <vulkan/vulkan.h>

// VYRE_OK for VK_SUCCESS. `doing` completes "the driver failed while ...".
vyre_status vyre_vk_check(VkResult result, const char *doing, struct vyre_error *error);
