"""The commands that need a daemon: status, explain, selftest, publish, unpublish and kill."""

import getpass
import grp
import json
import os
import pty
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from command import PROGRAMS, assert_same, echo, refusal, results, save_tensors, vyre


def status():
    return json.loads(vyre("status", "--json").stdout)


def test_status_counts_jobs():
    before = status()
    results("exp", "x=[0]")
    after = status()
    assert after["jobs"]["done"] > before["jobs"]["done"]
    assert after["jobs"]["launches"] > before["jobs"]["launches"]
    assert after["device"]["name"] in vyre("status").stdout


def test_status_says_why_tensor_cores_are_not_in_use():
    device = status()["device"]
    assert device["tensor_cores"] == (not device.get("no_tensor_cores_because"))


def test_the_flag_comes_before_the_environment():
    elsewhere = os.environ | {"VYRE_SOCKET": "absent.sock"}
    refusal("status", status=3, env=elsewhere)
    vyre("status", "--socket", os.environ["VYRE_SOCKET"], env=elsewhere)


def test_explain_shows_generated_code():
    assert "#version" in vyre("explain", "softmax", "x=bf16[64,1024]").stdout
    assert "#version" in vyre("explain", PROGRAMS / "scale.vyre", "N=1000").stdout


def test_a_callee_that_fills_its_output_saves_a_clear():
    def program(promise):
        Path("part.vyre").write_text(f"""
            kernel part(y: out u8[4]) group(3) groups(1) {{ y[local_id.x] = 1 }}
            tensor whole(y: out u8[4]) {{
                let call = ir.call(part, _{promise})
                y = ir.result(call, [0])
            }}""")
        return "part.vyre"

    assert "clear" in vyre("explain", program("")).stdout
    assert results(program(""))["y"].tolist() == [1, 1, 1, 0]
    assert "clear" not in vyre("explain", program(", [1]")).stdout
    assert results(program(", [1]"), "--reference")["y"].tolist() == [1, 1, 1, 0x7B]
    assert "E_PROGRAM" in refusal("check", program(", [2]"))
    assert "clear" not in vyre("explain", "random_normal", "shape=1000").stdout


def test_selftest(where):
    assert vyre("selftest", "add", "softmax", *where).stdout.endswith("2 passed, 0 failed\n")
    assert "E_NOT_FOUND" in refusal("selftest", "nothing", *where)


def test_selftest_takes_every_op_by_default():
    ops = [line for line in vyre("ops").stdout.splitlines() if line.startswith("  ")]
    assert vyre("selftest", "--reference").stdout.endswith(f"{len(ops)} passed, 0 failed\n")


def test_publish_use_replace_and_unpublish(where):
    embed = np.arange(6, dtype="f4").reshape(2, 3)
    save_tensors("w.safetensors", {"odd": np.uint8([7]), "a/embed": embed, "none": embed[:0]}, 1)
    done = vyre("publish", "weights", "w.safetensors", "--mode", "0640")
    assert ("3 tensors" in done.stdout, done.stderr) == (True, "")
    (listed,) = (p for p in json.loads(vyre("publish", "--json").stdout) if p["name"] == "weights")
    assert (listed["mode"], listed["tensors"]) == ("0640", 3)
    assert "weights" in vyre("publish").stdout

    assert_same(echo("@weights/a/embed", *where), embed)
    assert_same(echo(f"@{getpass.getuser()}:weights/odd", *where), np.uint8([7]))
    assert_same(results("floor", "x=@weights/odd", *where)["y"], np.float32([7]))
    updated = results(
        "ema_apply", "ema=@weights/a/embed", "theta=@weights/a/embed", "decay=0.5", *where
    )
    assert_same(updated["ema"], embed)
    assert "E_NOT_FOUND" in refusal("run", "exp", "x=@weights/absent")

    np.save("new", embed.T.astype("f8"))
    assert "E_EXISTS" in refusal("publish", "weights", "new.npy")
    assert "float64" in vyre("publish", "weights", "new.npy", "--replace").stderr
    assert_same(echo("@weights/new", *where), embed.T)
    assert_same(echo("@weights", *where), embed.T)

    vyre("unpublish", "weights")
    assert "E_NOT_FOUND" in refusal("run", "exp", "x=@weights/new")
    assert "E_NOT_FOUND" in refusal("unpublish", "weights")


