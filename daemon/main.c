// vyred's command line.
#include "daemon/config/config.h"
#include "daemon/config/paths.h"
#include "daemon/daemon.h"
#include "daemon/engine/engine.h"
#include "daemon/log/log.h"
#include "daemon/probe.h"
#include "daemon/process/launch.h"
#include "daemon/process/restart.h"
#include "ir/base/fail.h"
#include "ir/base/math.h"
#include "proto/wire.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: vyred [OPTION]...\n"
    "Shares one GPU between processes. Stays in the foreground and logs to standard error.\n"
    "\n"
    "  --socket PATH    where to listen (default: $VYRE_SOCKET; else " VYRE_SYSTEM_SOCKET "\n"
    "                   for root, and $XDG_RUNTIME_DIR/" VYRE_USER_SOCKET " for others)\n"
    "  --device WHICH   auto, gpu, cpu, or an index or UUID from --list-devices\n"
    "                   (default: $VYRE_DEVICE, else auto)\n"
    "  --cache-dir DIR  where to keep compiled kernels (default: /var/cache/vyre for root, and\n"
    "                   ~/.cache/vyre for others)\n"
    "  --config FILE    limits and tenants (default: ~/.config/vyre/vyred.ini for others than "
    "root,\n"
    "                   else " SYSTEM_CONFIG ", if they exist)\n"
    "  --on-demand      run in the background as this user's own daemon, and exit when idle;\n"
    "                   clients start it so, and it needs --socket\n"
    "  --check-config   check the config file, and exit\n"
    "  --list-devices   list the Vulkan devices, and exit\n"
    "  --probe          open the device, describe it as JSON, and exit\n"
    "  --version        print the version, and exit\n"
    "  --help           print this, and exit\n"
    "\n"
    "SIGHUP reloads the config. SIGTERM and SIGINT stop the daemon.\n";

enum action { SERVE, CHECK_CONFIG, LIST_DEVICES, PROBE, SHOW_VERSION, SHOW_HELP, WRONG_USAGE };

static enum action wrong_usage(const char *problem, const char *argument) {
    struct vyre_error error;
    vyre_fail(&error, VYRE_E_ARGUMENT, "See `vyred --help`.", "'%s' %s", argument, problem);
    log_error(&error, NULL);
    return WRONG_USAGE;
}

static enum action parse_flags(int argc, char **argv, struct daemon_params *params) {
    static const struct option options[] = {
        {"socket", required_argument, NULL, 's'},
        {"device", required_argument, NULL, 'd'},
        {"cache-dir", required_argument, NULL, 'k'},
        {"config", required_argument, NULL, 'c'},
        {"on-demand", no_argument, NULL, 'o'},
        {"check-config", no_argument, NULL, CHECK_CONFIG},
        {"list-devices", no_argument, NULL, LIST_DEVICES},
        {"probe", no_argument, NULL, PROBE},
        {"version", no_argument, NULL, SHOW_VERSION},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    enum action action = SERVE;
    for (int at = optind, flag; (flag = getopt_long(argc, argv, "+:h", options, NULL)) != -1;
         at = optind) {
        switch (flag) {
        case 's':
            params->socket = optarg;
            break;
        case 'd':
            params->device = optarg;
            break;
        case 'k':
            params->cache_dir = optarg;
            break;
        case 'c':
            params->config_path = optarg;
            break;
        case 'o':
            params->on_demand = true;
            break;
        case 'h':
            return SHOW_HELP;
        case ':':
            return wrong_usage("needs a value", argv[at]);
        case '?':
            return wrong_usage("is not an option", argv[at]);
        default:
            action = (enum action)flag;
        }
    }
    if (action == SERVE && params->on_demand && !(params->socket && *params->socket == '/'))
        return wrong_usage("needs a --socket with an absolute path", "--on-demand");
    return optind < argc ? wrong_usage("is not an option", argv[optind]) : action;
}

static int serve(struct daemon_params params) {
    char socket[PATH_MAX], cache_dir[PATH_MAX];
    params.socket = params.socket ? params.socket : default_socket(socket);
    params.launcher = params.on_demand && !restart_is_under_way() ? launch(params.socket) : -1;
    if (!params.cache_dir)
        params.cache_dir = default_cache_dir(params.on_demand, cache_dir);
    // Keep the CUDA context that holds the clocks out of MPS, where it would shut out other users.
    setenv("CUDA_MPS_PIPE_DIRECTORY", "/nonexistent", true);
    params.testing = getenv("VYRE_TESTING");
    return daemon_run(&params) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int check_config(const char *path) {
    struct config config;
    struct vyre_error error;
    if (config_load(path, &config, &error)) {
        log_error(&error, path);
        return EXIT_FAILURE;
    }
    config_free(&config);
    if (path)
        printf("%s is valid\n", path);
    else
        puts("There is no " SYSTEM_CONFIG ", so the defaults apply");
    return EXIT_SUCCESS;
}

static int list_devices(void) {
    struct vyre_device_info devices[32];
    size_t count;
    struct vyre_error error;
    if (vyre_list_devices(devices, VYRE_LEN(devices), &count, &error)) {
        log_error(&error, NULL);
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < VYRE_MIN(count, VYRE_LEN(devices)); i++) {
        const struct vyre_device_info *device = &devices[i];
        printf("%zu: %s\n   %s, %" PRIu64 " MiB, %s\n   %s\n", i, device->name,
               device->is_cpu ? "cpu" : "gpu", device->memory_bytes >> 20, device->driver,
               device->uuid);
        if (device->lacks)
            printf("   unusable: it lacks %s\n", device->lacks);
    }
    if (!count)
        puts("There is no Vulkan device. Install a driver, such as mesa-vulkan-drivers.");
    return EXIT_SUCCESS;
}

static int probe(const char *choice) {
    forget_session();
    struct vyre_error error;
    if (probe_device(choice, &error) == VYRE_OK)
        return EXIT_SUCCESS;
    log_error(&error, NULL);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    if (is_compile_child(argc, argv))
        return compile_child_main();

    char config[PATH_MAX];
    const char *device = getenv("VYRE_DEVICE");
    struct daemon_params params = {.argv = argv, .device = device && *device ? device : "auto"};
    switch (parse_flags(argc, argv, &params)) {
    case SERVE:
        return serve(params);
    case CHECK_CONFIG:
        return check_config(params.config_path ? params.config_path
                                               : default_config(params.on_demand, config));
    case LIST_DEVICES:
        return list_devices();
    case PROBE:
        return probe(params.device);
    case SHOW_VERSION:
        puts("vyred " VYRE_VERSION);
        return EXIT_SUCCESS;
    case SHOW_HELP:
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    default:
        return EXIT_USAGE;
    }
}
