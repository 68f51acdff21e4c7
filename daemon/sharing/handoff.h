// Hand-offs, in each of which two sides take turns with one buffer.
#pragma once

#include "daemon/engine/engine.h"
#include "ir/base/link.h"

enum { HANDOFF_TOKEN_LENGTH = 32 };

struct handoff_side; // One party's end of a hand-off, valid until handoff_leave().

struct handoffs {
    uv_loop_t *loop;
    // Called from the loop after an offer has expired, since that may have woken a waiter.
    void (*flush)(void *context);
    void *context;
    struct list offers; // Hand-offs that nobody has accepted yet. Starts zeroed.
};

// `wake` is called once, when the side has the turn. It gets an error if the buffer was not filled
// as it should have been, and otherwise NULL. It must not call this layer.
struct handoff_waiter {
    void (*wake)(void *context, uint64_t tag, const struct vyre_error *error);
    void *context;
    uint64_t tag;
};

// Starts a hand-off, charged to `account`, in which the caller has the first turn. Returns the
// caller's side, or NULL on failure. An `expiry_ms` of 0 means the default.
struct handoff_side *handoff_offer(struct handoffs *all, struct buffer *buffer,
                                   struct account *account, uint32_t expiry_ms,
                                   struct vyre_error *error);
const char *handoff_token(const struct handoff_side *side); // The secret that finds the offer.
// The vacant side of the offer with this token, or NULL. Only handoff_accept() takes it.
struct handoff_side *handoff_find(const struct handoffs *all, const char *token);
struct buffer *handoff_buffer(const struct handoff_side *side);
void handoff_accept(struct handoff_side *side);
void handoff_leave(struct handoff_side *side); // Accepts NULL.
void handoffs_withdraw_offers(struct handoffs *all);

bool handoff_has_turn(const struct handoff_side *side);
bool handoff_is_abandoned(const struct handoff_side *side); // Whether the other side has gone.
// Returns false, and does nothing, if the side has a waiter already.
bool handoff_await_turn(struct handoff_side *side, struct handoff_waiter waiter);

// A pass lasts until the side's earlier jobs have ended. Meanwhile neither side has the turn.
void handoff_begin_pass(struct handoff_side *side);
void handoff_end_pass(struct handoff_side *side, bool job_failed, bool keeps_turn);
// Notes that a pass could not begin. The side's next wait fails with `why`, and does not succeed
// as if the buffer had been to the other side and back.
void handoff_refuse_pass(struct handoff_side *side, const struct vyre_error *why);
