// Spreads a job's scratch over buffers, which its stream keeps for the jobs that follow.
#include "daemon/engine/core.h"

bool scratch_lay_out(struct plan *plan) {
    struct vyre_plan *ir = plan->ir;
    uint64_t largest = plan->product.engine->stats.max_buffer_bytes;
    plan->scratch_places = VYRE_NEW(&ir->arena, struct scratch_place, ir->scratch_count);
    if (!plan->scratch_places)
        return false;
    // A buffer is only as large as its slots, so starting another wastes nothing. A slot that is
    // too large for any buffer gets one to itself, which is refused when a job asks for it.
    struct scratch_place next = {0};
    for (uint32_t i = 0; i < ir->scratch_count; i++) {
        uint64_t size = chunk_size(ir->scratch_sizes[i]);
        if (next.offset && next.offset + size > largest)
            next = (struct scratch_place){.buffer = next.buffer + 1};
        plan->scratch_places[i] = next;
        next.offset += size;
    }
    plan->scratch_buffer_count = ir->scratch_count ? next.buffer + 1 : 0;
    plan->scratch_bytes = VYRE_NEW(&ir->arena, uint64_t, plan->scratch_buffer_count);
    for (uint32_t i = 0; plan->scratch_bytes && i < ir->scratch_count; i++)
        plan->scratch_bytes[plan->scratch_places[i].buffer] += chunk_size(ir->scratch_sizes[i]);
    return plan->scratch_bytes;
}

void stream_drop_scratch(struct vyre_stream *stream) {
    list_remove(&stream->engine->with_scratch, &stream->with_scratch);
    for (uint32_t i = 0; i < stream->scratch_count; i++)
        vyre_buffer_unref(stream->scratch[i]);
    free(stream->scratch);
    stream->scratch = NULL;
    stream->scratch_count = 0;
}

static bool has_kept(const struct vyre_stream *stream, uint32_t number, uint64_t bytes) {
    const struct vyre_buffer *kept =
        number < stream->scratch_count ? stream->scratch[number] : NULL;
    return kept && !kept->failed && kept->size >= bytes;
}

// Refuses scratch that cannot all fit, before any of it is made. If it fits only without what the
// stream has kept, the charge drops that.
static vyre_status check_room(struct vyre_stream *stream, const struct script *script,
                              struct vyre_error *error) {
    uint64_t total = 0;
    bool has_all = true;
    for (uint32_t i = 0; i < script->scratch_count; i++) {
        total += script->scratch_bytes[i];
        has_all &= has_kept(stream, i, script->scratch_bytes[i]);
    }
    if (has_all)
        return VYRE_OK;
    vyre_status status = account_charge(stream->account, CHARGE_DEVICE, total, error);
    if (status == VYRE_OK)
        account_refund(stream->account, CHARGE_DEVICE, total);
    return status;
}

// Without the memory to keep it, the next job just makes its own.
static void keep(struct vyre_stream *stream, uint32_t number, struct vyre_buffer *buffer) {
    if (number >= stream->scratch_count) {
        struct vyre_buffer **longer =
            reallocarray(stream->scratch, number + 1, sizeof(struct vyre_buffer *));
        if (!longer)
            return;
        stream->scratch = longer;
        while (stream->scratch_count <= number)
            longer[stream->scratch_count++] = NULL;
    }
    stream->scratch[number] = vyre_buffer_ref(buffer);
    if (!list_has(&stream->engine->with_scratch, &stream->with_scratch))
        list_append(&stream->engine->with_scratch, &stream->with_scratch);
    engine_tidy_later(stream->engine);
}

// Makes the script's next buffer, in place of the one that the stream has kept.
static vyre_status make_next(struct vyre_stream *stream, struct script *script,
                             struct vyre_error *error) {
    uint32_t number = script->scratch_held;
    if (number < stream->scratch_count) {
        vyre_buffer_unref(stream->scratch[number]);
        stream->scratch[number] = NULL;
    }
    vyre_status status = buffer_allocate_scratch(stream, script->scratch_bytes[number],
                                                 &script->scratch[number], error);
    if (status == VYRE_OK)
        keep(stream, number, script->scratch[script->scratch_held++]);
    return status;
}

vyre_status scratch_obtain(struct job *job, bool *ready, struct vyre_error *error) {
    struct vyre_stream *stream = job->stream;
    struct script *script = job->script;
    stream->scratch_used = true;
    *ready = false;
    if (script->scratch_count > 1 && !script->scratch_held) {
        vyre_status status = check_room(stream, script, error);
        if (status != VYRE_OK)
            return status;
    }
    for (uint32_t i = 0; i < script->scratch_count; i++) {
        if (i == script->scratch_held) {
            // The job that zeroes a new buffer goes ahead of this one, which must wait for it.
            if (!has_kept(stream, i, script->scratch_bytes[i]))
                return make_next(stream, script, error);
            script->scratch[script->scratch_held++] = vyre_buffer_ref(stream->scratch[i]);
        }
        if (!buffer_is_usable(script->scratch[i], job))
            return VYRE_OK;
    }
    *ready = true;
    return VYRE_OK;
}
