// Holds accounts to their quotas of memory.
#include "daemon/engine/memory/memory.h"

// So that an account whose quota is full of buffers can still run jobs on them.
#define JOB_RESERVE (4 << 20)
#define MEBIBYTES(bytes) ((double)(bytes) / (1 << 20))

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

// By default one account can take most of the memory, but leaves the others enough to work with.
uint64_t account_memory_limit(const struct account *account) {
    uint64_t all = account->memory->limit;
    return account->limits.memory_bytes ? account->limits.memory_bytes : all - all / 10;
}

uint64_t account_room(const struct account *account) {
    const struct memory *memory = account->memory;
    uint64_t limit = account_memory_limit(account);
    uint64_t in_quota = limit - VYRE_MIN(used(account), limit);
    uint64_t on_device = memory->limit - VYRE_MIN(memory->device_charges, memory->limit);
    return VYRE_MIN(VYRE_MIN(in_quota, on_device), memory->max_buffer_bytes);
}

uint64_t account_time_limit(const struct account *account) {
    uint64_t own = account->limits.time_limit_ns;
    return VYRE_MIN(own ? own : account->memory->env->settings.time_limit_ns, NEVER / 4);
}

static bool fits(uint64_t bytes, uint64_t in_use, uint64_t limit) {
    return in_use <= limit && bytes <= limit - in_use;
}

static vyre_status check_quota(const struct account *account, enum charge kind, uint64_t bytes,
                               struct vyre_error *error) {
    const struct memory *memory = account->memory;
    uint64_t limit = account_memory_limit(account);
    uint64_t reserve = kind == CHARGE_JOB ? VYRE_MIN(JOB_RESERVE, UINT64_MAX - limit) : 0;
    if (!fits(bytes, used(account), limit + reserve))
        return vyre_fail(error, VYRE_E_QUOTA,
                         "Free some buffers, or ask the administrator for more `memory`.",
                         "%" PRIu64 " more bytes would pass the tenant's memory quota: it uses "
                         "%" PRIu64 " bytes (%.1f MiB) of its limit of %" PRIu64 " (%.1f MiB)",
                         bytes, used(account), MEBIBYTES(used(account)), limit, MEBIBYTES(limit));
    if (kind == CHARGE_DEVICE && !fits(bytes, memory->device_charges, memory->limit))
        return vyre_fail(error, VYRE_E_DEVICE_MEMORY, "Free some buffers, or try again later.",
                         "the device has no room for %" PRIu64 " more bytes: all tenants together "
                         "use %.1f of the %.1f MiB that the daemon may take",
                         bytes, MEBIBYTES(memory->device_charges), MEBIBYTES(memory->limit));
    return VYRE_OK;
}

vyre_status account_charge_as(struct account *account, enum charge kind, uint64_t bytes,
                              struct vyre_error *error) {
    struct memory *memory = account->memory;
    vyre_status status = check_quota(account, kind, bytes, NULL);
    if (status != VYRE_OK) {
        memory->reclaim(memory, status == VYRE_E_QUOTA ? account : NULL);
        status = check_quota(account, kind, bytes, error);
    }
    if (status != VYRE_OK)
        return status;
    *(kind == CHARGE_DEVICE ? &account->usage.device_bytes : &account->usage.host_bytes) += bytes;
    memory->device_charges += kind == CHARGE_DEVICE ? bytes : 0;
    return VYRE_OK;
}

void account_refund_as(struct account *account, enum charge kind, uint64_t bytes) {
    *(kind == CHARGE_DEVICE ? &account->usage.device_bytes : &account->usage.host_bytes) -= bytes;
    account->memory->device_charges -= kind == CHARGE_DEVICE ? bytes : 0;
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
