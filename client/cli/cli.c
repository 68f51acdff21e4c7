// What every command needs: a connection, usage errors, and text that is safe on a terminal.
#include "client/cli/cli.h"

#include "ir/base/math.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>

vyre_status cli_misuse(struct cli *cli, const char *cause, ...) {
    char fix[80];
    snprintf(fix, sizeof fix, "See `vyre-client %s%s--help`.", cli->command ? cli->command : "",
             cli->command ? " " : "");
    va_list arguments;
    va_start(arguments, cause);
    vyre_vfail(&cli->error, VYRE_E_ARGUMENT, fix, cause, arguments);
    va_end(arguments);
    cli->misused = true;
    return VYRE_E_ARGUMENT;
}

void find_vyred(char path[PATH_MAX]) {
    char own[PATH_MAX];
    snprintf(path, PATH_MAX, "%s/vyred", realpath("/proc/self/exe", own) ? dirname(own) : "");
}

static vyre_status connect_with(struct cli *cli, const char *vyred) {
    if (cli->client)
        return VYRE_OK;
    struct vyre_connect_params params = {.socket = cli->socket, .vyred = vyred};
    vyre_status status = vyre_connect(&params, &cli->client, &cli->error);
    if (vyre_start_message(cli->client))
        fprintf(stderr, "%s\n", vyre_start_message(cli->client));
    return status;
}

vyre_status cli_connect(struct cli *cli) {
    return connect_with(cli, NULL);
}

vyre_status cli_connect_or_start(struct cli *cli) {
    char vyred[PATH_MAX];
    find_vyred(vyred);
    return connect_with(cli, cli->socket ? NULL : vyred);
}

bool read_unsigned(const char *text, int base, uint64_t *value) {
    char *end;
    errno = 0;
    *value = strtoull(text, &end, base);
    return text[0] >= '0' && text[0] <= '9' && !*end && !errno;
}

// The next two functions format through an error, whose cause is made safe in just the way that
// they need.

void note(const char *format, ...) {
    struct vyre_error safe;
    va_list arguments;
    va_start(arguments, format);
    vyre_vfail(&safe, VYRE_OK, "", format, arguments);
    va_end(arguments);
    fprintf(stderr, "note: %s\n", safe.cause);
}

struct plain plain(const char *text) {
    struct vyre_error safe;
    struct plain result;
    vyre_fail(&safe, VYRE_OK, "", "%s", text);
    snprintf(result.text, sizeof result.text, "%s", safe.cause);
    return result;
}

struct plain plain_bytes(uint64_t count) {
    struct plain result;
    int power = count < 1024 ? 0 : (63 - __builtin_clzll(count)) / 10;
    if (power)
        snprintf(result.text, sizeof result.text, "%.1f %ciB",
                 (double)count / (double)(UINT64_C(1) << (10 * power)), " KMGTPE"[power]);
    else
        snprintf(result.text, sizeof result.text, "%" PRIu64 " B", count);
    return result;
}

struct plain plain_duration(double ns) {
    static const struct {
        double ns;
        const char *name;
    } units[] = {{3.6e12, "h"}, {6e10, "min"}, {1e9, "s"}, {1e6, "ms"}, {1e3, "us"}};
    size_t i = 0;
    while (i + 1 < VYRE_LEN(units) && ns < units[i].ns)
        i++;
    struct plain result;
    snprintf(result.text, sizeof result.text, "%.1f %s", ns / units[i].ns, units[i].name);
    return result;
}
