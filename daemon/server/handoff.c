// Hand-off: two connections take turns with one buffer.
#include "daemon/server/handoff.h"

#include "daemon/server/request.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum { TOKEN_BYTES = 16, TOKEN_LENGTH = 2 * TOKEN_BYTES, DEFAULT_LAPSE_MS = 60 * 1000 };

struct side {
    struct grant *grant; // NULL before it has come and after it has gone.
    struct connection *connection;
    uint64_t waiting; // The call to answer when it has the turn, or 0.
};

struct handoff {
    struct side offerer, taker;
    struct side *turn;      // NULL while a pass waits for the jobs before it.
    struct vyre_error news; // For the side that has the turn, if it has not heard yet.

    struct server *server;
    struct vyre_buffer *buffer;
    struct vyre_account *account; // The offerer's, which pays for all this.

    // Until the offer is accepted or lapses.
    struct link offer_link;
    char token[TOKEN_LENGTH + 1];
    uv_timer_t lapse_timer;
};

static struct side *side_of(const struct grant *grant) {
    struct handoff *handoff = grant->handoff;
    return handoff->offerer.grant == grant ? &handoff->offerer : &handoff->taker;
}

static struct side *other_side(struct handoff *handoff, const struct side *side) {
    return side == &handoff->offerer ? &handoff->taker : &handoff->offerer;
}

static bool is_on_offer(const struct handoff *handoff) {
    return list_has(&handoff->server->offers, &handoff->offer_link);
}

static bool has_gone(const struct handoff *handoff, const struct side *side) {
    return !side->grant && !(side == &handoff->taker && is_on_offer(handoff));
}

bool handoff_has_turn(const struct grant *grant) {
    return grant->handoff->turn == side_of(grant);
}

static void free_handoff(uv_handle_t *timer) {
    free(timer->data);
}

// Acts on any change: takes the turn from a side that has gone, and tells the side that has it.
static void advance(struct handoff *handoff) {
    if (has_gone(handoff, &handoff->offerer) && has_gone(handoff, &handoff->taker)) {
        vyre_buffer_unref(handoff->buffer);
        vyre_account_refund(handoff->account, sizeof *handoff);
        uv_close((uv_handle_t *)&handoff->lapse_timer, free_handoff);
        return;
    }
    if (handoff->turn && has_gone(handoff, handoff->turn)) {
        handoff->turn = other_side(handoff, handoff->turn);
        vyre_fail(&handoff->news, VYRE_E_DISCONNECTED,
                  "Do not trust what the buffer holds. Offer it again to go on with another.",
                  "the other side of the hand-off has gone, or never came");
    }
    struct side *side = handoff->turn;
    if (!side || !side->waiting)
        return;
    if (handoff->news.code)
        connection_refuse(side->connection, side->waiting, &handoff->news);
    else
        connection_answer(side->connection, side->waiting, NULL, 0);
    side->waiting = 0;
    handoff->news.code = VYRE_OK;
}

static void withdraw(struct handoff *handoff) {
    list_remove(&handoff->server->offers, &handoff->offer_link);
    uv_timer_stop(&handoff->lapse_timer);
}

void handoff_leave(struct grant *grant) {
    struct handoff *handoff = grant->handoff;
    if (!handoff)
        return;
    // An offer outlives its maker only if the buffer was ready for the taker.
    if (handoff->turn != &handoff->taker)
        withdraw(handoff);
    *side_of(grant) = (struct side){0};
    grant->handoff = NULL;
    advance(handoff);
}

static void on_lapse(uv_timer_t *timer) {
    struct handoff *handoff = timer->data;
    struct server *server = handoff->server;
    withdraw(handoff);
    advance(handoff);
    connections_settle(server);
}

void offers_close(struct server *server) {
    EACH (handoff, &server->offers, struct handoff, offer_link) {
        withdraw(handoff);
        advance(handoff);
    }
}

// --- Requests

static vyre_status check_offer(const struct grant *grant, struct vyre_error *error) {
    if (grant->is_shared)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Hand off a device buffer.",
                         "a shared buffer cannot be handed off");
    if (grant->handoff && !has_gone(grant->handoff, other_side(grant->handoff, side_of(grant))))
        return vyre_fail(error, VYRE_E_EXISTS, "Use a buffer for each pair of processes.",
                         "the buffer is already in a hand-off");
    return grant_check(grant, true, error);
}

