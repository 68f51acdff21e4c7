// Starts the move of one buffer, and records its end. A move that fails changes nothing.
#include "daemon/engine/swap/swap.h"

void move_start(struct swapper *swapper, enum move_kind kind, struct buffer *buffer,
                struct vyre_chunk *chunk) {
    struct move *move = malloc(sizeof *move);
    if (!move) {
        pool_free(swapper->memory, VYRE_MEMORY_DEVICE, chunk);
        vyre_out_of_memory(&swapper->failure);
        return;
    }
    *move = (struct move){kind, buffer_ref(buffer), chunk};
    buffer_set_moving(buffer, true);
    if (kind == MOVE_OUT) {
        buffer_allocate_copy(buffer);
        swapper->moves_out++;
    }
    if (!swapper->start_move(swapper, move))
        move_finish(swapper, move, &swapper->memory->out_of_memory, 0);
}

static void count(struct swapper *swapper, const struct move *move, uint64_t device_ns) {
    struct account_usage *usage = &move->buffer->account->usage;
    uint64_t bytes = move->buffer->charged;
    if (move->kind == MOVE_ACROSS)
        swapper->compacted_bytes += bytes;
    if (move->kind != MOVE_IN && move->kind != MOVE_OUT)
        return;
    *(move->kind == MOVE_IN ? &usage->swap_in_bytes : &usage->swap_out_bytes) += bytes;
    swapper->moved_bytes += (double)bytes;
    swapper->move_ns += (double)device_ns;
}

void move_finish(struct swapper *swapper, struct move *move, const struct vyre_error *error,
                 uint64_t device_ns) {
    struct buffer *buffer = move->buffer;
    swapper->memory->has_changed = true;
    if (!error)
        count(swapper, move, device_ns);
    else
        swapper->failure = *error;
    if (error && move->kind == MOVE_OUT) {
        buffer_drop_copy(buffer);
    } else if (error) {
        pool_free(swapper->memory, VYRE_MEMORY_DEVICE, move->chunk);
    } else if (move->kind != MOVE_OUT) {
        buffer_set_chunk(buffer, move->chunk);
        buffer_set_residence(buffer, RESIDENCE_RESIDENT);
    }
    buffer_set_moving(buffer, false);
    buffer_unref(buffer);
    swapper->has_forced &= error != NULL;
    swapper->moves_out -= move->kind == MOVE_OUT;
    free(move);
}
