// Measures which thread holds which element of a cooperative matrix, as Vulkan does not say.
#include "vulkan/backend.h"

#include "ir/base/fail.h"
#include "ir/base/math.h"

#include <string.h>

extern const char vyre_glsl_probe_fragments[];

// The probe writes this many tables for each type: one for each use, and the accumulator's again.
enum { TABLES = VYRE_MATRIX_USES + 1, MOST_PLACES = 256 };

#define PATIENCE_NS 10000000000

const struct vyre_pipeline_layout vyre_fragment_probe_layout = {
    .storage_count = 1, .pins_subgroups = true, .fills_subgroups = true};

char *vyre_glsl_fragment_probe(const struct vyre_target *target) {
    struct vyre_string glsl = {0};
    vyre_append(&glsl, "#version 460\n#define SIDE %u\n#define LANES %u\n#define BFLOAT16 %d\n%s",
                target->matrix_size, target->subgroup_size, target->bf16_matrices,
                vyre_glsl_probe_fragments);
    return vyre_string_take(&glsl);
}

// False unless each bit of a slot is one bit of its place.
static bool read_layout(const float *slots, uint32_t places, struct vyre_fragment_layout *layout) {
    *layout = (struct vyre_fragment_layout){{0}};
    unsigned bits = vyre_log2_up(places), slot_bits[8] = {0}, seen = 0;
    for (unsigned bit = 0; bit < bits; bit++) {
        for (unsigned j = 0; j < bits; j++) {
            if (slots[1U << bit] == (float)(1U << j)) {
                layout->bits[j] = (uint8_t)bit;
                seen |= slot_bits[bit] = 1U << j;
            }
        }
    }
    for (uint32_t place = 0; place < places; place++) {
        unsigned slot = 0;
        for (unsigned bit = 0; bit < bits; bit++)
            slot |= place >> bit & 1 ? slot_bits[bit] : 0;
        if (slots[place] != (float)slot)
            return false;
    }
    return seen == places - 1;
}

void vyre_read_fragment_tables(const float *tables, struct vyre_target *target) {
    uint32_t places = target->matrix_size * target->matrix_size;
    target->knows_fragments = places >= 2 * target->subgroup_size;
    for (unsigned i = 0; i < TABLES * (1U + target->bf16_matrices); i++) {
        struct vyre_fragment_layout layout;
        struct vyre_fragment_layout *known =
            &target->fragments[VYRE_MIN(i % TABLES, VYRE_MATRIX_ACCUMULATOR)];
        target->knows_fragments &= read_layout(tables + i * places, places, &layout);
        if (i < VYRE_MATRIX_USES)
            *known = layout;
        target->knows_fragments &= memcmp(known, &layout, sizeof layout) == 0;
    }
}

// Runs one workgroup, and says whether it finished.
static bool run(struct vyre_command_queue *queue, const struct vyre_pipeline *pipeline,
                const struct vyre_block *block) {
    struct vyre_memory_range range = {block, 0, block->size, .written = true, .mapped = true};
    struct vyre_command launch = {VYRE_COMMAND_LAUNCH, 1, &range, 1, pipeline, (uint32_t[]){0}};
    vyre_encode(vyre_command_queue_begin(queue, 1, false, 0), &launch, 0, 1);
    if (vyre_command_queue_submit(queue, 1))
        vyre_command_queue_wait(queue, 1, PATIENCE_NS);
    uint64_t finished = 0;
    return vyre_command_queue_poll(queue, 1, &finished, NULL) == VYRE_OK && finished;
}

vyre_status vyre_measure_fragments(struct vyre_device *device, struct vyre_binary probe,
                                   struct vyre_target *target, struct vyre_error *error) {
    struct vyre_pipeline *pipeline = NULL;
    struct vyre_block *block = NULL;
    struct vyre_command_queue *queue = NULL;
    vyre_status status =
        vyre_pipeline_create(device, vyre_fragment_probe_layout, probe, &pipeline, error);
    if (status == VYRE_OK)
        status = vyre_block_allocate(device, VYRE_MEMORY_HOST,
                                     sizeof(float[2 * TABLES][MOST_PLACES]), &block, error);
    if (status == VYRE_OK)
        status = vyre_command_queue_create(device, false, &queue, error);
    // What the device may still be using cannot be freed.
    if (status == VYRE_OK && !run(queue, pipeline, block))
        return vyre_fail(error, VYRE_E_DEVICE_LOST, "Check the device and its driver.",
                         "the device did not finish a first, small kernel");
    if (status == VYRE_OK)
        vyre_read_fragment_tables((const float *)(const void *)block->bytes, target);
    vyre_command_queue_destroy(queue);
    vyre_block_free(device, block);
    vyre_pipeline_destroy(device, pipeline);
    return status;
}
