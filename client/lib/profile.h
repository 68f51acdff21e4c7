// What the parts of a profile share. These calls need the client's lock not to be held.
#pragma once

#include "client/lib/client.h"

struct vyre_profile {
    struct vyre_arena arena; // Holds the rows and their text.
    struct vyre_profile_row *rows;
    size_t row_count;
    struct vyre_profile_summary summary;
    char *text;

    uint64_t room_bytes; // The largest buffer that the tenant could make when it ended.
    bool is_cpu;
};

// profile_rows.c: stops a profile, and gives only what the daemon knows: no shares, speeds or text.
vyre_status vyre_profile_fetch(vyre_client *client, vyre_profile **out, struct vyre_error *error);

// profile_speeds.c: fills in the measured part of the summary, with jobs that suit `profile`.
vyre_status vyre_measure_speeds(const vyre_client *client, const vyre_profile *profile,
                                struct vyre_profile_summary *speeds, struct vyre_error *error);

// profile_text.c: NULL if memory ran out. `unmeasured` says why it has no speeds, or is NULL.
char *vyre_profile_format(const vyre_profile *profile, const struct vyre_error *unmeasured);
