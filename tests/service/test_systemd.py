"""The daemon's side of systemd's protocols."""

import select
import signal
import socket

import numpy as np

from waiting import PATIENCE, wait_until

JOB = ("run", "add", "a=[1]", "b=[2]")


def is_connecting(manager):
    return select.select([manager.listener], [], [], PATIENCE)[0]


def test_clients_wait_through_a_start_and_a_restart(manager):
    for _ in range(2):
        client = manager.client(*JOB)
        assert is_connecting(manager)
        daemon = manager.start()
        assert any(line.startswith("STATUS=Serving ") for line in manager.hear("READY=1"))
        assert "[3.0]" in client.communicate(timeout=PATIENCE)[0]
        daemon.terminate()
        manager.hear("STOPPING=1")
        assert daemon.wait(PATIENCE) == 0
        assert manager.path.is_socket()


def test_a_client_that_a_stopping_daemon_took_tries_again(manager):
    client = manager.client("status")
    manager.listener.accept()[0].close()
    manager.start()
    assert "ready" in client.communicate(timeout=PATIENCE)[0]


def test_waiting_clients_hear_why_it_could_not_start(manager):
    for config, flags, cause in [("", ["--device", "99"], "99"), ("[demon]", [], "[demon]")]:
        client = manager.client("status")
        assert is_connecting(manager)
        assert manager.start(config, *flags).wait(PATIENCE) == 1
        told = client.communicate(timeout=PATIENCE)[1]
        assert client.returncode == 3
        assert cause in told and "journalctl" in told
        assert [line[:3] for line in manager.log.read_text().splitlines()[-2:]] == ["<3>", "<3>"]


def test_only_a_listening_socket_is_taken(manager):
    manager.listener.close()
    manager.listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    assert manager.start().wait(PATIENCE) == 1
    assert "ListenStream" in manager.log.read_text()


def test_reloading_is_announced_and_the_journal_gets_priorities(manager):
    daemon = manager.start()
    manager.hear("READY=1")
    for config in ("[tenant default]\nweight = 7", "[tenant default]\nweight = heavy"):
        manager.config.write_text(config)
        daemon.send_signal(signal.SIGHUP)
        assert manager.hear("RELOADING=1")[1].startswith("MONOTONIC_USEC=")
        manager.hear("READY=1")
        assert manager.status()["tenants"][0]["weight"] == 7
    log = manager.log.read_text()
    assert "<6>reloaded the config\n" in log and "<4>keeping the old settings\n" in log


def test_a_stall_shows_in_the_status_and_the_metrics(manager):
    manager.start(VYRE_TESTING="stall-after=0,time-limit-ms=1,stall-ms=600000")
    manager.client(*JOB)
    wait_until(lambda: manager.status()["health"] == "stalled")
    assert "\nvyre_healthy 0\n" in manager.ask("metrics")


def test_the_watchdog_is_fed_after_a_stall_and_its_restart(manager):
    testing = "stall-after=0,time-limit-ms=1,stall-ms=3000"
    manager.start(WATCHDOG_USEC="3000000", VYRE_TESTING=testing)
    manager.hear("READY=1")
    manager.client(*JOB)
    manager.hear("STATUS=Restarting after the loss of the device")
    manager.hear("READY=1")
    for _ in range(3):
        manager.hear("WATCHDOG=1")
    assert manager.status()["health"] == "ready"


def test_an_idle_daemon_exits_after_its_last_publication_expires(manager):
    np.save(manager.folder / "x.npy", np.ones(4, "f4"))
    daemon = manager.start()
    with socket.socket(socket.AF_UNIX) as held:
        held.connect(str(manager.path))
        manager.hear("READY=1")
        manager.config.write_text("[daemon]\nidle_exit = 1ms")
        manager.status()  # The held connection has been accepted before this one.
        daemon.send_signal(signal.SIGHUP)
        manager.hear("READY=1")
        manager.ask("publish", "brief", manager.folder / "x.npy", "--expire-after", "1")
    assert daemon.wait(PATIENCE) == 0
    assert "idle" in manager.log.read_text()


def test_an_idle_daemon_exits_only_when_it_holds_nothing(manager):
    np.save(manager.folder / "x.npy", np.ones(4, "f4"))
    daemon = manager.start()
    manager.ask("publish", "kept", manager.folder / "x.npy")
    manager.hear("READY=1")
    manager.config.write_text("[daemon]\nidle_exit = 1ms")
    daemon.send_signal(signal.SIGHUP)
    manager.hear("READY=1")
    for _ in range(5):
        assert "kept" in manager.ask("publish")
    with socket.socket(socket.AF_UNIX) as held:
        held.connect(str(manager.path))
        manager.ask("unpublish", "kept")
        for _ in range(5):
            assert manager.status()["connections"] >= 2
    assert daemon.wait(PATIENCE) == 0
    assert "idle" in manager.log.read_text()
