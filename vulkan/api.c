// Turns Vulkan's errors into vyre's.
#include "vulkan/api.h"

vyre_status vyre_vk_check(VkResult result, const char *doing, struct vyre_error *error) {
    switch (result) {
    case VK_SUCCESS:
        return VYRE_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return vyre_out_of_memory(error);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
        return vyre_fail(error, VYRE_E_DEVICE_MEMORY, "Free some buffers, or try again later.",
                         "the device ran out of memory while %s", doing);
    case VK_ERROR_DEVICE_LOST:
        return vyre_fail(error, VYRE_E_DEVICE_LOST,
                         "Connect again once the daemon has restarted, and make the buffers anew.",
                         "the device was lost while %s, and all its buffers with it", doing);
    default:
        return vyre_fail(error, VYRE_E_INTERNAL, VYRE_FIX_REPORT,
                         "the driver failed while %s (VkResult %d)", doing, (int)result);
    }
}
