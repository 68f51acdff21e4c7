// vyre-client: reads the command line, runs one command, and reports how it ended.
#include "client/cli/cli.h"
#include "ir/base/math.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { EXIT_DONE, EXIT_FAILED, EXIT_MISUSED, EXIT_NO_DAEMON };

#define VALUES_HELP                                                                             \
    "NAME is an input, an attribute, a run-time scalar or a size. A list attribute is 1,2,3.\n" \
    "An array is one of:\n"                                                                     \
    "  [[1,2],[3,4]]            numbers, in the input's type; i32:[1,2] names a type\n"         \
    "  FILE.npy                 in any order and of any type; float64 becomes f32\n"            \
    "  FILE.safetensors:TENSOR  also an index of shards, or a checkpoint's folder\n"            \
    "  @PUBLISHED/TENSOR        another user's is @USER:PUBLISHED/TENSOR\n"                     \
    "  FILE                     any other file, for an input that takes only bytes (u8)\n"      \
    "  raw:FILE                 a file's bytes, as elements of the input's type\n"              \
    "  f32:raw:FILE             the same, with a type\n"
#define SHAPE_HELP "  f32[4096,512]            only a type and a shape\n"

static const struct subcommand {
    const char *name, *usage, *summary;
    vyre_status (*run)(struct cli *cli);
    const char *options;  // The letters of those that it takes, beyond the common ones.
    uint32_t least, most; // Words.
    const char *help;
} commands[] = {
    {"run", "OP|FILE.vyre [NAME=VALUE ...] [-o NAME=FILE ...] [--json] [--reference] [--times]",
     "Run a library op or a program", command_run, "ojrt", 1, UINT32_MAX,
     VALUES_HELP
     "\n"
     "  -o, --output NAME=FILE   save an output as .npy or .safetensors (which holds several).\n"
     "                           raw:FILE gets its raw bytes, as does -, which is standard\n"
     "                           output. A row of u8 needs no raw:\n"
     "  --json                   print the other outputs whole, as JSON\n"
     "  --reference              run on the interpreter, with no daemon\n"
     "  --times                  note the job's queue, compile and device times\n"
     "\n"
     "Examples:\n"
     "  vyre-client run softmax 'x=[[1,2,3],[4,5,6]]'\n"
     "  vyre-client run transpose x=@weights/embed axes=1,0 -o y=t.npy\n"
     "  vyre-client run scale.vyre x=x.npy factor=0.5 --json\n"},
    {"check", "FILE.vyre [NAME=VALUE ...]", "Check a program, with no daemon", command_check, "", 1,
     UINT32_MAX, VALUES_HELP SHAPE_HELP "\nA size that is not given gets a trial value.\n"},
    {"explain", "OP|FILE.vyre [NAME=VALUE ...]",
     "Show the kernels, launch sizes and generated code", command_explain, "", 1, UINT32_MAX,
     VALUES_HELP SHAPE_HELP "\nExample:\n  vyre-client explain softmax 'x=bf16[4096,1024]'\n"},
    {"profile", "OP|FILE.vyre [NAME=VALUE ...] [--count N] [--json]",
     "List a job's launches by their time on the device", command_profile, "nj", 1, UINT32_MAX,
     VALUES_HELP
     "  f32[4096,512]            zeros of that type and shape\n"
     "\n"
     "The job runs once to warm up, and then again to be measured. Its outputs are dropped.\n"
     "\n"
     "  --count N   measure N runs, each on what the last one left; by default 1\n"
     "  --json      print it as JSON\n"
     "\n"
     "Example:\n"
     "  vyre-client profile softmax 'x=bf16[4096,1024]' --count 10\n"},
    {"ops", "[OP]", "List the library's ops or describe one, with no daemon", command_ops, "", 0, 1,
     ""},
    {"status", "[--json]", "Show the device, its tenants and its connections", command_status, "j",
     0, 0, "  --json   print it as JSON\n"},
    {"top", "[--interval SECONDS] [--count N]", "Watch who is using the device", command_top, "in",
     0, 0,
     "On a terminal it redraws until you press q. Elsewhere it prints one frame.\n"
     "\n"
     "  --interval SECONDS   what each frame covers; by default 1\n"
     "  --count N            print this many frames, one after another\n"},
    {"metrics", "", "Print the daemon's counters for Prometheus", command_metrics, "", 0, 0,
     "vyre-exporter serves the same over HTTP.\n"},
    {"publish",
     "[NAME FILE.safetensors|FILE.npy] [--group GROUP] [--mode 0640] [--replace] "
     "[--expire-after SECONDS] [--json]",
     "Put a file's tensors on the device for others to use", command_publish, "gmRej", 0, 2,
     "Alone, it lists what is published. FILE may also be an index of shards or a checkpoint's\n"
     "folder. The tensors stay until they are unpublished or expire, or the daemon stops.\n"
     "\n"
     "  --group GROUP            let one of your groups read them, by its name or number\n"
     "  --mode MODE              who may read them, as for a file; by default 0600, or 0640\n"
     "                           with --group\n"
     "  --replace                take the place of what has this name\n"
     "  --expire-after SECONDS   remove them once nobody has had them attached for this long\n"
     "  --json                   list as JSON\n"},
    {"unpublish", "NAME", "Remove what was published", command_unpublish, "", 1, 1,
     "Its memory is freed once nobody has it attached. Another user's is USER:NAME.\n"},
    {"kill", "CONNECTION", "End a connection, and its jobs", command_kill, "", 1, 1,
     "CONNECTION is an id that `vyre-client status` shows.\n"},
    {"stop", "", "Stop your own daemon, which a client started", command_stop, "", 0, 0,
     "Its connections end, and what was published is gone. The next job starts another.\n"},
    {"doctor", "", "Say what keeps jobs from running well, and how to mend it", command_doctor, "",
     0, 0,
     "It needs no daemon, and starts none.\n"
     "\n"
     "Exit status: 0 all is well; 1 jobs run, but slower than they could; 3 no job can run.\n"},
    {"selftest", "[OP ...] [--reference]", "Run every op's example on this device",
     command_selftest, "r", 0, UINT32_MAX, "  --reference   test the interpreter instead\n"},
};

