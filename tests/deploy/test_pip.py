"""pip's install, of the wheel or from a git URL, gives an ordinary user a result."""

import contextlib
import os
import re
import select
import shutil
import signal
import socket
import struct
import tempfile
from pathlib import Path

import pytest
from outside import ROOT, only, refusal, run

ONE_LINE = re.search(r"python3 -c '(.*?)'", (ROOT / "README.md").read_text())[1]
RESULT = "[0 2 4 6]"
JOB = ["vyre-client", "run", "add", "a=[1]", "b=[2]"]
UID = os.geteuid() or 61010
QUICKLY = {"SKBUILD_CMAKE_BUILD_TYPE": "None"}  # Without optimisation.


class User:
    """Someone who is not root, with a new home and a new venv."""

    def __init__(self, home):
        self.home, self.socket = home, home / "vyre/vyre.sock"
        os.chown(home, UID, -1)
        become = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
        self.prefix = [*(become if os.geteuid() == 0 else []), "env", f"--chdir={home}"]
        self.prefix += ["--unset=VYRE_SOCKET", "--unset=XDG_CACHE_HOME", "--unset=XDG_CONFIG_HOME"]
        self.prefix += [f"HOME={home}", f"XDG_RUNTIME_DIR={home}", f"PATH={home}/bin:{os.defpath}"]
        self.run("python3", "-m", "venv", ".")

    def run(self, *command, **variables):
        return run(*self.prefix, *command, **variables)

    def refusal(self, *command, **variables):
        return refusal(*self.prefix, *command, **variables)

    def copy_repository(self, repository):
        """The URL of a copy that is this user's, since git trusts no other."""
        shutil.copytree(repository, self.home / "vyre.git")
        run("chown", "-R", UID, self.home / "vyre.git")
        return f"git+file://{self.home}/vyre.git"

    def daemon(self):
        """The process id of this user's daemon, if there is one."""
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(self.socket)) == 0:
                return struct.unpack(
                    "3i", probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                )[0]
        return None

    def stop_daemon(self):
        if pid := self.daemon():
            with os.fdopen(os.pidfd_open(pid)) as process:
                os.kill(pid, signal.SIGTERM)
                assert select.select([process], [], [], 60)[0], "the daemon does not stop"


@contextlib.contextmanager
def new_user():
    for path in ("/etc/vyre", "/run/vyre", f"/run/user/{UID}/vyre", f"/tmp/vyre-{UID}"):
        if Path(path).exists():
            pytest.skip(f"{path} would lead clients to a daemon that is not the test's")
    with tempfile.TemporaryDirectory(prefix="vyre-") as home:
        someone = User(Path(home))
        try:
            yield someone
        finally:
            someone.stop_daemon()


@pytest.fixture
def user():
    with new_user() as someone:
        yield someone


@pytest.fixture(scope="module")
def installed():
    with new_user() as someone:
        someone.run("pip", "install", "--no-compile", shutil.copy(only("dist/*.whl"), someone.home))
        yield someone


@pytest.fixture
def wheel_user(installed):
    """A user who has installed the wheel, and has no daemon."""
    installed.stop_daemon()
    return installed


def assert_python_and_the_command_share_a_daemon(user):
    *notice, result = user.run("python3", "-c", ONE_LINE).splitlines()
    assert result == RESULT
    assert "started" in "".join(notice)
    pid = user.daemon()
    assert Path(f"/proc/{pid}/exe").readlink() == next(user.home.glob("lib/*/*/vyre/bin/vyred"))
    assert user.run("python3", "-c", ONE_LINE) == RESULT + "\n"
    assert "[3.0]" in user.run(*JOB)
    assert user.daemon() == pid


def test_the_readmes_line_gives_a_result(wheel_user):
    assert_python_and_the_command_share_a_daemon(wheel_user)


def test_the_command_gives_a_result(wheel_user):
    assert "[3.0]" in wheel_user.run(*JOB)
    assert wheel_user.daemon()
    assert "llvmpipe" in wheel_user.run("vyred", "--list-devices")


def test_the_commands_pass_on_no_signal_that_python_ignores(wheel_user):
    script = "import os, subprocess; out, into = os.pipe(); os.close(out)\n"
    script += "print(subprocess.call(['vyre-client', '--help'], stdout=into))"
    assert int(wheel_user.run("python3", "-c", script)) == -signal.SIGPIPE


def test_the_wheel_reads_and_writes_files(wheel_user):
    script = "import vyre; vyre.save_safetensors('a', {'x': [3]})\n"
    script += "print(vyre.load_safetensors('a')['x'])"
    assert wheel_user.run("python3", "-c", script).splitlines()[-1] == "[3]"


@pytest.mark.parametrize("command", [["python3", "-c", ONE_LINE], JOB], ids=["python", "command"])
def test_without_a_driver_the_first_use_names_a_package(wheel_user, command):
    message = wheel_user.refusal(*command, VK_DRIVER_FILES=wheel_user.home / "none.json")
    assert re.search("Fix: .*mesa-vulkan-drivers", message)


def test_without_pytorch_its_first_use_names_the_package(wheel_user):
    assert "\nFix: Run `pip install" in wheel_user.refusal("python3", "-m", "vyre.torch", "a.py")


def test_the_git_url(user, repository):
    user.run("pip", "install", "--no-compile", user.copy_repository(repository), **QUICKLY)
    assert_python_and_the_command_share_a_daemon(user)


def only_modules(user, *modules):
    """Variables under which pkg-config knows no others."""
    for module in modules:
        shutil.copy(run("pkg-config", "--path", module).strip(), user.home)
    return {"PKG_CONFIG_LIBDIR": user.home, "PKG_CONFIG_PATH": ""}


def test_one_message_names_all_that_is_missing(user, repository):
    variables = only_modules(user, "libprotobuf-c", "libsodium", "libsystemd")
    message = user.refusal("pip", "install", user.copy_repository(repository), **variables)
    (packages,) = re.findall(r"apt-get install (.*)", message)
    assert packages == "libjansson-dev libuv1-dev libinih-dev libvulkan-dev libshaderc-dev"


def test_a_client_only_install(user, repository, daemon):
    variables = only_modules(user, "libprotobuf-c", "jansson") | QUICKLY
    url = user.copy_repository(repository)
    user.run("pip", "install", "--no-compile", url, VYRE_CLIENT_ONLY="ON", **variables)
    assert not list(user.home.glob("lib/*/*/vyre/bin/vyred"))
    for command in (["python3", "-c", ONE_LINE], JOB):
        assert re.search("Fix: .*VYRE_SOCKET", user.refusal(*command))
    assert re.search("Fix: .*VYRE_CLIENT_ONLY", user.refusal("vyred"))
    assert run(user.home / "bin/python3", "-c", ONE_LINE, VYRE_SOCKET=daemon) == RESULT + "\n"
