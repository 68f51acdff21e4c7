// Allocates and imports device memory.
#include "vulkan/block.h"

#include "ir/base/math.h"
#include "vulkan/device.h"

#include <stdlib.h>
#include <sys/mman.h>

#define LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define MAPPED (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
#define UNCACHED \
    (VK_MEMORY_PROPERTY_DEVICE_COHERENT_BIT_AMD | VK_MEMORY_PROPERTY_DEVICE_UNCACHED_BIT_AMD)
#define HOST_HANDLE VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT

// For each kind, the properties to look for, best first. On AMD's GPUs, a running kernel sees the
// host's writes only in memory that bypasses the L2 cache.
static const struct {
    VkMemoryPropertyFlags choices[4];
    unsigned count;
} preferences[VYRE_MEMORY_KINDS] = {
    [VYRE_MEMORY_DEVICE] = {{LOCAL, 0}, 2},
    [VYRE_MEMORY_ARGUMENTS] = {{LOCAL | MAPPED | UNCACHED, MAPPED | UNCACHED, LOCAL | MAPPED,
                                MAPPED},
                               4},
    [VYRE_MEMORY_HOST] = {{MAPPED | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, MAPPED}, 2},
    [VYRE_MEMORY_SWAP] = {{MAPPED | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, MAPPED}, 2},
};

// Drivers list plainer types first, so the first match does not waste the mappable part of a GPU.
bool vyre_find_memory_type(const struct vyre_adapter *adapter, enum vyre_memory_kind kind,
                           uint32_t allowed, uint32_t *type) {
    const VkPhysicalDeviceMemoryProperties *memory = &adapter->memory;
    VkMemoryPropertyFlags barred = adapter->features.coherence.deviceCoherentMemory ? 0 : UNCACHED;
    for (unsigned rank = 0; rank < preferences[kind].count; rank++) {
        VkMemoryPropertyFlags wanted = preferences[kind].choices[rank];
        for (*type = 0; *type < memory->memoryTypeCount; ++*type) {
            VkMemoryPropertyFlags has = memory->memoryTypes[*type].propertyFlags;
            if ((allowed >> *type & 1) && (has & wanted) == wanted && !(has & barred))
                return true;
        }
    }
    return false;
}

// Imports leave half of the allocations to the pools, since shared buffers can be staged instead.
static bool within_limits(const struct vyre_device *device, bool imported) {
    const struct vyre_device_params *params = &device->params;
    uint64_t most =
        params->max_allocations ? params->max_allocations : device->adapter.common.max_allocations;
    return device->allocations <= (imported ? most / 2 : most) &&
           (!params->memory_bytes || device->allocated_bytes <= params->memory_bytes);
}

// Creates the buffer and the memory. The block has its size, and its bytes if they are imported.
static VkResult create_objects(struct vyre_device *device, struct vyre_allocation *allocation,
                               enum vyre_memory_kind kind, uint32_t allowed) {
    const struct vyre_block *block = &allocation->block;
    device->allocations++;
    device->allocated_bytes += block->is_on_device ? block->size : 0;
    if (!within_limits(device, allocation->imported) ||
        block->size > device->adapter.common.max_allocation)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;

    VkExternalMemoryBufferCreateInfo external = {
        .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = HOST_HANDLE};
    VkBufferCreateInfo buffer = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .pNext = allocation->imported ? &external : NULL,
        .size = block->size,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                 VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 (kind == VYRE_MEMORY_ARGUMENTS ? VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT : 0)};
    VkResult result = vkCreateBuffer(device->handle, &buffer, NULL, &allocation->buffer);
    if (result != VK_SUCCESS)
        return result;

    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device->handle, allocation->buffer, &needs);
    VkImportMemoryHostPointerInfoEXT import = {
        .sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
        .handleType = HOST_HANDLE,
        .pHostPointer = block->bytes};
    VkMemoryAllocateInfo memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                   .pNext = allocation->imported ? &import : NULL,
                                   .allocationSize =
                                       allocation->imported ? block->size : needs.size};
    if (needs.size > memory.allocationSize ||
        !vyre_find_memory_type(&device->adapter, kind, allowed & needs.memoryTypeBits,
                               &memory.memoryTypeIndex))
        return VK_ERROR_FEATURE_NOT_PRESENT;
    result = vkAllocateMemory(device->handle, &memory, NULL, &allocation->memory);
    if (result != VK_SUCCESS)
        return result;
    return vkBindBufferMemory(device->handle, allocation->buffer, allocation->memory, 0);
}

