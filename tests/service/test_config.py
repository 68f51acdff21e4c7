"""Settings that would have no effect are named, and the others take effect as they are written."""

import signal
import subprocess

import pytest
from manager import BIN

from waiting import wait_until


def warnings(tmp_path, text):
    (tmp_path / "ini").write_text(text.replace("|", "\n"))
    command = [BIN / "vyred", "--check-config", "--config", tmp_path / "ini"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize(
    ("text", "who"),
    [
        ("[tenant a]|user = root|[tenant b]|user = root", "the user 'root'"),
        ("[tenant a]|user = 0|[tenant b]|user = 7, root", "the user 'root'"),
        ("[tenant a]|user = nosuch|[tenant b]|user = nosuch", "the user 'nosuch'"),
        ("[tenant a]|user = 7|[tenant b]|user = 7|group = 9|cgroup = /x", "the user '7'"),
        ("[tenant a]|group = 0|[tenant b]|user = root", "the user 'root'"),
        ("[tenant a]|group = 8, 9|[tenant b]|group = 9", "the group 9"),
        ("[tenant a]|cgroup = /x*|[tenant b]|cgroup = /y /xx/job_*", "the cgroup /xx/job_*"),
    ],
)
def test_a_section_that_an_earlier_one_hides_is_named(tmp_path, text, who):
    assert f"[tenant b] does not apply to {who}, because [tenant a]" in warnings(tmp_path, text)


def test_a_section_named_after_its_user_counts(tmp_path):
    assert "[tenant root] matches" in warnings(tmp_path, "[tenant root]|[tenant b]|user = 0")


def test_a_key_that_is_set_again_is_named(tmp_path):
    text = "[tenant root]|memory = 1G|[daemon]|memory = 9G|[tenant root]|Memory = 2G"
    (warning,) = warnings(tmp_path, text).splitlines()
    assert "on line 2 of the config has no effect, because line 6" in warning


@pytest.mark.parametrize(
    "text",
    [
        "[tenant a]|user = 7|cgroup = /x|[tenant b]|user = 7",
        "[tenant a]|user = root|[tenant b]|group = 0",
        "[tenant a]|cgroup = /x/y|[tenant b]|cgroup = /x",
        "[tenant a]|user = 7|user = 8|weight = 2|[tenant b]|user = 9|weight = 2",
    ],
)
def test_the_narrower_section_may_come_first(tmp_path, text):
    assert not warnings(tmp_path, text)


def test_a_percentage_keeps_its_fraction(manager):
    manager.start("[daemon]\nmemory = 64MiB\n[tenant default]\nmemory = 12.5%")
    assert manager.status()["tenants"][0]["memory_limit"] == 8 << 20


def test_a_reload_changes_swap_and_host_memory(manager):
    def limits():
        status = manager.status()
        memory, (tenant,) = status["memory"], status["tenants"]
        found = memory["swap_limit_bytes"], memory["host_limit_bytes"], tenant["memory_limit"]
        return [round(size / 2**20) for size in found]

    daemon = manager.start("[daemon]\nmemory = 100MiB\nswap = 200MiB")
    assert limits() == [200, 100, 285]
    manager.config.write_text("[daemon]\nmemory = 100MiB\nswap = 0%\nhost_memory = 70MiB")
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in manager.log.read_text())
    assert limits() == [0, 70, 85]


def test_a_units_socket_is_left_alone_with_a_warning(manager):
    manager.start("[daemon]\nsocket_mode = 0600")
    wait_until(lambda: "SocketMode" in manager.log.read_text())
    assert manager.path.stat().st_mode & 0o777 == 0o666
