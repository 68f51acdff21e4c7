// The top command: asks for the daemon's status at intervals, and shows what has changed.
#include "client/cli/screen.h"
#include "client/cli/show.h"
#include "client/cli/top_table.h"

#include <stdlib.h>
#include <unistd.h>

static vyre_status sample(struct cli *cli, json_t **status) {
    char *text = NULL;
    vyre_status outcome = vyre_daemon_status(cli->client, &text, &cli->error);
    if (!outcome)
        outcome = parse_report(cli, text, status);
    free(text);
    return outcome;
}

static vyre_status read_interval(struct cli *cli, int *ms) {
    char *end = NULL;
    double seconds = cli->interval ? strtod(cli->interval, &end) : 1;
    if ((end && *end) || !(seconds >= 0.01 && seconds <= 86400))
        return cli_misuse(cli, "the interval is from 0.01 to 86400 seconds, and not '%s'",
                          cli->interval);
    *ms = (int)(seconds * 1000);
    return VYRE_OK;
}

// A count of 0 goes on until the user quits.
static vyre_status watch(struct cli *cli, struct screen *screen, int interval_ms, uint64_t count) {
    json_t *before = NULL, *now = NULL;
    vyre_status status = sample(cli, &before);
    for (uint64_t shown = 0; !status && (!count || shown < count); shown++) {
        if (!screen_wait(screen, interval_ms) || (status = sample(cli, &now)))
            break;
        screen_begin_frame(screen);
        if (!show_changes(screen, before, now, vyre_connection_id(cli->client)))
            status = vyre_out_of_memory(&cli->error);
        json_decref(before);
        before = now;
        if (!screen_end_frame(screen))
            break;
    }
    json_decref(before);
    return status;
}

vyre_status command_top(struct cli *cli) {
    bool live = !cli->count && isatty(STDOUT_FILENO);
    uint64_t count = live ? 0 : 1;
    if (cli->count && (!read_unsigned(cli->count, 10, &count) || !count))
        return cli_misuse(cli, "the count is a whole number from 1, and not '%s'", cli->count);
    int interval_ms = 0;
    vyre_status status = read_interval(cli, &interval_ms);
    if (status || (status = cli_connect(cli)))
        return status;
    struct screen screen;
    screen_open(&screen, live);
    status = watch(cli, &screen, interval_ms, count);
    screen_close(&screen);
    return status;
}
