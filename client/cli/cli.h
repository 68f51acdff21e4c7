// One run of the command: what it was asked, its connection, and how it failed.
#pragma once

#include "ir/base/arena.h"
#include "ir/base/fail.h"

#include <limits.h>
#include <vyre/client.h>

typedef VYRE_LIST(const char *) word_list;

struct cli {
    struct vyre_arena arena;
    const char *command;
    word_list words;   // Those after the command that are not options.
    word_list outputs; // Of each -o.
    const char *socket, *mode, *group, *interval, *count, *expire_after;
    bool json, reference, replace, times;

    vyre_client *client; // NULL until it is needed.
    struct vyre_error error;
    const char *program_path; // What the error's line and column are in.
    bool misused;
    const char *stdin_reader; // The input that has taken standard input.
};

// Fails, as wrong usage.
vyre_status cli_misuse(struct cli *cli, const char *cause, ...)
    __attribute__((format(printf, 2, 3)));
// Does nothing if it has connected already.
vyre_status cli_connect(struct cli *cli);
// The same, for a command that has work for a daemon, and so may start the user's own.
vyre_status cli_connect_or_start(struct cli *cli);
// Gives the path of the vyred that is beside this program, whether or not there is one.
void find_vyred(char path[PATH_MAX]);

// False unless the text is digits of that base and nothing else.
bool read_unsigned(const char *text, int base, uint64_t *value);

// Writes a line to standard error.
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Text from elsewhere, cut short and with no control characters.
struct plain {
    char text[512];
};
struct plain plain(const char *text);
// Such as "1.5 GiB".
struct plain plain_bytes(uint64_t count);
// Such as "2.5 ms".
struct plain plain_duration(double ns);

vyre_status command_run(struct cli *cli);
vyre_status command_check(struct cli *cli);
vyre_status command_explain(struct cli *cli);
vyre_status command_profile(struct cli *cli);
vyre_status command_ops(struct cli *cli);
vyre_status command_selftest(struct cli *cli);
vyre_status command_status(struct cli *cli);
vyre_status command_top(struct cli *cli);
vyre_status command_metrics(struct cli *cli);
vyre_status command_publish(struct cli *cli);
vyre_status command_unpublish(struct cli *cli);
vyre_status command_kill(struct cli *cli);
vyre_status command_stop(struct cli *cli);
vyre_status command_doctor(struct cli *cli);
