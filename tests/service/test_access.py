"""Who may connect to a socket that the daemon makes, and what the others are told."""

import os
import re
import shutil
import signal
import socket
import stat
import subprocess

import pytest
from manager import BIN

from waiting import PATIENCE, wait_until

OWNER, GUEST, VYRE, STAFF = 61001, 61002, 61100, 61101
# Gives the daemon a list of groups of its own.
WITH_GROUPS = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/group && exec "$@"']

pytestmark = pytest.mark.root


def as_user(user, *groups):
    membership = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={user}", f"--regid={user}", membership]


class Machine:
    """A folder that OWNER can write to, with the programs, which others may not reach in BIN."""

    def __init__(self, manager):
        self.manager, self.folder = manager, manager.folder
        self.path = self.folder / "run/vyre.sock"
        os.chown(self.folder, OWNER, OWNER)
        for program in ("vyred", "vyre-client"):
            shutil.copy(BIN / program, self.folder)

    def spawn(self, config="", user=(), has_group=True, umask=0o022, testing=""):
        groups = self.folder / "group"
        groups.write_text(f"staff:x:{STAFF}:\n" + f"vyre:x:{VYRE}:\n" * has_group)
        command = [*WITH_GROUPS, groups, *user, self.folder / "vyred"]
        if subprocess.run([*command, "--version"], check=False).returncode:
            pytest.skip("it needs a mount namespace, and libraries that other users can read")
        self.manager.config.write_text(config)
        command += ["--device=cpu", "--socket", self.path, "--config", self.manager.config]
        environment = os.environ | {"HOME": str(self.folder), "VYRE_TESTING": testing}
        environment.pop("ASAN_OPTIONS", None)
        with self.manager.log.open("w") as log:
            self.daemon = self.manager.spawn(
                *command,
                f"--cache-dir={self.folder}/cache",
                stderr=log,
                env=environment,
                umask=umask,
            )

    def start(self, *arguments, **options):
        self.spawn(*arguments, **options)
        wait_until(lambda: "listening on" in self.log or self.daemon.poll() is not None)
        assert self.daemon.poll() is None, self.log

    def reload(self, config):
        def ends():
            return len(re.findall("reloaded|keeping the old", self.log))

        before = ends()
        self.manager.config.write_text(config)
        self.daemon.send_signal(signal.SIGHUP)
        wait_until(lambda: ends() > before)

    @property
    def log(self):
        return self.manager.log.read_text()

    @property
    def access(self):
        status = self.path.stat()
        return stat.S_IMODE(status.st_mode), status.st_gid

    def refusal(self, user, *groups, words=("status",)):
        """What the user is told, which is nothing if they are served."""
        command = [*as_user(user, *groups), self.folder / "vyre-client", "--socket", self.path]
        done = subprocess.run([*command, *words], capture_output=True, text=True, check=False)
        assert bool(done.returncode) == bool(done.stderr)
        return done.stderr


@pytest.fixture
def machine(manager):
    return Machine(manager)


@pytest.mark.parametrize(
    ("user", "umask"), [([], 0o077), (as_user(OWNER, VYRE), 0)], ids=["root", "member"]
)
def test_the_group_vyre_is_admitted_and_others_learn_how_to_join(machine, user, umask):
    machine.start(user=user, umask=umask)
    assert machine.access == (0o660, VYRE)
    (group,) = re.findall(r"(?s)E_PERMISSION.*Fix:.*usermod -aG (\d+)", machine.refusal(GUEST))
    assert not machine.refusal(GUEST, group)


@pytest.mark.parametrize(
    ("has_group", "cause"), [(False, "there is no group 'vyre'"), (True, "cannot be given")]
)
def test_without_that_group_only_the_owner_is_admitted(machine, has_group, cause):
    machine.start(user=as_user(OWNER, STAFF), has_group=has_group, umask=0)
    assert machine.access == (0o600, OWNER)
    assert cause in machine.log
    assert not machine.refusal(OWNER)
    assert "set socket_group" in machine.refusal(GUEST, OWNER, VYRE, STAFF)
    machine.reload("[daemon]\nsocket_group = staff\nsocket_mode = 0660")
    assert not machine.refusal(GUEST, STAFF)


def test_a_mode_alone_leaves_the_group_and_a_reload_applies_changes(machine):
    machine.start("[daemon]\nsocket_mode = 0666", as_user(OWNER, VYRE, STAFF))
    assert machine.access == (0o666, OWNER)
    assert not machine.refusal(GUEST)
    for settings, access in [
        ("", (0o660, VYRE)),
        ("socket_group = 4242\nsocket_mode = 0600", (0o660, VYRE)),  # It is refused.
        (f"socket_group = {STAFF}", (0o660, STAFF)),
        ("socket_mode = 0660", (0o660, OWNER)),
    ]:
        machine.reload(f"[daemon]\n{settings}")
        assert machine.access == access
    assert machine.log.count("keeping the old settings") == 1


@pytest.mark.parametrize(("group", "fix"), [("absent", "groupadd"), ("staff", "to the group")])
def test_a_named_group_that_cannot_be_used_stops_the_start(machine, group, fix):
    machine.spawn(f"[daemon]\nsocket_group = {group}", as_user(OWNER))
    assert machine.daemon.wait(PATIENCE) == 1
    assert re.search(f"Fix: .*{fix}", machine.log)
    assert not machine.path.exists()


def test_a_restart_keeps_who_is_admitted(machine):
    machine.start(testing="lose-device-after=1")
    job = ("run", "add", "a=[1]", "b=[2]")
    assert "E_DEVICE_LOST" in machine.refusal(GUEST, VYRE, words=job)
    assert not machine.refusal(GUEST, VYRE)
    assert "E_PERMISSION" in machine.refusal(GUEST)


def test_a_closed_folder_and_another_users_socket_are_named(machine):
    folder = machine.path.parent
    folder.mkdir(0o700)
    os.chown(folder, OWNER, OWNER)
    with socket.socket(socket.AF_UNIX) as left:
        left.bind(str(machine.path))
    machine.path.chmod(0o600)
    assert "folder closed to you" in machine.refusal(GUEST)
    machine.spawn(user=as_user(OWNER))
    assert machine.daemon.wait(PATIENCE) == 1
    assert "Remove it if its daemon has ended" in machine.log
