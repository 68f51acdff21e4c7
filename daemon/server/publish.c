// Publishes, lists and unpublishes named sets of tensors.
#include "daemon/server/publish.h"

#include "daemon/server/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

void publication_unref(struct publication *publication) {
    if (!publication || --publication->references)
        return;
    for (size_t i = 0; i < publication->part_count; i++)
        vyre_buffer_unref(publication->parts[i]);
    vyre_account_refund(publication->account, publication->charge);
    free(publication->contents.data);
    free((void *)publication->grants);
    free(publication);
}

static void withdraw(struct server *server, struct publication *publication) {
    list_remove(&server->publications, &publication->link);
    publication->is_replaced = false;
    publication_unref(publication);
}

void publications_free(struct server *server) {
    EACH (publication, &server->publications, struct publication, link)
        withdraw(server, publication);
}

// --- Versions

static bool has_name(const struct publication *publication, uid_t uid, const char *name) {
    return publication->uid == uid && strcmp(publication->name, name) == 0;
}

static bool is_idle(const struct publication *publication) {
    return publication->references == 1;
}

void publication_detach(struct server *server, struct publication *publication) {
    if (publication && publication->is_replaced && publication->references == 2) {
        publication->references--;
        withdraw(server, publication);
    } else {
        publication_unref(publication);
    }
}

void publications_replace(struct server *server, const struct publication *kept) {
    EACH (each, &server->publications, struct publication, link) {
        if (!has_name(each, kept->uid, kept->name))
            continue;
        each->is_replaced = each != kept;
        bool is_other_version =
            *each->version && *kept->version && strcmp(each->version, kept->version) != 0;
        if (each->is_replaced && (is_idle(each) || !is_other_version))
            withdraw(server, each);
    }
}

void publications_drop_idle(struct server *server, uid_t uid, const char *name) {
    EACH (each, &server->publications, struct publication, link)
        if (has_name(each, uid, name) && *each->version && is_idle(each))
            withdraw(server, each);
}

// --- Names

