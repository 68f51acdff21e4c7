// A plan: the launches, copies and clears that carry out a program on one kind of device.
#pragma once

#include "ir/program.h"

// What decides how a matmul of [rows, depth] by [depth, columns] is best tiled.
struct vyre_matmul_shape {
    vyre_type type;
    uint32_t batches, rows, depth, columns;
    bool left_transposed, right_transposed; // In memory.
    // If not 0, each workgroup computes the whole left operand into shared memory, and holds it
    // there. This is then its rows, rounded up to a power of two.
    uint32_t held_rows;
};

// Which thread of a subgroup holds which element of a cooperative matrix. Each thread holds n
// elements. Bit j of lane * n + element is bit `bits[j]` of row * side + column.
struct vyre_fragment_layout {
    uint8_t bits[8];
};

// Vulkan lets a driver compute fma() as a multiply and an add, and does not say whether it does.
enum vyre_fma {
    VYRE_FMA_MAY_SPLIT,
    VYRE_FMA_FUSES,
    VYRE_FMA_SPLITS, // For tests: vyre splits it, and even a CPU device divides as a GPU does.
};

// What the compiler needs to know of a device. Every device has 64-bit integers, and 8- and 16-bit
// access to buffers.
struct vyre_target {
    uint32_t max_group_size;
    uint32_t max_shared_bytes;
    uint32_t max_bindings;      // Buffers in one launch, besides the control and scalar blocks.
    uint64_t max_binding_bytes; // In one of them.
    uint32_t binding_alignment; // Of a binding's offset: a power of two, and at least 16.
    uint32_t max_constants;     // 32-bit push constants, the first group's number included.
    // The size that subgroups can be pinned to, up to 64, with basic, arithmetic, ballot and
    // shuffle operations; or 1 to use none.
    uint32_t subgroup_size;
    // The 32-bit registers that the threads of a subgroup have between them, if that is far fewer
    // than NVIDIA's 8,192. Otherwise it is 0.
    uint32_t few_registers;
    uint32_t multiprocessors; // Or compute units, or cores. It may be a guess.
    bool is_cpu;
    bool cpu_layouts;      // Threads should hold few elements each, as suits a CPU.
    bool cuts_loops;       // The driver may silently end a long loop early.
    bool keeps_nan;        // SignedZeroInfNanPreserve, for f32.
    bool zeroes_outside;   // robustBufferAccess2: a load from outside a binding gives zeros.
    bool atomic_float;     // f32 atomic add, on buffers.
    bool atomic_64;        // 64-bit integer atomics, on buffers.
    bool shared_atomic_64; // The same on shared memory.
    bool float16;          // shaderFloat16, with rounding to nearest even.
    bool bfloat16;         // The bf16 type, in both the device and the shader compiler.
    // A shader that sets the rounding mode of f16 must set the same one for these.
    bool f32_rounds_as_f16, f64_rounds_as_f16;
    enum vyre_fma fma;

    // Kernels are written with square cooperative matrices of this side, which accumulate in f32.
    // It is 0 if there are none. The flags say which types their operands may have.
    uint32_t matrix_size;
    bool f16_matrices, bf16_matrices;
    // If the device's own matrices are not cubes, these are their M, N and K, and each square is
    // split into such pieces. The side is then 16, and each is 8 or 16. Otherwise they are 0.
    struct vyre_matrix_pieces {
        uint32_t m, n, k;
    } pieces;
    // Vulkan does not specify the layouts, so they are known only if they have been measured. Those
    // of pieces never are.
    bool knows_fragments;
    struct vyre_fragment_layout fragments[VYRE_MATRIX_USES];

    // A matmul is mergeable only if its published arrays have at least this many bytes.
    uint64_t least_merged_bytes;

    // If set, this picks one of `count` tilings. It is called on the planning thread. Tiling 0 is
    // the default, and all of them give the same bits.
    unsigned (*choose_tiling)(void *context, const struct vyre_matmul_shape *matmul,
                              unsigned count);
    void *context;
    // If set, this counts the planner's memory and the plan's. It must outlive the plan.
    struct vyre_meter *meter;
};

struct vyre_matrix_shape {
    uint32_t rows, columns;
};

// That of the device's own cooperative matrices.
static inline struct vyre_matrix_shape vyre_matrix_shape_of(const struct vyre_target *target,
                                                            enum vyre_matrix_use use) {
    const struct vyre_matrix_pieces *pieces = &target->pieces;
    if (!pieces->m)
        return (struct vyre_matrix_shape){target->matrix_size, target->matrix_size};
    return (struct vyre_matrix_shape){use == VYRE_MATRIX_B ? pieces->k : pieces->m,
                                      use == VYRE_MATRIX_A ? pieces->k : pieces->n};
}

// A plan works on slots: first the program's parameters, by number (a scalar's is unused), and
// then its scratch buffers. A parameter's slot starts `skew` bytes before its data, at a multiple
// of the binding alignment.
struct vyre_region {
    uint32_t slot;
    uint64_t offset, size; // Bytes. The size is never 0.
    bool read, written;
};

// The words of a job's control block. A poll copies the order, unless it is 0, to the
// acknowledgement word, which shows the daemon that the job's kernels are running.
enum {
    VYRE_CONTROL_ORDER,
    VYRE_CONTROL_STATUS,
    VYRE_CONTROL_ACK,
    // The first thread to fail a check fills in the rest: see "ir/checks.h".
    VYRE_CONTROL_TASK,
    VYRE_CONTROL_SITE,
    VYRE_CONTROL_INDEX_LOW,
    VYRE_CONTROL_INDEX_HIGH,
    VYRE_CONTROL_WORDS
};
// An order has a bit that stops the kernels, and above that bit a heartbeat number.
enum { VYRE_ORDER_STOP = 1, VYRE_ORDER_HEARTBEAT = 2 };
// Bits that kernels set in its status word.
enum { VYRE_STOPPED_BY_CANCEL = 1, VYRE_STOPPED_BY_DRIVER = 2, VYRE_FAILED_A_CHECK = 4 };

