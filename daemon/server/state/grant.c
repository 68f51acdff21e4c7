// One connection's right to use a buffer.
#include "daemon/server/state/grant.h"

#include "ir/base/fail.h"

#include <stdlib.h>

static void release_grant(void *grant) {
    grant_unref(grant);
}

const struct handle_kind grant_kind = {"buffer", release_grant};

struct grant *grant_create(struct handle *handle, struct buffer *buffer) {
    struct grant *grant = malloc(sizeof *grant);
    if (grant) {
        *grant = (struct grant){.references = 1, .buffer = buffer_ref(buffer)};
        *handle = (struct handle){&grant_kind, grant};
    }
    return grant;
}

void grant_unref(struct grant *grant) {
    if (--grant->references)
        return;
    handoff_leave(grant->handoff);
    idle_holder_release(&grant->holder);
    if (grant->owner_bytes)
        *grant->owner_bytes -= buffer_bytes(grant->buffer);
    buffer_unref(grant->buffer);
    free(grant);
}

vyre_status grant_check(const struct grant *grant, bool writes, struct vyre_error *error) {
    if (writes && (grant->is_attached || grant->published))
        return vyre_fail(error, VYRE_E_PERMISSION,
                         "Copy it to a buffer of your own, and write that.",
                         "a published buffer is read-only");
    if (grant->handoff && !handoff_has_turn(grant->handoff))
        return vyre_fail(error, VYRE_E_PERMISSION, "Call vyre_handoff_wait() first.",
                         "it is not your turn with a buffer that is being handed off");
    return VYRE_OK;
}
