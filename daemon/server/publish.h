// Publications: named sets of tensors in read-only buffers.
#pragma once

#include "daemon/server/request.h"

// Each user may have this many names published, and as many claimed or waited for.
enum { MOST_NAMES_EACH = 4096 };

struct publication {
    struct link link;  // In the server's list while it has its name.
    size_t references; // That list's, and each attachment's.
    char name[VYRE_MAX_NAME + 1];
    uid_t uid;
    const char *user;
    gid_t gid;
    uint32_t mode;

    ProtobufCBinaryData contents; // A packed Contents.
    size_t tensor_count;
    uint64_t bytes;

    struct vyre_account *account;
    uint64_t charge; // For all this; the buffers are charged to their makers.

    // Until it is published.
    bool replaces;
    struct grant **grants;

    size_t part_count;
    struct vyre_buffer *parts[];
};

void publication_unref(struct publication *publication); // Accepts NULL.
void publications_free(struct server *server);

// What "NAME" or "USER:NAME" means to a peer.
struct published_name {
    const char *name;
    bool is_own;
    struct publication *publication; // NULL if there is none.
};
vyre_status publication_look_up(const struct connection *asker, const char *text,
                                struct published_name *out, struct vyre_error *error);
vyre_status publication_missing(const char *text, struct vyre_error *error);
bool publication_allows(const struct publication *publication, const struct peer *peer);

// Ends the claims on a name that has just been published, and attaches those who wait for it.
void claims_fulfil(struct server *server, struct publication *publication);
