// Ends a profile, and sets its rows against the device's speeds.
#include "client/lib/profile.h"

static vyre_status drop(vyre_client *client, struct vyre_error *error) {
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    status = vyre_post(client, VYRE_REQUEST(STOP_PROFILE, 0, .stop_profile = VYRE_EMPTY), error);
    return vyre_leave(client, status ? status : vyre_flush(client, error));
}

// If the speeds cannot be measured now, the client's next profile tries again.
static vyre_status add_speeds(vyre_client *client, vyre_profile *profile,
                              struct vyre_error *error) {
    pthread_mutex_lock(&client->lock);
    struct vyre_profile_summary speeds = client->speeds;
    pthread_mutex_unlock(&client->lock);
    if (!speeds.copy_bytes) {
        vyre_status status = vyre_measure_speeds(client, profile, &speeds, error);
        if (status)
            return status;
        pthread_mutex_lock(&client->lock);
        client->speeds = speeds;
        pthread_mutex_unlock(&client->lock);
    }
    speeds.device_ns = profile->summary.device_ns;
    speeds.contended_ns = profile->summary.contended_ns;
    profile->summary = speeds;
    return VYRE_OK;
}

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

static void add_shares(vyre_profile *profile) {
    const struct vyre_profile_summary *summary = &profile->summary;
    for (size_t i = 0; i < profile->row_count; i++) {
        struct vyre_profile_row *row = &profile->rows[i];
        double seconds = (double)row->device_ns / 1e9;
        row->time_share = ratio((double)row->device_ns, (double)summary->device_ns);
        row->memory_share = ratio((double)row->bytes, seconds * summary->memory_speed);
        row->matmul_share = ratio((double)row->operations, seconds * summary->matmul_speed);
    }
}

vyre_status vyre_profile_stop(vyre_client *client, vyre_profile **out, struct vyre_error *error) {
    if (!out)
        return drop(client, error);
    vyre_status status = vyre_profile_fetch(client, out, error);
    vyre_profile *profile = *out;
    if (!profile)
        return status;
    struct vyre_error unmeasured;
    bool failed = profile->row_count && add_speeds(client, profile, &unmeasured);
    add_shares(profile);
    if ((profile->text = vyre_profile_format(profile, failed ? &unmeasured : NULL)))
        return VYRE_OK;
    vyre_profile_destroy(profile);
    *out = NULL;
    return vyre_out_of_memory(error);
}

const struct vyre_profile_row *vyre_profile_row(const vyre_profile *profile, size_t index) {
    return profile && index < profile->row_count ? &profile->rows[index] : NULL;
}

const struct vyre_profile_summary *vyre_profile_summary(const vyre_profile *profile) {
    return profile ? &profile->summary : NULL;
}

const char *vyre_profile_text(const vyre_profile *profile) {
    return profile ? profile->text : NULL;
}
