// Decides which worker gets which chore.
#include "daemon/engine/core.h"

#define MAX_SMALL_BYTES (128 << 10)
// What counts against an account, on the reserved worker, while it holds any of the others.
#define QUANTA_FOR_A_WORKER 8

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

// The shortest turn on the reserved worker. An interruption costs the start of a child, so shorter
// turns than that would leave a busy machine doing little else.
static uint64_t quantum_ns(const struct crew *crew) {
    return VYRE_MAX(crew->engine->tuning.quick_compile_ns, crew->child_start_ns);
}

// The time that counts against a chore when it competes with `rival` for the reserved worker: that
// of its own interrupted attempts, and some quanta for what the rest of its account has had.
// Without those, an account could stay first for ever by sending new kernels.
static uint64_t spent_ns(const struct crew *crew, const struct chore *chore,
                         const struct chore *rival) {
    const struct docket *docket = &chore->account->docket;
    uint32_t quanta = chore->account == rival->account
                          ? chore->slow_attempts
                          : docket->slow_attempts + (docket->running ? QUANTA_FOR_A_WORKER : 0);
    return chore->attempted_ns + quanta * quantum_ns(crew);
}

// Nothing tells which of two untried chores is quick: a short kernel can take long to compile. So
// ties go by size for a quantum, and then to the account that sent a job last for a quantum. The
// smallest chore and a newcomer's thus wait for one other, however many there are.
static bool goes_before(const struct crew *crew, const struct chore *a, const struct chore *b) {
    uint64_t a_ns = spent_ns(crew, a, b), b_ns = spent_ns(crew, b, a);
    if (a_ns != b_ns)
        return a_ns < b_ns;
    if (crew->prefers_latest && a->account != b->account)
        return a->account->docket.last_job_at > b->account->docket.last_job_at;
    return a->size < b->size;
}

// For the reserved worker.
static struct chore *least_served_chore(const struct crew *crew) {
    struct chore *best = NULL;
    EACH (docket, &crew->dockets, struct docket, link) {
        EACH (chore, &docket->queue, struct chore, link) {
            if (is_small(chore) && (!best || goes_before(crew, chore, best)))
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
    worker->began_at = uv_hrtime();
    worker->state = WORKER_RUNNING;
    pthread_cond_signal(&worker->wake);
}

static void start_child(struct worker *worker) {
    worker->crew->starting++;
    worker->began_at = uv_hrtime();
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
    struct chore *chore = reserved ? least_served_chore(crew) : fairest_chore(crew, worker);
    worker->child.yield_after_ns = NEVER;
    if (chore && !(absent && chore->needs_child))
        run(worker, chore);
    else if (absent && (reserved || needs_more_children(crew)))
        start_child(worker);
}

// How long the reserved worker's chore may run before it gives way. An interrupted chore starts
// again from the beginning, so the turns of slow ones must grow for any of them to finish.
static uint64_t turn_ns(const struct crew *crew, const struct chore *running) {
    uint64_t least = NEVER;
    EACH (docket, &crew->dockets, struct docket, link) {
        EACH (waiting, &docket->queue, struct chore, link) {
            if (is_small(waiting))
                least = VYRE_MIN(least, spent_ns(crew, waiting, running));
        }
    }
    return least == NEVER ? NEVER : quantum_ns(crew) + 2 * least;
}

// Called when a chore leaves the reserved worker, whether or not it has finished.
static void record_attempt(struct crew *crew, struct chore *chore, uint64_t ns) {
    crew->preferred_ns += ns;
    if (crew->preferred_ns >= quantum_ns(crew)) {
        crew->prefers_latest = !crew->prefers_latest;
        crew->preferred_ns = 0;
    }
    if (ns < quantum_ns(crew))
        return;
    struct docket *docket = &chore->account->docket;
    chore->attempted_ns += ns;
    chore->slow_attempts++;
    docket->slow_attempts++;
    EACH (waiting, &docket->queue, struct chore, link)
        waiting->slow_attempts++;
}

static void forget_old_attempts(struct docket *docket) {
    uint64_t minute = uv_hrtime() / MINUTE;
    docket->slow_attempts >>= VYRE_MIN(minute - docket->minute, 31);
    docket->minute = minute;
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
        reserved->child.yield_after_ns = turn_ns(crew, reserved->chore);
}

void crew_submit(struct crew *crew, struct chore *chore, struct vyre_account *account) {
    chore->account = account_ref(account);
    forget_old_attempts(&account->docket);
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
    if (chore->worker) {
        chore->abandoned = true;
        chore->worker->child.yield_after_ns = crew->engine->tuning.quick_compile_ns;
    }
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
    if (worker == crew->workers)
        record_attempt(crew, chore, uv_hrtime() - worker->began_at);
    if (chore->unfinished && !chore->abandoned && !worker->child.must_stop) {
        chore->needs_child = chore->compiles;
        enqueue(crew, chore, true);
        return;
    }
    chore->account = NULL;
    chore->done(chore);
    vyre_account_release(account);
    engine_wake_blocked(crew->engine);
}

static void note_start(struct worker *worker) {
    struct crew *crew = worker->crew;
    crew->starting--;
    if (worker == crew->workers)
        crew->child_start_ns = uv_hrtime() - worker->began_at;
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
            note_start(worker);
    }
    crew_dispatch(crew);
}
