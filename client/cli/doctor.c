// The doctor command: finds which daemon and device a job would get, and what is wrong with them.
#include "client/cli/doctor_host.h"
#include "client/cli/show.h"
#include "client/lib/find.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CONNECT_MS = 30 * 1000, PROBE_MS = 60 * 1000 };

// Never NULL, so that a daemon of any version may answer.
static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static bool is_gpu(const json_t *device) {
    return strcmp(text_at(device, "kind"), "gpu") == 0;
}

static void add_problem(struct findings *findings, const struct vyre_error *error) {
    add_finding(findings, PROBLEM, error->fix, "%s", error->cause);
}

// --- The device

static void examine_tensor_cores(struct findings *findings, const json_t *device) {
    const char *lacks = text_at(device, "build_lacks");
    if (*lacks)
        add_finding(findings, WARNING,
                    "Build vyre with shaderc 2025.3 or later and Vulkan headers as new, which "
                    "./dev takes from conda-forge if micromamba or conda is installed.",
                    "the device has %s, and this build's shaderc or Vulkan headers are too old for "
                    "them, so matmuls are slow",
                    lacks);
    else if (json_is_true(json_object_get(device, "tensor_cores")))
        add_finding(findings, FINE, NULL, "matmuls use tensor cores");
    else if (is_gpu(device))
        add_finding(findings, NOTE, "If the GPU does have them, update its driver.",
                    "matmuls run without tensor cores, since %s",
                    text_at(device, "no_tensor_cores_because"));
}

// `is_here` says that the daemon sees this machine as this process does.
static void examine_device(struct findings *findings, const json_t *device, bool is_here) {
    const char *name = text_at(device, "name"), *driver = text_at(device, "driver");
    if (is_gpu(device))
        add_finding(findings, FINE, NULL, "jobs run on the GPU %s (%s)", name, driver);
    else
        add_finding(findings, WARNING,
                    is_here ? NULL : "Run `vyre-client doctor` as root where that daemon runs.",
                    "jobs run slowly, on the CPU device %s", name);
    examine_tensor_cores(findings, device);
    if (is_here && !is_gpu(device))
        examine_host(findings);
    else if (is_here && !strstr(driver, "NVIDIA"))
        examine_unused_nvidia(findings);
}

// Gives the device that a daemon started now would use, or NULL and an error.
static json_t *probe(const char *vyred, struct vyre_error *error) {
    const char *arguments[] = {vyred, "--probe", NULL};
    struct vyre_output output;
    if (vyre_run_vyred(arguments, vyre_deadline_in(PROBE_MS), &output, error))
        return NULL;
    // A driver may print lines of its own.
    const char *start = strstr(output.text, "{\"name\"");
    json_t *device = start ? json_loads(start, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    if (!device)
        vyre_fail(error, VYRE_E_PROTOCOL, "Install vyre again.", "%s described no device", vyred);
    return device;
}

// --- With a daemon

static bool finds_gpu_now(const char *vyred) {
    json_t *device = probe(vyred, NULL);
    bool found = is_gpu(device);
    json_decref(device);
    return found;
}

static void examine_daemon(struct findings *findings, vyre_client *client, const char *vyred) {
    struct vyre_error error;
    char *text = NULL;
    if (vyre_daemon_status(client, &text, &error)) {
        add_problem(findings, &error);
        return;
    }
    json_t *status = json_loads(text, 0, NULL);
    free(text);
    const json_t *device = json_object_get(status, "device");
    const char *version = text_at(status, "version"), *log = text_at(status, "log");
    bool on_demand = json_is_true(json_object_get(status, "on_demand"));
    bool is_here = vyre_listener_of(client->channel.socket).uid == geteuid() || geteuid() == 0;
    add_finding(findings, FINE, NULL, "%s answers at %s%s%s",
                on_demand ? "your own daemon" : "a daemon", vyre_socket_path(client),
                *log ? ", and logs to " : "", log);

    const char *again = on_demand ? "Run `vyre-client stop`. The next job starts another daemon."
                                  : "Have the daemon started again, from the vyre that you want.";
    if (strcmp(version, VYRE_VERSION) != 0)
        add_finding(findings, NOTE, again,
                    "the daemon is vyre %s, and this command is " VYRE_VERSION
                    "; an older daemon refuses what is new",
                    version);
    if (strcmp(text_at(status, "health"), "stalled") == 0)
        add_finding(findings, PROBLEM, "Wait for the daemon to restart, and read the kernel's log.",
                    "the device has stalled");
    if (is_here && !is_gpu(device) && finds_gpu_now(vyred))
        add_finding(findings, WARNING, again,
                    "the daemon runs on a CPU device, though a GPU can be used now");
    else
        examine_device(findings, device, is_here);
    json_decref(status);
}

// --- Without one

static void examine_start(struct findings *findings, const char *vyred) {
    struct vyre_error error;
    json_t *device = probe(vyred, &error);
    if (device)
        examine_device(findings, device, true);
    else
        add_problem(findings, &error);
    if (!device && access(vyred, X_OK) == 0)
        examine_host(findings);
    json_decref(device);
}

static void examine_own_config(struct findings *findings, const char *vyred) {
    const char *arguments[] = {vyred, "--on-demand", "--check-config", NULL};
    struct vyre_output output;
    struct vyre_error error;
    if (vyre_run_vyred(arguments, vyre_deadline_in(PROBE_MS), &output, &error))
        add_problem(findings, &error);
    else
        add_finding(findings, FINE, NULL, "no daemon is running; the first job starts your own");
}

static void examine_absence(struct findings *findings, const struct vyre_error *error,
                            bool is_named, const char *vyred) {
    bool is_absent = error->code == VYRE_E_NO_DAEMON && !is_named;
    if (is_absent && !vyre_system_daemon_file()) {
        examine_start(findings, vyred);
        if (findings->worst != PROBLEM)
            examine_own_config(findings, vyred);
        return;
    }
    add_problem(findings, error);
    // The system's daemon may be down for want of a GPU.
    if (is_absent && access(vyred, X_OK) == 0 && !finds_gpu_now(vyred))
        examine_host(findings);
}

vyre_status command_doctor(struct cli *cli) {
    char vyred[PATH_MAX];
    find_vyred(vyred);
    struct findings findings = {0};
    struct vyre_connect_params params = {.socket = cli->socket, .timeout_ms = CONNECT_MS};
    const char *variable = getenv("VYRE_SOCKET");
    if (vyre_connect(&params, &cli->client, &cli->error))
        examine_absence(&findings, &cli->error, cli->socket || (variable && *variable), vyred);
    else
        examine_daemon(&findings, cli->client, vyred);

    const char *fix = "Do as the report says, and run `vyre-client doctor` again.";
    if (findings.worst == PROBLEM)
        return vyre_fail(&cli->error, VYRE_E_NO_DAEMON, fix, "no job can run");
    if (findings.worst == WARNING)
        return vyre_fail(&cli->error, VYRE_E_UNSUPPORTED, fix,
                         "jobs run, but slower than they could");
    return VYRE_OK;
}
