"""Which clients start the user's own daemon, and how."""

import re
import sys

import pytest
from machine import (
    BIN,
    CLIENT,
    HOME,
    JOB,
    LOG,
    RESULT,
    RUNTIME,
    SOCKET,
    STARTED,
    STRANGER,
    UNPRIVILEGED,
    libraries,
    preloading,
)

from waiting import PATIENCE, wait_until

SUM = "import vyre; print(vyre.array([1.0]) + 2)"
FALLBACK = "/tmp/vyre-0/vyre.sock"


def test_python_starts_a_daemon_once_and_the_command_shares_it(machine):
    text = machine.python(SUM, VYRE_DEVICE=None)
    (pid,) = machine.daemons()
    assert text.startswith(f"[3.]\nvyre: {STARTED} (pid {pid})") and LOG in text
    assert ("slowly on a CPU device" in text) == (machine.status()["device"]["kind"] == "cpu")
    assert machine.run(*JOB) == RESULT
    assert machine.daemons() == [pid]

    modes = [machine.path(path).stat().st_mode & 0o777 for path in (f"{RUNTIME}/vyre", SOCKET, LOG)]
    assert modes == [0o700, 0o600, 0o600]
    assert re.search(
        rf"^\d+-\d+-\d+ .* vyred\[{pid}\]: listening", machine.path(LOG).read_text(), re.M
    )
    wait_until(lambda: list(machine.path(f"{HOME}/.cache/vyre").glob("*.pipeline")))


def test_twenty_at_once_start_one(machine):
    clients = [machine.spawn("sh", "-c", 'read go; exec "$@"', "sh", *JOB) for _ in range(20)]
    for client in clients:
        client.stdin.write("\n")
        client.stdin.flush()
    outputs, errors = zip(
        *(client.communicate(timeout=PATIENCE) for client in clients), strict=True
    )
    assert set(outputs) == {RESULT}
    assert [STARTED in text for text in errors if text] == [True]
    assert len(machine.daemons()) == 1
    assert machine.status()["jobs"]["done"] == 20


def test_the_daemon_keeps_nothing_of_its_first_client(machine):
    code = f"""if True:
        import os, signal
        os.chdir("{HOME}")
        os.umask(0)
        os.set_inheritable(os.open("held", os.O_CREAT), True)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        import vyre
        vyre.connect()
    """
    assert STARTED in machine.python(code, CACHE_DIRECTORY="/run/theirs")
    (pid,) = machine.daemons()
    process = machine.path(f"/proc/{pid}")
    daemon, init = (
        dict(re.findall(r"(\w+):\s*(.*)", (folder / "status").read_text()))
        for folder in (process, machine.path("/proc/1"))
    )
    assert (daemon["PPid"], daemon["NSsid"], daemon["NSpgid"]) == ("1", str(pid), str(pid))
    assert (daemon["Umask"], daemon["Cpus_allowed"]) == ("0077", init["Cpus_allowed"])
    user_signals = 1 << 9 | 1 << 11
    assert not (int(daemon["SigBlk"], 16) | int(daemon["SigIgn"], 16)) & user_signals
    assert str((process / "cwd").readlink()) == "/"
    assert not machine.path("/run/theirs").exists()
    machine.signal("STOP")
    files = {int(link.name): str(link.readlink()) for link in (process / "fd").iterdir()}
    assert [files[0][-9:], files[1][-9:], files[2]] == ["/dev/null", "/dev/null", LOG]
    assert f"{HOME}/held" not in files.values()


def test_the_first_clients_limits_do_not_end_the_daemon(machine):
    machine.run("prlimit", "--cpu=1000:", "--fsize=65536:", *JOB)
    (pid,) = machine.daemons()
    limits = machine.path(f"/proc/{pid}/limits").read_text()
    assert len(re.findall(r"Max (?:cpu time|file size) +(\w+) +\1 ", limits)) == 2
    machine.signal("XFSZ")
    assert machine.run(*JOB) == RESULT


def test_an_interrupt_during_the_start_leaves_no_connection(machine):
    machine.path(f"{BIN}/vyred").rename(machine.path(f"{BIN}/real"))
    machine.write(f"{BIN}/vyred", f'#!/bin/sh\nkill -INT $PPID; exec {BIN}/real "$@"', 0o755)
    code = """if True:
        import contextlib, signal, time, vyre
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            vyre.connect()
            print("not interrupted")
        while vyre.status()["connections"] > 1:
            time.sleep(0.01)
    """
    assert machine.python(code).startswith(f"vyre: {STARTED}")


