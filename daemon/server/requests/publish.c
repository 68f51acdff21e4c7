// Serves the requests that publish, list, attach and unpublish named sets of tensors.
#include "daemon/server/requests/handlers.h"
#include "daemon/server/requests/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// --- Names and permissions

// What the text "NAME" or "USER:NAME" refers to, for the peer that sent it.
struct published_name {
    const char *name; // Without the user.
    bool is_own;
    struct publication *publication; // The version that was asked for, or NULL.
    const struct publication *any_version;
};

// An empty version stands for the current one.
static vyre_status look_up(const struct connection *asker, const char *text, const char *version,
                           struct published_name *out, struct vyre_error *error) {
    const char *colon = strchr(text, ':'), *name = colon ? colon + 1 : text;
    *out = (struct published_name){.name = name};
    if (!*name || strlen(name) > VYRE_MAX_NAME || name - text > VYRE_MAX_NAME ||
        strpbrk(name, "/:") || !is_printable(name))
        return vyre_fail(error, VYRE_E_ARGUMENT,
                         "Use 1 to 255 bytes of UTF-8, without '/', ':' or control characters.",
                         "'%.300s' is no name for a publication", text);
    if (strlen(version) > VYRE_MAX_NAME)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Use a hash of it.", "a version may have %d bytes",
                         VYRE_MAX_NAME);
    char user[VYRE_MAX_NAME + 1];
    snprintf(user, sizeof user, "%.*s", colon ? (int)(colon - text) : 0, text);

    const struct peer *peer = &asker->peer;
    out->is_own = !colon || names_user(user, peer->uid, peer->user);
    EACH (publication, &asker->server->publications.published, struct publication, link) {
        if (strcmp(publication->name, name) != 0 ||
            !(out->is_own ? publication->uid == peer->uid
                          : names_user(user, publication->uid, publication->user)))
            continue;
        out->any_version = publication;
        if (*version ? strcmp(publication->version, version) == 0 : !publication->is_replaced)
            out->publication = publication;
    }
    return VYRE_OK;
}

static vyre_status not_published(const char *text, struct vyre_error *error) {
    return vyre_fail(error, VYRE_E_NOT_FOUND,
                     "See `vyre-client publish` for what is; another user's is USER:NAME.",
                     "nothing is published as '%s'", text);
}

static bool may_attach(const struct publication *publication, const struct peer *peer) {
    if (peer->uid == publication->uid || peer->uid == 0)
        return true;
    return publication->mode & (peer_in_group(peer, publication->gid) ? S_IRGRP : S_IROTH);
}

// --- Publishing

// A publication that waits for the jobs that fill its buffers.
struct publishing {
    struct publication *publication;
    bool may_replace;
    struct grant *grants[]; // One for each part.
};

static vyre_status check_tensor(const Vyre__Tensor *tensor, const struct grant *grant,
                                struct vyre_error *error) {
    const char *name = tensor->name;
    if (!*name || strlen(name) > VYRE_MAX_NAME)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Rename it.",
                         "a tensor's name must have from 1 to %d bytes", VYRE_MAX_NAME);
    if (tensor->type == VYRE_VOID || tensor->type >= VYRE_TYPE_COUNT)
        return vyre_fail(error, VYRE_E_TYPE, "Use one of the types in <vyre/types.h>.",
                         "Tensor.type of '%s' is %u, which is no element type", name, tensor->type);
    struct vyre_shape shape = {.rank = (int)VYRE_MIN(tensor->n_dims, VYRE_MAX_RANK)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = tensor->dims[axis];
    int64_t count = vyre_shape_count(&shape);
    if (count < 0 || tensor->n_dims > VYRE_MAX_RANK)
        return vyre_fail(error, VYRE_E_SHAPE, "Split the tensor, or mend its shape.",
                         "'%s' has a negative length, or more than %d axes or %" PRId64 " elements",
                         name, VYRE_MAX_RANK, VYRE_MAX_ELEMENTS);

    uint64_t element = vyre_type_size((vyre_type)tensor->type), size = (uint64_t)count * element;
    uint64_t room = buffer_bytes(grant->buffer);
    if (tensor->offset % element || tensor->offset > room || size > room - tensor->offset)
        return vyre_fail(error, VYRE_E_ARGUMENT,
                         "Place it within the buffer, at a multiple of its element's size.",
                         "'%s' takes %" PRIu64 " bytes at offset %" PRIu64
                         " of a buffer of %" PRIu64,
                         name, size, tensor->offset, room);
    if (grant->is_shared || grant->is_attached || grant->handoff)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Copy it to a device buffer of your own.",
                         "'%s' is in a buffer that is shared, attached or handed off", name);
    return VYRE_OK;
}

