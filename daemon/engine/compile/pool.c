// Decides which worker gets which task, and for how long.
#include "daemon/engine/compile/pool.h"

#define MAX_SMALL_BYTES (128 << 10)
// What counts against an account on the reserved worker, while it holds any of the others.
#define QUANTA_FOR_A_WORKER 8
// Children that start together wait for each other in the driver, so the first is ready late.
#define MAX_STARTING 2

static void enqueue(struct compile_task *task, bool first) {
    struct compile_queue *queue = task->queue;
    list_insert(&queue->tasks, first ? NULL : queue->tasks.last, &task->link);
    queue->queued_compiles += task->needs_child;
    if (queue->queued++ == 0)
        list_append(&queue->pool->queues, &queue->link);
}

static void dequeue(struct compile_task *task) {
    struct compile_queue *queue = task->queue;
    list_remove(&queue->tasks, &task->link);
    queue->queued_compiles -= task->needs_child;
    list_remove(&queue->pool->queues, &queue->link);
    if (--queue->queued)
        list_append(&queue->pool->queues, &queue->link);
}

// --- The reserved worker

static bool is_small(const struct compile_task *task) {
    return task->size <= MAX_SMALL_BYTES;
}

// The shortest turn. An interruption costs the start of a child, so shorter turns than that would
// leave a busy machine doing little else.
static uint64_t quantum_ns(const struct compile_pool *pool) {
    return VYRE_MAX(pool->env->settings.quick_compile_ns, pool->child_start_ns);
}

// The time that counts against a task when it competes with `rival`: that of its own interrupted
// attempts, and some quanta for what the rest of its account has had. Without those, an account
// could stay first for ever by sending new kernels.
static uint64_t spent_ns(const struct compile_task *task, const struct compile_task *rival) {
    const struct compile_queue *queue = task->queue;
    uint32_t quanta = queue == rival->queue
                          ? task->slow_attempts
                          : queue->slow_attempts + (queue->running ? QUANTA_FOR_A_WORKER : 0);
    return task->attempted_ns + quanta * quantum_ns(queue->pool);
}

// Nothing tells which of two untried tasks is quick, since a short kernel can take long to compile.
// So ties go to the smaller task for a quantum, and then to the account that sent a job last for a
// quantum. The smallest task and a newcomer's thus wait for one other, however many there are.
static bool goes_before(const struct compile_task *a, const struct compile_task *b) {
    uint64_t a_ns = spent_ns(a, b), b_ns = spent_ns(b, a);
    if (a_ns != b_ns)
        return a_ns < b_ns;
    if (a->queue->pool->prefers_latest && a->queue != b->queue)
        return a->queue->last_job_at > b->queue->last_job_at;
    return a->size < b->size;
}

static struct compile_task *least_served_task(const struct compile_pool *pool) {
    struct compile_task *best = NULL;
    EACH (queue, &pool->queues, struct compile_queue, link) {
        EACH (task, &queue->tasks, struct compile_task, link) {
            if (is_small(task) && (!best || goes_before(task, best)))
                best = task;
        }
    }
    return best;
}

// How long the running task may go on before it yields. An interrupted task starts again from the
// beginning, so the turns of slow ones must grow for any of them to finish.
static uint64_t turn_ns(const struct compile_pool *pool, const struct compile_task *running) {
    uint64_t least = NEVER;
    EACH (queue, &pool->queues, struct compile_queue, link) {
        EACH (waiting, &queue->tasks, struct compile_task, link) {
            if (is_small(waiting))
                least = VYRE_MIN(least, spent_ns(waiting, running));
        }
    }
    return least == NEVER ? NEVER : quantum_ns(pool) + 2 * least;
}

