// Publishes tensors under a name, and attaches those that others have.
#include "client/lib/client.h"
#include "ir/base/map.h"

#include <stdlib.h>
#include <string.h>

// What an Attach request makes: a publication or, while `claim` is set, a claim on that name.
struct vyre_publication {
    struct vyre_object object;
    struct vyre_arena arena; // Holds the rest.
    struct vyre_tensor *tensors;
    size_t tensor_count;
    struct vyre_map index; // From a tensor's name to its number plus one.
    vyre_buffer **parts;
    size_t part_count;
    const char *digest;

    const char *claim;
    bool claims_version;
    vyre_publication *next_claim;
};

static void finalize_publication(struct vyre_object *object) {
    vyre_arena_free(&((vyre_publication *)object)->arena);
}

// Sends at once, since others may be waiting for the name or the memory.
static void release(vyre_publication *publication) {
    vyre_client *client = publication->object.client;
    for (size_t i = 0; i < publication->part_count; i++)
        vyre_object_release(&publication->parts[i]->object);
    vyre_object_release(&publication->object);
    vyre_flush(client, NULL);
}

// --- Claims

// Only one's own names can be claimed, so the user's part of a name does not matter.
static const char *without_user(const char *name) {
    const char *colon = strchr(name, ':');
    return colon ? colon + 1 : name;
}

// Publishing does not end a claim on a version.
static bool drop_claim(vyre_client *client, const char *name, bool by_publishing) {
    vyre_publication **link = &client->claims;
    while (*link && (strcmp((*link)->claim, without_user(name)) != 0 ||
                     (by_publishing && (*link)->claims_version)))
        link = &(*link)->next_claim;
    vyre_publication *claim = *link;
    if (!claim)
        return false;
    *link = claim->next_claim;
    release(claim);
    return true;
}

vyre_status vyre_unclaim(vyre_client *client, const char *name, struct vyre_error *error) {
    if (!name)
        return vyre_missing("the name", error);
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    if (!drop_claim(client, name, false))
        status = vyre_fail(error, VYRE_E_NOT_FOUND, "Give up only a name that you have claimed.",
                           "this client has no claim on '%s'", name);
    return vyre_leave(client, status);
}

// --- Publishing

static vyre_status encode_tensor(const vyre_client *client, const struct vyre_tensor *tensor,
                                 Vyre__Tensor *out, struct vyre_error *error) {
    if (!tensor->name || !tensor->buffer)
        return vyre_missing("a tensor's name or buffer", error);
    if (tensor->buffer->object.client != client || tensor->shape.rank < 0 ||
        tensor->shape.rank > VYRE_MAX_RANK)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Give it a valid shape and one of your buffers.",
                         "tensor '%s' has a bad rank, or another connection's buffer",
                         tensor->name);
    vyre__tensor__init(out);
    out->name = (char *)tensor->name;
    out->type = tensor->type;
    out->dims = (int64_t *)tensor->shape.dims;
    out->n_dims = (size_t)tensor->shape.rank;
    out->buffer = tensor->buffer->object.handle;
    out->offset = tensor->offset;
    return VYRE_OK;
}

static vyre_status publish(vyre_client *client, const struct vyre_publish_params *params,
                           struct vyre_error *error) {
    Vyre__Publish message = VYRE__PUBLISH__INIT;
    message.name = (char *)params->name;
    message.mode = params->mode ? params->mode : 0600;
    message.group = params->group;
    message.replace = params->replace;
    message.expire_after_ms = params->expire_after_ms;
    message.version = (char *)(params->version ? params->version : "");
    message.digest = (char *)(params->digest ? params->digest : "");
    message.n_tensors = params->tensor_count;
    message.tensors = VYRE_TAKE(&client->pool, Vyre__Tensor *, params->tensor_count);
    Vyre__Tensor *tensors = VYRE_TAKE(&client->pool, Vyre__Tensor, params->tensor_count);
    if (!message.tensors || !tensors)
        return vyre_out_of_memory(error);
    for (size_t i = 0; i < params->tensor_count; i++) {
        message.tensors[i] = &tensors[i];
        vyre_status status = encode_tensor(client, &params->tensors[i], &tensors[i], error);
        if (status)
            return status;
    }
    return vyre_ask(client, VYRE_REQUEST(PUBLISH, 0, .publish = &message),
                    vyre_deadline_in(client->timeout_ms), NULL, error);
}