// Lists each buffer of the tensors once, as a part. In `contents`, a tensor refers to its part.
static vyre_status gather_parts(struct client_request *request, struct grant **grants,
                                Vyre__Contents *contents, struct vyre_error *error) {
    const Vyre__Publish *publish = request->message->publish;
    Vyre__Tensor *tensors = VYRE_TAKE(request->pool, Vyre__Tensor, publish->n_tensors);
    Vyre__Part *parts = VYRE_TAKE(request->pool, Vyre__Part, publish->n_tensors);
    contents->tensors = VYRE_TAKE(request->pool, Vyre__Tensor *, publish->n_tensors);
    contents->parts = VYRE_TAKE(request->pool, Vyre__Part *, publish->n_tensors);
    if (!tensors || !parts || !contents->tensors || !contents->parts)
        return vyre_out_of_memory(error);

    struct vyre_map names = {0};
    for (size_t i = 0; i < publish->n_tensors; i++) {
        const Vyre__Tensor *tensor = publish->tensors[i];
        struct grant *grant = request_buffer(request, tensor->buffer, error);
        if (!grant || check_tensor(tensor, grant, error))
            return error->code;
        uint32_t *uses =
            vyre_map_at(&names, &request->pool->overflow, tensor->name, strlen(tensor->name));
        if (!uses)
            return vyre_out_of_memory(error);
        if (++*uses > 1)
            return vyre_fail(error, VYRE_E_EXISTS, "Rename one.", "two tensors are named '%s'",
                             tensor->name);
        if (grant->list_index >= contents->n_parts || grants[grant->list_index] != grant) {
            size_t index = grant->list_index = (uint32_t)contents->n_parts++;
            grants[index] = grant;
            vyre__part__init(contents->parts[index] = &parts[index]);
            parts[index].size = buffer_bytes(grant->buffer);
        }
        tensors[i] = *tensor;
        tensors[i].buffer = grant->list_index;
        contents->tensors[contents->n_tensors++] = &tensors[i];
    }
    return VYRE_OK;
}

static void finish_publish(struct connection *connection, void *context,
                           struct vyre_error *outcome) {
    struct publishing *publishing = context;
    struct publication *publication = publishing->publication;
    if (!outcome->code)
        publications_add(&connection->server->publications, publication, publishing->may_replace,
                         outcome);
    for (size_t i = 0; i < publication->part_count; i++) {
        publishing->grants[i]->published -= outcome->code != VYRE_OK;
        grant_unref(publishing->grants[i]);
    }
    publication_unref(publication);
    free(publishing);
}

