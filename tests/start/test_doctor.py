"""What `vyre-client doctor` finds, on machines whose GPUs and drivers are mock files."""

import ctypes.util
import json
import os
import re

import pytest
from machine import BIN, CLIENT, JOB, LOG, SOCKET, STRANGER, UNPRIVILEGED, libraries, preloading

NVIDIA, AMD, INTEL = "0x10de", "0x1002", "0x8086"
CPU = {"name": "soft", "kind": "cpu"}
GPU = {"name": "Fast 9000", "kind": "gpu", "driver": "mock", "tensor_cores": True}
PLAIN_GPU = GPU | {"tensor_cores": False, "no_tensor_cores_because": "the device has none"}
NO_DRIVER = {"VK_DRIVER_FILES": "/none", "VK_ICD_FILENAMES": "/none"}
CHOICES = dict.fromkeys([*NO_DRIVER, "VYRE_DEVICE", "container", "KUBERNETES_SERVICE_HOST"])
# Refuses cooperative matrices.
OLD_SHADERC = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
typedef void *compile(void *, char *, size_t, int, void *, void *, void *);
void *shaderc_compile_into_spv(void *c, char *text, size_t n, int k, void *f, void *e, void *o) {
    compile *real = (compile *)dlsym(RTLD_NEXT, __func__);
    text = strstr(text, "cooperative_matrix") ? "#version 460\\n#error" : text;
    return real(c, text, strlen(text), k, f, e, o);
}
"""

without_nvidia = pytest.mark.skipif(
    bool(ctypes.util.find_library("GLX_nvidia")), reason="NVIDIA's driver is installed"
)


def doctor(machine, status, **variables):
    return machine.run(*UNPRIVILEGED, CLIENT, "doctor", status=status, **variables)


def mock_vyred(machine, device):
    machine.write(f"{BIN}/vyred", f"#!/bin/sh\necho noise; echo '{json.dumps(device)}'", 0o755)


def examine(machine, vendor, *nodes, **variables):
    """The last finding with its fix, where there is this vendor's GPU and vyred uses the CPU."""
    mock_vyred(machine, CPU)
    if vendor:
        machine.write("/sys/bus/pci/devices/0000:01:00.0/vendor", f"{vendor}\n")
        machine.write("/sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n")
    for node in nodes:
        machine.write(node)
    text = doctor(machine, 1, **CHOICES | variables)
    assert "jobs run slowly, on the CPU device soft" in text
    return re.findall(r"^warning +(.*\n +Fix: .*)", text, re.M)[-1]


def test_it_needs_no_daemon_and_starts_none(machine):
    text = doctor(machine, 1, XDG_RUNTIME_DIR="/run/gone")
    assert "on the CPU device llvmpipe" in text and "the first job starts your own" in text
    assert not machine.daemons() and not machine.path("/tmp/vyre-0").exists()
    machine.configure("nonsense")
    assert re.search("^problem .*vyred.ini:2:1", doctor(machine, 3), re.M)


def test_no_driver_and_no_loader(machine):
    text = doctor(machine, 3, **NO_DRIVER)
    assert re.match("problem .*no Vulkan driver.*\n +Fix: .*mesa-vulkan-drivers", text)
    assert "VK_DRIVER_FILES is '/none'" in text
    machine.hide(libraries()["libvulkan.so.1"])
    assert "Fix: Install libvulkan1" in doctor(machine, 3)


