// Accounts: their limits, and the memory that is charged to them.
#include "daemon/engine/core.h"

// So that an account whose quota is full of buffers can still run jobs on them.
#define JOB_RESERVE (4 << 20)
#define MEBIBYTES(bytes) ((double)(bytes) / (1 << 20))

struct vyre_account *vyre_account_create(struct vyre_engine *engine,
                                         const struct vyre_account_limits *limits) {
    struct vyre_account *account = malloc(sizeof *account);
    if (!account)
        return NULL;
    *account = (struct vyre_account){
        .engine = engine, .refs = 1, .tally = &engine->stats, .share.parent = &engine->policy.root};
    vyre_account_set_limits(account, limits);
    return account;
}

struct vyre_account *account_ref(struct vyre_account *account) {
    account->refs++;
    return account;
}

static uint64_t used(const struct vyre_account *account) {
    return account->usage.device_bytes + account->usage.host_bytes;
}

static void destroy_if_unused(struct vyre_account *account) {
    if (!account->refs && !used(account))
        free(account);
}

void vyre_account_release(struct vyre_account *account) {
    if (!account)
        return;
    account->refs--;
    destroy_if_unused(account);
}

void vyre_account_set_limits(struct vyre_account *account,
                             const struct vyre_account_limits *limits) {
    account->limits = limits ? *limits : (struct vyre_account_limits){0};
    account->share.weight = VYRE_MAX(account->limits.weight, 1);
    account->share.priority = account->limits.priority;
}

// By default one account can take most of the memory, but leaves the others enough to work with.
static uint64_t memory_limit(const struct vyre_account *account) {
    uint64_t all = account->engine->stats.memory_limit;
    return account->limits.memory_bytes ? account->limits.memory_bytes : all - all / 10;
}

uint64_t account_time_limit(const struct vyre_account *account) {
    uint64_t own = account->limits.time_limit_ns;
    return VYRE_MIN(own ? own : account->engine->tuning.time_limit_ns, NEVER / 4);
}

void vyre_account_usage(const struct vyre_account *account, struct vyre_account_usage *usage) {
    *usage = account->usage;
    usage->memory_limit = memory_limit(account);
    usage->suspended = uv_hrtime() < account->share.suspended_until;
}

static bool fits(uint64_t bytes, uint64_t in_use, uint64_t limit) {
    return in_use <= limit && bytes <= limit - in_use;
}

static vyre_status check(const struct vyre_account *account, enum charge kind, uint64_t bytes,
                         struct vyre_error *error) {
    const struct vyre_engine *engine = account->engine;
    uint64_t limit = memory_limit(account);
    uint64_t reserve = kind == CHARGE_JOB ? VYRE_MIN(JOB_RESERVE, UINT64_MAX - limit) : 0;
    if (!fits(bytes, used(account), limit + reserve))
        return vyre_fail(error, VYRE_E_QUOTA,
                         "Free some buffers, or ask the administrator for more `memory`.",
                         "%" PRIu64 " more bytes would pass the tenant's memory quota: it uses "
                         "%" PRIu64 " bytes (%.1f MiB) of its limit of %" PRIu64 " (%.1f MiB)",
                         bytes, used(account), MEBIBYTES(used(account)), limit, MEBIBYTES(limit));
    if (kind == CHARGE_DEVICE && !fits(bytes, engine->device_charges, engine->stats.memory_limit))
        return vyre_fail(error, VYRE_E_DEVICE_MEMORY, "Free some buffers, or try again later.",
                         "the device has no room for %" PRIu64 " more bytes: all tenants together "
                         "use %.1f of the %.1f MiB that the daemon may take",
                         bytes, MEBIBYTES(engine->device_charges),
                         MEBIBYTES(engine->stats.memory_limit));
    return VYRE_OK;
}

vyre_status account_charge(struct vyre_account *account, enum charge kind, uint64_t bytes,
                           struct vyre_error *error) {
    struct vyre_engine *engine = account->engine;
    vyre_status status = check(account, kind, bytes, NULL);
    if (status != VYRE_OK) {
        // Scratch that is only kept in case never makes anything fail.
        EACH (stream, &engine->with_scratch, struct vyre_stream, with_scratch) {
            if (status != VYRE_E_QUOTA || stream->account == account)
                stream_drop_scratch(stream);
        }
        status = check(account, kind, bytes, error);
    }
    if (status != VYRE_OK)
        return status;
    *(kind == CHARGE_DEVICE ? &account->usage.device_bytes : &account->usage.host_bytes) += bytes;
    engine->device_charges += kind == CHARGE_DEVICE ? bytes : 0;
    return VYRE_OK;
}

void account_refund(struct vyre_account *account, enum charge kind, uint64_t bytes) {
    *(kind == CHARGE_DEVICE ? &account->usage.device_bytes : &account->usage.host_bytes) -= bytes;
    account->engine->device_charges -= kind == CHARGE_DEVICE ? bytes : 0;
}

vyre_status vyre_account_charge(struct vyre_account *account, uint64_t bytes,
                                struct vyre_error *error) {
    return account_charge(account, CHARGE_HOST, bytes, error);
}

void vyre_account_refund(struct vyre_account *account, uint64_t bytes) {
    account_refund(account, CHARGE_HOST, bytes);
    destroy_if_unused(account);
}
