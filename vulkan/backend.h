// The device, as the rest of vyre sees it: memory, shaders, pipelines, commands and queues.
//
// This is the only header of vulkan/ that other layers can include, and it has no Vulkan type.
#pragma once

#include "ir/base/link.h"
#include "ir/base/math.h"
#include "ir/base/string.h"
#include "ir/plan.h"

// --- Devices
//
// Threads may share a device, except where a comment says otherwise.

struct vyre_device;

struct vyre_device_info {
    char name[256], driver[512], uuid[37];
    bool is_cpu;
    uint64_t memory_bytes;
    const char *lacks; // What keeps vyre from using the device, or NULL.
};

// Fills in up to `capacity` devices, in the order of their indices.
vyre_status vyre_list_devices(struct vyre_device_info *devices, size_t capacity, size_t *count,
                              struct vyre_error *error);

// Features that vyre uses if the device has them, and does without otherwise.
enum vyre_capability {
    VYRE_CAN_IMPORT = 1 << 0,
    VYRE_CAN_PUSH_DESCRIPTORS = 1 << 1,
    VYRE_CAN_ROBUST_ACCESS = 1 << 2,
    VYRE_CAN_SUBGROUPS = 1 << 3,
    VYRE_CAN_FLOAT_ATOMICS = 1 << 4,
    VYRE_CAN_WIDE_ATOMICS = 1 << 5,
    VYRE_CAN_FLOAT16 = 1 << 6,
    VYRE_CAN_BFLOAT16 = 1 << 7,
    VYRE_CAN_SECOND_QUEUE = 1 << 8,
    VYRE_CAN_TIMESTAMPS = 1 << 9,
    VYRE_CAN_MATRICES = 1 << 10,
    VYRE_CAN_SHARED_WIDE_ATOMICS = 1 << 11,
    VYRE_CAN_ALL = (1 << 12) - 1
};

#define VYRE_UUID_BYTES 16

struct vyre_device_properties {
    struct vyre_device_info info;
    uint8_t cache_uuid[VYRE_UUID_BYTES]; // Drivers that share it can load each other's pipelines.
    unsigned can;                        // A set of enum vyre_capability.
    // Capabilities that the device has, and that this build's Vulkan headers do not know.
    unsigned headers_lack;
    struct vyre_target target; // What the device can run. The shader compiler may know less.
    const char *matrices_lack; // Why the device has no cooperative matrices, or NULL.

    bool is_discrete;        // Any other device shares its memory with the system.
    bool timestamps_block;   // Reading a timestamp waits until the whole device is idle.
    bool compiles_on_launch; // The driver makes machine code during a pipeline's first launch.

    uint32_t multiprocessor_threads; // How many threads each multiprocessor can hold at once.
    uint64_t max_allocation, import_alignment; // In bytes.
    uint64_t max_allocations;
};

// Zero means the default.
struct vyre_device_params {
    const char *choice;        // "auto", "gpu", "cpu", an index or a UUID.
    const uint8_t *cache_uuid; // If set, only a driver with this `cache_uuid` will do.
    void *context;
    void (*warn)(void *context, const char *message);

    // For tests and benchmarks.
    unsigned masked; // Capabilities to do without.
    bool validate;
    uint64_t memory_bytes, max_allocations; // Past these, act as if the driver had refused.
};

vyre_status vyre_device_open(const struct vyre_device_params *params, struct vyre_device **out,
                             struct vyre_error *error);
// Returns false if the validation layers found a fault at any time. Accepts NULL.
bool vyre_device_close(struct vyre_device *device);

// The result lasts as long as the device.
const struct vyre_device_properties *vyre_device_properties(const struct vyre_device *device);
// Appends bytes that name the device, its driver and the shader compiler. A pipeline depends only
// on these and on its GLSL.
void vyre_device_identify(const struct vyre_device *device, struct vyre_string *out);
// Of VYRE_MEMORY_DEVICE and VYRE_MEMORY_ARGUMENTS.
uint64_t vyre_device_allocated_bytes(const struct vyre_device *device);
// How far that may grow beside the device's other users, or UINT64_MAX if the driver does not say.
// It may wait for an allocation on another thread.
uint64_t vyre_device_budget(const struct vyre_device *device);
// Whether some thread is making or destroying a pipeline, which may hold up submissions.
bool vyre_device_is_making_pipelines(const struct vyre_device *device);
// Keeps an NVIDIA GPU from slowing down between jobs, or stops doing so. It does nothing on other
// devices. It is slow, and only one thread at a time may call it.
vyre_status vyre_device_hold_clocks(struct vyre_device *device, bool hold,
                                    struct vyre_error *error);

