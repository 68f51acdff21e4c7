// Decides which worker gets which chore.
#include "daemon/engine/core.h"

#define MAX_SMALL_BYTES (128 << 10)

static struct chore *first_of(const struct list *queue) {
    return OWNER(queue->first, struct chore, link);
}

static struct list *queue_of(const struct chore *chore) {
    struct docket *docket = &chore->account->docket;
    return chore->is_large ? &docket->large : &docket->small;
}

static void enqueue(struct crew *crew, struct chore *chore, bool first) {
    struct docket *docket = &chore->account->docket;
    struct list *queue = queue_of(chore);
    list_insert(queue, first ? NULL : queue->last, &chore->link);
    crew->queued_compiles += chore->needs_child;
    if (docket->queued++ == 0)
        list_append(&crew->dockets, &docket->link);
}

static void dequeue(struct crew *crew, struct chore *chore) {
    struct docket *docket = &chore->account->docket;
    list_remove(queue_of(chore), &chore->link);
    crew->queued_compiles -= chore->needs_child;
    list_remove(&crew->dockets, &docket->link);
    if (--docket->queued)
        list_append(&crew->dockets, &docket->link);
}

// For the reserved worker: the smallest of the accounts' next small chores.
static struct chore *smallest_chore(const struct crew *crew) {
    struct chore *best = NULL;
    EACH (docket, &crew->dockets, struct docket, link) {
        struct chore *chore = first_of(&docket->small);
        if (chore && (!best || chore->size < best->size))
            best = chore;
    }
    return best;
}

// The large one, since no other worker would take it; but only what this one can start at once.
static struct chore *next_of(const struct docket *docket, const struct worker *worker) {
    struct chore *large = first_of(&docket->large), *small = first_of(&docket->small);
    if (large && (worker->child_state != CHILD_ABSENT || !large->needs_child))
        return large;
    return small && (worker->child_state == CHILD_READY || !small->needs_child) ? small : NULL;
}

// For the other workers: a chore of the account that has the fewest running.
static struct chore *fairest_chore(const struct crew *crew, const struct worker *worker) {
    struct chore *best = NULL;
    EACH (docket, &crew->dockets, struct docket, link) {
        struct chore *chore = next_of(docket, worker);
        if (chore && (!best || docket->running < best->account->docket.running))
            best = chore;
    }
    return best;
}

static void run(struct worker *worker, struct chore *chore) {
    struct crew *crew = worker->crew;
    dequeue(crew, chore);
    chore->account->docket.running++;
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

// Starting a child takes longer than most compiles. So no chore is tied to a worker that has none:
// the chore stays queued for whichever is ready first.
static void give_work(struct worker *worker) {
    struct crew *crew = worker->crew;
    bool reserved = worker == crew->workers, has_child = worker->child_state != CHILD_ABSENT;
    struct chore *chore = !reserved   ? fairest_chore(crew, worker)
                          : has_child ? smallest_chore(crew)
                                      : NULL;
    worker->child.must_yield = false;
    if (chore)
        run(worker, chore);
    else if (!has_child && (reserved || crew->starting < crew->queued_compiles))
        start_child(worker);
}

// Size does not tell all, so a slow compile leaves the reserved worker to anyone who waits for it.
static bool holds_others_up(const struct crew *crew, const struct chore *running) {
    EACH (docket, &crew->dockets, struct docket, link) {
        const struct chore *waiting = first_of(&docket->small);
        if (waiting && (waiting->account != running->account || waiting->size < running->size))
            return true;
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
    if (reserved->chore && !reserved->chore->abandoned)
        reserved->child.must_yield = holds_others_up(crew, reserved->chore);
}

void crew_submit(struct crew *crew, struct chore *chore, struct vyre_account *account) {
    chore->account = account_ref(account);
    chore->is_large |= chore->size > MAX_SMALL_BYTES;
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
    account->docket.running--;
    crew->running--;
    worker->chore = NULL;
    chore->worker = NULL;
    if (chore->unfinished && !chore->abandoned && !worker->child.must_stop) {
        chore->is_large |= chore->needs_child;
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