// Called when a task leaves the reserved worker, whether or not it has finished.
static void record_attempt(struct compile_pool *pool, struct compile_task *task, uint64_t ns) {
    pool->preferred_ns += ns;
    if (pool->preferred_ns >= quantum_ns(pool)) {
        pool->prefers_latest = !pool->prefers_latest;
        pool->preferred_ns = 0;
    }
    if (ns < quantum_ns(pool))
        return;
    task->attempted_ns += ns;
    task->slow_attempts++;
    task->queue->slow_attempts++;
    EACH (waiting, &task->queue->tasks, struct compile_task, link)
        waiting->slow_attempts++;
}

// --- The other workers

static bool can_start(const struct worker *worker, const struct compile_task *task) {
    return !task->needs_child || worker->child_state == CHILD_READY ||
           (worker->child_state == CHILD_FAILED && !is_small(task));
}

// How many more of these workers the account may have. No account gets them all.
static uint32_t workers_left_for(const struct compile_queue *queue) {
    uint32_t most = queue->pool->size - 2;
    return (uint32_t)vyre_sub_or_0(most, queue->running);
}

// The oldest task of the account that has the fewest running.
static struct compile_task *fairest_task(const struct worker *worker) {
    struct compile_task *best = NULL;
    EACH (queue, &worker->pool->queues, struct compile_queue, link) {
        if (!workers_left_for(queue) || (best && queue->running >= best->queue->running))
            continue;
        EACH (task, &queue->tasks, struct compile_task, link) {
            if (can_start(worker, task)) {
                best = task;
                break;
            }
        }
    }
    return best;
}

static bool needs_more_children(const struct compile_pool *pool) {
    uint32_t wanted = 0;
    EACH (queue, &pool->queues, struct compile_queue, link)
        wanted += VYRE_MIN(queue->queued_compiles, workers_left_for(queue));
    return pool->starting < VYRE_MIN(wanted, MAX_STARTING);
}

// --- Dispatching

static void start_step(struct worker *worker, enum worker_state state) {
    worker->pool->running += state == WORKER_RUNNING;
    worker->pool->starting += state == WORKER_STARTING_CHILD;
    worker->child.yield_after_ns = worker->pool->aborted ? 0 : NEVER;
    worker->state = state;
    worker->since = uv_hrtime();
    work_submit(&worker->thread, &worker->step);
}

// Starting a child takes longer than most compiles. So no compile is tied to a worker that has no
// child: it stays queued for whichever worker is ready first.
static void give_work(struct worker *worker) {
    struct compile_pool *pool = worker->pool;
    bool absent = worker->child_state == CHILD_ABSENT;
    struct compile_task *task =
        worker->is_reserved ? least_served_task(pool) : fairest_task(worker);
    if (task && !(absent && task->needs_child)) {
        dequeue(task);
        task->queue->running += !worker->is_reserved;
        worker_take_task(worker, task, task->queue->account);
        start_step(worker, WORKER_RUNNING);
    } else if (absent && (worker->is_reserved || needs_more_children(pool))) {
        start_step(worker, WORKER_STARTING_CHILD);
    } else if (!absent && !worker->is_reserved) {
        // A child holds memory on the host and on the device, so an idle one does not stay.
        uint64_t end_at = worker->child_used_at + pool->env->settings.child_idle_ns;
        if (uv_hrtime() >= end_at)
            start_step(worker, WORKER_ENDING_CHILD);
        else
            pool->dispatch_at = VYRE_MIN(pool->dispatch_at, end_at);
    }
}

// The first workers get most of the tasks, so that the others seldom need a child.
void compile_pool_dispatch(struct compile_pool *pool) {
    pool->dispatch_at = NEVER;
    for (struct worker *worker = pool->workers; worker < pool->workers + pool->size; worker++)
        if (worker->state == WORKER_IDLE)
            give_work(worker);
    struct worker *reserved = pool->workers;
    if (reserved->task && !reserved->task->abandoned && !pool->aborted)
        reserved->child.yield_after_ns = turn_ns(pool, reserved->task);
}

