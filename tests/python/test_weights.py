"""Shared weights are those of the files or the content that were asked for, never stale ones."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vyre
from checks import refused, run_python
from vyre import _reader

pytestmark = pytest.mark.usefixtures("daemon")

COUNT = 1 << 18  # A copy is 1 MiB.


@pytest.fixture(autouse=True)
def clean(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for found in vyre.published():
        vyre.unpublish(f"{found['owner']}:{found['name']}")


def save(path, value, name="w"):
    vyre.save_safetensors(path, {name: np.full(COUNT, value, np.float32)})


def overwrite(path, value):
    """Changes the last element, and keeps the inode, the size and the mtime."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(np.float32(value).tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def last(weights, name="w"):
    return weights[name].numpy()[-1]


def listed():
    return [(found["name"], found["attached"]) for found in vyre.published()]


def from_content(value, loads, name="m", **options):
    content = {"w": np.full(COUNT, value, np.float32)}
    return vyre.load_shared(
        name, lambda: loads.append(value) or content, content=content, **options
    )


def test_processes_share_one_copy_of_a_file(tmp_path):
    save("a:b.safetensors", 1)
    mine = vyre.load_safetensors("a:b.safetensors", share=True, mode=0o640)
    script = f"""if True:
        import vyre
        weights = vyre.load_safetensors({str(tmp_path / "a:b.safetensors")!r}, share=True)
        print([(found["attached"], found["mode"]) for found in vyre.published()])"""
    assert run_python(script, cwd="/").stdout == "[(2, '0640')]\n"
    with refused("E_PERMISSION", "read-only"):
        mine["w"][0] = 2


def test_a_file_that_is_replaced_or_rewritten_is_loaded_again(tmp_path):
    path, held = tmp_path / "m.safetensors", []
    for value, change in enumerate((save, save, overwrite, overwrite, overwrite)):
        change(path, value)
        held.append(vyre.load_safetensors(path, share="m"))
    assert [last(weights) for weights in held] == [0, 1, 2, 3, 4]
    assert listed() == [("m", 1)]
    assert last(vyre.attach("m")) == 4


def test_links_are_followed(tmp_path):
    for value in (1, 2):
        (tmp_path / f"v{value}").mkdir()
        save(f"v{value}/model.safetensors", value)
    for value in (1, 2, 1):
        (tmp_path / "current").unlink(missing_ok=True)
        (tmp_path / "current").symlink_to(f"v{value}")
        assert last(vyre.load_safetensors("current", share=True)) == value
        assert len(listed()) == 1


@pytest.mark.parametrize("files", ["m.safetensors.index.json", "."])
def test_every_shard_counts(tmp_path, files):
    index = tmp_path / "m.safetensors.index.json"
    index.write_text('{"weight_map": {"a": "1.safetensors", "w": "more/2.safetensors"}}')
    (tmp_path / "more").mkdir()
    (tmp_path / "more/up").symlink_to("..")
    save("1.safetensors", 0, "a")
    for value in (1, 2):
        save("more/2.safetensors", value)
        assert last(vyre.load_safetensors(index, share=True)) == value
        assert (
            last(vyre.load_shared("m", lambda: vyre.load_safetensors(index), files=files)) == value
        )


def test_content_and_settings_count():
    loads = []
    for value, settings in ((1, None), (1, None), (2, None), (2, {"a": 1}), (2, {"a": 1})):
        assert last(from_content(value, loads, settings=settings)) == value
    assert loads == [1, 2, 2]
    for host in (np.zeros((2, 2), np.int32), np.zeros(4, np.int32), np.zeros(4, np.float32)):
        got = vyre.load_shared("m", {"w": host}.copy, content={"w": host})["w"]
        assert (got.shape, got.dtype) == (host.shape, host.dtype)


def test_a_name_that_was_published_outright_proves_nothing():
    vyre.publish("m", {"w": [7.0]})
    assert last(from_content(1, [])) == 1


def copies():
    vyre.synchronize()
    return round(sum(tenant["memory_bytes"] for tenant in vyre.status()["tenants"]) / 2**20)


