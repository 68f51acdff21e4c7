// Gives out handles, and keeps track of what has them.
#include "client/lib/client.h"

#include <stdlib.h>
#include <sys/socket.h>

enum { ENTRY_SIZE = sizeof(void *) };

static struct vyre_object **table_of(const vyre_client *client) {
    return (struct vyre_object **)client->objects.bytes;
}

// 0 if memory ran out. Reusing numbers keeps the daemon's table small.
static uint32_t take_handle(vyre_client *client) {
    const uint32_t *spare = vyre_queue_front(&client->free_handles);
    if (spare) {
        uint32_t handle = *spare;
        vyre_queue_pop(&client->free_handles, sizeof handle);
        return handle;
    }
    const void *nothing = NULL;
    bool grown = vyre_queue_push(&client->objects, &nothing, ENTRY_SIZE);
    return grown ? (uint32_t)(client->objects.end / ENTRY_SIZE) : 0;
}

void *vyre_object_create(vyre_client *client, size_t size, struct vyre_error *error) {
    if (!vyre_queue_size(&client->free_handles) &&
        client->objects.end / ENTRY_SIZE == VYRE_MAX_HANDLES) {
        vyre_fail(error, VYRE_E_LIMIT, "Destroy the buffers and modules that you are done with.",
                  "a connection may hold %d handles", VYRE_MAX_HANDLES);
        return NULL;
    }
    struct vyre_object *object = calloc(1, size);
    if (!object || !(object->handle = take_handle(client))) {
        free(object);
        vyre_out_of_memory(error);
        return NULL;
    }
    object->client = client;
    table_of(client)[object->handle - 1] = object;
    return object;
}

void vyre_object_discard(struct vyre_object *object) {
    vyre_client *client = object->client;
    table_of(client)[object->handle - 1] = NULL;
    // If this fails, the number just goes unused.
    vyre_queue_push(&client->free_handles, &object->handle, sizeof object->handle);
    if (object->finalize)
        object->finalize(object);
    free(object);
}

void vyre_object_release(struct vyre_object *object) {
    vyre_client *client = object->client;
    // The two sides would disagree about the handle from here on, and there is nobody to tell.
    if (vyre_post(client, VYRE_REQUEST(RELEASE, object->handle, .release = VYRE_EMPTY), NULL))
        shutdown(client->channel.socket, SHUT_RDWR);
    vyre_object_discard(object);
}

void vyre_object_destroy(struct vyre_object *object) {
    vyre_client *client = object ? object->client : NULL;
    if (!client || vyre_enter(client, NULL))
        return;
    vyre_object_release(object);
    vyre_leave(client, vyre_flush(client, NULL));
}

void vyre_objects_free(vyre_client *client) {
    for (size_t i = 0; i < client->objects.end / ENTRY_SIZE; i++)
        if (table_of(client)[i])
            vyre_object_discard(table_of(client)[i]);
    vyre_queue_free(&client->objects);
    vyre_queue_free(&client->free_handles);
}
