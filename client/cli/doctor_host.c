// Looks at this machine for the reason that Vulkan shows no GPU. It needs no Vulkan itself.
#include "client/cli/doctor_host.h"

#include "ir/base/math.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NVIDIA_NODE "/dev/nvidiactl"
#define NVIDIA_LIBRARY "libGLX_nvidia.so.0"
#define MANIFESTS "{/etc,/usr/share,/usr/local/etc,/usr/local/share}/vulkan/icd.d/"

enum { NVIDIA = 0x10de, AMD = 0x1002, INTEL = 0x8086, DISPLAY_CLASS = 0x03 };

// --- Facts

static bool exists(const char *pattern) {
    glob_t paths;
    bool found = glob(pattern, GLOB_BRACE, NULL, &paths) == 0;
    globfree(&paths);
    return found;
}

static bool in_container(void) {
    return exists("{/.dockerenv,/run/.containerenv,/.singularity.d}") || getenv("container") ||
           getenv("KUBERNETES_SERVICE_HOST");
}

static unsigned long read_number(const char *folder, const char *name) {
    char path[PATH_MAX], text[32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    unsigned long number = fgets(text, sizeof text, file) ? strtoul(text, NULL, 0) : 0;
    fclose(file);
    return number;
}

static bool has_gpu_of(unsigned long vendor) {
    glob_t devices;
    bool found = false;
    if (glob("/sys/bus/pci/devices/*", 0, NULL, &devices) == 0)
        for (char **device = devices.gl_pathv; *device && !found; device++)
            found = read_number(*device, "class") >> 16 == DISPLAY_CLASS &&
                    read_number(*device, "vendor") == vendor;
    globfree(&devices);
    return found;
}

// The dynamic linker's complaint, or NULL. Drivers do not expect to be unloaded, so none is.
static const char *load_failure(const char *library) {
    return dlopen(library, RTLD_LAZY) ? NULL : dlerror();
}

// --- Checks, each of which returns whether it found a fault

static bool warn(struct findings *findings, const char *fix, const char *cause) {
    add_finding(findings, WARNING, fix, "%s", cause);
    return true;
}

// One node that may be opened is enough, since the others may be meant for other users.
static bool check_access(struct findings *findings, const char *pattern) {
    glob_t nodes;
    struct stat node;
    bool denied = glob(pattern, 0, NULL, &nodes) == 0 && stat(*nodes.gl_pathv, &node) == 0;
    for (size_t i = 0; denied && i < nodes.gl_pathc; i++)
        denied = access(nodes.gl_pathv[i], R_OK | W_OK) != 0;
    if (denied) {
        char fix[256] = "Have an administrator give it to a group of yours, with the mode 0660.";
        if (node.st_gid && node.st_mode & S_IWGRP)
            snprintf(fix, sizeof fix,
                     "Have an administrator run `usermod -aG %u USER`, and log in again. A "
                     "container needs `--group-add %u`, and a pod `supplementalGroups: [%u]`.",
                     node.st_gid, node.st_gid, node.st_gid);
        add_finding(findings, WARNING, fix, "you have no permission to open %s", *nodes.gl_pathv);
    }
    globfree(&nodes);
    return denied;
}

static bool check_nvidia_node(struct findings *findings) {
    if (exists(NVIDIA_NODE))
        return check_access(findings, NVIDIA_NODE) || check_access(findings, "/dev/nvidia[0-9]*");
    if (in_container())
        return warn(findings,
                    "Run it with `--gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility,"
                    "graphics`. A pod needs that variable, and a limit for nvidia.com/gpu.",
                    "the machine has an NVIDIA GPU, and this container was not given it");
    return warn(findings,
                "Install nvidia-driver on Debian, or run `ubuntu-drivers install`, and restart the "
                "machine. If it is installed, run `nvidia-smi` as root to load it.",
                "the machine has an NVIDIA GPU, and NVIDIA's kernel driver is not loaded");
}

static bool check_nvidia_libraries(struct findings *findings) {
    const char *failure = load_failure(NVIDIA_LIBRARY);
    bool is_absent = failure && strncmp(failure, NVIDIA_LIBRARY, strlen(NVIDIA_LIBRARY)) == 0;
    if (is_absent && in_container())
        return warn(findings,
                    "Start it with NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics in its "
                    "environment. The host needs NVIDIA's Vulkan driver too.",
                    "this container has an NVIDIA GPU, but not the graphics capability, which "
                    "brings the Vulkan driver");
    if (is_absent)
        return warn(findings,
                    "Install nvidia-vulkan-icd on Debian, or libnvidia-gl-VERSION on Ubuntu, with "
                    "the version that `nvidia-smi` shows.",
                    "NVIDIA's kernel driver is loaded, and its Vulkan driver is not installed");
    if (failure || (failure = load_failure("libEGL.so.1"))) {
        add_finding(findings, WARNING, "Install libegl1 and libxext6.",
                    "NVIDIA's Vulkan driver lacks a library: %s", failure);
        return true;
    }
    return !exists(MANIFESTS "nvidia*.json") &&
           warn(findings,
                "Write {\"file_format_version\": \"1.0.0\", \"ICD\": {\"library_path\": "
                "\"" NVIDIA_LIBRARY "\", \"api_version\": \"1.3.0\"}} to "
                "/etc/vulkan/icd.d/nvidia_icd.json.",
                "NVIDIA's Vulkan driver is installed, and no manifest tells the loader of it");
}

static bool check_nvidia(struct findings *findings) {
    return check_nvidia_node(findings) || check_nvidia_libraries(findings);
}

static bool check_mesa(struct findings *findings, const char *vendor, const char *manifest) {
    const char *nodes = "/dev/dri/renderD*";
    if (!exists(nodes))
        add_finding(findings, WARNING,
                    in_container() ? "Run the container with `--device /dev/dri`."
                                   : "Install the GPU's firmware, and see what the kernel's log "
                                     "says of its driver.",
                    "the machine has an %s GPU, and there is no %s", vendor, nodes);
    else if (!exists(manifest))
        add_finding(findings, WARNING, "Install mesa-vulkan-drivers.",
                    "the machine has an %s GPU, and no Vulkan driver for it", vendor);
    else
        return check_access(findings, nodes);
    return true;
}

static bool check_variables(struct findings *findings) {
    static const char *const names[] = {"VYRE_DEVICE", "VK_DRIVER_FILES", "VK_ICD_FILENAMES",
                                        "VK_LOADER_DRIVERS_SELECT", "VK_LOADER_DRIVERS_DISABLE"};
    bool found = false;
    for (size_t i = 0; i < VYRE_LEN(names); i++) {
        const char *value = getenv(names[i]);
        if (!value || !*value)
            continue;
        add_finding(findings, WARNING, "Unset it, unless that is what you want.",
                    "%s is '%s', which limits the choice of device", names[i], value);
        found = true;
    }
    return found;
}

// --- The whole machine

void examine_host(struct findings *findings) {
    // A sandbox may show the device's node and no PCI bus.
    bool nvidia = has_gpu_of(NVIDIA) || exists(NVIDIA_NODE);
    bool amd = has_gpu_of(AMD), intel = has_gpu_of(INTEL);
    bool found = check_variables(findings);
    found |= nvidia && check_nvidia(findings);
    found |= amd && check_mesa(findings, "AMD", MANIFESTS "{radeon,amd}*.json");
    found |= intel && check_mesa(findings, "Intel", MANIFESTS "intel*.json");
    if (!nvidia && !amd && !intel)
        warn(findings, "Use a machine that has one, or pass one through to this one.",
             "this machine shows no GPU of NVIDIA, AMD or Intel");
    else if (!found)
        warn(findings,
             "Run `VK_LOADER_DEBUG=error vyred --list-devices`, which says what a driver or a "
             "device lacks. After an upgrade of the driver, restart the machine.",
             "the GPU and its driver are there, and yet Vulkan shows no GPU that vyre can use");
}

void examine_unused_nvidia(struct findings *findings) {
    if (exists(NVIDIA_NODE))
        check_nvidia(findings);
}