static void finish_task(struct worker *worker, uint64_t ns) {
    struct compile_pool *pool = worker->pool;
    struct compile_task *task = worker->task;
    struct account *account = task->queue->account;
    worker_drop_task(worker);
    task->queue->running -= !worker->is_reserved;
    if (worker->is_reserved)
        record_attempt(pool, task, ns);
    if (task->unfinished && !task->abandoned && !pool->aborted) {
        task->needs_child = task->compiles;
        enqueue(task, true);
        return;
    }
    task->queue = NULL;
    task->done(task);
    account_release(account);
    pool->task_done(pool->context);
}

static void finish_step(struct work *step) {
    struct worker *worker = OWNER(step, struct worker, step);
    struct compile_pool *pool = worker->pool;
    uint64_t ns = uv_hrtime() - worker->since;
    pool->running -= worker->state == WORKER_RUNNING;
    pool->starting -= worker->state == WORKER_STARTING_CHILD;
    if (worker->state == WORKER_STARTING_CHILD && worker->is_reserved)
        pool->child_start_ns = ns;
    if (!worker->task || worker->task->needs_child)
        worker->child_used_at = worker->since + ns;
    worker->state = WORKER_IDLE;
    if (worker->task)
        finish_task(worker, ns);
    compile_pool_dispatch(pool);
}

// --- Tasks

void compile_task_submit(struct compile_task *task, struct compile_queue *queue) {
    uint64_t minute = uv_hrtime() / MINUTE;
    queue->slow_attempts >>= VYRE_MIN(minute - queue->minute, 31);
    queue->minute = minute;
    account_ref(queue->account);
    task->queue = queue;
    enqueue(task, false);
    compile_pool_dispatch(queue->pool);
}

static bool withdraw(struct compile_task *task) {
    if (!task->queue || task->worker)
        return false;
    dequeue(task);
    account_release(task->queue->account);
    task->queue = NULL;
    return true;
}

bool compile_task_abandon(struct compile_task *task) {
    struct worker *worker = task->worker;
    task->abandoned = worker != NULL;
    if (worker && !worker->pool->aborted)
        worker->child.yield_after_ns = worker->pool->env->settings.quick_compile_ns;
    return withdraw(task);
}

void compile_task_share(struct compile_task *task, struct compile_queue *queue) {
    if (task->queue && queue->queued + 1 < task->queue->queued && withdraw(task))
        compile_task_submit(task, queue);
}

// --- Starting and ending

void compile_pool_init(struct compile_pool *pool, struct environment *env,
                       void (*task_done)(void *context), void *context) {
    pool->env = env;
    pool->task_done = task_done;
    pool->context = context;
    uint32_t cores = uv_available_parallelism();
    pool->size = VYRE_MIN(VYRE_MAX(cores + 1, 4), MAX_WORKERS);
    for (uint32_t i = 0; i < pool->size; i++) {
        pool->workers[i] = (struct worker){.pool = pool,
                                           .is_reserved = i == 0,
                                           .step = {worker_run_step, finish_step},
                                           .child = {env, .yield_after_ns = NEVER}};
        uv_sem_init(&pool->workers[i].answered, 0);
    }
    child_start(&pool->workers[0].child);
}

vyre_status compile_pool_start(struct compile_pool *pool, struct vyre_error *error) {
    vyre_status status = VYRE_OK;
    for (uint32_t i = 0; status == VYRE_OK && i < pool->size; i++)
        status = work_queue_start(&pool->workers[i].thread, &pool->env->mailbox, 1, 0, error);
    return status;
}

void compile_pool_abort(struct compile_pool *pool) {
    pool->aborted = true;
    for (uint32_t i = 0; i < pool->size; i++)
        pool->workers[i].child.yield_after_ns = 0;
}

void compile_pool_stop(struct compile_pool *pool) {
    for (uint32_t i = 0; i < pool->size; i++) {
        work_queue_stop(&pool->workers[i].thread);
        child_kill(&pool->workers[i].child);
    }
}
