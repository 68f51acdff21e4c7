// Creates accounts and streams, which have state in several of the engine's layers.
#include "daemon/engine/layers.h"

struct full_account {
    struct account base; // It comes first, so that the memory layer can free the whole.
    struct engine *engine;
    struct compile_queue compile_queue;
    struct share share;
};

struct account *account_create(struct engine *engine, const struct account_limits *limits) {
    struct full_account *full = malloc(sizeof *full);
    if (!full)
        return NULL;
    *full = (struct full_account){{&engine->memory, .refs = 1, .totals = &engine->memory.totals},
                                  engine,
                                  {&engine->compiler.pool, &full->base}};
    policy_add_account(&engine->scheduler.policy, &full->share);
    account_set_limits(&full->base, limits);
    return &full->base;
}

void account_set_limits(struct account *account, const struct account_limits *limits) {
    struct share *share = &((struct full_account *)account)->share;
    account_configure(account, limits);
    share->weight = account->limits.weight;
    share->priority = account->limits.priority;
}

void account_usage(const struct account *account, struct account_usage *usage) {
    *usage = account->usage;
    usage->memory_limit = account_memory_limit(account);
    usage->suspended = uv_hrtime() < ((const struct full_account *)account)->share.suspended_until;
}

static struct stream *add_stream(struct account *account, struct account *payer,
                                 const struct stream_params *params) {
    struct full_account *full = (struct full_account *)account;
    return scheduler_add_stream(&full->engine->scheduler, &full->compile_queue,
                                &((struct full_account *)payer)->share, params);
}

struct stream *stream_create(struct account *account, const struct stream_params *params) {
    return add_stream(account, account, params);
}

struct stream *bulk_stream_create(struct account *account, struct account *payer,
                                  const struct stream_params *params) {
    struct stream *stream = add_stream(account, payer, params);
    if (stream)
        OWNER(stream, struct scheduled_stream, base)->share.is_bulk = true;
    return stream;
}
