// Takes turns with another connection over a buffer.
#include "client/lib/client.h"

#include <stdio.h>
#include <stdlib.h>

// Asking ahead of the wait saves it a round trip.
static vyre_status ask_for_turn(vyre_buffer *buffer, struct vyre_error *error) {
    vyre_client *client = buffer->object.client;
    Vyre__Request *request =
        VYRE_REQUEST(AWAIT_TURN, buffer->object.handle, .await_turn = VYRE_EMPTY);
    vyre_status status = vyre_call_begin(client, request, &buffer->turn, error);
    return status ? status : vyre_flush(client, error);
}

static vyre_status enter_by(vyre_buffer *buffer, struct vyre_error *error) {
    return buffer ? vyre_enter(buffer->object.client, error) : vyre_missing("the buffer", error);
}

vyre_status vyre_handoff_offer(vyre_buffer *buffer, uint32_t lapse_ms, struct vyre_token *token,
                               struct vyre_error *error) {
    if (!buffer)
        return vyre_missing("the buffer", error);
    Vyre__Offer offer = VYRE__OFFER__INIT;
    offer.lapse_ms = lapse_ms;
    char *text = NULL;
    vyre_status status =
        vyre_ask_text(buffer->object.client,
                      VYRE_REQUEST(OFFER, buffer->object.handle, .offer = &offer), &text, error);
    *token = (struct vyre_token){0};
    if (!status)
        snprintf(token->text, sizeof token->text, "%s", text);
    free(text);
    return status;
}

static vyre_status accept_into(vyre_buffer *buffer, const struct vyre_token *token,
                               struct vyre_error *error) {
    vyre_client *client = buffer->object.client;
    struct vyre_token ended = *token;
    ended.text[sizeof ended.text - 1] = '\0';
    ProtobufCBinaryData data;
    vyre_status status =
        vyre_ask(client, VYRE_REQUEST(ACCEPT, buffer->object.handle, .accept = ended.text),
                 vyre_deadline_in(client->timeout_ms), &data, error);
    if (status)
        return status;
    const Vyre__Part *part =
        vyre_pool_unpack(&client->pool, &vyre__part__descriptor, data.data, data.len);
    free(data.data);
    if (!part)
        return vyre_bad_reply(error);
    buffer->size = part->size;
    return ask_for_turn(buffer, error);
}

vyre_status vyre_handoff_accept(vyre_client *client, const struct vyre_token *token,
                                vyre_buffer **out, struct vyre_error *error) {
    *out = NULL;
    if (!token)
        return vyre_missing("the token", error);
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    struct vyre_error failure;
    vyre_buffer *buffer = vyre_buffer_new(client, 0, &failure);
    if (!buffer)
        return vyre_leave(client, vyre_pass_on(error, &failure));
    status = accept_into(buffer, token, error);
    if (status)
        vyre_object_release(&buffer->object);
    else
        *out = buffer;
    return vyre_leave(client, status);
}

vyre_status vyre_handoff_pass(vyre_buffer *buffer, struct vyre_error *error) {
    vyre_status status = enter_by(buffer, error);
    if (status)
        return status;
    vyre_client *client = buffer->object.client;
    if (buffer->turn.serial)
        status = vyre_fail(error, VYRE_E_PERMISSION, "Call vyre_handoff_wait() first.",
                           "it is not your turn with this buffer");
    else
        status =
            vyre_post(client, VYRE_REQUEST(PASS, buffer->object.handle, .pass = VYRE_EMPTY), error);
    return vyre_leave(client, status ? status : ask_for_turn(buffer, error));
}

vyre_status vyre_handoff_wait(vyre_buffer *buffer, int timeout_ms, struct vyre_error *error) {
    vyre_status status = enter_by(buffer, error);
    if (status)
        return status;
    vyre_client *client = buffer->object.client;
    if (buffer->turn.serial)
        status = vyre_call_wait(client, &buffer->turn, vyre_deadline_in(timeout_ms), error);
    if (buffer->turn.answered)
        vyre_call_end(client, &buffer->turn);
    return vyre_leave(client, status);
}
