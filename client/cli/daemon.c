// The commands that ask after the daemon or change it, such as status, publish and stop.
#include "client/cli/show.h"
#include "client/lib/find.h"

#include <grp.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STOP_MS = 60 * 1000 };

static vyre_status report(struct cli *cli,
                          vyre_status (*ask)(vyre_client *, char **, struct vyre_error *)) {
    char *json = NULL;
    vyre_status status = cli_connect(cli);
    if (!status)
        status = ask(cli->client, &json, &cli->error);
    if (!status && cli->json)
        puts(json);
    else if (!status && strcmp(json, "[]") == 0)
        puts("Nothing is published that you may read.");
    else if (!status)
        status = show_report(cli, json);
    free(json);
    return status;
}

vyre_status command_status(struct cli *cli) {
    return report(cli, vyre_daemon_status);
}

vyre_status command_metrics(struct cli *cli) {
    char *text = NULL;
    vyre_status status = cli_connect(cli);
    if (!status && !(status = vyre_daemon_metrics(cli->client, &text, &cli->error)))
        fputs(text, stdout);
    free(text);
    return status;
}

struct progress_bar {
    uint64_t total;
    bool on_terminal;
    int percent; // As last drawn, or -1.
};

static bool draw_progress(void *user, uint64_t done, uint64_t total) {
    static const char full[] = "##############################";
    const int width = sizeof full - 1;
    struct progress_bar *progress = user;
    int percent = total ? (int)(100.0 * (double)done / (double)total) : 100;
    progress->total = total;
    if (progress->on_terminal && percent != progress->percent) {
        fprintf(stderr, "\r[%-*.*s] %3d%%  %s of %s\033[K", width, width * percent / 100, full,
                percent, plain_bytes(done).text, plain_bytes(total).text);
        progress->percent = percent;
    }
    return true;
}

static vyre_status publish(struct cli *cli, vyre_file *file, uint32_t mode, uint32_t group,
                           uint32_t expire_after_ms) {
    size_t count = 0, doubles = 0;
    for (; vyre_file_tensor(file, count); count++)
        doubles += strcmp(vyre_file_tensor(file, count)->stored, "f64") == 0;
    if (doubles)
        note("'%s' holds float64, which is converted to f32", cli->words.items[1]);

    struct progress_bar progress = {.on_terminal = isatty(STDERR_FILENO), .percent = -1};
    struct vyre_publish_file_params params = {.name = cli->words.items[0],
                                              .mode = mode,
                                              .group = group,
                                              .replace = cli->replace,
                                              .expire_after_ms = expire_after_ms,
                                              .progress = draw_progress,
                                              .user = &progress};
    vyre_status status = vyre_publish_file(cli->client, file, &params, &cli->error);
    if (progress.percent >= 0)
        fputc('\n', stderr);
    if (!status)
        printf("Published %zu tensor%s, %s, as @%s/%s\n", count, count == 1 ? "" : "s",
               plain_bytes(progress.total).text, plain(params.name).text,
               count == 1 ? plain(vyre_file_tensor(file, 0)->name).text : "TENSOR");
    return status;
}

static vyre_status read_group(struct cli *cli, uint32_t *group) {
    uint64_t number;
    if (!read_unsigned(cli->group, 10, &number) || number > UINT32_MAX) {
        const struct group *entry = getgrnam(cli->group);
        if (!entry)
            return vyre_fail(&cli->error, VYRE_E_NOT_FOUND, "Name one of those that `id` shows.",
                             "there is no group '%s'", cli->group);
        number = entry->gr_gid;
    }
    // To the daemon, 0 is the caller's primary group, which may be quite another audience.
    if (!number && getegid())
        return vyre_fail(&cli->error, VYRE_E_PERMISSION, "Name another of those that `id` shows.",
                         "group 0 can be chosen only if it is your primary group");
    *group = (uint32_t)number;
    return VYRE_OK;
}