def published_for(*flags, **options):
    vyre("publish", "ours", "x.npy", *flags, **options)
    (listed,) = (p for p in json.loads(vyre("publish", "--json").stdout) if p["name"] == "ours")
    vyre("unpublish", "ours")
    return listed["group"], listed["mode"]


def test_publishing_for_a_group():
    np.save("x", np.ones(4, "f4"))
    own = os.getegid()
    assert published_for("--group", grp.getgrgid(own).gr_name) == (own, "0640")
    assert published_for("--group", own, "--mode", "0604") == (own, "0604")
    assert "no group 'no such'" in refusal("publish", "ours", "x.npy", "--group", "no such")
    assert "not in group" in refusal("publish", "ours", "x.npy", "--group", 61234)


@pytest.mark.root
def test_a_group_is_never_swapped_for_the_primary_one():
    np.save("x", np.ones(4, "f4"))
    member = {"group": 61001, "extra_groups": [0, 61100]}
    assert published_for("--group", 61100, **member) == (61100, "0640")
    assert "group 0" in refusal("publish", "ours", "x.npy", "--group", 0, **member)


def test_publishing_for_a_time():
    np.save("x", np.ones(4, "f4"))
    vyre("publish", "hour", "x.npy", "--expire-after", 3600)
    heading, *rows = vyre("publish").stdout.splitlines()
    assert heading.split()[-2:] == ["expire_after", "expires_in"]
    assert any(row.startswith("hour") and "1.0 h" in row for row in rows)

    vyre("publish", "hour", "x.npy", "--replace", "--expire-after", 0.01)
    deadline = time.monotonic() + 120
    while "hour" in vyre("publish").stdout:
        assert time.monotonic() < deadline


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "1e9", "5min", ""])
def test_a_bad_expiry_is_wrong_usage(seconds):
    said = refusal("publish", "bad", "x.npy", "--expire-after", seconds, status=2)
    assert "from 0.001 to 4294967 seconds" in said


def test_a_bad_file_publishes_nothing():
    np.save("x", np.ones(4, "f4"))
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    Path("model.bin").write_bytes(bytes(8))
    assert "cut short" in refusal("publish", "bad", "short.npy")
    assert "raw:FILE" in refusal("publish", "bad", "model.bin")
    assert "E_ARGUMENT" in refusal("publish", "a/b", "x.npy")
    assert "bad" not in vyre("publish").stdout


def test_publish_draws_a_bar_on_a_terminal():
    np.save("x", np.ones(4, "f4"))
    screen, terminal = pty.openpty()
    vyre(
        "publish", "bar", "x.npy", capture_output=False, stdout=subprocess.DEVNULL, stderr=terminal
    )
    drawn = b""
    while not drawn.endswith(b"\n"):
        drawn += os.read(screen, 4096)
    assert b"#] 100%" in drawn
    os.close(screen)
    os.close(terminal)
    vyre("unpublish", "bar")


def test_kill_ends_a_connection():
    np.save("x", np.ones(4, "f4"))
    vyre("publish", "held", "x.npy")
    os.mkfifo("pipe")
    # It connects for its first input, and then waits for its second.
    words = ["vyre-client", "run", "add", "a=@held", "b=raw:pipe"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as victim:
        with Path("pipe").open("wb") as pipe:
            (client,) = (c for c in status()["clients"] if c["pid"] == victim.pid)
            vyre("kill", client["id"])
            pipe.write(bytes(16))
        assert "E_DISCONNECTED" in victim.communicate(timeout=120)[1]
    assert victim.returncode == 1
    assert "E_NOT_FOUND" in refusal("kill", client["id"])
    vyre("unpublish", "held")
