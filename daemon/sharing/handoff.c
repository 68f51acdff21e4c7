// Passes the turn with a buffer between the two sides of a hand-off.
#include "daemon/sharing/handoff.h"

#include "ir/base/fail.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_EXPIRY_MS = 60 * 1000 };

struct handoff_side {
    struct handoff *handoff;
    struct handoff_side *other;
    bool has_gone;                // It has left, or its offer ended before anyone accepted it.
    struct handoff_waiter waiter; // Its `wake` is NULL unless the side waits for the turn.
};

struct handoff {
    struct handoffs *all;
    struct handoff_side offerer, taker;
    struct handoff_side *turn; // NULL during a pass.
    struct vyre_error error;   // What the next wait will fail with, if its code is set.
    struct buffer *buffer;
    struct account *account;

    // Used until the offer is accepted or expires.
    struct link offer_link;
    char token[HANDOFF_TOKEN_LENGTH + 1];
    uv_timer_t expiry_timer;
};

static void free_handoff(uv_handle_t *timer) {
    free(timer->data);
}

// Follows each change. It frees a hand-off that both sides have left, takes the turn from a side
// that has gone, and wakes the side that has the turn.
static void advance(struct handoff *handoff) {
    if (handoff->offerer.has_gone && handoff->taker.has_gone) {
        buffer_unref(handoff->buffer);
        account_refund(handoff->account, sizeof *handoff);
        uv_close((uv_handle_t *)&handoff->expiry_timer, free_handoff);
        return;
    }
    if (handoff->turn && handoff->turn->has_gone) {
        handoff->turn = handoff->turn->other;
        vyre_fail(&handoff->error, VYRE_E_DISCONNECTED,
                  "Do not trust what the buffer holds. Offer it again to go on with another.",
                  "the other side of the hand-off has gone, or never came");
    }
    struct handoff_waiter *waiter = handoff->turn ? &handoff->turn->waiter : NULL;
    if (!waiter || !waiter->wake)
        return;
    waiter->wake(waiter->context, waiter->tag, handoff->error.code ? &handoff->error : NULL);
    waiter->wake = NULL;
    handoff->error.code = VYRE_OK;
}

// --- Offers

static void end_offer(struct handoff *handoff, bool accepted) {
    if (!list_has(&handoff->all->offers, &handoff->offer_link))
        return;
    list_remove(&handoff->all->offers, &handoff->offer_link);
    uv_timer_stop(&handoff->expiry_timer);
    handoff->taker.has_gone = !accepted;
}

static void on_expiry(uv_timer_t *timer) {
    struct handoff *handoff = timer->data;
    end_offer(handoff, false);
    advance(handoff); // If this frees the hand-off, libuv does so later.
    handoff->all->flush(handoff->all->context);
}

struct handoff_side *handoff_offer(struct handoffs *all, struct buffer *buffer,
                                   struct account *account, uint32_t expiry_ms,
                                   struct vyre_error *error) {
    struct handoff *handoff = malloc(sizeof *handoff);
    if (!handoff)
        vyre_out_of_memory(error);
    if (!handoff || account_charge(account, sizeof *handoff, error)) {
        free(handoff);
        return NULL;
    }
    *handoff = (struct handoff){.all = all,
                                .offerer = {handoff, &handoff->taker},
                                .taker = {handoff, &handoff->offerer},
                                .turn = &handoff->offerer,
                                .buffer = buffer_ref(buffer),
                                .account = account};
    unsigned char secret[HANDOFF_TOKEN_LENGTH / 2];
    randombytes_buf(secret, sizeof secret);
    sodium_bin2hex(handoff->token, sizeof handoff->token, secret, sizeof secret);
    list_append(&all->offers, &handoff->offer_link);
    uv_timer_init(all->loop, &handoff->expiry_timer);
    handoff->expiry_timer.data = handoff;
    uv_timer_start(&handoff->expiry_timer, on_expiry, expiry_ms ? expiry_ms : DEFAULT_EXPIRY_MS, 0);
    return &handoff->offerer;
}

const char *handoff_token(const struct handoff_side *side) {
    return side->handoff->token;
}

struct handoff_side *handoff_find(const struct handoffs *all, const char *token) {
    if (strlen(token) != HANDOFF_TOKEN_LENGTH)
        return NULL;
    EACH (handoff, &all->offers, struct handoff, offer_link)
        if (sodium_memcmp(handoff->token, token, HANDOFF_TOKEN_LENGTH) == 0)
            return &handoff->taker;
    return NULL;
}

struct buffer *handoff_buffer(const struct handoff_side *side) {
    return side->handoff->buffer;
}

void handoff_accept(struct handoff_side *side) {
    end_offer(side->handoff, true);
}

void handoff_leave(struct handoff_side *side) {
    if (!side)
        return;
    // An offer stays open after its maker has left only if the buffer was passed to the taker.
    if (side->handoff->turn != &side->handoff->taker)
        end_offer(side->handoff, false);
    side->has_gone = true;
    advance(side->handoff);
}

void handoffs_withdraw_offers(struct handoffs *all) {
    EACH (handoff, &all->offers, struct handoff, offer_link) {
        end_offer(handoff, false);
        advance(handoff);
    }
}

// --- Turns

bool handoff_has_turn(const struct handoff_side *side) {
    return side->handoff->turn == side;
}

bool handoff_is_abandoned(const struct handoff_side *side) {
    return side->other->has_gone;
}

bool handoff_await_turn(struct handoff_side *side, struct handoff_waiter waiter) {
    if (side->waiter.wake)
        return false;
    side->waiter = waiter;
    advance(side->handoff);
    return true;
}

void handoff_begin_pass(struct handoff_side *side) {
    side->handoff->turn = NULL;
    side->handoff->error.code = VYRE_OK;
}

void handoff_end_pass(struct handoff_side *side, bool job_failed, bool keeps_turn) {
    side->handoff->turn = keeps_turn ? side : side->other;
    if (job_failed)
        vyre_fail(&side->handoff->error, VYRE_E_DEPENDENCY, "Pass it back, to be filled again.",
                  "the job that was to fill the buffer failed");
    advance(side->handoff);
}

void handoff_refuse_pass(struct handoff_side *side, const struct vyre_error *why) {
    side->handoff->error = *why;
}