// Also lists the grant of each part in `grants`. Returns NULL on failure.
static struct publication *make_publication(struct client_request *request, const char *name,
                                            struct grant **grants, struct vyre_error *error) {
    const struct connection *connection = request->connection;
    const Vyre__Publish *publish = request->message->publish;
    Vyre__Contents contents = VYRE__CONTENTS__INIT;
    contents.version = publish->version;
    contents.digest = publish->digest;
    if (gather_parts(request, grants, &contents, error))
        return NULL;
    ProtobufCBinaryData packed;
    if (!vyre_pack(&contents.base, &packed)) {
        vyre_out_of_memory(error);
        return NULL;
    }
    struct publication *publication = publication_create(
        connection->tenant->account, contents.n_parts, packed.data, packed.len, error);
    if (!publication)
        return NULL;

    snprintf(publication->name, sizeof publication->name, "%s", name);
    snprintf(publication->version, sizeof publication->version, "%s", publish->version);
    publication->uid = connection->peer.uid;
    publication->user = connection->peer.user;
    publication->gid = publish->group ? publish->group : connection->peer.gid;
    publication->mode = publish->mode;
    publication->tensor_count = publish->n_tensors;
    publication->part_count = contents.n_parts;
    for (size_t i = 0; i < contents.n_parts; i++)
        publication->parts[i] = buffer_ref(grants[i]->buffer);
    if (publication_set_expiry(&connection->server->publications, publication,
                               publish->expire_after_ms, error)) {
        publication_unref(publication);
        return NULL;
    }
    for (size_t i = 0; i < contents.n_parts; i++)
        idle_timer_add_holder(publication->expiry, &grants[i]->holder);
    return publication;
}

static vyre_status check_publish(const struct connection *connection, const Vyre__Publish *publish,
                                 struct published_name *name, struct vyre_error *error) {
    if (look_up(connection, publish->name, publish->version, name, error))
        return error->code;
    if (!name->is_own)
        return vyre_fail(error, VYRE_E_PERMISSION, "Leave out the user.",
                         "'%s' is another user's name", publish->name);
    if (strlen(publish->digest) > VYRE_MAX_NAME)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Use a shorter hash.",
                         "a digest may have %d bytes", VYRE_MAX_NAME);
    if (publish->mode > ACCESSPERMS)
        return vyre_fail(error, VYRE_E_ARGUMENT, "Give it in octal, as in 0640.", "%#o is no mode",
                         publish->mode);
    if (publish->group && !peer_in_group(&connection->peer, publish->group))
        return vyre_fail(error, VYRE_E_PERMISSION, "Choose one of your own groups.",
                         "you are not in group %u", publish->group);
    if (publish->n_tensors > VYRE_MAX_TENSORS)
        return vyre_fail(error, VYRE_E_LIMIT, "Publish them under several names.",
                         "a publication may have %d tensors, not %zu", VYRE_MAX_TENSORS,
                         publish->n_tensors);
    return VYRE_OK;
}

// The buffers become read-only at once. The name appears when the jobs that fill them have ended.
vyre_status serve_publish(struct client_request *request, struct vyre_error *error) {
    const Vyre__Publish *publish = request->message->publish;
    struct published_name name;
    if (check_publish(request->connection, publish, &name, error))
        return error->code;
    struct publishing *publishing =
        calloc(1, sizeof *publishing + publish->n_tensors * sizeof(void *));
    if (!publishing)
        return vyre_out_of_memory(error);
    struct publication *publication =
        make_publication(request, name.name, publishing->grants, error);
    publishing->publication = publication;
    publishing->may_replace = publish->replace;
    struct pending_request pending = {
        .is_call = true, .finish = finish_publish, .context = publishing};
    if (!publication || request_await_buffers(request, publishing->grants, publication->part_count,
                                              pending, error)) {
        publication_unref(publication);
        free(publishing);
        return error->code;
    }
    for (size_t i = 0; i < publication->part_count; i++)
        publishing->grants[i]->published++;
    return VYRE_OK;
}

vyre_status serve_unpublish(struct client_request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    const char *text = request->message->unpublish;
    struct published_name name;
    if (look_up(connection, text, "", &name, error))
        return error->code;
    if (!name.is_own && !peer_is_admin(&connection->peer, connection->server->config))
        return vyre_fail(error, VYRE_E_PERMISSION, "Ask its owner, or an administrator.",
                         "'%s' is another user's name", text);
    if (!name.any_version)
        return not_published(text, error);
    publications_remove(&connection->server->publications, name.any_version->uid, name.name);
    connection->last_release = request->serial;
    connection_reply(connection, request->serial, NULL, 0);
    return VYRE_OK;
}