vyre_status vyre_publish(vyre_client *client, const struct vyre_publish_params *params,
                         struct vyre_error *error) {
    if (!params || !params->name || (params->tensor_count && !params->tensors))
        return vyre_missing("the name or the list of tensors", error);
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    vyre_pool_reset(&client->pool);
    status = publish(client, params, error);
    if (!status)
        drop_claim(client, params->name, true);
    return vyre_leave(client, status);
}

vyre_status vyre_unpublish(vyre_client *client, const char *name, struct vyre_error *error) {
    if (!name)
        return vyre_missing("the name", error);
    return vyre_ask_text(client, VYRE_REQUEST(UNPUBLISH, 0, .unpublish = (char *)name), NULL,
                         error);
}

vyre_status vyre_list_published(vyre_client *client, char **json, struct vyre_error *error) {
    return vyre_ask_text(client, VYRE_REQUEST(LIST_PUBLISHED, 0, .list_published = VYRE_EMPTY),
                         json, error);
}

// --- Attaching

static vyre_status open_part(vyre_publication *publication, uint64_t size,
                             struct vyre_error *error) {
    vyre_client *client = publication->object.client;
    vyre_buffer *buffer = vyre_buffer_new(client, size, error);
    if (!buffer)
        return error->code;
    buffer->attached = true;
    Vyre__OpenPart open = VYRE__OPEN_PART__INIT;
    open.attachment = publication->object.handle;
    open.index = (uint32_t)publication->part_count;
    vyre_status status = vyre_post(
        client, VYRE_REQUEST(OPEN_PART, buffer->object.handle, .open_part = &open), error);
    if (status)
        vyre_object_discard(&buffer->object);
    else
        publication->parts[publication->part_count++] = buffer;
    return status;
}

static vyre_status add_tensor(vyre_publication *publication, const Vyre__Tensor *message,
                              struct vyre_error *error) {
    if (message->buffer >= publication->part_count || message->n_dims > VYRE_MAX_RANK)
        return vyre_bad_reply(error);
    struct vyre_tensor *tensor = &publication->tensors[publication->tensor_count++];
    *tensor = (struct vyre_tensor){.name = vyre_arena_string(&publication->arena, message->name),
                                   .type = (vyre_type)message->type,
                                   .shape.rank = (int)message->n_dims,
                                   .buffer = publication->parts[message->buffer],
                                   .offset = message->offset};
    for (size_t axis = 0; axis < message->n_dims; axis++)
        tensor->shape.dims[axis] = message->dims[axis];
    uint32_t *number =
        vyre_map_at(&publication->index, &publication->arena, message->name, strlen(message->name));
    if (!number || !tensor->name)
        return vyre_out_of_memory(error);
    *number = (uint32_t)publication->tensor_count;
    return VYRE_OK;
}

static vyre_status take_contents(vyre_publication *publication, const Vyre__Contents *contents,
                                 const Vyre__Attach *asked, struct vyre_error *error) {
    struct vyre_arena *arena = &publication->arena;
    if (!contents)
        return vyre_bad_reply(error);
    if (contents->claimed)
        publication->claim = vyre_arena_string(arena, without_user(asked->name));
    else if (*asked->version && strcmp(contents->version, asked->version) != 0)
        return vyre_fail(error, VYRE_E_UNSUPPORTED, VYRE_FIX_UPGRADE,
                         "the daemon cannot tell one version of '%s' from another", asked->name);
    publication->claims_version = *asked->version;
    publication->digest = vyre_arena_string(arena, contents->digest);
    publication->parts = VYRE_NEW(arena, vyre_buffer *, contents->n_parts);
    publication->tensors = VYRE_NEW(arena, struct vyre_tensor, contents->n_tensors);
    vyre_status status = arena->failed ? vyre_out_of_memory(error) : VYRE_OK;
    for (size_t i = 0; i < contents->n_parts && !status; i++)
        status = open_part(publication, contents->parts[i]->size, error);
    for (size_t i = 0; i < contents->n_tensors && !status; i++)
        status = add_tensor(publication, contents->tensors[i], error);
    return status;
}