def test_threads_that_fork_and_closed_streams_do_no_harm(machine):
    code = """if True:
        import os, sys, threading, time, vyre
        def fork():
            for _ in range(20):
                if not os.fork():
                    time.sleep(3600)
                time.sleep(0.005)
        os.closerange(0, 3)
        sys.stderr = None
        threading.Thread(target=fork).start()
        os._exit(40 + int((vyre.array([1.0]) + 2).item()))
    """
    machine.python(code, status=43)


def test_only_what_has_work_starts_one(machine):
    for words in (["status"], ["top"], ["metrics"], ["publish"], ["unpublish", "x"], ["stop"]):
        assert "the system has none" in machine.run(CLIENT, *words, status=3)
    machine.run(*JOB, "--reference")
    machine.run(*JOB, "--socket", SOCKET, status=3)
    machine.run(*JOB, VYRE_SOCKET=SOCKET, status=3)
    assert "E_NO_DAEMON" in machine.python(SUM, VYRE_SOCKET=SOCKET, status=1)
    plain_c = "from vyre._c import *; exit(lib.vyre_connect(None, ctypes.byref(c_void_p()), None))"
    machine.python(plain_c, status=14)
    assert not list(machine.path(RUNTIME).iterdir())


def test_a_client_only_build_says_what_it_lacks(machine):
    machine.path(f"{BIN}/vyred").unlink()
    assert re.search(f"has no {BIN}/vyred to start\nFix: Set VYRE", machine.run(*JOB, status=3))


# --- What keeps it from starting


def test_without_a_driver_all_who_ask_learn_the_package(machine):
    clients = [
        machine.spawn(*JOB, VK_DRIVER_FILES="/none", VK_ICD_FILENAMES="/none") for _ in range(4)
    ]
    for client in clients:
        errors = client.communicate(timeout=PATIENCE)[1]
        assert re.fullmatch(
            "E_NO_DAEMON: .*no Vulkan driver.*\nFix: .*mesa-vulkan-drivers.*\n", errors
        )
    assert not machine.daemons() and not machine.path(SOCKET).exists()


def test_without_a_loader_the_first_use_names_its_package(machine):
    machine.hide(libraries()["libvulkan.so.1"])
    assert "\nFix: Install libvulkan1" in machine.run(*JOB, status=3)


def test_a_bad_config_is_reported_with_its_line(machine):
    machine.configure("idle_exti = 1s")
    assert re.search(
        "vyred.ini:2:1: .*\nFix: Did you mean 'idle_exit'", machine.run(*JOB, status=3)
    )


def test_a_crash_in_the_driver_is_reported(machine):
    crash = "int raise(int); int vkCreateInstance(void) { return raise(9); }"
    machine.write_library("/run/crash.so", crash)
    assert "crashed or hung as it opened" in machine.run(
        *preloading("/run/crash.so"), *JOB, status=3
    )


def connect_within(machine, timeout_ms):
    """Gives the error of a C client that may start a daemon."""
    code = f"""if True:
        from ctypes import byref, c_void_p
        from vyre import _c, _calls
        params = _c.ConnectParams(timeout_ms={timeout_ms}, vyred=b"{BIN}/vyred")
        _calls.create(_c.lib.vyre_connect, byref(params))
    """
    return machine.python(code, status=1)


def test_all_tries_share_one_time_limit(machine):
    machine.write(f"{BIN}/vyred", "#!/bin/sh\nsleep 0.1", 0o755)
    assert "E_TIMEOUT" in connect_within(machine, 250)


def test_a_daemon_that_does_not_answer_is_named(machine):
    machine.run(*JOB)
    (pid,) = machine.daemons()
    machine.signal("STOP")
    assert re.search(f"{SOCKET} does not answer\nFix: .*`ps {pid}`", connect_within(machine, 50))


def test_only_the_last_failure_is_reported(machine):
    output = "vyred: first\nFix: One.\nvyred: second\nFix: Two."
    machine.write(f"{BIN}/vyred", f"#!/bin/sh\necho '{output}'; exit 1", 0o755)
    assert machine.run(*JOB, status=3).endswith("second\nFix: Two.\n")


@pytest.mark.parametrize(
    "sign", ["/run/vyre/vyre-0.sock", "/etc/vyre/vyred.ini", "/etc/systemd/system/vyred.socket"]
)
def test_a_system_daemon_that_is_down_is_an_error(machine, sign):
    machine.write(sign)
    assert re.search("system has one\nFix: .*systemctl start", machine.run(*JOB, status=3))
    assert not list(machine.path(RUNTIME).iterdir())


