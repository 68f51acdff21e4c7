// Remembers how requests ended, until somebody asks. Success is not stored: `done` implies it.
#include "client/lib/client.h"
#include "ir/base/math.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { REMEMBERED = 1024 };

static size_t outcome_count(const vyre_client *client) {
    return vyre_queue_size(&client->outcomes) / sizeof(struct vyre_outcome);
}

static void forget_oldest(vyre_client *client) {
    struct vyre_outcome *oldest = vyre_queue_front(&client->outcomes);
    if (oldest->error) {
        if (!client->forgotten_first || oldest->serial < client->forgotten_first)
            client->forgotten_first = oldest->serial;
        client->forgotten_last = VYRE_MAX(client->forgotten_last, oldest->serial);
        if (!oldest->reported && !client->forgotten_error.code)
            client->forgotten_error = *oldest->error;
        free(oldest->error);
    }
    vyre_queue_pop(&client->outcomes, sizeof *oldest);
}

bool vyre_outcome_add(vyre_client *client, const Vyre__Reply *reply) {
    if (!reply->error && !reply->times)
        return true; // The answer to a call that was abandoned.
    if (outcome_count(client) == REMEMBERED && !client->keeps_failures)
        forget_oldest(client);
    struct vyre_outcome *outcome = vyre_queue_reserve(&client->outcomes, sizeof *outcome);
    if (!outcome)
        return false;
    *outcome = (struct vyre_outcome){.serial = reply->serial, .timed = reply->times != NULL};
    if (reply->times)
        outcome->times = (struct vyre_job_times){.queue_ns = reply->times->queue_ns,
                                                 .compile_ns = reply->times->compile_ns,
                                                 .swap_ns = reply->times->swap_ns,
                                                 .device_ns = reply->times->device_ns,
                                                 .latency_ns = reply->times->latency_ns};
    if (reply->error) {
        if (!(outcome->error = malloc(sizeof *outcome->error)))
            return false;
        vyre_error_decode(reply->error, outcome->error);
        vyre_callbacks_fail(client, reply->serial, outcome->error);
        client->last_failure = VYRE_MAX(client->last_failure, reply->serial);
    }
    client->outcomes.end += sizeof *outcome;
    client->last_outcome = VYRE_MAX(client->last_outcome, reply->serial);
    return true;
}

void vyre_outcomes_free(vyre_client *client) {
    while (outcome_count(client))
        forget_oldest(client);
    vyre_queue_free(&client->outcomes);
}

static struct vyre_outcome *find_outcome(const vyre_client *client, uint64_t serial) {
    struct vyre_outcome *outcomes = vyre_queue_front(&client->outcomes);
    for (size_t i = serial <= client->last_outcome ? outcome_count(client) : 0; i-- > 0;)
        if (outcomes[i].serial == serial)
            return &outcomes[i];
    return NULL;
}

vyre_status vyre_outcome_report(vyre_client *client, uint64_t serial, struct vyre_error *error) {
    struct vyre_outcome *outcome = find_outcome(client, serial);
    if (!outcome && serial >= client->forgotten_first && serial <= client->forgotten_last)
        return vyre_fail(error, VYRE_E_NOT_FOUND, "Wait for jobs sooner, or give them callbacks.",
                         "job %" PRIu64 " ended too long ago to say how", serial);
    if (!outcome || !outcome->error)
        return VYRE_OK;
    outcome->reported = true;
    return vyre_pass_on(error, outcome->error);
}

static vyre_status check_job(const vyre_client *client, vyre_job job, struct vyre_error *error) {
    if (job && job <= client->last_job)
        return VYRE_OK;
    return vyre_fail(error, VYRE_E_NOT_FOUND,
                     "Pass a number that this client's vyre_submit() gave.",
                     "there is no job %" PRIu64, job);
}

static vyre_status wait_for(vyre_client *client, vyre_job job, int timeout_ms,
                            struct vyre_error *error) {
    vyre_status status = check_job(client, job, error);
    if (!status)
        status = vyre_await(client, &client->done, job, vyre_deadline_in(timeout_ms), error);
    if (!status && (status = vyre_outcome_report(client, job, error)))
        client->heard = VYRE_MAX(client->heard, job);
    return status;
}

vyre_status vyre_wait(vyre_client *client, vyre_job job, int timeout_ms, struct vyre_error *error) {
    vyre_status status = vyre_enter(client, error);
    return status ? status : vyre_leave(client, wait_for(client, job, timeout_ms, error));
}

