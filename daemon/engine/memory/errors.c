// Keeps the errors of jobs, buffers and recordings, and charges for the memory that they take.
#include "daemon/engine/memory/memory.h"

// This many cost nothing, so that an account whose quota is full still learns why its jobs fail.
#define FREE_ERRORS ((1 << 20) / sizeof(struct vyre_error))

void errors_init(struct memory *memory) {
    vyre_out_of_memory(&memory->out_of_memory);
    vyre_fail(&memory->cancelled, VYRE_E_CANCELLED, "Run it again if its result is still wanted.",
              "the job was cancelled");
    for (size_t code = 1; code < VYRE_LEN(memory->terse); code++)
        vyre_fail(&memory->terse[code], (vyre_status)code, "Free some buffers, and try again.",
                  "the cause was not kept, since the tenant has filled its memory quota");
}

static bool is_stock(const struct memory *memory, const struct vyre_error *error) {
    return error == &memory->out_of_memory || error == &memory->cancelled ||
           error == &memory->terse[error->code];
}

const struct vyre_error *error_keep(struct account *account, const struct vyre_error *error) {
    const struct memory *memory = account->memory;
    if (is_stock(memory, error))
        return error;
    struct vyre_error *copy = malloc(sizeof *copy);
    if (!copy)
        return &memory->out_of_memory;
    *copy = *error; // First, since a charge can free the buffer that holds `error`.
    if (account->kept_errors < FREE_ERRORS || !account_charge(account, sizeof *copy, NULL)) {
        account->kept_errors++;
        return copy;
    }
    vyre_status code = copy->code;
    free(copy);
    return &memory->terse[code];
}

void error_drop(struct account *account, const struct vyre_error *kept) {
    if (!kept || is_stock(account->memory, kept))
        return;
    if (account->kept_errors-- > FREE_ERRORS)
        account_refund_as(account, CHARGE_HOST, sizeof *kept);
    free((struct vyre_error *)kept);
}
