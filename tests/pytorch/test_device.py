"""torch.vyre and torch.accelerator: the device, its streams, and its memory."""

import gc
import os

import pytest
import torch

import vyre.torch
from vyre.torch._statistics import free_and_total

TENANT = "memory = 64MiB"
MIB = 1 << 20


def ones(size):
    return torch.ones(size // 4, device="vyre")


def test_there_is_one_device():
    assert torch.accelerator.current_accelerator().type == "vyre"
    assert torch.accelerator.is_available()
    assert torch.accelerator.device_count() == torch.vyre.device_count() == 1
    torch.vyre.set_device("vyre:0")
    torch.accelerator.set_device_index(0)
    with torch.vyre.device(torch.device("vyre")), torch.accelerator.device_index(0):
        assert torch.vyre.current_device() == torch.accelerator.current_device_index() == 0
    assert torch.vyre.get_device_name() == vyre.status()["device"]["name"]
    assert torch.vyre.get_device_properties(0).total_memory == 64 * MIB
    assert torch.vyre.is_bf16_supported()


@pytest.mark.parametrize(
    "use",
    [
        torch.vyre.set_device,
        torch.vyre.device,
        torch.vyre.synchronize,
        torch.vyre.memory_allocated,
        torch.accelerator.set_device_index,
        torch.Generator,
        torch.Stream,
        torch.ones(1).to,
        lambda device: torch.ones(1, device=device),
        lambda device: torch.empty(1, device=device),
    ],
)
def test_a_second_device_is_an_error(use):
    with pytest.raises(RuntimeError, match=r"no device vyre:1.*\nFix: "):
        use("vyre:1")


@pytest.mark.parametrize("module", [torch.vyre, torch.accelerator])
def test_memory_in_use_and_its_peak(module):
    gc.collect()
    before = module.memory_allocated()
    module.reset_peak_memory_stats()
    kept, dropped = ones(MIB), torch.ones(MIB // 2).to("vyre")
    assert kept[0].item() == 1
    del dropped
    assert module.memory_allocated() == module.memory_reserved() == before + MIB
    assert 3 * MIB <= module.max_memory_allocated() - before < 3 * MIB + 64
    module.reset_peak_memory_stats()
    del kept
    module.empty_cache()
    stats = module.memory_stats()
    assert stats["allocated_bytes.all.current"] == before
    assert stats["allocated_bytes.all.peak"] == before + MIB


def test_memory_agrees_with_the_daemon():
    def figures():
        allocated, (free, _) = torch.vyre.memory_allocated(), torch.accelerator.get_memory_info()
        (client,) = (each for each in vyre.status()["clients"] if each["pid"] == os.getpid())
        return torch.tensor([allocated, -free, client["memory_bytes"]])

    gc.collect()
    before, _kept = figures(), ones(4 * MIB)
    # The daemon's total has its own small buffers too.
    assert (figures() - before).tolist() == [4 * MIB, pytest.approx(4 * MIB, 0.01), 4 * MIB]
    assert "64.0 MiB" in torch.vyre.memory_summary()


@pytest.mark.parametrize("make", [torch.vyre.Stream, torch.Stream, torch.vyre.current_stream])
def test_every_stream_is_the_same_one(make):
    stream, x = make(), ones(8)
    assert isinstance(stream, torch.Stream)
    stream.wait_stream(torch.accelerator.current_stream())
    with torch.vyre.stream(stream), stream:
        assert torch.vyre.current_stream() == stream
        y = x + 1
        y.record_stream(stream)
    stream.wait_event(stream.record_event())
    stream.synchronize()
    assert stream.query()
    assert y.tolist() == [2, 2]


@pytest.mark.parametrize(
    "wait",
    [
        torch.vyre.synchronize,
        torch.accelerator.synchronize,
        lambda: torch.Stream("vyre").synchronize(),
        lambda: torch.accelerator.current_stream().record_event().synchronize(),
    ],
)
def test_waiting_runs_the_pending_work(wait):
    torch.vyre.synchronize()
    launches, _pending = vyre.status()["jobs"]["launches"], ones(8) + 1
    wait()
    assert vyre.status()["jobs"]["launches"] > launches


@pytest.mark.parametrize("make", [torch.vyre.Event, torch.Event])
def test_the_time_between_events_covers_the_work_between_them(make):
    start, end, x = make(enable_timing=True), make(enable_timing=True), ones(MIB).view(512, 512)
    assert isinstance(start, torch.Event)
    with pytest.raises(RuntimeError, match="Fix: "):
        start.elapsed_time(end)
    start.record()
    before, _product = vyre.status()["jobs"]["device_ns"], x @ x
    end.record()
    assert end.query()
    device_ms = (vyre.status()["jobs"]["device_ns"] - before) / 1e6  # It is partly an estimate.
    assert start.elapsed_time(end) > device_ms / 2 > 0


def test_an_event_that_is_only_queried_completes():
    event, x = torch.vyre.Event(), ones(8) + 1
    event.record()
    while not event.query():
        pass
    assert vyre.torch._storage.allocation_of(x).node.region


def test_the_classes_of_other_devices_are_their_own():
    assert torch.Stream("cpu").device.type == torch.Generator().device.type == "cpu"
    assert isinstance(torch.default_generator, torch.Generator)
    assert issubclass(torch.cuda.Stream, torch.Stream)

    class Mine(torch.Generator):
        pass

    assert type(Mine()) is Mine
    assert not isinstance(torch.Generator(), Mine)


def test_a_default_device():
    with torch.device("vyre"):
        layer = torch.nn.Linear(2, 2)
        assert repr(layer(torch.tensor([1.0, 2.0]))).count("vyre") == 1
    torch.set_default_device("vyre")
    try:
        x = torch.arange(3) + torch.zeros(3)
        assert x.device == layer.weight.device == torch.device("vyre:0")
        assert x.tolist() == x.cpu().tolist() == [0, 1, 2]
    finally:
        torch.set_default_device(None)


def test_inference_mode():
    x = ones(8)
    with torch.inference_mode():
        y = x * 2
        y[0] += 1
    assert y.is_inference()
    assert (y + x).tolist() == [4, 3]


def test_function_transforms():
    def transformed(x):
        def f(row):
            return (row.sin() * row).sum()

        return [
            torch.func.vmap(torch.func.grad(f))(x),
            torch.func.jvp(f, (x,), (x,))[1],
            torch.func.jacrev(torch.tanh)(x[0]),
            torch.func.functionalize(lambda a: a.clone().add_(1))(x),
        ]

    x = torch.randn(2, 3)
    torch.testing.assert_close(transformed(x.to("vyre")), transformed(x), check_device=False)


def test_the_profiler_sees_ops():
    with torch.profiler.profile(profile_memory=True, record_shapes=True) as profile:
        (ones(8) * 2).cpu()
    assert "aten::mul" in profile.key_averages().table()


@pytest.mark.parametrize(
    ("quota", "swap", "others", "free"),
    [(50, 200, 0, 15), (285, 200, 100, 70), (285, 200, 250, 20), (85, 0, 60, 10)],
)
def test_free_memory_counts_what_others_can_swap_out(quota, swap, others, free):
    tenant = {"name": "a", "memory_limit": quota, "memory_bytes": 35, "device_bytes": 30}
    memory = {"limit_bytes": 100, "swap_limit_bytes": swap, "buffer_bytes": 30 + others}
    status = {"clients": [], "tenants": [tenant], "memory": memory}
    assert free_and_total(status) == (free, min(quota, 100))
