// Keeps the published names and their versions, and picks one publisher among those who claim one.
#include "daemon/sharing/publications.h"

#include "ir/base/fail.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Each user may have this many names published, and as many again claimed or waited for.
enum { MOST_NAMES_EACH = 4096 };

struct attachment {
    struct publications *all;
    struct publication *publication; // NULL until it is attached.
    uid_t uid;
    struct attach_waiter waiter; // Its `done` is NULL once it has been called.

    // Only for a claim.
    struct link claim_link;
    struct idle_holder holder; // Keeps the claimed version from expiring, once it is published.
    char version[VYRE_MAX_NAME + 1];
    char name[];
};

struct publication *publication_create(struct account *account, size_t parts, void *contents,
                                       size_t contents_size, struct vyre_error *error) {
    size_t size = sizeof(struct publication) + parts * sizeof(void *);
    struct publication *publication = calloc(1, size);
    if (!publication)
        vyre_out_of_memory(error);
    if (!publication || account_charge(account, size + contents_size, error)) {
        free(publication);
        free(contents);
        return NULL;
    }
    *publication = (struct publication){.references = 1,
                                        .account = account,
                                        .charge = size + contents_size,
                                        .contents = contents,
                                        .contents_size = contents_size};
    return publication;
}

void publication_unref(struct publication *publication) {
    if (!publication || --publication->references)
        return;
    idle_timer_destroy(publication->expiry);
    for (size_t i = 0; i < publication->part_count; i++)
        buffer_unref(publication->parts[i]);
    account_refund(publication->account, publication->charge);
    free(publication->contents);
    free(publication);
}

// --- Names and versions

static bool has_name(const struct publication *publication, uid_t uid, const char *name) {
    return publication->uid == uid && strcmp(publication->name, name) == 0;
}

static bool is_attached(const struct publication *publication) {
    return publication->references > 1;
}

static void withdraw(struct publications *all, struct publication *publication) {
    list_remove(&all->published, &publication->link);
    publication->is_replaced = false;
    idle_timer_destroy(publication->expiry);
    publication->expiry = NULL;
    publication_unref(publication);
}

void publications_remove(struct publications *all, uid_t uid, const char *name) {
    EACH (each, &all->published, struct publication, link)
        if (has_name(each, uid, name))
            withdraw(all, each);
}

void publications_clear(struct publications *all) {
    EACH (each, &all->published, struct publication, link)
        withdraw(all, each);
}

// Makes `latest` the current version of its name. Other versions stay only if they are attached.
static void replace_others(struct publications *all, const struct publication *latest) {
    EACH (each, &all->published, struct publication, link) {
        if (!has_name(each, latest->uid, latest->name))
            continue;
        each->is_replaced = each != latest;
        bool is_other_version =
            *each->version && *latest->version && strcmp(each->version, latest->version) != 0;
        if (each->is_replaced && !(is_other_version && is_attached(each)))
            withdraw(all, each);
    }
}

// Frees the memory of the versions that nobody has attached, before a new version is uploaded.
static void withdraw_unused_versions(struct publications *all, uid_t uid, const char *name) {
    EACH (each, &all->published, struct publication, link)
        if (has_name(each, uid, name) && *each->version && !is_attached(each))
            withdraw(all, each);
}

// --- Expiry

// Other versions of the name stay. No claim can be waiting for this one, since it was published.
static void expire(void *context) {
    struct publication *publication = context;
    struct publications *all = publication->all;
    withdraw(all, publication);
    all->expired(all->context);
}

vyre_status publication_set_expiry(struct publications *all, struct publication *publication,
                                   uint32_t idle_ms, struct vyre_error *error) {
    if (!idle_ms)
        return VYRE_OK;
    struct idle_timer_params params = {.loop = all->loop,
                                       .timeout_ms = idle_ms,
                                       .most_holders = publication->part_count + 1, // And a claim.
                                       .expired = expire,
                                       .context = publication};
    size_t size = idle_timer_bytes(params.most_holders);
    if (account_charge(publication->account, size, error))
        return error->code;
    publication->charge += size;
    publication->all = all;
    publication->expiry = idle_timer_create(&params);
    return publication->expiry ? VYRE_OK : vyre_out_of_memory(error);
}

// --- Claims

// Ends the wait by attaching `publication` or, if that is NULL, by granting the claim.
static void end_wait(struct attachment *attachment, struct publication *publication) {
    if (publication) {
        publication->references++;
        idle_timer_hold(publication->expiry);
    }
    attachment->publication = publication;
    attachment->waiter.done(attachment->waiter.context, attachment->waiter.tag, publication);
    attachment->waiter.done = NULL;
}

static bool is_claim_on(const struct attachment *claim, uid_t uid, const char *name) {
    return claim->uid == uid && strcmp(claim->name, name) == 0;
}