vyre_status vyre_job_times(vyre_client *client, vyre_job job, struct vyre_job_times *times,
                           struct vyre_error *error) {
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    status = wait_for(client, job, client->timeout_ms, error);
    const struct vyre_outcome *outcome = find_outcome(client, job);
    if (outcome && outcome->timed)
        *times = outcome->times;
    else if (!status)
        status = vyre_fail(error, VYRE_E_NOT_FOUND, "Submit it as `timed`, and ask soon after.",
                           "the times of job %" PRIu64 " were not kept", job);
    return vyre_leave(client, status);
}

vyre_status vyre_job_progress(vyre_client *client, vyre_job job, int timeout_ms,
                              struct vyre_job_progress *progress, struct vyre_error *error) {
    vyre_status status = progress ? vyre_enter(client, error) : vyre_missing("progress", error);
    if (status)
        return status;
    client->keeps_failures = true;
    if (!job) {
        vyre_exchange(client);
        vyre_exchange(client); // The end of the connection shows only after its last replies.
        status = client->ended.code ? vyre_pass_on(error, &client->ended) : VYRE_OK;
    } else if (!(status = check_job(client, job, error))) {
        status = vyre_await(client, &client->done, job, vyre_deadline_in(timeout_ms), error);
    }
    *progress = (struct vyre_job_progress){client->last_job, client->done, client->last_failure};
    return vyre_leave(client, status);
}

// A request may be refused while earlier jobs still run. It is not taken before they have ended,
// since that would tell the daemon that their failures are known too.
vyre_status vyre_take_failure(vyre_client *client, uint64_t *request, struct vyre_error *error) {
    vyre_status status = request ? vyre_enter(client, error) : vyre_missing("request", error);
    if (status)
        return status;
    struct vyre_outcome *outcomes = vyre_queue_front(&client->outcomes);
    size_t i = 0, count = outcome_count(client);
    while (i < count && !(outcomes[i].error && outcomes[i].serial <= client->done))
        i++;
    if (i < count) {
        *request = outcomes[i].serial;
        client->heard = VYRE_MAX(client->heard, *request);
        status = vyre_pass_on(error, outcomes[i].error);
        free(outcomes[i].error);
        memmove(outcomes + 1, outcomes, i * sizeof *outcomes);
        vyre_queue_pop(&client->outcomes, sizeof *outcomes);
    }
    return vyre_leave(client, status);
}

vyre_status vyre_cancel(vyre_client *client, vyre_job job, struct vyre_error *error) {
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    status = check_job(client, job, error);
    if (!status && job > client->done)
        status = vyre_post(client, VYRE_REQUEST(CANCEL, 0, .cancel = job), error);
    return vyre_leave(client, status ? status : vyre_flush(client, error));
}

// Gives the earliest unreported failure up to `last`, and counts them all as reported.
static vyre_status report_all(vyre_client *client, uint64_t last, struct vyre_error *error) {
    struct vyre_outcome *outcomes = vyre_queue_front(&client->outcomes), *first = NULL;
    for (size_t i = 0; i < outcome_count(client); i++) {
        struct vyre_outcome *outcome = &outcomes[i];
        if (!outcome->error || outcome->serial > last)
            continue;
        if (!outcome->reported && (!first || outcome->serial < first->serial))
            first = outcome;
        outcome->reported = true;
        client->heard = VYRE_MAX(client->heard, outcome->serial);
    }
    if (!client->forgotten_error.code)
        return first ? vyre_pass_on(error, first->error) : VYRE_OK;
    vyre_status status = vyre_pass_on(error, &client->forgotten_error);
    client->forgotten_error.code = VYRE_OK;
    return status;
}

vyre_status vyre_sync(vyre_client *client, int timeout_ms, struct vyre_error *error) {
    vyre_status status = vyre_enter(client, error);
    if (status)
        return status;
    // The daemon reports the end of a job without being asked, but not the end of any other
    // request.
    if (client->last > VYRE_MAX(client->last_job, client->last_sync)) {
        status = vyre_post(client, VYRE_REQUEST(SYNC, 0, .sync = VYRE_EMPTY), error);
        client->last_sync = status ? client->last_sync : client->last;
    }
    uint64_t last = client->last;
    if (!status)
        status = vyre_await(client, &client->done, last, vyre_deadline_in(timeout_ms), error);
    if (!status)
        status = report_all(client, last, error);
    if (!status && client->ended.code)
        status = vyre_pass_on(error, &client->ended);
    return vyre_leave(client, status);
}
