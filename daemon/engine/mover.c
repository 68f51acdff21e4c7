// Carries out the swap layer's moves, each as one job of copies.
#include "daemon/engine/layers.h"

// The moves for one working set. It lasts only as long as it has any.
struct move_stream {
    struct link link;
    struct swapper *swapper;
    struct account *payer;
    uint64_t working_set;  // Its id, or 0.
    struct stream *stream; // NULL once it has been closed.
    struct list moves;
    uint64_t last_tag;
};

static void close_if_idle(struct move_stream *own) {
    if (own->moves.first)
        return;
    stream_close(own->stream);
    own->stream = NULL;
}

static void on_completion(void *context, const struct completion *completion) {
    struct move_stream *own = context;
    own->payer->usage.device_ns += completion->device_ns;
    move_finish(own->swapper, OWNER(list_pop(&own->moves), struct move, link), completion->error,
                completion->device_ns);
    close_if_idle(own);
}

// Returns NULL if memory ran out.
static struct move_stream *stream_for(struct engine *engine, const struct buffer *buffer) {
    const struct working_set *set = user_of(buffer);
    struct move_stream model = {.swapper = &engine->swapper,
                                .payer = set ? set->account : buffer->account,
                                .working_set = set ? set->id : 0};
    // Others may be waiting for the move, so it must not wait for a suspension to end.
    struct account_usage usage;
    account_usage(model.payer, &usage);
    model.payer = usage.suspended ? engine->mover.account : model.payer;
    EACH (known, &engine->mover.streams, struct move_stream, link) {
        if (known->stream && known->payer == model.payer && known->working_set == model.working_set)
            return known;
    }
    struct move_stream *own = malloc(sizeof *own);
    struct stream_params params = {own, on_completion};
    if (!own || !(model.stream = bulk_stream_create(engine->mover.account, model.payer, &params))) {
        free(own);
        return NULL;
    }
    *own = model;
    account_ref(own->payer);
    list_append(&engine->mover.streams, &own->link);
    if (set)
        stream_set_priority(own->stream, set->priority);
    return own;
}

// A move over the bus has a task for each chunk of the copy. Each place has an alias of its own.
static bool write_tasks(struct account *account, const struct move *move, struct task *tasks) {
    const struct buffer *buffer = move->buffer;
    if (move->kind == MOVE_ZERO || move->kind == MOVE_ACROSS) {
        *tasks = (struct task){.kind = move->kind == MOVE_ZERO ? TASK_FILL : TASK_COPY,
                               .to = {buffer_create_alias(account, move->chunk)},
                               .size = buffer->charged};
        if (move->kind == MOVE_ACROSS)
            tasks->from.buffer = buffer_create_alias(account, buffer->chunk);
        return tasks->to.buffer && (tasks->from.buffer || move->kind == MOVE_ZERO);
    }
    bool is_out = move->kind == MOVE_OUT;
    uint64_t done = 0;
    EACH (part, &buffer->copy, struct vyre_chunk, link) {
        struct place device = {buffer_create_alias(account, is_out ? buffer->chunk : move->chunk),
                               done};
        struct place host = {buffer_create_alias(account, part)};
        uint64_t size = VYRE_MIN(part->size, buffer->charged - done);
        *tasks++ = (struct task){TASK_COPY, .from = is_out ? device : host,
                                 .to = is_out ? host : device, size};
        done += size;
        if (!device.buffer || !host.buffer)
            return false;
    }
    return true;
}

static bool submit(struct move_stream *own, struct account *account, const struct move *move) {
    size_t count = move->kind == MOVE_ZERO || move->kind == MOVE_ACROSS;
    for (const struct link *part = count ? NULL : move->buffer->copy.first; part; part = part->next)
        count++;
    struct task *tasks = calloc(count + 1, sizeof *tasks);
    struct job_params job = {.tasks = tasks, .task_count = count, .heard = own->last_tag};
    bool ok = tasks && write_tasks(account, move, tasks) &&
              stream_submit(own->stream, ++own->last_tag, &job, NULL) == VYRE_OK;
    for (size_t i = 0; tasks && i < count; i++) {
        buffer_unref(tasks[i].from.buffer);
        buffer_unref(tasks[i].to.buffer);
    }
    free(tasks);
    return ok;
}

static bool start_move(struct swapper *swapper, struct move *move) {
    struct engine *engine = OWNER(swapper, struct engine, swapper);
    struct move_stream *own = stream_for(engine, move->buffer);
    if (!own)
        return false;
    bool ok = submit(own, engine->mover.account, move);
    if (ok)
        list_append(&own->moves, &move->link);
    close_if_idle(own);
    return ok;
}

vyre_status mover_start(struct engine *engine, struct vyre_error *error) {
    struct account *account = engine->mover.account = account_create(engine, NULL);
    if (!account)
        return vyre_out_of_memory(error);
    account->totals = &engine->mover.totals;
    account->is_exempt = true;
    engine->swapper.start_move = start_move;
    return VYRE_OK;
}

// The scheduler has now destroyed the closed streams, which belonged to their payers' shares.
void mover_trim(struct mover *mover) {
    EACH (own, &mover->streams, struct move_stream, link) {
        if (own->stream)
            continue;
        list_remove(&mover->streams, &own->link);
        account_release(own->payer);
        free(own);
    }
}
