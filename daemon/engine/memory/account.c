// Holds accounts to their quotas of memory.
#include "daemon/engine/memory/memory.h"

// So that an account whose quota is full of buffers can still run jobs on them.
#define JOB_RESERVE (4 << 20)

struct account *account_ref(struct account *account) {
    account->refs++;
    return account;
}

static uint64_t used(const struct account *account) {
    return account->usage.device_bytes + account->usage.host_bytes;
}

static void destroy_if_unused(struct account *account) {
    if (!account->refs && !used(account))
        free(account);
}

void account_release(struct account *account) {
    if (!account)
        return;
    account->refs--;
    destroy_if_unused(account);
}

// What the account adds to the memory's `device_weights`.
static uint64_t device_weight(const struct account *account) {
    return account->usage.device_bytes ? account->limits.weight : 0;
}

void account_configure(struct account *account, const struct account_limits *limits) {
    account->memory->device_weights -= device_weight(account);
    account->limits = limits ? *limits : (struct account_limits){0};
    account->limits.weight = VYRE_MAX(account->limits.weight, 1);
    account->memory->device_weights += device_weight(account);
    account->memory->has_changed = true;
}

uint64_t account_memory_limit(const struct account *account) {
    uint64_t stated = account->limits.memory_bytes;
    return stated ? stated : account->memory->bounds.default_quota;
}

uint64_t account_room(const struct account *account) {
    const struct memory *memory = account->memory;
    uint64_t limit = account_memory_limit(account), room = memory_room(memory);
    uint64_t in_quota = vyre_sub_or_0(limit, used(account));
    uint64_t on_device = vyre_sub_or_0(room, memory->device_charges);
    return VYRE_MIN(VYRE_MIN(in_quota, on_device), memory->max_buffer_bytes);
}

uint64_t account_time_limit(const struct account *account) {
    uint64_t own = account->limits.time_limit_ns;
    return VYRE_MIN(own ? own : account->memory->env->settings.time_limit_ns, NEVER / 4);
}

static vyre_status check_quota(const struct account *account, enum charge kind, uint64_t bytes,
                               struct vyre_error *error) {
    uint64_t limit = account_memory_limit(account);
    uint64_t reserve = kind == CHARGE_JOB ? VYRE_MIN(JOB_RESERVE, UINT64_MAX - limit) : 0;
    if (!fits_within(bytes, used(account), limit + reserve))
        return vyre_fail(error, VYRE_E_QUOTA,
                         "Free some buffers, or ask the administrator for more `memory`.",
                         "%" PRIu64 " more bytes would pass the tenant's memory quota: it uses "
                         "%" PRIu64 " bytes (%.1f MiB) of its limit of %" PRIu64 " (%.1f MiB)",
                         bytes, used(account), MEBIBYTES(used(account)), limit, MEBIBYTES(limit));
    return VYRE_OK;
}

static bool is_in_job_reserve(const struct account *account, enum charge kind, uint64_t bytes) {
    return kind == CHARGE_JOB && fits_within(bytes, account->job_bytes, JOB_RESERVE);
}

static vyre_status check_bound(const struct account *account, enum charge kind, uint64_t bytes,
                               uint64_t largest, struct vyre_error *error) {
    if (kind == CHARGE_DEVICE)
        return check_device_bound(account, bytes, largest, error);
    return is_in_job_reserve(account, kind, bytes) ? VYRE_OK
                                                   : check_host_bound(account, bytes, error);
}

// Before it refuses, it frees what is kept only in case.
static vyre_status check(struct account *account, enum charge kind, uint64_t bytes,
                         uint64_t largest, struct vyre_error *error) {
    struct memory *memory = account->memory;
    if (account->is_exempt)
        return VYRE_OK;
    if (check_quota(account, kind, bytes, NULL) != VYRE_OK) {
        memory->reclaim(memory, account);
        if (check_quota(account, kind, bytes, error) != VYRE_OK)
            return VYRE_E_QUOTA;
    }
    if (check_bound(account, kind, bytes, largest, NULL) == VYRE_OK)
        return VYRE_OK;
    if (kind == CHARGE_DEVICE) {
        memory->reclaim(memory, NULL);
        memory_measure(memory);
    }
    return check_bound(account, kind, bytes, largest, error);
}

vyre_status account_check_device(struct account *account, uint64_t bytes, uint64_t largest,
                                 struct vyre_error *error) {
    return check(account, CHARGE_DEVICE, bytes, largest, error);
}

// A negated size is a refund.
static void add_charge(struct account *account, enum charge kind, uint64_t bytes) {
    struct memory *memory = account->memory;
    if (kind == CHARGE_DEVICE) {
        memory->device_weights -= device_weight(account);
        account->usage.device_bytes += bytes;
        memory->device_charges += bytes;
        memory->device_weights += device_weight(account);
    } else {
        account->usage.host_bytes += bytes;
        account->job_bytes += kind == CHARGE_JOB ? bytes : 0;
        memory->host_charges += bytes;
    }
}

vyre_status account_charge_as(struct account *account, enum charge kind, uint64_t bytes,
                              struct vyre_error *error) {
    // Every job comes here several times, and is nearly always within its reserve and its quota.
    bool is_small =
        is_in_job_reserve(account, kind, bytes) && used(account) <= account_memory_limit(account);
    vyre_status status = is_small ? VYRE_OK : check(account, kind, bytes, bytes, error);
    if (status == VYRE_OK)
        add_charge(account, kind, bytes);
    return status;
}

void account_refund_as(struct account *account, enum charge kind, uint64_t bytes) {
    add_charge(account, kind, -bytes);
}

vyre_status account_allocate(struct account *account, size_t size, uint64_t extra, void **out,
                             struct vyre_error *error) {
    vyre_status status = account_charge_as(account, CHARGE_JOB, size + extra, error);
    if (status != VYRE_OK || (*out = recycler_allocate(&account->memory->recycler, size)))
        return status;
    account_refund_as(account, CHARGE_JOB, size + extra);
    return vyre_out_of_memory(error);
}

void account_free(struct account *account, void *block, size_t size, uint64_t extra) {
    account_refund_as(account, CHARGE_JOB, size + extra);
    recycler_free(&account->memory->recycler, block, size);
}

vyre_status account_charge(struct account *account, uint64_t bytes, struct vyre_error *error) {
    return account_charge_as(account, CHARGE_HOST, bytes, error);
}

void account_refund(struct account *account, uint64_t bytes) {
    account_refund_as(account, CHARGE_HOST, bytes);
    destroy_if_unused(account);
}

// A plan's size is known late, when requests behind its job may have filled the quota. So each
// account has a reserve for plans. This is the part of `bytes` more that lies beyond the reserve.
static uint64_t plan_cost(const struct account *account, uint64_t bytes) {
    uint64_t reserve = account->memory->env->settings.plan_reserve;
    return VYRE_MAX(account->plan_bytes + bytes, reserve) - VYRE_MAX(account->plan_bytes, reserve);
}

vyre_status account_charge_plan(struct account *account, uint64_t bytes, struct vyre_error *error) {
    uint64_t cost = plan_cost(account, bytes);
    vyre_status status = cost ? account_charge(account, cost, error) : VYRE_OK;
    account->plan_bytes += status == VYRE_OK ? bytes : 0;
    return status;
}

void account_refund_plan(struct account *account, uint64_t bytes) {
    account->plan_bytes -= bytes;
    account_refund_as(account, CHARGE_HOST, plan_cost(account, bytes));
}
