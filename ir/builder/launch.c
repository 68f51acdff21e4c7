// The size of a kernel's groups, and of its launch.
#include "ir/builder/launch.h"

#include "ir/base/math.h"

#include <inttypes.h>

#define SIZES "(%" PRId64 ", %" PRId64 ", %" PRId64 ")"

void vyre_set_group(vyre_builder *b, int64_t x, int64_t y, int64_t z) {
    if (vyre_failed(b))
        return;
    const struct vyre_shape *sizes = VYRE_SHAPE(x, y, z);
    int64_t threads = vyre_shape_count(sizes);
    if (b->body.level != VYRE_KERNEL)
        vyre_refuse(b, VYRE_E_PROGRAM, "Leave it out.", "only a kernel has a group size");
    else if (x < 1 || y < 1 || z < 1)
        vyre_refuse(b, VYRE_E_PROGRAM, "Give each axis at least one thread.",
                    "a group of " SIZES " has no threads", x, y, z);
    else if (threads < 0 || threads > VYRE_MAX_GROUP_SIZE)
        vyre_refuse(b, VYRE_E_LIMIT, "Use smaller groups, and give each thread more to do.",
                    "a group of " SIZES " is past the limit of %d threads", x, y, z,
                    VYRE_MAX_GROUP_SIZE);
    else
        for (int axis = 0; axis < 3; axis++)
            b->body.group[axis] = (uint32_t)sizes->dims[axis];
}

static void set_launch(vyre_builder *b, bool in_threads, int64_t x, int64_t y, int64_t z) {
    if (vyre_failed(b))
        return;
    if (b->body.level == VYRE_TENSOR || (in_threads && b->body.level == VYRE_BLOCK))
        vyre_refuse(b, VYRE_E_PROGRAM, "Leave it out: the compiler chooses.",
                    "a program at this level has no number of %s",
                    in_threads ? "threads" : "groups");
    if (x < 0 || y < 0 || z < 0)
        vyre_refuse(b, VYRE_E_PROGRAM, "Use sizes of 0 or more.",
                    "the launch size " SIZES " is negative", x, y, z);
    b->launch_unit = in_threads ? VYRE_LAUNCH_THREADS : VYRE_LAUNCH_GROUPS;
    b->launch[0] = x;
    b->launch[1] = y;
    b->launch[2] = z;
}

void vyre_set_groups(vyre_builder *b, int64_t x, int64_t y, int64_t z) {
    set_launch(b, false, x, y, z);
}

void vyre_set_threads(vyre_builder *b, int64_t x, int64_t y, int64_t z) {
    set_launch(b, true, x, y, z);
}

static int64_t largest_written_buffer(const struct vyre_body *body) {
    int64_t largest = 0;
    for (uint32_t i = 0; i < body->param_count; i++)
        if (vyre_is_written(body->params[i].access))
            largest = VYRE_MAX(largest, vyre_shape_count(body->params[i].shape));
    return largest;
}

bool vyre_settle_launch(vyre_builder *b) {
    struct vyre_body *body = &b->body;
    if (b->launch_unit == VYRE_LAUNCH_IMPLIED && body->level == VYRE_BLOCK)
        return vyre_refuse(b, VYRE_E_PROGRAM, "Give it one, as in groups(4).",
                           "the block has no number of groups");
    if (b->launch_unit == VYRE_LAUNCH_IMPLIED)
        vyre_set_threads(b, largest_written_buffer(body), 1, 1);

    struct vyre_shape groups = {.rank = 3};
    bool fits = true;
    for (int axis = 0; axis < 3; axis++) {
        uint64_t unit = b->launch_unit == VYRE_LAUNCH_THREADS ? body->group[axis] : 1;
        groups.dims[axis] = (int64_t)vyre_div_up((uint64_t)b->launch[axis], unit);
        body->groups[axis] = (uint32_t)groups.dims[axis];
        // The compiler's own kernels lay all three axes end to end, and use no global id.
        fits &= b->is_compiler || groups.dims[axis] <= (INT64_C(1) << 32) / body->group[axis];
    }
    if (!fits || vyre_shape_count(&groups) < 0)
        return vyre_refuse(b, VYRE_E_LIMIT, "Give each thread more to do, or split the work.",
                           "a launch of " SIZES " groups is past the limit of %" PRId64
                           " groups, or of 2^32 threads on one axis",
                           groups.dims[0], groups.dims[1], groups.dims[2], VYRE_MAX_GROUPS);
    return true;
}
