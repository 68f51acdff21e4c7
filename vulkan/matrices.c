// Finds the cooperative matrices that a device multiplies.
#include "vulkan/adapter.h"

#include "ir/base/math.h"

#ifdef VK_KHR_cooperative_matrix

static bool has_shape(const VkCooperativeMatrixPropertiesKHR *shapes, uint32_t count, uint32_t size,
                      VkComponentTypeKHR factors, VkComponentTypeKHR sums) {
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count; s++)
        if (s->MSize == size && s->NSize == size && s->KSize == size && s->AType == factors &&
            s->BType == factors && s->CType == sums && s->ResultType == sums &&
            s->scope == VK_SCOPE_SUBGROUP_KHR)
            return true;
    return false;
}

void vyre_adapter_find_matrices(struct vyre_adapter *adapter, VkInstance instance) {
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vkGetInstanceProcAddr(
            instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR shapes[128];
    uint32_t count = VYRE_LEN(shapes);
    for (uint32_t i = 0; i < count; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    struct vyre_target *target = &adapter->common.target;
    adapter->common.matrices_lack = "the device has no cooperative matrices";
    if (!(adapter->common.can & VYRE_CAN_MATRICES) || !list ||
        list(adapter->handle, &count, shapes) < 0)
        return;

    adapter->common.matrices_lack =
        "the device's cooperative matrices have no shape that vyre uses";
    const VkComponentTypeKHR f16 = VK_COMPONENT_TYPE_FLOAT16_KHR,
                             f32 = VK_COMPONENT_TYPE_FLOAT32_KHR;
    for (uint32_t size = 8; size <= 16 && size <= target->subgroup_size; size *= 2) {
        if (!has_shape(shapes, count, size, f16, f32))
            continue;
        adapter->common.matrices_lack = NULL;
        target->matrix_size = size;
        target->f16_matrices = true;
#ifdef VK_KHR_shader_bfloat16
        target->bf16_matrices = adapter->features.bfloat16.shaderBFloat16CooperativeMatrix &&
                                has_shape(shapes, count, size, VK_COMPONENT_TYPE_BFLOAT16_KHR, f32);
#endif
    }
}

#else

void vyre_adapter_find_matrices(struct vyre_adapter *adapter, VkInstance instance) {
    (void)instance;
    adapter->common.matrices_lack =
        "this build's Vulkan headers are too old for cooperative matrices";
}

#endif
