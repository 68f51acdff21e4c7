// Charges for plans. Each account that holds one pays for all of it, once, until it lets go.
#include "daemon/engine/core.h"

struct lease {
    struct link link;
    struct vyre_account *account;
    uint64_t holders, charged;
};

static struct lease *find(const struct plan *plan, const struct vyre_account *account) {
    EACH (lease, &plan->leases, struct lease, link) {
        if (lease->account == account)
            return lease;
    }
    return NULL;
}

vyre_status lease_take(struct plan *plan, struct vyre_account *account, struct vyre_error *error) {
    struct lease *lease = find(plan, account);
    if (lease) {
        lease->holders++;
        return VYRE_OK;
    }
    if (!(lease = malloc(sizeof *lease)))
        return vyre_out_of_memory(error);
    *lease = (struct lease){.account = account, .holders = 1, .charged = plan->price};
    vyre_status status = account_charge(account, CHARGE_JOB, lease->charged, error);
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
    account_refund(account, CHARGE_JOB, lease->charged);
    list_remove(&plan->leases, &lease->link);
    free(lease);
}

bool leases_settle(struct plan *plan, uint64_t bytes) {
    bool affordable = !plan->leases.first;
    EACH (lease, &plan->leases, struct lease, link) {
        if (account_charge(lease->account, CHARGE_JOB, bytes, NULL) == VYRE_OK) {
            lease->charged = bytes;
            affordable = true;
        }
    }
    EACH (lease, &plan->leases, struct lease, link) {
        if (affordable && !lease->charged)
            account_overdraw(lease->account, lease->charged = bytes);
    }
    plan->price = affordable ? bytes : 0;
    return affordable;
}
