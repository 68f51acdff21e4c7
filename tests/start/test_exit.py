"""When the user's own daemon exits, and what its clients then do."""

import shutil
import sys
import time

import pytest
from machine import BIN, CLIENT, JOB, LOG, RESULT, RUNTIME, SOCKET, STARTED, STRANGER

from waiting import PATIENCE, wait_until

# Prints a line for each one that it reads: a new formula's result, or the error's code.
WORKER = """if True:
    import sys, vyre
    for line in sys.stdin:
        try:
            print(eval(line, {"x": vyre.array([1.0]), "vyre": vyre}), flush=True)
        except vyre.Error as error:
            print(error.code, flush=True)
"""


def start_worker(machine, **variables):
    worker = machine.spawn(sys.executable, "-c", WORKER, **variables)

    def ask(formula):
        print(formula, file=worker.stdin, flush=True)
        return worker.stdout.readline().strip()

    assert ask("x + 2") == "[3.]"
    return worker, ask


def ask_across_a_loss(ask, formula):
    answer = ask(formula)
    return ask(formula) if answer in ("E_DISCONNECTED", "E_DEVICE_LOST") else answer


def test_clients_that_come_as_it_goes_are_served(machine):
    machine.configure("idle_exit = 1ms")
    loop = 'for pause in 0 0.001 0.003 0.01; do "$@" || exit; sleep $pause; done'
    for client in [machine.spawn("sh", "-c", loop, "sh", *JOB) for _ in range(2)]:
        assert client.communicate(timeout=PATIENCE)[0] == RESULT * 4
    machine.await_exit()
    assert "having been idle" in machine.path(LOG).read_text()
    assert not machine.path(SOCKET).exists()


def test_what_is_published_keeps_it(machine):
    machine.configure("idle_exit = 1ms")
    machine.write("/run/data", "abcd")
    assert STARTED in machine.run(CLIENT, "publish", "weights", "raw:/run/data")
    time.sleep(0.1)
    machine.run(CLIENT, "unpublish", "weights")
    machine.await_exit()


def test_it_does_not_hold_data_that_nobody_can_reach(machine):
    machine.configure("idle_exit = 1ms")
    machine.write("/run/data", "abcd")
    machine.run(CLIENT, "publish", "weights", "raw:/run/data")
    machine.path(SOCKET).unlink()
    machine.await_exit()
    assert "its socket was removed" in machine.path(LOG).read_text()


def test_an_offer_keeps_it_after_its_maker_has_gone(machine):
    machine.configure("idle_exit = 1ms")
    code = """if True:
        import ctypes, time, vyre
        from ctypes import byref, c_void_p
        from vyre import _c, _client
        lib, params = _c.lib.load(), _c.ConnectParams(vyred=_client._VYRED)
        client, buffer, token = c_void_p(), c_void_p(), ctypes.create_string_buffer(256)
        assert not lib.vyre_connect(byref(params), byref(client), None)
        assert not lib.vyre_buffer_create(client, byref(_c.BufferParams(4)), byref(buffer), None)
        assert not lib.vyre_handoff_offer(buffer, 0, token, None)
        assert not lib.vyre_handoff_pass(buffer, None) and not lib.vyre_sync(client, -1, None)
        lib.vyre_disconnect(client)
        time.sleep(0.1)
        assert not lib.vyre_connect(None, byref(client), None)
        assert not lib.vyre_handoff_accept(client, token, byref(buffer), None)
    """
    machine.python(code)
    machine.await_exit()


def test_a_killed_daemon_is_replaced(machine):
    _, ask = start_worker(machine)
    machine.signal("KILL")
    machine.await_exit()
    assert machine.path(SOCKET).is_socket()
    assert ask_across_a_loss(ask, "x + 3") == "[4.]"

    # This client has connected, and has not been accepted.
    machine.signal("STOP")
    client = machine.spawn(*JOB)
    wait_until(lambda: machine.sockets_at(SOCKET) == 2)
    machine.signal("KILL")
    output, errors = client.communicate(timeout=PATIENCE)
    assert output == RESULT and STARTED in errors


def test_it_is_replaced_however_its_folder_is_spelled(machine):
    _, ask = start_worker(machine, XDG_RUNTIME_DIR=f"{RUNTIME}/")
    machine.run(CLIENT, "stop")
    assert ask_across_a_loss(ask, "x + 3") == "[4.]"


def test_it_is_replaced_after_a_logout(machine):
    _, ask = start_worker(machine)
    machine.run(CLIENT, "stop")
    shutil.rmtree(machine.path(RUNTIME))
    assert ask_across_a_loss(ask, "x + 3") == "[4.]"


@pytest.mark.root
def test_another_users_daemon_does_not_replace_it(machine):
    _, ask = start_worker(machine)
    machine.run(CLIENT, "stop")
    machine.serve(SOCKET)
    machine.run("chown", "-R", STRANGER, RUNTIME)
    assert ask_across_a_loss(ask, "x + 3") == "E_PERMISSION"


def test_it_is_not_replaced_once_the_system_has_a_daemon(machine):
    _, ask = start_worker(machine)
    assert machine.run(CLIENT, "stop") == ""
    assert not machine.path(SOCKET).exists()
    machine.write("/etc/vyre/vyred.ini")
    assert ask_across_a_loss(ask, "x + 3") == "E_NO_DAEMON"


def test_it_restarts_and_compiles_after_its_files_are_removed(machine):
    # Only the copy beside it has a library by this name, as with those that the wheel brings.
    if not shutil.which("patchelf"):
        pytest.skip("it needs patchelf")
    vyred, bundled = f"{BIN}/vyred", f"{BIN}/../lib/libbundled.so"
    machine.write_library(bundled)
    machine.run("patchelf", "--set-soname", "libbundled.so", bundled)
    machine.run("patchelf", "--add-needed", "libbundled.so", vyred)
    machine.run("patchelf", "--add-rpath", "$ORIGIN/../lib", vyred)

    testing = f"{machine.environment.get('VYRE_TESTING', '')},lose-device-after=8"
    _, ask = start_worker(machine, VYRE_TESTING=testing)
    daemons = machine.daemons()
    for path in (vyred, bundled):
        machine.path(path).unlink()
    assert "E_DEVICE_LOST" in (ask("x + 2") for _ in range(8))
    assert ask("vyre.status()['restarts']") == "1"
    assert ask("vyre.sqrt(x * 9)") == "[3.]"
    assert machine.daemons() == daemons


def test_after_an_upgrade_it_gives_way_once_it_is_idle(machine):
    worker, _ = start_worker(machine)
    shutil.rmtree(machine.path("/run/venv"))
    machine.install()
    assert machine.run(*JOB) == RESULT
    worker.communicate(timeout=PATIENCE)
    wait_until(lambda: STARTED in machine.run(*JOB))
    assert "vyre was upgraded" in machine.path(LOG).read_text()


def test_the_log_is_cut_to_its_last_lines(machine):
    machine.write(LOG, "".join(f"line {number}\n" for number in range(200000)))
    machine.run(*JOB)
    text = machine.path(LOG).read_text()
    assert len(text) < 40000 and text.startswith("line 19") and "line 199999\n" in text