def test_a_system_daemon_is_used_and_its_refusal_is_an_error(machine):
    system = "/run/vyre/vyre.sock"
    machine.serve(system, "--cache-dir", "/run/cache")
    assert machine.run(*JOB) == RESULT
    assert "was not started by a client" in machine.run(CLIENT, "stop", status=1)
    machine.path(system).chmod(0)
    assert "E_PERMISSION" in machine.run(*UNPRIVILEGED, *JOB, status=1)
    assert not list(machine.path(RUNTIME).iterdir())


# --- Where it listens and writes


@pytest.mark.parametrize("runtime", [None, "/run/gone", "/run/" + "long" * 25])
def test_without_a_usable_runtime_folder_it_listens_in_tmp(machine, runtime):
    machine.path("/run/" + "long" * 25).mkdir()
    assert STARTED in machine.run(*JOB, XDG_RUNTIME_DIR=runtime)
    assert machine.path(FALLBACK).is_socket()
    assert machine.run(*JOB) == RESULT


def test_a_cron_job_finds_the_daemon_of_a_login(machine):
    machine.path("/run/user/0").mkdir(parents=True)
    assert STARTED in machine.run(*JOB, XDG_RUNTIME_DIR="/run/user/0")
    assert machine.run(*JOB, XDG_RUNTIME_DIR=None) == RESULT


def test_with_a_read_only_home_it_writes_beside_the_socket(machine):
    machine.configure("socket_mode = 0666")
    machine.run("mount", "--bind", "-o", "ro", HOME, HOME)
    assert f"Its log is {RUNTIME}/vyre/vyre/vyred.log" in machine.run(*JOB)
    wait_until(lambda: list(machine.path(f"{RUNTIME}/vyre/vyre").glob("*.pipeline")))
    assert machine.path(SOCKET).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("full", [[HOME], [HOME, RUNTIME]], ids=["home", "all"])
def test_a_full_disk_does_not_crash_the_driver(machine, full):
    for folder in full:
        machine.run("mount", "-t", "tmpfs", "-o", "size=4k,mode=700", "none", folder)
        machine.write(f"{folder}/filler", "x")
    text = machine.run(*JOB)
    assert text.startswith(RESULT) and f"Its log is {RUNTIME}/" in text


def test_a_folder_that_others_can_write_or_a_link_is_refused(machine):
    machine.path(f"{RUNTIME}/vyre").mkdir()
    machine.path(f"{RUNTIME}/vyre").chmod(0o777)
    assert "other users can write" in machine.run(*JOB, status=1)
    machine.path("/tmp/vyre-0").symlink_to(HOME)
    assert "is not a folder" in machine.run(*JOB, XDG_RUNTIME_DIR=None, status=1)
    assert not machine.daemons()


@pytest.mark.root
def test_another_users_folder_is_refused(machine):
    machine.run("install", "-d", "-o", STRANGER, "/tmp/vyre-0")
    for command, status in ((JOB, 1), ((CLIENT, "doctor"), 3)):
        text = machine.run(*command, XDG_RUNTIME_DIR=None, status=status)
        assert f"belongs to user {STRANGER}" in text
    assert STARTED in machine.run(*JOB)


@pytest.mark.root
def test_another_users_daemon_is_told_nothing(machine):
    machine.path(f"{RUNTIME}/vyre").mkdir()
    code = f"""if True:
        import os, socket
        listener = socket.socket(socket.AF_UNIX)
        listener.bind("{SOCKET}")
        os.setuid({STRANGER})
        listener.listen()
        print(flush=True)
        print(listener.accept()[0].recv(100))
        input()
    """
    stranger = machine.spawn(sys.executable, "-c", code)
    stranger.stdout.readline()
    assert f"runs as user {STRANGER}, and not as you" in machine.run(*JOB, status=1)
    assert stranger.communicate("\n", PATIENCE)[0] == "b''\n"


@pytest.mark.root
def test_sudo_leaves_the_callers_folders_alone(machine):
    machine.write("/etc/passwd", "root:x:0:0::/run/root:/bin/sh\n")
    machine.configure("nonsense")
    machine.run("chown", "-R", STRANGER, HOME, RUNTIME)
    before = machine.run("find", HOME, RUNTIME)
    text = machine.run(*JOB, XDG_CACHE_HOME=f"{HOME}/cache", XDG_CONFIG_HOME=f"{HOME}/.config")
    assert "Its log is /run/root/.local" in text and machine.path(FALLBACK).is_socket()
    assert machine.run("find", HOME, RUNTIME) == before
