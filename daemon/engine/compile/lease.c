// Charges for finished plans. Each account that holds one pays for all of it, once.
#include "daemon/engine/compile/compiler.h"

struct lease {
    struct link link;
    struct account *account;
    uint64_t holders;
};

static struct lease *find(const struct plan *plan, const struct account *account) {
    EACH (lease, &plan->leases, struct lease, link) {
        if (lease->account == account)
            return lease;
    }
    return NULL;
}

vyre_status lease_take(struct plan *plan, struct account *account, struct vyre_error *error) {
    struct lease *lease = find(plan, account);
    if (lease) {
        lease->holders++;
        return VYRE_OK;
    }
    if (!(lease = malloc(sizeof *lease)))
        return vyre_out_of_memory(error);
    vyre_status status = account_charge_plan(account, plan->artifact.entry.weight, error);
    if (status != VYRE_OK) {
        free(lease);
        return status;
    }
    *lease = (struct lease){.account = account, .holders = 1};
    list_append(&plan->leases, &lease->link);
    return VYRE_OK;
}

void lease_return(struct plan *plan, struct account *account) {
    struct lease *lease = find(plan, account);
    if (--lease->holders)
        return;
    account_refund_plan(account, plan->artifact.entry.weight);
    list_remove(&plan->leases, &lease->link);
    free(lease);
}