#define COMMON_OPTIONS "shV"
static const struct option options[] = {
    {"socket", required_argument, NULL, 's'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {"output", required_argument, NULL, 'o'},
    {"json", no_argument, NULL, 'j'},
    {"reference", no_argument, NULL, 'r'},
    {"mode", required_argument, NULL, 'm'},
    {"replace", no_argument, NULL, 'R'},
    {"times", no_argument, NULL, 't'},
    {"interval", required_argument, NULL, 'i'},
    {"count", required_argument, NULL, 'n'},
    {"group", required_argument, NULL, 'g'},
    {"expire-after", required_argument, NULL, 'e'},
    {0},
};

static void print_help(const struct subcommand *command) {
    if (command) {
        printf("Usage: vyre-client %s %s\n\n%s.\n%s%s", command->name, command->usage,
               command->summary, command->help[0] ? "\n" : "", command->help);
        return;
    }
    puts("Usage: vyre-client [--socket PATH] COMMAND ...\n\n"
         "Runs work on a GPU that a vyre daemon shares out.\n");
    for (size_t i = 0; i < VYRE_LEN(commands); i++)
        printf("  %-11s%s\n", commands[i].name, commands[i].summary);
    puts("\n`vyre-client COMMAND --help` says more, and --version gives the version.\n\n"
         "The socket is --socket PATH, else $VYRE_SOCKET, else your own daemon's under\n"
         "$XDG_RUNTIME_DIR if there is one, else /run/vyre/vyre.sock. If the system has\n"
         "no daemon installed, a command that runs a job starts your own.\n\n"
         "Exit status: 0 done; 1 refused or failed; 2 wrong usage; 3 no daemon.");
}

// Marks the letter of each option in `seen`.
static vyre_status read_arguments(struct cli *cli, int argc, char **argv, bool *seen) {
    // The dash lets options stand anywhere, and the colon keeps getopt quiet.
    for (int letter; (letter = getopt_long(argc, argv, "-:ho:", options, NULL)) != -1;) {
        if (letter == '?' && argv[optind - 1][1] != '-' && optopt)
            return cli_misuse(cli, "there is no option -%c", optopt);
        if (letter == '?' || letter == ':')
            return cli_misuse(cli, letter == ':' ? "%s needs a value" : "there is no option %s",
                              argv[optind - 1]);
        seen[letter] = true;
        if (letter == 's')
            cli->socket = optarg;
        else if (letter == 'm')
            cli->mode = optarg;
        else if (letter == 'g')
            cli->group = optarg;
        else if (letter == 'e')
            cli->expire_after = optarg;
        else if (letter == 'i')
            cli->interval = optarg;
        else if (letter == 'n')
            cli->count = optarg;
        else if (letter == 'o' || letter == 1)
            (void)VYRE_PUSH(&cli->arena, letter == 'o' ? &cli->outputs : &cli->words, optarg);
    }
    for (int i = optind; i < argc; i++)
        (void)VYRE_PUSH(&cli->arena, &cli->words, argv[i]);
    cli->json = seen['j'];
    cli->reference = seen['r'];
    cli->replace = seen['R'];
    cli->times = seen['t'];
    return cli->arena.failed ? vyre_out_of_memory(&cli->error) : VYRE_OK;
}

// NULL if there is none left.
static const char *take_word(struct cli *cli) {
    if (!cli->words.count)
        return NULL;
    cli->words.count--;
    return *cli->words.items++;
}

static vyre_status check_usage(struct cli *cli, const struct subcommand *command,
                               const bool *seen) {
    for (const struct option *option = options; option->name; option++) {
        if (seen[option->val] && !strchr(COMMON_OPTIONS, option->val) &&
            !strchr(command->options, option->val))
            return cli_misuse(cli, "%s does not take --%s", command->name, option->name);
    }
    if (cli->words.count < command->least || cli->words.count > command->most)
        return cli_misuse(cli, "the usage is: vyre-client %s %s", command->name, command->usage);
    return VYRE_OK;
}

static vyre_status dispatch(struct cli *cli, int argc, char **argv) {
    bool seen[UCHAR_MAX + 1] = {false};
    vyre_status status = read_arguments(cli, argc, argv, seen);
    if (status)
        return status;
    const char *name = take_word(cli);
    if (name && strcmp(name, "help") == 0) {
        seen['h'] = true;
        name = take_word(cli);
    }
    const struct subcommand *command = NULL;
    for (size_t i = 0; name && i < VYRE_LEN(commands); i++) {
        if (strcmp(commands[i].name, name) == 0)
            command = &commands[i];
    }
    if (name && !command)
        return cli_misuse(cli, "there is no command '%s'", name);
    if (seen['h'] || seen['V']) {
        if (seen['h'])
            print_help(command);
        else
            puts("vyre-client " VYRE_VERSION);
        return VYRE_OK;
    }
    if (!command)
        return cli_misuse(cli, "a command is needed, such as run, ops or status");
    cli->command = command->name;
    status = check_usage(cli, command, seen);
    return status ? status : command->run(cli);
}

int main(int argc, char **argv) {
    struct cli cli = {0};
    vyre_status status = dispatch(&cli, argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !status)
        status = vyre_fail(&cli.error, VYRE_E_FILE, "Check where the output goes.",
                           "cannot write to standard output: %m");
    if (status) {
        char text[PATH_MAX + 2 * sizeof cli.error];
        fprintf(stderr, "%s\n", vyre_error_format(&cli.error, cli.program_path, text, sizeof text));
    }
    vyre_disconnect(cli.client);
    vyre_arena_free(&cli.arena);
    if (status == VYRE_E_NO_DAEMON)
        return EXIT_NO_DAEMON;
    return !status ? EXIT_DONE : cli.misused ? EXIT_MISUSED : EXIT_FAILED;
}