// One pipeline's worth of code, with a flat grid and flat groups. Descriptor set 0 holds a storage
// buffer for each binding; then, if it uses them and in this order, the job's control block as a
// storage buffer, and the job's scalars as a uniform buffer: one vyre_cell for each scalar
// parameter of the program, in order, padded to a multiple of 16 bytes. Push constant 0 is added to
// the number of each group, so a launch can be cut anywhere; the step's constants follow it.
struct vyre_kernel {
    const struct vyre_body *body;
    uint32_t group_size;
    uint32_t binding_count, constant_count;
    bool polls_at_start; // Each group looks for an order to stop before it does anything else.
    // The most work that a group can begin after such an order, in instructions of single threads.
    uint64_t group_cost;
    bool can_stop; // It polls, or reports that the driver cut its loops short.
    // If it has checks, its step's first constant is 0, and the caller must replace that with the
    // number of the task.
    bool has_checks;
    bool uses_control, uses_scalars; // It uses the control block if it can stop or has checks.
    bool pins_subgroups;             // It needs the target's subgroup size...
    bool fills_subgroups;            // ...and full subgroups.
    bool uses_matrices;              // Cooperative ones.

    const struct vyre_kernel_detail *detail; // For the code generator: see "ir/lower/kernel.h".
};

enum vyre_step_kind { VYRE_STEP_LAUNCH, VYRE_STEP_COPY, VYRE_STEP_CLEAR, VYRE_STEP_REPEAT };

// Steps behave as if run in order; their regions say which really need a barrier between them.
struct vyre_step {
    enum vyre_step_kind kind;
    // A launch's bindings, each at an aligned offset; a copy's source and destination; what a
    // clear zeroes, which is whole words; or the word that a repeat tests.
    const struct vyre_region *regions;
    uint32_t region_count;
    uint32_t back_to; // The step that follows a repeat whose word is not 0.

    // The rest is for a launch.
    const struct vyre_kernel *kernel;
    uint32_t first_group, group_count; // The count is never 0.
    const uint32_t *constants;
    uint64_t bytes_read, bytes_written; // Lower bounds.
    uint64_t operations;                // Twice a matmul's or attention's multiply-adds, or 0.
    const char *layout;                 // How the work is spread over threads, in a few words.
    const vyre_value *sources;          // The entry body's instructions that it computes.
    uint32_t source_count;
    const struct vyre_mergeable *mergeable; // Or NULL.
};

enum {
    VYRE_MOST_MERGED_ROWS = 64,
    VYRE_ROWS_SLOT = INT32_MAX, // Stands for a job's rows of a merged matmul's operand or result.
};
// The parameters of a merged matmul. The published arrays follow these.
enum { VYRE_MERGED_OPERAND, VYRE_MERGED_RESULT, VYRE_MERGED_WEIGHTS };

// A launch of a thin matmul whose right operand is made of published arrays alone. Three launches
// give the same bits in its place, and the second can take the rows of other jobs too.
struct vyre_mergeable {
    struct vyre_step gather;  // Computes the left operand, and writes it to VYRE_ROWS_SLOT.
    struct vyre_body matmul;  // For one row. Its result has not been rounded, nor its parts added.
    struct vyre_step scatter; // Reads the result from that slot, and has the epilogue and checks.
    uint32_t rows;
    const uint32_t *slots; // For each of the published arrays: the parameter that it is.
};

// Makes a mergeable's matmul for any number of rows, up to VYRE_MOST_MERGED_ROWS.
vyre_status vyre_merged_matmul(const struct vyre_mergeable *mergeable, uint32_t rows,
                               vyre_program **out, struct vyre_error *error);

// A plan never changes, and holds no pointer into its program.
struct vyre_plan {
    struct vyre_arena arena; // Holds everything here.
    struct vyre_step *steps;
    uint32_t step_count;
    uint32_t param_count, scalar_count;
    // In bytes, each a multiple of 16. What they hold at the start does not matter.
    uint64_t *scratch_sizes;
    uint32_t scratch_count;
};

// How a parameter's buffer is bound. It has no padding, so it can be hashed.
struct vyre_placement {
    uint16_t skew;         // A multiple of the element size, and less than the binding alignment.
    uint16_t is_published; // Other jobs may read the same array, and none can write it.
};

// `placements` has an entry for each parameter, or is NULL for all zeros. No written parameter may
// overlap another. Errors carry the program's labels. Safe on any thread; time and memory are
// linear in the program.
vyre_status vyre_plan_create(const vyre_program *program, const struct vyre_target *target,
                             const struct vyre_placement *placements, struct vyre_plan **out,
                             struct vyre_error *error);
void vyre_plan_destroy(struct vyre_plan *plan); // Accepts NULL.

// Appends a few lines that describe one step, with the names and labels of `program`. That may
// differ from the program that was planned in its names and labels, but in nothing else.
struct vyre_string;
void vyre_step_explain(const struct vyre_plan *plan, uint32_t step, const vyre_program *program,
                       struct vyre_string *out);
// Appends only the ops that a launch computes and their lines, or else the program's name. The list
// is cut short once it has `most` bytes, which bounds the time that this takes too.
void vyre_step_list_sources(const struct vyre_step *step, const vyre_program *program, size_t most,
                            struct vyre_string *out);
// The bytes that a launch reads and writes: all of each array that it binds, unless its threads
// cannot reach that much. The time that this takes is linear in the kernel.
uint64_t vyre_step_traffic(const struct vyre_step *step);
