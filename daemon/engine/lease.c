// Charges for plans. Each account that holds one answers for all of it, once, until it lets go.
#include "daemon/engine/core.h"

struct lease {
    struct link link;
    struct vyre_account *account;
    uint64_t holders;
};

static struct lease *find(const struct plan *plan, const struct vyre_account *account) {
    EACH (lease, &plan->leases, struct lease, link) {
        if (lease->account == account)
            return lease;
    }
    return NULL;
}

// A plan's size is known late, when requests behind its job may have filled the quota. So each
// account has a reserve for plans, and pays only for what is beyond that.
static uint64_t price(const struct vyre_account *account, uint64_t bytes) {
    uint64_t reserve = account->engine->tuning.plan_reserve;
    return VYRE_MAX(account->leased + bytes, reserve) - VYRE_MAX(account->leased, reserve);
}

vyre_status lease_bytes(struct vyre_account *account, uint64_t bytes, struct vyre_error *error) {
    uint64_t due = price(account, bytes);
    vyre_status status = due ? account_charge(account, CHARGE_HOST, due, error) : VYRE_OK;
    account->leased += status == VYRE_OK ? bytes : 0;
    return status;
}

void lease_return_bytes(struct vyre_account *account, uint64_t bytes) {
    account->leased -= bytes;
    account_refund(account, CHARGE_HOST, price(account, bytes));
}

vyre_status lease_take(struct plan *plan, struct vyre_account *account, struct vyre_error *error) {
    struct lease *lease = find(plan, account);
    if (lease) {
        lease->holders++;
        return VYRE_OK;
    }
    if (!(lease = malloc(sizeof *lease)))
        return vyre_out_of_memory(error);
    vyre_status status = lease_bytes(account, plan->product.cached.weight, error);
    if (status != VYRE_OK) {
        free(lease);
        return status;
    }
    *lease = (struct lease){.account = account, .holders = 1};
    list_append(&plan->leases, &lease->link);
    return VYRE_OK;
}

void lease_give(struct plan *plan, struct vyre_account *account) {
    struct lease *lease = find(plan, account);
    if (--lease->holders)
        return;
    lease_return_bytes(account, plan->product.cached.weight);
    list_remove(&plan->leases, &lease->link);
    free(lease);
}
