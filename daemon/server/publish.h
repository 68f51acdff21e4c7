// Publications: named sets of tensors in read-only buffers.
#pragma once

#include "daemon/server/request.h"

// Each user may have this many names published, and as many claimed or waited for.
enum { MOST_NAMES_EACH = 4096 };

struct publication {
    struct link link;  // In the server's list while it has its name.
    size_t references; // That list's, and each attachment's.
    char name[VYRE_MAX_NAME + 1];
    char version[VYRE_MAX_NAME + 1];
    bool is_replaced; // By another version. It stays in the list only while it is attached.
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
// Gives up an attachment's reference. Accepts NULL.
void publication_detach(struct server *server, struct publication *publication);
// Makes `kept` the latest of its name. Of the rest, only other versions that are attached stay.
void publications_replace(struct server *server, const struct publication *kept);
// Withdraws a version of the name that nobody has attached, to make room for another.
void publications_drop_idle(struct server *server, uid_t uid, const char *name);

// What "NAME" or "USER:NAME" means to a peer. An empty version stands for the latest.
struct published_name {
    const char *name;
    bool is_own;
    struct publication *publication; // NULL if there is none.
    const struct publication *any_version;
};
vyre_status publication_look_up(const struct connection *asker, const char *text,
                                const char *version, struct published_name *out,
                                struct vyre_error *error);
vyre_status publication_missing(const char *text, struct vyre_error *error);
bool publication_allows(const struct publication *publication, const struct peer *peer);

// Ends the claims that a new publication answers, and attaches those who wait for it.
void claims_fulfil(struct server *server, struct publication *publication);