static vyre_status read_expiry(struct cli *cli, uint32_t *ms) {
    const uint32_t most = UINT32_MAX / 1000;
    char *end;
    double seconds = strtod(cli->expire_after, &end);
    if (*end || !(seconds >= 0.001 && seconds <= most))
        return cli_misuse(cli, "--expire-after takes from 0.001 to %u seconds, and not '%s'", most,
                          cli->expire_after);
    *ms = (uint32_t)llround(seconds * 1000);
    return VYRE_OK;
}

vyre_status command_publish(struct cli *cli) {
    if (!cli->words.count && !cli->mode && !cli->group && !cli->replace && !cli->expire_after)
        return report(cli, vyre_list_published);
    if (cli->words.count != 2 || cli->json)
        return cli_misuse(cli, "publish takes a name and a file, or else lists what is published");
    uint64_t mode = cli->group ? 0640 : 0600;
    if (cli->mode && (!read_unsigned(cli->mode, 8, &mode) || mode > 0777))
        return cli_misuse(cli, "the mode is octal, such as 0640, and not '%s'", cli->mode);
    uint32_t group = 0;
    if (cli->group && read_group(cli, &group))
        return cli->error.code;
    uint32_t expire_after_ms = 0;
    if (cli->expire_after && read_expiry(cli, &expire_after_ms))
        return cli->error.code;

    const char *path = cli->words.items[1];
    bool raw = skip_raw_prefix(&path);
    vyre_format format = raw ? VYRE_FORMAT_RAW : vyre_format_of(path);
    vyre_file *file = NULL;
    vyre_status status = vyre_file_open(path, format, &file, &cli->error);
    if (!status && !raw && format == VYRE_FORMAT_RAW)
        status = vyre_fail(&cli->error, VYRE_E_FILE,
                           "Convert it, or write raw:FILE to publish its bytes as they are.",
                           "'%s' is not named as a .npy or safetensors file", path);
    if (!status)
        status = cli_connect_or_start(cli);
    if (!status)
        status = publish(cli, file, (uint32_t)mode, group, expire_after_ms);
    vyre_file_close(file);
    return status;
}

vyre_status command_unpublish(struct cli *cli) {
    const char *name = cli->words.items[0];
    vyre_status status = cli_connect(cli);
    return status ? status : vyre_unpublish(cli->client, name, &cli->error);
}

vyre_status command_kill(struct cli *cli) {
    uint64_t connection;
    if (!read_unsigned(cli->words.items[0], 10, &connection))
        return cli_misuse(cli, "a connection is a number that status shows, and not '%s'",
                          cli->words.items[0]);
    vyre_status status = cli_connect(cli);
    return status ? status : vyre_kill(cli->client, connection, &cli->error);
}

static vyre_status check_is_on_demand(struct cli *cli) {
    char *text = NULL;
    json_t *report = NULL;
    vyre_status status = vyre_daemon_status(cli->client, &text, &cli->error);
    if (!status)
        status = parse_report(cli, text, &report);
    if (!status && !json_is_true(json_object_get(report, "on_demand")))
        status = vyre_fail(&cli->error, VYRE_E_PERMISSION,
                           "Stop it in the way that it was started, as with `systemctl stop`.",
                           "the daemon at %s was not started by a client",
                           vyre_socket_path(cli->client));
    json_decref(report);
    free(text);
    return status;
}

// A daemon that was started on demand made its own socket, so the kernel knows its process.
vyre_status command_stop(struct cli *cli) {
    if (cli_connect(cli) || check_is_on_demand(cli))
        return cli->error.code;
    pid_t daemon = vyre_listener_of(cli->client->channel.socket).pid;
    if (daemon <= 0 || kill(daemon, SIGTERM) != 0)
        return vyre_fail(&cli->error, VYRE_E_PERMISSION, "Stop it as its user, where it runs.",
                         "the daemon is another user's, or in another container");
    vyre_deadline deadline = vyre_deadline_in(STOP_MS);
    const uint64_t never = 0;
    vyre_enter(cli->client, NULL);
    vyre_status status =
        vyre_leave(cli->client, vyre_await(cli->client, &never, 1, deadline, &cli->error));
    return status == VYRE_E_DISCONNECTED ? VYRE_OK : status;
}
