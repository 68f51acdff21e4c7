// Attaches publications, and lines up those who would publish a name if nobody else does.
#include "daemon/server/publish.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// What an Attach makes: first perhaps a place in the server's line of claims, where the earliest
// for a name is the one that holds it; and in the end an attachment, or nothing.
struct attachment {
    struct publication *publication;
    struct connection *connection;

    struct link claim_link;
    uint64_t waiting; // The call to answer, until it has been.
    char version[VYRE_MAX_NAME + 1];
    char name[];
};

static void attach(struct attachment *attachment, struct publication *publication) {
    publication->references++;
    attachment->publication = publication;
    connection_answer(attachment->connection, attachment->waiting, publication->contents.data,
                      publication->contents.len);
    attachment->waiting = 0;
}

static bool is_claim_on(const struct attachment *claim, uid_t uid, const char *name) {
    return claim->connection->peer.uid == uid && strcmp(claim->name, name) == 0;
}

static void grant_first_claim(struct server *server, uid_t uid, const char *name) {
    EACH (claim, &server->claims, struct attachment, claim_link) {
        if (!is_claim_on(claim, uid, name))
            continue;
        if (claim->waiting) {
            if (*claim->version)
                publications_drop_idle(server, uid, name);
            Vyre__Contents contents = VYRE__CONTENTS__INIT;
            contents.claimed = true;
            uint8_t packed[8];
            connection_answer(claim->connection, claim->waiting, packed,
                              vyre__contents__pack(&contents, packed));
            claim->waiting = 0;
        }
        return;
    }
}

void claims_fulfil(struct server *server, struct publication *publication) {
    EACH (claim, &server->claims, struct attachment, claim_link) {
        if (!is_claim_on(claim, publication->uid, publication->name))
            continue;
        // The holder of a version keeps its place, so that it can attach before it is replaced.
        if (*claim->version &&
            (!claim->waiting || strcmp(claim->version, publication->version) != 0))
            continue;
        list_remove(&server->claims, &claim->claim_link);
        if (claim->waiting)
            attach(claim, publication);
    }
    grant_first_claim(server, publication->uid, publication->name);
}

static void release_attachment(void *object) {
    struct attachment *attachment = object;
    struct server *server = attachment->connection->server;
    if (list_has(&server->claims, &attachment->claim_link)) {
        list_remove(&server->claims, &attachment->claim_link);
        grant_first_claim(server, attachment->connection->peer.uid, attachment->name);
    }
    publication_detach(server, attachment->publication);
    free(attachment);
}

static const struct handle_kind attachment_kind = {"attachment", release_attachment};

static vyre_status check_claim(const struct connection *connection, struct vyre_error *error) {
    size_t count = 0;
    EACH (claim, &connection->server->claims, struct attachment, claim_link)
        count += claim->connection->peer.uid == connection->peer.uid;
    if (count < MOST_NAMES_EACH)
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_LIMIT, "Publish or give up those that you have.",
                     "a user may claim or wait for %d names at once", MOST_NAMES_EACH);
}

vyre_status serve_attach(struct request *request, struct vyre_error *error) {
    struct connection *connection = request->connection;
    const Vyre__Attach *message = request->message->attach;
    struct published_name name;
    if (publication_look_up(connection, message->name, message->version, &name, error))
        return error->code;
    if (!name.publication && !(message->claim && name.is_own)) {
        if (*message->version && name.any_version)
            return vyre_fail(error, VYRE_E_NOT_FOUND,
                             "Have its owner share these same weights, or leave out the user.",
                             "'%s' is published, but not in the version asked for", message->name);
        return publication_missing(message->name, error);
    }
    if (!name.publication && check_claim(connection, error))
        return error->code;
    if (name.publication && !publication_allows(name.publication, &connection->peer))
        return vyre_fail(error, VYRE_E_PERMISSION,
                         "Ask its owner to publish it with a mode that lets you, such as 0644.",
                         "you may not attach '%s'", message->name);

    size_t name_size = name.publication ? 0 : strlen(name.name) + 1;
    struct attachment *attachment = malloc(sizeof *attachment + name_size);
    if (!attachment)
        return vyre_out_of_memory(error);
    *attachment = (struct attachment){.connection = connection, .waiting = request->serial};
    *request->made = (struct handle){&attachment_kind, attachment};
    if (name.publication) {
        attach(attachment, name.publication);
        if (name.publication->is_replaced && name.is_own) { // As when a deployment is rolled back.
            publications_replace(connection->server, name.publication);
            claims_fulfil(connection->server, name.publication);
        }
    } else {
        snprintf(attachment->version, sizeof attachment->version, "%s", message->version);
        memcpy(attachment->name, name.name, name_size);
        list_append(&connection->server->claims, &attachment->claim_link);
        grant_first_claim(connection->server, connection->peer.uid, name.name);
    }
    return VYRE_OK;
}

vyre_status serve_open_part(struct request *request, struct vyre_error *error) {
    const Vyre__OpenPart *open = request->message->open_part;
    const struct attachment *attachment =
        handles_find(&request->connection->handles, open->attachment, &attachment_kind, error);
    if (!attachment)
        return error->code;
    if (!attachment->publication || open->index >= attachment->publication->part_count)
        return MALFORMED_REQUEST(error, "OpenPart.index is %u, which is no part", open->index);
    struct grant *grant = grant_create(request->made, attachment->publication->parts[open->index]);
    if (!grant)
        return vyre_out_of_memory(error);
    grant->is_attached = true;
    return VYRE_OK;
}