// --- Blocks: allocations of device memory
//
// These calls are slow.

// All memory that the host can map is coherent.
enum vyre_memory_kind {
    VYRE_MEMORY_DEVICE,
    // Mapped memory for scalars and the stop word, in which a running kernel sees the host's
    // writes. It must be device-local on NVIDIA's GPUs, and uncached on AMD's. The host's reads are
    // slow.
    VYRE_MEMORY_ARGUMENTS,
    VYRE_MEMORY_HOST, // Mapped, and cached if possible.
    VYRE_MEMORY_SWAP, // The same memory, for the device alone to use.
    VYRE_MEMORY_KINDS
};

static inline bool vyre_memory_is_on_device(enum vyre_memory_kind kind) {
    return kind == VYRE_MEMORY_DEVICE || kind == VYRE_MEMORY_ARGUMENTS;
}

// Only the two calls below make blocks that the device can use.
struct vyre_block {
    uint64_t size;
    char *bytes; // NULL if the host cannot reach the block.
    bool is_on_device;

    // The rest is for a heap that holds it.
    struct link link;
    struct vyre_chunk *first;
    uint64_t used;
    bool is_slab, is_closed;
};

// The new block's contents are unspecified.
vyre_status vyre_block_allocate(struct vyre_device *device, enum vyre_memory_kind kind,
                                uint64_t size, struct vyre_block **out, struct vyre_error *error);
// Lets the device use host memory, which must outlast the block. Returns NULL if the device cannot.
struct vyre_block *vyre_block_import(struct vyre_device *device, void *bytes, uint64_t size);
void vyre_block_free(struct vyre_device *device, struct vyre_block *block); // Accepts NULL.

// --- Heaps: sub-allocators that cut blocks into chunks
//
// A heap belongs to one thread. Its calls are fast, except for the one that takes a device.

// Every chunk's offset and size are multiples of this. No device asks for more.
#define VYRE_CHUNK_ALIGNMENT 256

// The size of the smallest chunk that holds so many bytes.
static inline uint64_t vyre_chunk_size(uint64_t bytes) {
    return vyre_round_up(VYRE_MAX(bytes, 1), VYRE_CHUNK_ALIGNMENT);
}

struct vyre_chunk {
    struct vyre_block *block;
    uint64_t offset, size;
    struct vyre_chunk *before, *after; // Its neighbours in the block.
    bool free;

    // These are the caller's while it is in use. The owner starts as NULL.
    void *owner;
    struct link link;

    uint64_t excess; // How much larger it is than was asked for.
    bool stale;      // It is a spare, and was one at the last vyre_heap_remove_stale() too.
};

// Small chunks share blocks of `block_size`, and each large one has a block to itself. A *slab* is
// a block that chunks of any size share. A heap starts zeroed but for `block_size`, which may
// change.
struct vyre_heap {
    uint64_t block_size;
    struct list blocks;
    uint64_t bytes, used, spare_bytes; // Of the blocks, of the chunks in use, and of the spares.
    uint64_t excess;                   // Of those chunks. It stays under `block_size`.
    struct list bins[64];              // Free chunks, by the highest bit of their size.
    uint64_t filled;                   // A bit for each bin that holds any.
    struct list spares; // Blocks with nothing in use, each as one chunk, oldest first.
};

// Returns NULL if the heap needs a new block, of vyre_heap_block_size() or at least `size` bytes.
struct vyre_chunk *vyre_heap_allocate(struct vyre_heap *heap, uint64_t size);
// The same, but it takes no block that a large chunk would have to itself.
struct vyre_chunk *vyre_heap_allocate_shared(struct vyre_heap *heap, uint64_t size);
// Allocates just this free chunk, of a block that is in use.
void vyre_heap_allocate_at(struct vyre_heap *heap, struct vyre_chunk *chunk);
// For data that can lie in pieces: gives all of `size` if it can, and otherwise a large part of it.
// Returns NULL only if nothing is free.
struct vyre_chunk *vyre_heap_allocate_part(struct vyre_heap *heap, uint64_t size);
void vyre_heap_free(struct vyre_heap *heap, struct vyre_chunk *chunk); // Accepts NULL.

static inline bool vyre_heap_is_small(const struct vyre_heap *heap, uint64_t size) {
    return size <= heap->block_size / 4;
}

uint64_t vyre_heap_block_size(const struct vyre_heap *heap, uint64_t size);
bool vyre_heap_add(struct vyre_heap *heap, struct vyre_block *block); // False if memory ran out.
// For a block that is in use. Nothing is allocated from a closed block, even once it is a spare.
void vyre_heap_set_closed(struct vyre_heap *heap, struct vyre_block *block, bool is_closed);

