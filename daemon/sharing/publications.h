// Publications: named sets of read-only buffers, their attachments, and claims on their names.
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/sharing/idle_timer.h"
#include "ir/base/link.h"

// All that is published or claimed. The lists start zeroed.
struct publications {
    uv_loop_t *loop;
    void (*expired)(void *context); // Called from the loop after a publication has expired.
    void *context;
    struct list published; // Others may read this list of struct publication.
    struct list claims;    // In order of arrival. The first claim on a name holds it.
};

struct publication {
    struct link link;
    size_t references; // One for the list, and one for each attachment.
    bool is_replaced;  // A replaced version stays in the list only while it is attached.
    struct account *account;
    uint64_t charge; // For this, its contents and its timer. Buffers are charged to their makers.
    void *contents;  // A description of the tensors, which this layer does not read.
    size_t contents_size;
    // NULL unless it is to expire. Attachments hold it, and the publisher's buffers and claim.
    struct idle_timer *expiry;
    struct publications *all; // Set with `expiry`.

    // The publisher fills in the rest, before publications_add().
    char name[VYRE_MAX_NAME + 1], version[VYRE_MAX_NAME + 1];
    uid_t uid;
    const char *user;
    gid_t gid;
    uint32_t mode;
    size_t tensor_count, part_count;
    struct buffer *parts[]; // Each holds a reference.
};

// Makes room for `parts` buffers. Takes `contents` over, even if it fails and returns NULL.
struct publication *publication_create(struct account *account, size_t parts, void *contents,
                                       size_t contents_size, struct vyre_error *error);
void publication_unref(struct publication *publication); // Accepts NULL.
// Has it withdrawn once it has been unused for `idle_ms`, unless that is 0. Call this with the
// parts filled in, and before publications_add(). `expiry` then takes one holder for each part.
vyre_status publication_set_expiry(struct publications *all, struct publication *publication,
                                   uint32_t idle_ms, struct vyre_error *error);

// Publishes it under its name, and attaches those who wait for that name.
vyre_status publications_add(struct publications *all, struct publication *publication,
                             bool may_replace, struct vyre_error *error);
// Unpublishes every version of a name. Existing attachments stay valid.
void publications_remove(struct publications *all, uid_t uid, const char *name);
void publications_clear(struct publications *all);

// `done` is called once, at once or later, with the attached publication; or with NULL when a claim
// is granted, and its holder should publish. It must not call this layer.
struct attach_waiter {
    void (*done)(void *context, uint64_t tag, const struct publication *publication);
    void *context;
    uint64_t tag;
};

struct attach_params {
    uid_t uid;
    struct publication *publication; // What to attach, or NULL to make a claim.
    const char *name, *version;      // What to claim. An empty version stands for any.
    struct attach_waiter waiter;
};

// An attachment keeps a publication alive, or holds a place among the claims. NULL is a failure.
struct attachment *attachment_create(struct publications *all, const struct attach_params *params,
                                     struct vyre_error *error);
void attachment_destroy(struct attachment *attachment);
struct buffer *attachment_part(const struct attachment *attachment, size_t index); // Or NULL.
