// Starts a profile in the daemon, and fetches its rows.
#include "client/lib/profile.h"

#include <stdlib.h>
#include <string.h>

vyre_status vyre_profile_start(vyre_client *client, struct vyre_error *error) {
    return vyre_ask_text(client, VYRE_REQUEST(START_PROFILE, 0, .start_profile = VYRE_EMPTY), NULL,
                         error);
}

void vyre_profile_destroy(vyre_profile *profile) {
    if (!profile)
        return;
    vyre_arena_free(&profile->arena);
    free(profile->text);
    free(profile);
}

static int longest_first(const void *a, const void *b) {
    const struct vyre_profile_row *x = a, *y = b;
    if (x->device_ns != y->device_ns)
        return x->device_ns < y->device_ns ? 1 : -1;
    return strcmp(x->source, y->source);
}

// Returns false if memory ran out.
static bool decode(const Vyre__Profile *message, vyre_profile *profile) {
    profile->rows = VYRE_NEW(&profile->arena, struct vyre_profile_row, message->n_rows);
    for (size_t i = 0; profile->rows && i < message->n_rows; i++) {
        const Vyre__ProfileRow *row = message->rows[i];
        profile->rows[profile->row_count++] =
            (struct vyre_profile_row){.source = vyre_arena_string(&profile->arena, row->source),
                                      .layout = vyre_arena_string(&profile->arena, row->layout),
                                      .count = row->count,
                                      .device_ns = row->device_ns,
                                      .bytes = row->bytes,
                                      .operations = row->operations,
                                      .uses_tensor_cores = row->uses_tensor_cores};
        profile->summary.device_ns += row->device_ns;
    }
    profile->summary.contended_ns = message->contended_ns;
    profile->room_bytes = message->room_bytes;
    profile->is_cpu = message->is_cpu;
    if (!profile->rows || profile->arena.failed)
        return false;
    qsort(profile->rows, profile->row_count, sizeof *profile->rows, longest_first);
    return true;
}

static vyre_status take_reply(vyre_client *client, ProtobufCBinaryData data, vyre_profile **out,
                              struct vyre_error *error) {
    const Vyre__Profile *message =
        vyre_pool_unpack(&client->pool, &vyre__profile__descriptor, data.data, data.len);
    if (!message)
        return client->pool.starved ? vyre_out_of_memory(error) : vyre_bad_reply(error);
    vyre_profile *profile = calloc(1, sizeof *profile);
    if (!profile || !decode(message, profile)) {
        vyre_profile_destroy(profile);
        return vyre_out_of_memory(error);
    }
    *out = profile;
    return VYRE_OK;
}

vyre_status vyre_profile_fetch(vyre_client *client, vyre_profile **out, struct vyre_error *error) {
    *out = NULL;
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    ProtobufCBinaryData data = {0};
    status = vyre_ask(client, VYRE_REQUEST(STOP_PROFILE, 0, .stop_profile = VYRE_EMPTY),
                      vyre_deadline_in(client->timeout_ms), &data, error);
    if (!status)
        status = take_reply(client, data, out, error);
    vyre_pool_reset(&client->pool);
    free(data.data);
    return vyre_leave(client, status);
}
