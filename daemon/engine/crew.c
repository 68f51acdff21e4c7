// Decides which worker gets which chore.
#include "daemon/engine/core.h"

#define MAX_SMALL_BYTES (128 << 10)

static void enqueue(struct crew *crew, struct chore *chore, bool first) {
    struct docket *docket = &chore->account->docket;
    list_insert(&docket->queue, first ? NULL : docket->queue.last, &chore->link);
    docket->queued_compiles += chore->needs_child;
    if (docket->queued++ == 0)
        list_append(&crew->dockets, &docket->link);
}

static void dequeue(struct crew *crew, struct chore *chore) {
    struct docket *docket = &chore->account->docket;
    list_remove(&docket->queue, &chore->link);
    docket->queued_compiles -= chore->needs_child;
    list_remove(&crew->dockets, &docket->link);
    if (--docket->queued)
        list_append(&crew->dockets, &docket->link);
}

static bool is_small(const struct chore *chore) {
    return chore->size <= MAX_SMALL_BYTES;
}

// For the reserved worker. Chores that have proved slow come after all the others.
static struct chore *smallest_chore(const struct crew *crew) {
    struct chore *best = NULL;
    EACH (docket, &crew->dockets, struct docket, link) {
        EACH (chore, &docket->queue, struct chore, link) {
            if (is_small(chore) &&
                (!best ||
                 (chore->is_slow == best->is_slow ? chore->size < best->size : best->is_slow)))
                best = chore;
        }
    }
    return best;
}

static bool can_start(const struct worker *worker, const struct chore *chore) {
    return !chore->needs_child || worker->child_state == CHILD_READY ||
           (worker->child_state == CHILD_FAILED && !is_small(chore));
}

static bool has_its_share(const struct crew *crew, const struct docket *docket) {
    return docket->running >= crew->size - 2;
}

// For the other workers: the oldest chore of the account that has the fewest running on them. No
// account gets them all.
static struct chore *fairest_chore(const struct crew *crew, const struct worker *worker) {
    struct chore *best = NULL;
    EACH (docket, &crew->dockets, struct docket, link) {
        if (has_its_share(crew, docket) ||
            (best && docket->running >= best->account->docket.running))
            continue;
        EACH (chore, &docket->queue, struct chore, link) {
            if (can_start(worker, chore)) {
                best = chore;
                break;
            }
        }
    }
    return best;
}

static void run(struct worker *worker, struct chore *chore) {
    struct crew *crew = worker->crew;
    dequeue(crew, chore);
    chore->account->docket.running += worker != crew->workers;
    crew->running++;
    chore->unfinished = false;
    grants_open(worker, chore);
    worker->chore = chore;
    worker->state = WORKER_RUNNING;
    pthread_cond_signal(&worker->wake);
}

static void start_child(struct worker *worker) {
    worker->crew->starting++;
    worker->state = WORKER_STARTING_CHILD;
    pthread_cond_signal(&worker->wake);
}

static bool needs_more_children(const struct crew *crew) {
    uint32_t wanted = 0;
    EACH (docket, &crew->dockets, struct docket, link) {
        if (!has_its_share(crew, docket))
            wanted += VYRE_MIN(docket->queued_compiles, crew->size - 2 - docket->running);
    }
    return crew->starting < wanted;
}

// Starting a child takes longer than most compiles. So no chore is tied to a worker that has none:
// the chore stays queued for whichever is ready first.
static void give_work(struct worker *worker) {
    struct crew *crew = worker->crew;
    bool reserved = worker == crew->workers, absent = worker->child_state == CHILD_ABSENT;
    struct chore *chore = reserved ? smallest_chore(crew) : fairest_chore(crew, worker);
    worker->child.must_yield = false;
    if (chore && !(absent && chore->needs_child))
        run(worker, chore);
    else if (absent && (reserved || needs_more_children(crew)))
        start_child(worker);
}

// Size does not tell all, so a compile that proves slow leaves the reserved worker to a better
// claim.
static bool holds_others_up(const struct crew *crew, const struct chore *running) {
    EACH (docket, &crew->dockets, struct docket, link) {
        bool has_lost_its_turn = running->is_slow || docket != &running->account->docket;
        EACH (waiting, &docket->queue, struct chore, link) {
            if (waiting->size < running->size ||
                (has_lost_its_turn && is_small(waiting) && !waiting->is_slow))
                return true;
        }
    }
    return false;
}

// The first workers get most of the chores, so that the others seldom need a child.
void crew_dispatch(struct crew *crew) {
    pthread_mutex_lock(&crew->lock);
    for (struct worker *worker = crew->workers; worker < crew->workers + crew->size; worker++)
        if (worker->state == WORKER_IDLE)
            give_work(worker);
    pthread_mutex_unlock(&crew->lock);
    struct worker *reserved = crew->workers;
    if (reserved->chore && reserved->chore->needs_child && !reserved->chore->abandoned)
        reserved->child.must_yield = holds_others_up(crew, reserved->chore);
}

void crew_submit(struct crew *crew, struct chore *chore, struct vyre_account *account) {
    chore->account = account_ref(account);
    enqueue(crew, chore, false);
    crew_dispatch(crew);
}

static bool withdraw(struct crew *crew, struct chore *chore) {
    if (!chore->account || chore->worker)
        return false;
    dequeue(crew, chore);
    vyre_account_release(chore->account);
    chore->account = NULL;
    return true;
}

bool crew_abandon(struct crew *crew, struct chore *chore) {
    if (chore->worker)
        chore->worker->child.must_yield = chore->abandoned = true;
    return withdraw(crew, chore);
}

void crew_adopt(struct crew *crew, struct chore *chore, struct vyre_account *account) {
    if (chore->account && account->docket.queued + 1 < chore->account->docket.queued &&
        withdraw(crew, chore))
        crew_submit(crew, chore, account);
}

static void take_back(struct worker *worker) {
    struct crew *crew = worker->crew;
    struct chore *chore = worker->chore;
    struct vyre_account *account = chore->account;
    grants_close(chore);
    account->docket.running -= worker != crew->workers;
    crew->running--;
    worker->chore = NULL;
    chore->worker = NULL;
    if (chore->unfinished && !chore->abandoned && !worker->child.must_stop) {
        chore->is_slow |= chore->needs_child;
        chore->needs_child = true;
        enqueue(crew, chore, true);
        return;
    }
    chore->account = NULL;
    chore->done(chore);
    vyre_account_release(account);
    engine_wake_blocked(crew->engine);
}

void crew_collect(struct crew *crew) {
    if (!crew->running && !crew->starting)
        return;
    for (struct worker *worker = crew->workers; worker < crew->workers + crew->size; worker++) {
        pthread_mutex_lock(&crew->lock);
        grants_answer(worker);
        bool finished = worker->state == WORKER_FINISHED;
        worker->state = finished ? WORKER_IDLE : worker->state;
        pthread_mutex_unlock(&crew->lock);
        if (finished && worker->chore)
            take_back(worker);
        else if (finished)
            crew->starting--;
    }
    crew_dispatch(crew);
}
