// Charges for the memory that a chore takes while it runs, and refuses it to one that must give up.
// Accounts belong to the loop, so the chore's thread asks and waits.
#include "daemon/engine/core.h"

// The first grant is the daemon's own, and most chores need no other.
#define GRANT_BYTES (4 << 20)

static bool ask(struct vyre_meter *meter, size_t needed) {
    struct chore *chore = OWNER(meter, struct chore, meter);
    struct worker *worker = chore->worker;
    struct crew *crew = worker->crew;
    if (worker->refusal.code)
        return false;
    chore->unfinished |= child_must_give_up(&worker->child, uv_hrtime() - worker->began_at);
    if (chore->unfinished || needed <= worker->granted)
        return !chore->unfinished;
    pthread_mutex_lock(&crew->lock);
    worker->wanted = vyre_round_up(needed - worker->granted, GRANT_BYTES);
    uv_async_send(&crew->engine->wake);
    while (worker->wanted && !crew->stopping)
        pthread_cond_wait(&worker->wake, &crew->lock);
    pthread_mutex_unlock(&crew->lock);
    return needed <= worker->granted;
}

void grants_open(struct worker *worker, struct chore *chore) {
    chore->worker = worker;
    chore->meter = (struct vyre_meter){.ask = ask};
    worker->granted = GRANT_BYTES;
    worker->refusal.code = VYRE_OK;
}

void grants_answer(struct worker *worker) {
    struct chore *chore = worker->chore;
    if (!worker->wanted)
        return;
    if (lease_bytes(chore->account, worker->wanted, &worker->refusal) == VYRE_OK)
        worker->granted += worker->wanted;
    worker->wanted = 0;
    pthread_cond_signal(&worker->wake);
}

void grants_close(struct chore *chore) {
    lease_return_bytes(chore->account, chore->worker->granted - GRANT_BYTES);
}

const struct vyre_error *chore_failure(const struct chore *chore, const struct vyre_error *error) {
    return chore->worker->refusal.code ? &chore->worker->refusal : error;
}