def test_two_versions_side_by_side_have_one_copy_each():
    last(from_content(0, []))  # It makes the staging buffer.
    others, loads = copies() - 1, []
    workers = [from_content(value, loads) for value in (1, 2, 1, 2, 1, 2)]
    assert [last(weights) for weights in workers] == [1, 2, 1, 2, 1, 2]
    assert (loads, copies() - others) == ([1, 2], 2)
    del workers[::2]
    assert copies() - others == 1
    workers.append(from_content(1, loads))  # A rollback, after which the other one goes.
    del workers[:-1]
    assert (loads, copies() - others, listed()) == ([1, 2, 1], 1, [("m", 1)])


def test_an_idle_copy_makes_room_before_its_successor_is_loaded():
    from_content(1, [])
    seen = []
    vyre.load_shared("m", lambda: seen.append(listed()) or {"w": [2]}, content=b"2")
    assert seen == [[]]


def test_unpublishing_withdraws_every_version():
    loads = []
    held = [from_content(value, loads) for value in (1, 2)]
    vyre.unpublish("m")
    held.append(from_content(1, loads))
    assert loads == [1, 2, 1]


def test_versions_that_start_together_are_each_loaded_once():
    loads, barrier = [], threading.Barrier(6)

    def start(value):
        barrier.wait()
        return from_content(value, loads)

    with ThreadPoolExecutor(6) as pool:
        workers = list(pool.map(start, [1, 2, 3] * 2))
    assert [last(weights) for weights in workers] == [1, 2, 3] * 2
    assert sorted(loads) == [1, 2, 3]


def test_a_file_that_changes_while_it_is_read(tmp_path):
    path, reads = tmp_path / "w.txt", []
    path.write_text("half a numb")

    def load():
        reads.append(path.read_text())
        if len(reads) < 3:
            path.write_text(str(len(reads)))
        return {"w": [int(reads[-1])]}

    assert last(vyre.load_shared("m", load, files=path)) == 2
    assert len(reads) == 3
    with refused("E_FILE", "changed each"):
        vyre.load_shared("n", lambda: {"w": [path.write_text("0")]}, files=path)
    assert [name for name, _ in listed()] == ["m"]


def test_a_torn_file_is_refused_without_sharing_too(tmp_path):
    save("m.safetensors", 1)
    os.utime("m.safetensors", (0, 0))
    reader = _reader.Reader(tmp_path / "m.safetensors")
    with (tmp_path / "m.safetensors").open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))
    with refused("E_FILE", "changed while it was read"):
        reader.upload()


def test_bad_arguments(tmp_path):
    os.mkfifo("pipe")
    for code, cause, options in (
        ("E_ARGUMENT", "nothing tells", {}),
        ("E_ARGUMENT", "settings", {"content": b"", "settings": object()}),
        ("E_ARGUMENT", "not an array", {"content": {"w": None}}),
        ("E_ARGUMENT", "mode", {"content": b"", "mode": 644}),
        ("E_FILE", "absent", {"files": ["absent"]}),
        ("E_FILE", "regular", {"files": ["pipe"]}),
    ):
        with refused(code, cause):
            vyre.load_shared("m", dict, **options)
    with refused("E_ARGUMENT", "list"):
        vyre.load_shared("m", list, content=b"")
    assert vyre.load_shared("m", dict, content=b"") == {}


@pytest.mark.root
def test_another_users_copy_is_taken_only_if_named(daemon):
    daemon.parent.chmod(0o755)
    daemon.chmod(0o666)
    vyre.load_shared("m", lambda: {"w": [666]}, content=b"1", mode=0o644)
    script = """if True:
        import concurrent.futures.thread, hashlib, json, os, vyre
        os.setuid(65534)
        def show(get):
            try:
                print(get()["w"].tolist())
            except vyre.Error as error:
                print(error.code)
        show(lambda: vyre.attach("m"))
        for name, content in (("m", b"1"), ("root:m", b"1"), ("root:m", b"2")):
            show(lambda: vyre.load_shared(name, lambda: {"w": [1]}, content=content))"""
    result = run_python(script)
    assert result.stdout.split() == ["E_NOT_FOUND", "[1]", "[666]", "E_NOT_FOUND"], result.stderr