// NVIDIA's driver holds up every submission while it clears and pins new host memory. It needs an
// eighth of that time to import pages that are already there. Returns NULL if it cannot.
static struct vyre_block *import_new_pages(struct vyre_device *device, uint64_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    madvise(pages, size, MADV_HUGEPAGE);
    madvise(pages, size, MADV_POPULATE_WRITE);
    struct vyre_block *block = vyre_block_import(device, pages, size);
    if (block)
        OWNER(block, struct vyre_allocation, block)->owns_pages = true;
    else
        munmap(pages, size);
    return block;
}

vyre_status vyre_block_allocate(struct vyre_device *device, enum vyre_memory_kind kind,
                                uint64_t size, struct vyre_block **out, struct vyre_error *error) {
    if (kind == VYRE_MEMORY_SWAP && device->adapter.imports_swap &&
        (*out = import_new_pages(device, size)))
        return VYRE_OK;
    struct vyre_allocation *allocation = calloc(1, sizeof *allocation);
    if (!allocation)
        return vyre_out_of_memory(error);
    struct vyre_block *block = &allocation->block;
    block->size = size;
    block->is_on_device = vyre_memory_is_on_device(kind);
    VkResult result = create_objects(device, allocation, kind, UINT32_MAX);
    void *bytes = NULL;
    if (result == VK_SUCCESS && (kind == VYRE_MEMORY_ARGUMENTS || kind == VYRE_MEMORY_HOST))
        result = vkMapMemory(device->handle, allocation->memory, 0, VK_WHOLE_SIZE, 0, &bytes);
    block->bytes = bytes;
    if (result == VK_SUCCESS)
        *out = block;
    else
        vyre_block_free(device, block);
    return vyre_vk_check(result, "allocating", error);
}

struct vyre_block *vyre_block_import(struct vyre_device *device, void *bytes, uint64_t size) {
    uint64_t alignment = device->adapter.common.import_alignment;
    VkMemoryHostPointerPropertiesEXT pointer = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    if (!device->query_pointer || (uintptr_t)bytes % alignment || size % alignment ||
        device->query_pointer(device->handle, HOST_HANDLE, bytes, &pointer) != VK_SUCCESS)
        return NULL;

    struct vyre_allocation *allocation = calloc(1, sizeof *allocation);
    if (!allocation)
        return NULL;
    *allocation = (struct vyre_allocation){.block = {size, bytes}, .imported = true};
    if (create_objects(device, allocation, VYRE_MEMORY_HOST, pointer.memoryTypeBits) == VK_SUCCESS)
        return &allocation->block;
    vyre_block_free(device, &allocation->block);
    return NULL;
}

void vyre_block_free(struct vyre_device *device, struct vyre_block *block) {
    if (!block)
        return;
    struct vyre_allocation *allocation = OWNER(block, struct vyre_allocation, block);
    vkDestroyBuffer(device->handle, allocation->buffer, NULL);
    vkFreeMemory(device->handle, allocation->memory, NULL);
    if (allocation->owns_pages)
        munmap(block->bytes, block->size);
    device->allocations--;
    device->allocated_bytes -= block->is_on_device ? block->size : 0;
    free(allocation);
}

uint64_t vyre_device_budget(const struct vyre_device *device) {
    const struct vyre_adapter *adapter = &device->adapter;
    uint32_t type;
    if (!adapter->has_budget || !vyre_find_memory_type(adapter, VYRE_MEMORY_DEVICE, ~0u, &type))
        return UINT64_MAX;
    VkPhysicalDeviceMemoryBudgetPropertiesEXT heaps = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 properties = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &heaps};
    vkGetPhysicalDeviceMemoryProperties2(adapter->handle, &properties);
    // The usage also counts what the driver holds for this process, such as its pipelines.
    uint32_t heap = adapter->memory.memoryTypes[type].heapIndex;
    uint64_t budget = heaps.heapBudget[heap] + device->allocated_bytes;
    return vyre_sub_or_0(budget, heaps.heapUsage[heap]);
}
