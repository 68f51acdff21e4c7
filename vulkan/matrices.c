// Finds the cooperative matrices that a device multiplies.
#include "vulkan/adapter.h"

#include "ir/base/math.h"

#ifdef VK_KHR_cooperative_matrix

typedef VkCooperativeMatrixPropertiesKHR matrix_kind;

static bool multiplies(const matrix_kind *kind, VkComponentTypeKHR factors) {
    return kind->AType == factors && kind->BType == factors &&
           kind->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && kind->ResultType == kind->CType &&
           kind->scope == VK_SCOPE_SUBGROUP_KHR;
}

static uint32_t volume_of(const matrix_kind *kind) {
    return kind->MSize * kind->NSize * kind->KSize;
}

static bool suits(const matrix_kind *kind, uint32_t subgroup_size) {
    const uint32_t sizes[] = {kind->MSize, kind->NSize, kind->KSize};
    for (size_t i = 0; i < VYRE_LEN(sizes); i++)
        if ((sizes[i] != 8 && sizes[i] != 16) || sizes[i] > subgroup_size)
            return false;
    return multiplies(kind, VK_COMPONENT_TYPE_FLOAT16_KHR);
}

static bool has_in_bf16(const struct vyre_adapter *adapter, const matrix_kind *kinds,
                        uint32_t count, const matrix_kind *like) {
#ifdef VK_KHR_shader_bfloat16
    for (const matrix_kind *kind = kinds; kind < kinds + count; kind++)
        if (kind->MSize == like->MSize && kind->NSize == like->NSize &&
            kind->KSize == like->KSize && multiplies(kind, VK_COMPONENT_TYPE_BFLOAT16_KHR))
            return adapter->features.bfloat16.shaderBFloat16CooperativeMatrix;
#else
    (void)adapter, (void)kinds, (void)count, (void)like;
#endif
    return false;
}

void vyre_adapter_find_matrices(struct vyre_adapter *adapter, VkInstance instance) {
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vkGetInstanceProcAddr(
            instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    matrix_kind kinds[128];
    uint32_t count = VYRE_LEN(kinds);
    for (uint32_t i = 0; i < count; i++)
        kinds[i] = (matrix_kind){.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    struct vyre_target *target = &adapter->common.target;
    adapter->common.matrices_lack = "the device has no cooperative matrices";
    if (!(adapter->common.can & VYRE_CAN_MATRICES) || !list ||
        list(adapter->handle, &count, kinds) < 0)
        return;

    const matrix_kind *best = NULL;
    for (const matrix_kind *kind = kinds; kind < kinds + count; kind++)
        if (suits(kind, target->subgroup_size) && (!best || volume_of(kind) > volume_of(best)))
            best = kind;
    adapter->common.matrices_lack =
        !best ? "the device's cooperative matrices have no shape that vyre uses"
        : adapter->may_emulate_matrices
            ? "the driver may emulate cooperative matrices on this device, with sums in f16"
            : NULL;
    if (adapter->common.matrices_lack)
        return;
    uint32_t side = target->matrix_size = VYRE_MAX(best->MSize, VYRE_MAX(best->NSize, best->KSize));
    if (volume_of(best) < side * side * side)
        target->pieces = (struct vyre_matrix_pieces){best->MSize, best->NSize, best->KSize};
    target->f16_matrices = true;
    target->bf16_matrices = has_in_bf16(adapter, kinds, count, best);
}

#else

void vyre_adapter_find_matrices(struct vyre_adapter *adapter, VkInstance instance) {
    (void)instance;
    adapter->common.matrices_lack =
        "this build's Vulkan headers are too old for cooperative matrices";
}

#endif