// Moves spare blocks to the list `to`, open slabs last, until the heap has at most `bytes`.
void vyre_heap_shrink(struct vyre_heap *heap, uint64_t bytes, struct list *to);
// Moves only those that have been unused since the last call, and keeps one for small chunks.
// Returns true if a later call may move more.
bool vyre_heap_remove_stale(struct vyre_heap *heap, bool keeps_slabs, struct list *to);
// Frees the blocks in such a list. It is slow, and safe on any thread.
void vyre_free_spares(struct vyre_device *device, struct list *spares);

static inline char *vyre_chunk_bytes(const struct vyre_chunk *chunk) {
    return chunk->block->bytes + chunk->offset;
}

// --- Shaders
//
// shaderc can crash and cannot be interrupted, so run it in a process of its own.

// Returns GLSL source that the caller frees, or NULL if memory ran out. The source holds none of a
// client's text. It alone decides the pipeline: equal text means an equal layout too.
char *vyre_glsl_generate(const struct vyre_kernel *kernel, const struct vyre_target *target);

// A shader that does nothing, and two that compile only if shaderc knows some feature.
extern const char vyre_glsl_idle[], vyre_glsl_probe_bfloat16[], vyre_glsl_probe_matrices[];

struct shaderc_compiler *vyre_shaderc_create(void); // NULL if memory ran out.
void vyre_shaderc_destroy(struct shaderc_compiler *compiler);
vyre_status vyre_shaderc_compile(struct shaderc_compiler *compiler, const char *glsl,
                                 struct vyre_string *spirv, struct vyre_error *error);

// --- Pipelines
//
// These calls are slow.

struct vyre_pipeline;

// What a pipeline must know of its kernel, besides the code.
struct vyre_pipeline_layout {
    uint32_t storage_count; // Storage buffers, the control block included.
    uint32_t constant_count;
    bool has_uniform;
    bool pins_subgroups,
        fills_subgroups; // It requires the target's subgroup size, or full subgroups.
};

struct vyre_pipeline_layout vyre_pipeline_layout_of(const struct vyre_kernel *kernel);

// A kernel's compiled code.
struct vyre_binary {
    const void *spirv; // Aligned as words.
    size_t spirv_size;
    const void *cache; // Exactly what vyre_pipeline_precompile() once gave on this driver, or NULL.
    size_t cache_size;
};

vyre_status vyre_pipeline_create(struct vyre_device *device, struct vyre_pipeline_layout layout,
                                 struct vyre_binary binary, struct vyre_pipeline **out,
                                 struct vyre_error *error);
// Has the driver compile a pipeline in full, and appends its cache of that to `cache`. With those
// bytes, another process can create the pipeline quickly. Nothing else may be using the queues.
vyre_status vyre_pipeline_precompile(struct vyre_device *device, struct vyre_pipeline_layout layout,
                                     struct vyre_binary binary, struct vyre_string *cache,
                                     struct vyre_error *error);
void vyre_pipeline_destroy(struct vyre_device *device, struct vyre_pipeline *pipeline); // Or NULL.

// --- The layouts of cooperative matrices

// Returns the GLSL of a kernel that measures them, for free(); or NULL if memory ran out.
char *vyre_glsl_fragment_probe(const struct vyre_target *target);
extern const struct vyre_pipeline_layout vyre_fragment_probe_layout;

// Runs that kernel, and fills in the target's `knows_fragments` and `fragments`. It is slow, and
// nothing else may be using the device's queues.
vyre_status vyre_measure_fragments(struct vyre_device *device, struct vyre_binary probe,
                                   struct vyre_target *target, struct vyre_error *error);
// The same, from the tables that the kernel wrote.
void vyre_read_fragment_tables(const float *tables, struct vyre_target *target);

// --- Commands
//
// An encoder records commands into a command buffer, and knows from their ranges when they need a
// barrier. It keeps its first failure until the end.

struct vyre_encoder;

struct vyre_memory_range {
    const struct vyre_block *block;
    uint64_t offset, size;
    uint32_t alias_id; // Ranges with different ids are assumed not to overlap.
    bool written;
    bool mapped; // The host may read it.
};

enum vyre_command_kind { VYRE_COMMAND_LAUNCH, VYRE_COMMAND_COPY, VYRE_COMMAND_FILL };