// --- Listing

static json_t *time_or_null(uint64_t ns) {
    return ns == NEVER ? json_null() : json_integer(as_json(ns));
}

static json_t *describe(const struct publication *publication) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < publication->part_count; i++)
        bytes += buffer_bytes(publication->parts[i]);
    char mode[16];
    snprintf(mode, sizeof mode, "%04o", publication->mode);
    // clang-format off
    return json_pack("{ss so sI ss sI sI sI so so}",
        "name", publication->name,
        "owner", json_text(publication->user),
        "group", as_json(publication->gid),
        "mode", mode,
        "bytes", as_json(bytes),
        "tensors", as_json(publication->tensor_count),
        "attached", as_json(publication->references - 1),
        "expire_after_ns", time_or_null(idle_timer_timeout_ns(publication->expiry)),
        "expires_in_ns", time_or_null(idle_timer_remaining_ns(publication->expiry)));
    // clang-format on
}

vyre_status serve_list_published(struct client_request *request, struct vyre_error *error) {
    const struct connection *asker = request->connection;
    bool sees_all = peer_is_admin(&asker->peer, asker->server->config);
    json_t *list = json_array();
    EACH (publication, &asker->server->publications.published, struct publication, link)
        if (!publication->is_replaced && (sees_all || may_attach(publication, &asker->peer)))
            list = json_extend(list, describe(publication));
    return request_reply_json(request, list, error);
}

// --- Attaching

static void release_attachment(void *attachment) {
    attachment_destroy(attachment);
}

static const struct handle_kind attachment_kind = {"attachment", release_attachment};

static void on_attached(void *connection, uint64_t serial, const struct publication *publication) {
    Vyre__Contents granted = VYRE__CONTENTS__INIT;
    granted.claimed = true;
    if (publication)
        connection_reply(connection, serial, publication->contents, publication->contents_size);
    else
        connection_reply_message(connection, serial, &granted.base);
}

vyre_status serve_attach(struct client_request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    const Vyre__Attach *message = request->message->attach;
    struct published_name name;
    if (look_up(connection, message->name, message->version, &name, error))
        return error->code;
    if (!name.publication && !(message->claim && name.is_own)) {
        if (*message->version && name.any_version)
            return vyre_fail(error, VYRE_E_NOT_FOUND,
                             "Have its owner share these same weights, or leave out the user.",
                             "'%s' is published, but not in the version asked for", message->name);
        return not_published(message->name, error);
    }
    if (name.publication && !may_attach(name.publication, &connection->peer))
        return vyre_fail(error, VYRE_E_PERMISSION,
                         "Ask its owner to publish it with a mode that lets you, such as 0644.",
                         "you may not attach '%s'", message->name);

    struct attach_params params = {.uid = connection->peer.uid,
                                   .publication = name.publication,
                                   .name = name.name,
                                   .version = message->version,
                                   .waiter = {on_attached, connection, request->serial}};
    struct attachment *attachment =
        attachment_create(&connection->server->publications, &params, error);
    if (!attachment)
        return error->code;
    *request->new_handle = (struct handle){&attachment_kind, attachment};
    return VYRE_OK;
}

vyre_status serve_open_part(struct client_request *request, struct vyre_error *error) {
    const Vyre__OpenPart *open = request->message->open_part;
    const struct attachment *attachment =
        handles_find(&request->connection->handles, open->attachment, &attachment_kind, error);
    if (!attachment)
        return error->code;
    struct buffer *part = attachment_part(attachment, open->index);
    if (!part)
        return MALFORMED_REQUEST(error, "OpenPart.index is %u, which is no part", open->index);
    struct grant *grant = grant_create(request->new_handle, part);
    if (!grant)
        return vyre_out_of_memory(error);
    grant->is_attached = true;
    return VYRE_OK;
}
