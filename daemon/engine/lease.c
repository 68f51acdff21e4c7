// Charges for plans. Each account that holds one pays for all of it, once, until it lets go.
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

vyre_status lease_take(struct plan *plan, struct vyre_account *account, enum charge kind,
                       struct vyre_error *error) {
    struct lease *lease = find(plan, account);
    if (lease) {
        lease->holders++;
        return VYRE_OK;
    }
    if (!(lease = malloc(sizeof *lease)))
        return vyre_out_of_memory(error);
    *lease = (struct lease){.account = account, .holders = 1};
    vyre_status status = account_charge(account, kind, plan->product.cached.weight, error);
    if (status == VYRE_OK)
        list_append(&plan->leases, &lease->link);
    else
        free(lease);
    return status;
}

void lease_give(struct plan *plan, struct vyre_account *account) {
    struct lease *lease = find(plan, account);
    if (--lease->holders)
        return;
    account_refund(account, CHARGE_HOST, plan->product.cached.weight);
    list_remove(&plan->leases, &lease->link);
    free(lease);
}