def test_it_finds_no_driver_that_the_daemon_would_not(machine):
    driver = {"library_path": "libvulkan_lvp.so", "api_version": "1.3.0"}
    machine.write("/run/lvp.json", json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    in_run = ("env", "--chdir=/run", *(f"{name}=lvp.json" for name in NO_DRIVER))
    for command in (JOB, (CLIENT, "doctor")):
        assert "no Vulkan driver" in machine.run(*in_run, *command, status=3)


def test_a_daemon_that_is_missing_or_down(machine):
    mock_vyred(machine, GPU)
    assert "no daemon answers at /run/named" in doctor(machine, 3, VYRE_SOCKET="/run/named")
    machine.path(f"{BIN}/vyred").unlink()
    assert "this installation has no" in doctor(machine, 3)
    machine.write("/etc/vyre/vyred.ini")
    assert "systemctl start" in doctor(machine, 3)


def test_a_running_daemon_of_another_version_and_no_permission(machine):
    vyred = machine.path(f"{BIN}/vyred")
    version = machine.run(CLIENT, "--version").split()[1].encode()
    vyred.write_bytes(vyred.read_bytes().replace(version + b"\0", b"9" * len(version) + b"\0"))
    machine.run(*JOB)
    text = doctor(machine, 1)
    assert f"your own daemon answers at {SOCKET}, and logs to {LOG}" in text
    assert re.search("the daemon is vyre 9+, .*\n +Fix: Run `vyre-client stop`", text)

    vyred.rename(vyred.with_name("old"))
    mock_vyred(machine, GPU)
    assert "though a GPU can be used now" in doctor(machine, 1)
    machine.path(SOCKET).chmod(0)
    assert re.match("problem +you may not use the daemon", doctor(machine, 3))


@pytest.mark.parametrize(
    ("device", "status", "finding"),
    [
        (GPU, 0, "^ok +matmuls use tensor cores"),
        (PLAIN_GPU, 0, "^note +matmuls run without tensor cores, since the device has none"),
        (PLAIN_GPU | {"build_lacks": "tensor cores"}, 1, "^warning .*shaderc.*\n +Fix: Build"),
    ],
)
def test_tensor_cores(machine, device, status, finding):
    mock_vyred(machine, device)
    text = doctor(machine, status)
    assert "jobs run on the GPU Fast 9000" in text and re.search(finding, text, re.M)


def test_a_daemon_whose_shaderc_lacks_the_devices_tensor_cores_warns(machine):
    device = json.loads(machine.run(f"{BIN}/vyred", "--probe").splitlines()[0])
    if not device["tensor_cores"] or "libshaderc" not in str(libraries()):
        pytest.skip("this lavapipe or this shaderc has no cooperative matrices")
    machine.write_library("/run/old.so", OLD_SHADERC)
    warning = "this device has tensor cores, and this build of vyre cannot use them"
    assert warning in machine.run(
        *preloading("/run/old.so"), *JOB, VYRE_DEVICE="cpu", VYRE_TESTING=None
    )
    assert warning in machine.path(LOG).read_text()
    assert "the device has tensor cores, and this build's shaderc" in doctor(machine, 1)


def test_no_gpu(machine):
    assert "shows no GPU" in examine(machine, None)


@without_nvidia
def test_a_container_without_the_gpu_or_the_graphics_capability(machine):
    assert "--device /dev/dri" in examine(machine, AMD, container="docker")
    assert "--gpus all" in examine(machine, NVIDIA, container="docker")
    finding = examine(machine, NVIDIA, "/dev/nvidiactl", container="docker")
    assert re.search("not the graphics capability.*\n.*NVIDIA_DRIVER_CAPABILITIES=", finding)


@without_nvidia
def test_each_step_to_nvidias_driver(machine):
    assert "kernel driver is not loaded" in examine(machine, NVIDIA)
    assert "Install nvidia-vulkan-icd" in examine(machine, NVIDIA, "/dev/nvidiactl")
    mock_vyred(machine, GPU)  # Another vendor's.
    assert "Install nvidia-vulkan-icd" in doctor(machine, 1, **CHOICES)

    machine.write_library("/run/lib/libGLX_nvidia.so.0")
    machine.write("/run/lib/libEGL.so.1")
    assert "Install libegl1" in examine(machine, NVIDIA, LD_LIBRARY_PATH="/run/lib")
    machine.write_library("/run/lib/libEGL.so.1")
    machine.hide("/usr/share/vulkan")
    finding = examine(machine, NVIDIA, LD_LIBRARY_PATH="/run/lib")
    manifest, path = re.search(r"Write (.*) to (\S+)\.", finding).groups()
    assert json.loads(manifest)["ICD"]["library_path"] == "libGLX_nvidia.so.0"
    assert "--list-devices" in examine(machine, NVIDIA, path, LD_LIBRARY_PATH="/run/lib")


def test_no_driver_for_a_gpu_of_mesas(machine):
    machine.hide("/usr/share/vulkan")
    finding = examine(machine, INTEL, "/dev/dri/renderD128")
    assert re.search("Intel GPU, and no Vulkan driver.*\n.*mesa-vulkan-drivers", finding)


@pytest.mark.root
@pytest.mark.parametrize(
    ("vendor", "node"), [(AMD, "/dev/dri/renderD128"), (NVIDIA, "/dev/nvidiactl")]
)
def test_no_permission_to_open_the_gpu(machine, vendor, node):
    machine.write(node, mode=0o660)
    machine.write("/etc/vulkan/icd.d/radeon_icd.json")
    os.chown(machine.path(node), STRANGER, STRANGER)
    finding = examine(machine, vendor)
    assert re.search(f"no permission to open {node}\n.*usermod -aG {STRANGER}", finding)