vyre_status serve_offer(struct request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    struct vyre_account *account = connection->tenant->account;
    struct grant *grant;
    if (request_buffer(request, request->message->handle, &grant, error) ||
        check_offer(grant, error) || vyre_account_charge(account, sizeof(struct handoff), error))
        return error->code;
    struct handoff *handoff = malloc(sizeof *handoff);
    if (!handoff) {
        vyre_account_refund(account, sizeof *handoff);
        return vyre_out_of_memory(error);
    }
    *handoff = (struct handoff){.offerer = {.grant = grant, .connection = connection},
                                .turn = &handoff->offerer,
                                .server = connection->server,
                                .buffer = vyre_buffer_ref(grant->buffer),
                                .account = account};
    handoff_leave(grant);
    grant->handoff = handoff;

    unsigned char secret[TOKEN_BYTES];
    randombytes_buf(secret, sizeof secret);
    sodium_bin2hex(handoff->token, sizeof handoff->token, secret, sizeof secret);
    list_append(&connection->server->offers, &handoff->offer_link);
    uint32_t lapse_ms = request->message->offer->lapse_ms;
    uv_timer_init(&connection->server->loop, &handoff->lapse_timer);
    handoff->lapse_timer.data = handoff;
    uv_timer_start(&handoff->lapse_timer, on_lapse, lapse_ms ? lapse_ms : DEFAULT_LAPSE_MS, 0);
    connection_answer(connection, request->serial, handoff->token, TOKEN_LENGTH);
    return VYRE_OK;
}

static struct handoff *find_offer(const struct server *server, const char *token) {
    if (strlen(token) != TOKEN_LENGTH)
        return NULL;
    EACH (handoff, &server->offers, struct handoff, offer_link)
        if (sodium_memcmp(handoff->token, token, TOKEN_LENGTH) == 0)
            return handoff;
    return NULL;
}

vyre_status serve_accept(struct request *request, struct vyre_error *error) {
    struct handoff *handoff = find_offer(request->connection->server, request->message->accept);
    if (!handoff)
        return vyre_fail(error, VYRE_E_NOT_FOUND, "Ask the other process for a new token.",
                         "the token is wrong, has been used or has lapsed, or its maker has gone");
    struct grant *grant = grant_create(request->made, handoff->buffer);
    if (!grant)
        return vyre_out_of_memory(error);
    Vyre__Part part = VYRE__PART__INIT;
    part.size = vyre_buffer_bytes(handoff->buffer);
    if (request_answer(request, &part.base, error)) {
        handles_release(&request->connection->handles, request->message->handle);
        return error->code;
    }
    grant->handoff = handoff;
    handoff->taker = (struct side){.grant = grant, .connection = request->connection};
    withdraw(handoff);
    return VYRE_OK;
}

static struct grant *find_handed(const struct request *request, struct vyre_error *error) {
    struct grant *grant =
        handles_find(&request->connection->handles, request->message->handle, &grant_kind, error);
    if (grant && !grant->handoff)
        vyre_fail(error, VYRE_E_ARGUMENT, "Offer or accept it first.",
                  "the buffer is in no hand-off");
    return grant && grant->handoff ? grant : NULL;
}

static void finish_pass(struct connection *connection, void *context, struct vyre_error *outcome) {
    struct grant *grant = context;
    struct handoff *handoff = grant->handoff;
    // A connection that closes first keeps the turn, and so is seen to have gone with it.
    handoff->turn = connection->closed ? side_of(grant) : other_side(handoff, side_of(grant));
    if (outcome->code)
        vyre_fail(&handoff->news, VYRE_E_DEPENDENCY, "Pass it back, to be filled again.",
                  "the job that was to fill the buffer failed");
    advance(handoff);
    grant_unref(grant);
}

vyre_status serve_pass(struct request *request, struct vyre_error *error) {
    struct grant *grant = find_handed(request, error);
    if (!grant || grant_check(grant, false, error))
        return error->code;
    struct pending pending = {.finish = finish_pass, .context = grant};
    if (request_await_buffers(request, &grant, 1, pending, error))
        return vyre_pass_on(&grant->handoff->news, error); // Lest its wait seem to succeed.
    grant->references++;
    grant->handoff->turn = NULL;
    grant->handoff->news.code = VYRE_OK;
    request->connection->last_limiting = request->serial;
    return VYRE_OK;
}

vyre_status serve_await_turn(struct request *request, struct vyre_error *error) {
    struct grant *grant = find_handed(request, error);
    if (!grant)
        return error->code;
    if (side_of(grant)->waiting)
        return MALFORMED_REQUEST(error, "an await_turn for this buffer is already waiting");
    side_of(grant)->waiting = request->serial;
    advance(grant->handoff);
    return VYRE_OK;
}