static void grant_first_claim(struct publications *all, uid_t uid, const char *name) {
    EACH (claim, &all->claims, struct attachment, claim_link) {
        if (!is_claim_on(claim, uid, name))
            continue;
        if (claim->waiter.done) {
            if (*claim->version)
                withdraw_unused_versions(all, uid, name);
            end_wait(claim, NULL);
        }
        return;
    }
}

// Makes a publication the current version, and ends the claims that it satisfies.
static void make_current(struct publications *all, struct publication *publication) {
    replace_others(all, publication);
    EACH (claim, &all->claims, struct attachment, claim_link) {
        if (!is_claim_on(claim, publication->uid, publication->name))
            continue;
        // A granted claim on a version stays first in the queue, so that its holder can attach what
        // it has published before the next version replaces that.
        bool waits = claim->waiter.done;
        if (*claim->version && (!waits || strcmp(claim->version, publication->version) != 0))
            continue;
        list_remove(&all->claims, &claim->claim_link);
        if (waits)
            end_wait(claim, publication);
    }
    grant_first_claim(all, publication->uid, publication->name);
}

// A granted claim on a version outlasts publishing so that its holder can attach that version,
// which must therefore not expire meanwhile.
static void hold_for_claim(struct publications *all, struct publication *publication) {
    EACH (claim, &all->claims, struct attachment, claim_link) {
        if (!is_claim_on(claim, publication->uid, publication->name))
            continue;
        if (*claim->version && strcmp(claim->version, publication->version) == 0)
            idle_timer_add_holder(publication->expiry, &claim->holder);
        return;
    }
}

vyre_status publications_add(struct publications *all, struct publication *publication,
                             bool may_replace, struct vyre_error *error) {
    bool exists = false;
    size_t others = 0;
    EACH (each, &all->published, struct publication, link) {
        if (has_name(each, publication->uid, publication->name) && !each->is_replaced)
            exists = true;
        else
            others += each->uid == publication->uid;
    }
    if (exists && !may_replace)
        return vyre_fail(error, VYRE_E_EXISTS, "Ask to replace it (--replace), or unpublish it.",
                         "'%s' is already published", publication->name);
    if (others >= MOST_NAMES_EACH)
        return vyre_fail(error, VYRE_E_LIMIT, "Unpublish some, or put more tensors in each.",
                         "a user may have %d names published", MOST_NAMES_EACH);
    publication->references++;
    list_append(&all->published, &publication->link);
    idle_timer_hold(publication->expiry);
    make_current(all, publication);
    hold_for_claim(all, publication);
    idle_timer_release(publication->expiry); // This starts the timer if nothing else holds it.
    return VYRE_OK;
}

// --- Attachments

static vyre_status check_claim_limit(const struct publications *all, uid_t uid,
                                     struct vyre_error *error) {
    size_t count = 0;
    EACH (claim, &all->claims, struct attachment, claim_link)
        count += claim->uid == uid;
    if (count < MOST_NAMES_EACH)
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_LIMIT, "Publish or give up those that you have.",
                     "a user may claim or wait for %d names at once", MOST_NAMES_EACH);
}

struct attachment *attachment_create(struct publications *all, const struct attach_params *params,
                                     struct vyre_error *error) {
    struct publication *publication = params->publication;
    if (!publication && check_claim_limit(all, params->uid, error))
        return NULL;
    size_t name_size = publication ? 0 : strlen(params->name) + 1;
    struct attachment *attachment = malloc(sizeof *attachment + name_size);
    if (!attachment) {
        vyre_out_of_memory(error);
        return NULL;
    }
    *attachment = (struct attachment){.all = all, .uid = params->uid, .waiter = params->waiter};
    if (publication) {
        end_wait(attachment, publication);
        // An owner who attaches a replaced version is rolling a deployment back to it.
        if (publication->is_replaced && publication->uid == params->uid)
            make_current(all, publication);
    } else {
        snprintf(attachment->version, sizeof attachment->version, "%s", params->version);
        memcpy(attachment->name, params->name, name_size);
        list_append(&all->claims, &attachment->claim_link);
        grant_first_claim(all, params->uid, params->name);
    }
    return attachment;
}

void attachment_destroy(struct attachment *attachment) {
    struct publications *all = attachment->all;
    struct publication *publication = attachment->publication;
    if (list_has(&all->claims, &attachment->claim_link)) {
        list_remove(&all->claims, &attachment->claim_link);
        grant_first_claim(all, attachment->uid, attachment->name);
    }
    idle_holder_release(&attachment->holder);
    if (publication)
        idle_timer_release(publication->expiry);
    // A replaced version leaves the list with its last attachment.
    if (publication && publication->is_replaced && publication->references == 2)
        withdraw(all, publication);
    publication_unref(publication);
    free(attachment);
}

struct buffer *attachment_part(const struct attachment *attachment, size_t index) {
    const struct publication *publication = attachment->publication;
    return publication && index < publication->part_count ? publication->parts[index] : NULL;
}