static vyre_status ask_to_attach(vyre_publication *publication, Vyre__Attach *message,
                                 int timeout_ms, struct vyre_error *error) {
    vyre_client *client = publication->object.client;
    struct vyre_call call = {0};
    vyre_status status = vyre_call_begin(
        client, VYRE_REQUEST(ATTACH, publication->object.handle, .attach = message), &call, error);
    // The time-out limits only the wait for another client's claim, so an answer that needs no such
    // wait is always received.
    uint64_t serial = client->last;
    vyre_deadline deadline = vyre_deadline_in(timeout_ms);
    if (!status && message->claim && timeout_ms >= 0 &&
        !(status = vyre_post(client, VYRE_REQUEST(SYNC, 0, .sync = VYRE_EMPTY), error)))
        status =
            vyre_await(client, &client->done, serial, vyre_deadline_in(client->timeout_ms), error);
    if (!status)
        status = vyre_call_wait(client, &call, deadline, error);
    if (!status) {
        // Not in the client's pool, which each request resets.
        Vyre__Contents *contents = vyre__contents__unpack(NULL, call.data.len, call.data.data);
        status = take_contents(publication, contents, message, error);
        vyre__contents__free_unpacked(contents, NULL);
    }
    vyre_call_end(client, &call);
    return status;
}

static vyre_status attach(vyre_client *client, const char *name, const char *version, bool claim,
                          int timeout_ms, vyre_publication **out, struct vyre_error *error) {
    *out = NULL;
    if (!name || !version)
        return vyre_missing(name ? "the version" : "the name", error);
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    struct vyre_error failure;
    vyre_publication *publication = vyre_object_create(client, sizeof *publication, &failure);
    if (!publication)
        return vyre_leave(client, vyre_pass_on(error, &failure));
    publication->object.finalize = finalize_publication;

    Vyre__Attach message = VYRE__ATTACH__INIT;
    message.name = (char *)name;
    message.version = (char *)version;
    message.claim = claim;
    if (ask_to_attach(publication, &message, claim ? timeout_ms : client->timeout_ms, &failure)) {
        release(publication);
        status = vyre_pass_on(error, &failure);
    } else if (publication->claim) {
        publication->next_claim = client->claims;
        client->claims = publication;
    } else {
        *out = publication;
    }
    return vyre_leave(client, status);
}

vyre_status vyre_attach(vyre_client *client, const char *name, vyre_publication **out,
                        struct vyre_error *error) {
    return attach(client, name, "", false, VYRE_FOREVER, out, error);
}

vyre_status vyre_attach_or_claim(vyre_client *client, const char *name, int timeout_ms,
                                 vyre_publication **out, struct vyre_error *error) {
    return attach(client, name, "", true, timeout_ms, out, error);
}

vyre_status vyre_attach_version(vyre_client *client, const char *name, const char *version,
                                int timeout_ms, vyre_publication **out, struct vyre_error *error) {
    return attach(client, name, version, true, timeout_ms, out, error);
}

void vyre_publication_close(vyre_publication *publication) {
    vyre_client *client = publication ? publication->object.client : NULL;
    if (!client || vyre_enter(client, NULL))
        return;
    release(publication);
    vyre_leave(client, VYRE_OK);
}

const char *vyre_publication_digest(const vyre_publication *publication) {
    return publication ? publication->digest : "";
}

size_t vyre_publication_count(const vyre_publication *publication) {
    return publication ? publication->tensor_count : 0;
}

const struct vyre_tensor *vyre_publication_tensor(const vyre_publication *publication,
                                                  size_t index) {
    return index < vyre_publication_count(publication) ? &publication->tensors[index] : NULL;
}

vyre_status vyre_publication_find(const vyre_publication *publication, const char *name,
                                  const struct vyre_tensor **out, struct vyre_error *error) {
    *out = NULL;
    if (!publication || !name)
        return vyre_missing(publication ? "the name" : "the publication", error);
    uint32_t number = vyre_map_get(&publication->index, name, strlen(name));
    if (!number)
        return vyre_fail(error, VYRE_E_NOT_FOUND, "Use a name that its publisher gave.",
                         "the publication has no tensor '%s' among its %zu", name,
                         publication->tensor_count);
    *out = &publication->tensors[number - 1];
    return VYRE_OK;
}
