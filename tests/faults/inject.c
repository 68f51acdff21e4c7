// Stands between the project's code and the calls that can fail, by the linker's --wrap.
#include "tests/faults/inject.h"

#include "daemon/engine/base/recycler.h"
#include "vulkan/api.h"
#include "vulkan/backend.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

static struct trap private_trap;
struct trap *own_trap = &private_trap;

struct trap *trap_map(const char *path) {
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return NULL;
    void *trap = ftruncate(fd, sizeof(struct trap)) == 0
                     ? mmap(NULL, sizeof(struct trap), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                     : MAP_FAILED;
    close(fd);
    return trap == MAP_FAILED ? NULL : trap;
}

__attribute__((constructor)) static void lay_trap(void) {
    const char *path = getenv("VYRE_TRAP");
    if (!path)
        return;
    if (!(own_trap = trap_map(path)))
        abort();
    // Only the daemon's, which writes JSON: Jansson's parser reports no lack of memory as such.
    json_set_alloc_funcs(malloc, free);
}

static bool springs(enum fault_kind kind) {
    if (!(own_trap->kinds & kind))
        return false;
    int spared = own_trap->spared--;
    if (spared > 0 || (spared < 0 && !own_trap->persists))
        return false;
    errno = kind == FAULT_DISK ? ENOSPC : ENOMEM;
    return true;
}

static bool dies(enum fault_kind kind) {
    return springs(kind) && raise(SIGKILL) == 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chose these names.

#define DECLARE(name) __typeof__(name) __real_##name, __wrap_##name
#define WRAP(name, fails, failure, parameters, arguments)     \
    DECLARE(name);                                            \
    __typeof__(failure) __wrap_##name parameters {            \
        return (fails) ? (failure) : __real_##name arguments; \
    }

#define HOST springs(FAULT_HOST)
WRAP(malloc, HOST, NULL, (size_t size), (size))
WRAP(calloc, HOST, NULL, (size_t count, size_t size), (count, size))
WRAP(realloc, HOST, NULL, (void *old, size_t size), (old, size))
WRAP(strdup, HOST, (char *)NULL, (const char *text), (text))
WRAP(recycler_allocate, HOST, NULL, (struct recycler * recycler, size_t size), (recycler, size))
WRAP(mmap, HOST, MAP_FAILED, (void *at, size_t size, int access, int flags, int fd, off_t offset),
     (at, size, access, flags, fd, offset))

DECLARE(asprintf);
__attribute__((format(printf, 2, 3))) int __wrap_asprintf(char **out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = HOST ? -1 : vasprintf(out, format, arguments);
    va_end(arguments);
    return length;
}

WRAP(mkostemp, springs(FAULT_DISK), -1, (char *pattern, int flags), (pattern, flags))
WRAP(rename, dies(FAULT_DEATH) || springs(FAULT_DISK), -1, (const char *from, const char *to),
     (from, to))

DECLARE(writev);
ssize_t __wrap_writev(int fd, const struct iovec *parts, int count) {
    ssize_t first = __real_writev(fd, parts, 1);
    if (count == 1 || dies(FAULT_DEATH) || springs(FAULT_DISK))
        return first;
    return first + __real_writev(fd, parts + 1, count - 1);
}

WRAP(socketpair, springs(FAULT_COMPILER), -1, (int domain, int type, int protocol, int ends[2]),
     (domain, type, protocol, ends))
WRAP(posix_spawn, springs(FAULT_COMPILER), ENOMEM,
     (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions,
      const posix_spawnattr_t *attributes, char *const argv[], char *const envp[]),
     (pid, path, actions, attributes, argv, envp))
WRAP(vyre_shaderc_compile, dies(FAULT_COMPILER), (vyre_status)VYRE_E_INTERNAL,
     (struct shaderc_compiler * compiler, const char *glsl, struct vyre_string *spirv,
      struct vyre_error *error),
     (compiler, glsl, spirv, error))

#define NO_ROOM ((VkResult)VK_ERROR_OUT_OF_DEVICE_MEMORY)
#define WRAP_VULKAN(name, ...) WRAP(name, springs(FAULT_VULKAN), NO_ROOM, __VA_ARGS__)
#define WRAP_CREATE(name, Info, Object)                                                           \
    WRAP_VULKAN(                                                                                  \
        name,                                                                                     \
        (VkDevice device, const Info *info, const VkAllocationCallbacks *callbacks, Object *out), \
        (device, info, callbacks, out))
#define WRAP_OBJECT(Name) WRAP_CREATE(vkCreate##Name, Vk##Name##CreateInfo, Vk##Name)

WRAP_CREATE(vkAllocateMemory, VkMemoryAllocateInfo, VkDeviceMemory)
WRAP_OBJECT(Buffer)
WRAP_OBJECT(CommandPool)
WRAP_OBJECT(DescriptorSetLayout)
WRAP_OBJECT(PipelineCache)
WRAP_OBJECT(PipelineLayout)
WRAP_OBJECT(QueryPool)
WRAP_OBJECT(Semaphore)
WRAP_OBJECT(ShaderModule)
WRAP_VULKAN(vkAllocateCommandBuffers,
            (VkDevice device, const VkCommandBufferAllocateInfo *info, VkCommandBuffer *out),
            (device, info, out))
WRAP(vkAllocateDescriptorSets, springs(FAULT_COMMANDS), NO_ROOM,
     (VkDevice device, const VkDescriptorSetAllocateInfo *info, VkDescriptorSet *out),
     (device, info, out))
WRAP(vkBeginCommandBuffer, springs(FAULT_COMMANDS), NO_ROOM,
     (VkCommandBuffer commands, const VkCommandBufferBeginInfo *info), (commands, info))
WRAP_VULKAN(vkBindBufferMemory,
            (VkDevice device, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset),
            (device, buffer, memory, offset))
WRAP_VULKAN(vkCreateComputePipelines,
            (VkDevice device, VkPipelineCache cache, uint32_t count,
             const VkComputePipelineCreateInfo *infos, const VkAllocationCallbacks *callbacks,
             VkPipeline *out),
            (device, cache, count, infos, callbacks, out))
WRAP_VULKAN(vkGetPipelineCacheData,
            (VkDevice device, VkPipelineCache cache, size_t *size, void *data),
            (device, cache, size, data))
WRAP_VULKAN(vkMapMemory,
            (VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
             VkMemoryMapFlags flags, void **out),
            (device, memory, offset, size, flags, out))

// NOLINTEND(bugprone-reserved-identifier)