struct vyre_command {
    enum vyre_command_kind kind;
    uint32_t range_count;
    // A launch's descriptors; a copy's source and destination; or the words that a fill writes.
    const struct vyre_memory_range *ranges;
    uint64_t units; // Workgroups or bytes. Never 0.

    const struct vyre_pipeline *pipeline;
    const uint32_t *constants;
    uint32_t first_group;
    uint32_t pattern;
};

// Records `count` of the command's units, from `first`. A fill may be cut only between words. If a
// barrier must come first, this records nothing and returns false.
bool vyre_encode(struct vyre_encoder *encoder, const struct vyre_command *command, uint64_t first,
                 uint64_t count);
// Does nothing if no command has come since the last barrier.
void vyre_encode_barrier(struct vyre_encoder *encoder);
// Executes a secondary command buffer, after all earlier commands and before all later ones.
void vyre_encode_secondary(struct vyre_encoder *encoder, const struct vyre_encoder *secondary);

// A secondary command buffer is recorded once, and executed many times. One thread makes and
// destroys all of a device's, and records one at a time. Returns NULL if memory ran out.
struct vyre_encoder *vyre_secondary_begin(struct vyre_device *device);
bool vyre_secondary_end(struct vyre_encoder *secondary);     // False if recording failed.
void vyre_secondary_destroy(struct vyre_encoder *secondary); // Accepts NULL.

// --- Queues
//
// The caller numbers a queue's submissions from 1. They finish in the order of these serials.
// Nothing orders one queue's work against another's.

struct vyre_command_queue;

#define VYRE_QUEUE_DEPTH 8 // Submissions that may be begun and unfinished at once.
#define VYRE_MAX_ENCODE_THREADS (VYRE_QUEUE_DEPTH - 2)

// On a device with VYRE_CAN_SECOND_QUEUE, a queue for short jobs runs beside one that is not.
vyre_status vyre_command_queue_create(struct vyre_device *device, bool for_short_jobs,
                                      struct vyre_command_queue **out, struct vyre_error *error);
void vyre_command_queue_destroy(struct vyre_command_queue *queue); // Accepts NULL.

// Begins a submission. Those with `thread` 0 must be encoded one at a time and in order, and their
// commands may overlap earlier submissions. Threads 1 to VYRE_MAX_ENCODE_THREADS can encode at the
// same time as all others, at the cost of a barrier on each side of the submission.
struct vyre_encoder *vyre_command_queue_begin(struct vyre_command_queue *queue, uint64_t serial,
                                              bool timed, unsigned thread);
// Ends a submission, which reaches the driver once all earlier ones have. Returns false if the
// queue has failed; vyre_command_queue_poll() then says why.
bool vyre_command_queue_submit(struct vyre_command_queue *queue, uint64_t serial);
// The serial of the last submission that has reached the driver.
uint64_t vyre_command_queue_submitted(const struct vyre_command_queue *queue);

// Sets `finished` to the serial of the last finished submission, without blocking. `issued` is the
// last serial that the caller has given out. Any failure means that the device is lost.
vyre_status vyre_command_queue_poll(struct vyre_command_queue *queue, uint64_t issued,
                                    uint64_t *finished, struct vyre_error *error);
// Blocks until the submission has finished or failed, or until the time is up.
void vyre_command_queue_wait(const struct vyre_command_queue *queue, uint64_t serial,
                             uint64_t timeout_ns);
// How long a finished submission ran. Returns false if it was not timed, or the device cannot tell.
bool vyre_command_queue_duration(const struct vyre_command_queue *queue, uint64_t serial,
                                 double *ns);

// These time the commands within a submission, on a device with VYRE_CAN_TIMESTAMPS. The first
// records a timestamp that is taken once all earlier commands have ended, and then a barrier. A
// submission numbers its timestamps from 0. The second copies the first `count` of them to mapped
// memory, as 64-bit ticks, where the host can read them without a call that might block.
#define VYRE_MAX_TIMESTAMPS 129
void vyre_command_queue_stamp(struct vyre_command_queue *queue, uint64_t serial, uint32_t number);
void vyre_command_queue_copy_stamps(struct vyre_command_queue *queue, uint64_t serial,
                                    uint32_t count, const struct vyre_chunk *to, uint64_t offset);
double vyre_command_queue_elapsed_ns(const struct vyre_command_queue *queue, uint64_t from_ticks,
                                     uint64_t to_ticks);

// For tests: the first acts as a lost device would. After the second, the submission with that
// serial and all later ones never finish.
void vyre_command_queue_inject_loss(struct vyre_command_queue *queue);
void vyre_command_queue_inject_stall(struct vyre_command_queue *queue, uint64_t serial);
