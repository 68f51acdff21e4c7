// Errors that jobs, buffers and recordings keep: a charged copy, or one of the engine's own.
#include "daemon/engine/core.h"

// So that an account whose quota is full can still be told why its jobs fail.
#define FREE_ERRORS ((1 << 20) / sizeof(struct vyre_error))

void errors_init(struct vyre_engine *engine) {
    vyre_out_of_memory(&engine->out_of_memory);
    vyre_fail(&engine->cancelled, VYRE_E_CANCELLED, "Run it again if its result is still wanted.",
              "the job was cancelled");
    for (size_t code = 1; code < VYRE_LEN(engine->terse); code++)
        vyre_fail(&engine->terse[code], (vyre_status)code, "Free some buffers, and try again.",
                  "the cause was not kept, since the tenant has filled its memory quota");
}

static bool is_stock(const struct vyre_engine *engine, const struct vyre_error *error) {
    return error == &engine->out_of_memory || error == &engine->cancelled ||
           error == &engine->terse[error->code];
}

struct vyre_error *error_copy(const struct vyre_error *error) {
    struct vyre_error *copy = malloc(sizeof *copy);
    if (copy)
        *copy = *error;
    return copy;
}

const struct vyre_error *error_keep(struct vyre_account *account, const struct vyre_error *error) {
    const struct vyre_engine *engine = account->engine;
    if (is_stock(engine, error))
        return error;
    struct vyre_error *copy = error_copy(error);
    if (!copy)
        return &engine->out_of_memory;
    if (account->kept_errors < FREE_ERRORS ||
        account_charge(account, CHARGE_HOST, sizeof *copy, NULL) == VYRE_OK) {
        account->kept_errors++;
        return copy;
    }
    vyre_status code = copy->code;
    free(copy);
    return &engine->terse[code];
}

void error_drop(struct vyre_account *account, const struct vyre_error *kept) {
    if (!kept || is_stock(account->engine, kept))
        return;
    if (account->kept_errors-- > FREE_ERRORS)
        account_refund(account, CHARGE_HOST, sizeof *kept);
    free((struct vyre_error *)kept);
}
