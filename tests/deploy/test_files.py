"""The units, manuals, completion and cluster files agree with the programs and their schemas."""

import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from outside import ROOT, run

DEPLOY = ROOT / "deploy"
SERVICES = ["vyred.service", "vyred@0.service", "vyre-exporter.service"]


@pytest.fixture
def units(unpacked):
    """The units, with paths to the programs, which systemd cannot find until they are installed."""
    folder = Path(shutil.copytree(unpacked / "usr/lib/systemd", "units")).absolute()
    for path in filter(Path.is_file, folder.rglob("*")):
        path.write_text(
            re.sub(r"(?m)^(Exec\w+=)vyre", rf"\1{unpacked}/usr/bin/vyre", path.read_text())
        )
    return folder


def test_the_units_are_clean(units, unpacked):
    verify = ["systemd-analyze", "verify", "--recursive-errors=no"]
    variables = {"MANPATH": unpacked / "usr/share/man", "XDG_RUNTIME_DIR": units}
    names = [*SERVICES, "vyred.socket", "vyred@0.socket"]
    assert not run(*verify, *(units / "system" / name for name in names), **variables)
    assert not run(*verify, "--user", *units.glob("user/vyred.s*[et]"), **variables)


@pytest.mark.parametrize("service", SERVICES)
def test_the_services_are_confined(units, service):
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=30"]
    print(run(*command, units / "system" / service).splitlines()[-1])


def manual(unpacked, name):
    page = next(unpacked.glob(f"usr/share/man/*/{name}.?.gz"))
    text = run("sh", "-c", 'zcat "$0" | groff -man -ww -Tascii -P-cbou -rHY=0', page)
    assert "warning:" not in text
    return text


def commands_of(client):
    return re.findall(r"(?m)^  ([a-z]+) ", run(client, "--help"))


def test_the_manuals_name_every_command_and_flag(unpacked):
    for program in unpacked.glob("usr/bin/*"):
        commands = commands_of(program)
        helps = run(program, "--help") + "".join(run(program, name, "--help") for name in commands)
        words = {*commands, *re.findall(r"--[a-z-]+", helps)}
        assert words <= set(re.findall(r"[a-z-]+", manual(unpacked, program.name)))


def test_every_config_key_is_described_and_the_examples_are_valid(unpacked):
    keys = set(
        re.findall(r'{"(\w+)", (?:DAEMON|TENANT)', (ROOT / "daemon/config/keys.c").read_text())
    )
    example = re.sub(r"(?m)^#(?=\S)", "", (unpacked / "etc/vyre/vyred.ini").read_text())
    assert keys == set(re.findall(r"(?m)^(\w+) =", example))
    assert keys <= set(re.findall(r"\w+", manual(unpacked, "vyred.ini")))
    assert keys <= set(re.findall(r"`(\w+)`", (ROOT / "docs/daemon.md").read_text()))

    manifests = yaml.safe_load_all((DEPLOY / "kubernetes/daemonset.yaml").read_text())
    (for_pods,) = (found["data"]["vyred.ini"] for found in manifests if "data" in found)
    for text in (example, for_pods, (DEPLOY / "slurm/vyred.ini").read_text()):
        Path("vyred.ini").write_text(text)
        run(unpacked / "usr/bin/vyred", "--check-config", "--config", "vyred.ini")


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("vyre-client s", "selftest status stop"),
        ("vyre-client --socket x to", "top"),
        ("vyre-client top --i", "--interval"),
        ("vyre-client run qk_gain_b", "qk_gain_backward"),
        ("vyred --c", "--cache-dir --check-config --config"),
        ("vyred --device g", "gpu"),
        ("vyre-exporter --l", "--listen"),
    ],
)
def test_completion(unpacked, line, offers):
    script = f"""
        PATH={unpacked}/usr/bin:$PATH
        source {unpacked}/usr/share/bash-completion/completions/$0
        COMP_WORDS=("$0" "$@") COMP_CWORD=$#
        _vyre "$0" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[*]}}"
    """
    assert run("bash", "-c", script, *line.split()).strip() == offers


def test_the_manifests_fit_the_api_schemas():
    validate = [Path(sys.executable).with_name("kubernetes-validate"), "--strict"]
    assert run(*validate, *DEPLOY.glob("kubernetes/*.yaml")).count(" passed ") == 5


def test_the_example_pod_is_in_the_sockets_group():
    manifests = yaml.safe_load_all((DEPLOY / "kubernetes/daemonset.yaml").read_text())
    found = {manifest["kind"]: manifest for manifest in manifests}
    (group,) = re.findall(r"socket_group = (\d+)", found["ConfigMap"]["data"]["vyred.ini"])
    daemon = found["DaemonSet"]["spec"]["template"]["spec"]["securityContext"]
    client = yaml.safe_load((DEPLOY / "kubernetes/client.yaml").read_text())["spec"]
    assert [int(group)] == [daemon["runAsGroup"]] == client["securityContext"]["supplementalGroups"]
    assert f"groupadd --gid {group} vyre" in (DEPLOY / "kubernetes/Containerfile").read_text()


def test_the_daemons_pod_has_the_memory_that_its_config_gives_out():
    manifests = yaml.safe_load_all((DEPLOY / "kubernetes/daemonset.yaml").read_text())
    found = {manifest["kind"]: manifest for manifest in manifests}
    resources = found["DaemonSet"]["spec"]["template"]["spec"]["containers"][0]["resources"]
    assert resources["requests"]["memory"] == resources["limits"]["memory"]
    config = found["ConfigMap"]["data"]["vyred.ini"]
    swap, host = (
        int(re.search(rf"{key} = (\d+)GiB", config)[1]) for key in ("swap", "host_memory")
    )
    assert swap + host < int(resources["limits"]["memory"].removesuffix("Gi"))


def test_the_slurm_script_runs_by_itself(unpacked):
    with_daemon = [ROOT / "tests/support/with-daemon", unpacked / "usr/bin", "--"]
    assert "f32[3]" in run(*with_daemon, DEPLOY / "slurm/job.sh")