vyre_status publication_look_up(const struct connection *asker, const char *text,
                                const char *version, struct published_name *out,
                                struct vyre_error *error) {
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
    EACH (publication, &asker->server->publications, struct publication, link) {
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

vyre_status publication_missing(const char *text, struct vyre_error *error) {
    return vyre_fail(error, VYRE_E_NOT_FOUND,
                     "See `vyre-client publish` for what is; another user's is USER:NAME.",
                     "nothing is published as '%s'", text);
}

bool publication_allows(const struct publication *publication, const struct peer *peer) {
    if (peer->uid == publication->uid || peer->uid == 0)
        return true;
    return publication->mode & (peer_in_group(peer, publication->gid) ? S_IRGRP : S_IROTH);
}

// --- Publishing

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
    uint64_t room = vyre_buffer_bytes(grant->buffer);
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

// Lists the different buffers of the tensors, and describes the tensors in terms of that list.
static vyre_status gather_parts(struct request *request, struct grant **grants,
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
        struct grant *grant;
        if (request_buffer(request, tensor->buffer, &grant, error) ||
            check_tensor(tensor, grant, error))
            return error->code;
        uint32_t *uses =
            vyre_map_at(&names, &request->pool->overflow, tensor->name, strlen(tensor->name));
        if (!uses)
            return vyre_out_of_memory(error);
        if (++*uses > 1)
            return vyre_fail(error, VYRE_E_EXISTS, "Rename one.", "two tensors are named '%s'",
                             tensor->name);
        if (grant->place >= contents->n_parts || grants[grant->place] != grant) {
            size_t place = grant->place = (uint32_t)contents->n_parts++;
            grants[place] = grant;
            vyre__part__init(contents->parts[place] = &parts[place]);
            parts[place].size = vyre_buffer_bytes(grant->buffer);
        }
        tensors[i] = *tensor;
        tensors[i].buffer = grant->place;
        contents->tensors[contents->n_tensors++] = &tensors[i];
    }
    return VYRE_OK;
}

// Gives the publication its name, and a reference for that.
static vyre_status install(struct connection *connection, struct publication *publication,
                           struct vyre_error *error) {
    struct server *server = connection->server;
    const struct publication *old = NULL;
    size_t others = 0;
    EACH (each, &server->publications, struct publication, link) {
        if (has_name(each, publication->uid, publication->name) && !each->is_replaced)
            old = each;
        else
            others += each->uid == publication->uid;
    }
    if (old && !publication->replaces)
        return vyre_fail(error, VYRE_E_EXISTS, "Ask to replace it (--replace), or unpublish it.",
                         "'%s' is already published", publication->name);
    if (others >= MOST_NAMES_EACH)
        return vyre_fail(error, VYRE_E_LIMIT, "Unpublish some, or put more tensors in each.",
                         "a user may have %d names published", MOST_NAMES_EACH);
    publication->references++;
    list_append(&server->publications, &publication->link);
    publications_replace(server, publication);
    claims_fulfil(server, publication);
    return VYRE_OK;
}

static void finish_publish(struct connection *connection, void *context,
                           struct vyre_error *outcome) {
    struct publication *publication = context;
    if (!outcome->code)
        install(connection, publication, outcome);
    for (size_t i = 0; i < publication->part_count; i++) {
        publication->grants[i]->published -= outcome->code != VYRE_OK;
        grant_unref(publication->grants[i]);
    }
    free((void *)publication->grants);
    publication->grants = NULL;
    publication_unref(publication);
}

// Takes `grants` over, unless memory runs out at once.
static struct publication *create_publication(const struct request *request, const char *name,
                                              struct grant **grants, size_t count) {
    const struct connection *connection = request->connection;
    const Vyre__Publish *publish = request->message->publish;
    struct publication *publication = malloc(sizeof *publication + count * sizeof(void *));
    if (!publication)
        return NULL;
    *publication = (struct publication){
        .references = 1,
        .uid = connection->peer.uid,
        .user = connection->peer.user,
        .gid = publish->group ? publish->group : connection->peer.gid,
        .mode = publish->mode,
        .tensor_count = publish->n_tensors,
        .account = connection->tenant->account,
        .replaces = publish->replace,
        .grants = grants,
        .part_count = count,
    };
    snprintf(publication->name, sizeof publication->name, "%s", name);
    snprintf(publication->version, sizeof publication->version, "%s", publish->version);
    for (size_t i = 0; i < count; i++) {
        publication->parts[i] = vyre_buffer_ref(grants[i]->buffer);
        publication->bytes += vyre_buffer_bytes(grants[i]->buffer);
    }
    return publication;
}

// The buffers are frozen now, and the name is given once the jobs that fill them have ended.
static vyre_status queue_publication(struct request *request, struct publication *publication,
                                     const Vyre__Contents *contents, struct vyre_error *error) {
    if (!vyre_pack(&contents->base, &publication->contents))
        return vyre_out_of_memory(error);
    uint64_t charge =
        sizeof *publication + publication->part_count * sizeof(void *) + publication->contents.len;
    if (vyre_account_charge(publication->account, charge, error))
        return error->code;
    publication->charge = charge;

    struct pending pending = {.is_call = true, .finish = finish_publish, .context = publication};
    if (request_await_buffers(request, publication->grants, publication->part_count, pending,
                              error))
        return error->code;
    for (size_t i = 0; i < publication->part_count; i++) {
        publication->grants[i]->references++;
        publication->grants[i]->published++;
    }
    request->connection->last_limiting = request->serial;
    return VYRE_OK;
}

static vyre_status check_publish(const struct connection *connection, const Vyre__Publish *publish,
                                 struct published_name *name, struct vyre_error *error) {
    if (publication_look_up(connection, publish->name, publish->version, name, error))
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

vyre_status serve_publish(struct request *request, struct vyre_error *error) {
    const Vyre__Publish *publish = request->message->publish;
    struct published_name name;
    vyre_status status = check_publish(request->connection, publish, &name, error);
    if (status)
        return status;

    Vyre__Contents contents = VYRE__CONTENTS__INIT;
    contents.version = publish->version;
    contents.digest = publish->digest;
    struct grant **grants = (struct grant **)calloc(publish->n_tensors + 1, sizeof(void *));
    if (!grants)
        return vyre_out_of_memory(error);
    status = gather_parts(request, grants, &contents, error);
    struct publication *publication =
        status ? NULL : create_publication(request, name.name, grants, contents.n_parts);
    if (!publication) {
        free((void *)grants);
        return status ? status : vyre_out_of_memory(error);
    }
    if ((status = queue_publication(request, publication, &contents, error)))
        publication_unref(publication);
    return status;
}

// --- The rest

vyre_status serve_unpublish(struct request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    const char *text = request->message->unpublish;
    struct published_name name;
    if (publication_look_up(connection, text, "", &name, error))
        return error->code;
    if (!name.is_own && !server_is_admin(connection->server, &connection->peer))
        return vyre_fail(error, VYRE_E_PERMISSION, "Ask its owner, or an administrator.",
                         "'%s' is another user's name", text);
    if (!name.any_version)
        return publication_missing(text, error);
    uid_t owner = name.any_version->uid;
    EACH (each, &connection->server->publications, struct publication, link)
        if (has_name(each, owner, name.name))
            withdraw(connection->server, each);
    connection->last_release = request->serial;
    connection_answer(connection, request->serial, NULL, 0);
    return VYRE_OK;
}

static json_t *describe(const struct publication *publication) {
    char mode[16];
    snprintf(mode, sizeof mode, "%04o", publication->mode);
    // clang-format off
    return json_pack("{ss so sI ss sI sI sI}",
        "name", publication->name,
        "owner", json_text(publication->user),
        "group", AS_JSON(publication->gid),
        "mode", mode,
        "bytes", AS_JSON(publication->bytes),
        "tensors", AS_JSON(publication->tensor_count),
        "attached", AS_JSON(publication->references - 1));
    // clang-format on
}

vyre_status serve_list_published(struct request *request, struct vyre_error *error) {
    const struct connection *asker = request->connection;
    bool sees_all = server_is_admin(asker->server, &asker->peer);
    json_t *list = json_array();
    EACH (publication, &asker->server->publications, struct publication, link)
        if (!publication->is_replaced &&
            (sees_all || publication_allows(publication, &asker->peer)))
            list = json_extend(list, describe(publication));
    return answer_json(request, list, error);
}
