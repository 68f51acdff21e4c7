"""Bad indices, a full quota, a lost daemon, and ops that only the CPU can run."""

import copy
import signal
import warnings

import pytest
import torch
import torch.nn.functional as F

import vyre.torch
from vyre.torch import _fallback

TENANT = "memory = 32MiB"
MIB = 1 << 20


def on_device(values):
    return torch.tensor(values).to("vyre")


@pytest.mark.parametrize("read", [lambda x: x.cpu(), lambda _: torch.vyre.synchronize()])
@pytest.mark.parametrize(
    "pick",
    [
        lambda x, i: x[i],
        lambda x, i: F.embedding(i, x),
        lambda x, i: x.gather(1, i[:, None]),
        lambda x, i: x.clone().index_put_((i,), x),
        lambda x, i: F.cross_entropy(x, i),
    ],
)
def test_a_bad_index_is_raised_once_and_spoils_nothing_else(pick, read):
    x = on_device([[1.0, 2.0], [3.0, 4.0]])
    before, bad, after = x + 1, pick(x, on_device([0, 7])), x * 2
    with pytest.raises(IndexError, match="Fix: "):
        read(bad)
    torch.vyre.synchronize()
    assert (before.tolist(), after.tolist()) == ([[2, 3], [4, 5]], [[2, 4], [6, 8]])
    with pytest.raises(IndexError):  # It has no value to give.
        bad.cpu()
    assert pick(x, on_device([1, 0])).tolist() == pytest.approx(
        pick(x.cpu(), torch.tensor([1, 0])).numpy()
    )


@pytest.mark.parametrize(
    "make", [lambda: torch.ones(MIB).to("vyre"), lambda: torch.ones(MIB, device="vyre") + 1]
)
def test_a_program_goes_on_after_its_quota_is_full(make):
    small, held = on_device([1, 2]) + 1, []
    with pytest.raises(torch.OutOfMemoryError, match="Fix: "):
        for _ in range(9):
            held.append(make())
            torch.vyre.synchronize()
    assert len(held) >= 6
    del held[1:]
    torch.vyre.empty_cache()
    assert (make() - held[0]).any().item() is False
    assert small.tolist() == [2, 3]


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("rows", "label", "error"), [(20_000, 0, torch.OutOfMemoryError), (8, 7, IndexError)]
)
def test_a_training_step_that_fails_leaves_the_weights(rows, label, error, compiled):
    def trainer(model, device):
        optimizer = torch.optim.Adagrad(model.to(device).parameters(), 0.01)
        forward = torch.compile(model, dynamic=False) if compiled and device != "cpu" else model

        def step(x, label):
            optimizer.zero_grad()
            labels = torch.full([len(x)], label).to(device)
            loss = F.cross_entropy(forward(x.to(device)), labels)
            loss.backward()
            optimizer.step()
            return loss.item()

        return step

    torch.compiler.reset()
    model = torch.nn.Sequential(torch.nn.Linear(4, 512), torch.nn.Tanh(), torch.nn.Linear(512, 4))
    ours, cpu, x = trainer(copy.deepcopy(model), "vyre"), trainer(model, "cpu"), torch.randn(8, 4)
    found, counter = [ours(x, 1)], on_device([0, 0]).add_(1)
    with pytest.raises(error):
        ours(torch.randn(rows, 4), label)
    found += [ours(x, 1), ours(x, 2)]
    assert found == pytest.approx([cpu(x, 1), cpu(x, 1), cpu(x, 2)], rel=1e-4)
    assert counter.tolist() == [1, 1]


def test_a_first_step_that_fails_leaves_the_optimiser_no_state():
    table = torch.nn.Embedding(4, 2).to("vyre")
    optimizer = torch.optim.SGD(table.parameters(), 0.1, momentum=0.9)
    table(on_device([1, 9])).square().sum().backward()
    with pytest.raises(IndexError):
        optimizer.step()
    assert not optimizer.state


def test_an_update_with_a_bad_index_is_undone_and_earlier_ones_are_not():
    x = on_device([0.0, 0, 0]).add_(2)
    x[on_device([0, 5])] = 1.0
    with pytest.raises(IndexError):
        x.cpu()
    assert x.tolist() == [2, 2, 2]


def test_an_update_that_only_lacks_room_is_tried_again():
    x, filler = torch.ones(2 * MIB).to("vyre"), []
    with pytest.raises(torch.OutOfMemoryError):
        filler.extend(torch.ones(MIB).to("vyre") for _ in range(8))
    x += 1
    with pytest.raises(torch.OutOfMemoryError):
        torch.vyre.synchronize()
    del filler
    assert x[-1].item() == 2


@pytest.mark.parametrize("count", [MIB // 8, 2 * MIB])
def test_uploads_that_only_pending_work_holds_do_not_fill_the_quota(count):
    total, times = 0, 20 * MIB // count
    for _ in range(times):
        total = total + torch.ones(count).to("vyre")[-1]
    assert total.item() == times


@pytest.mark.parametrize("count", [16 * MIB, 1 << 40])
def test_one_tensor_is_too_large(count):
    with pytest.raises(torch.OutOfMemoryError, match="Fix: "):
        _held = torch.zeros(count, device="vyre")
        torch.vyre.synchronize()
    assert (on_device([1, 2]) + 1).tolist() == [2, 3]


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128, torch.complex64], ids=str)
def test_wide_types_run_on_the_cpu_with_one_warning_for_each_op(dtype, monkeypatch):
    def compute(x):
        y = (x * x).exp()
        y[0] *= x[1]
        return y @ y

    monkeypatch.setattr(_fallback, "_reported", set())
    host = torch.randn(3, 3, dtype=dtype)
    x = host.to("vyre")
    with vyre.torch.strict(False), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            assert torch.equal(compute(x).cpu(), compute(host))
    messages = [str(each.message).split(",")[0] for each in caught]
    assert {each.category for each in caught} == {vyre.torch.FallbackWarning}
    assert len(messages) == len(set(messages))
    assert {f"aten::{name} runs on the CPU" for name in ("mul", "exp", "mm")} <= set(messages)


def test_strict_mode_refuses_the_cpu_and_changes_nothing():
    x = torch.ones(2, dtype=torch.float64).to("vyre")
    with pytest.raises(NotImplementedError, match=r"aten::add_ would run on the CPU.*\nFix: "):
        x += 1
    assert x.tolist() == [1, 1]


def test_tensors_on_two_devices():
    with pytest.raises(RuntimeError, match=r"same device.*\nFix: "):
        on_device([1, 2]) + torch.ones(2)


def test_a_killed_daemon_is_an_error_and_a_new_one_is_used(vyred):
    old = on_device([1, 2]) + 1
    assert old.tolist() == [2, 3]
    pending = old * 2
    vyred.kill()
    try:
        for use in (pending.cpu, old.cpu, torch.vyre.synchronize, lambda: on_device([1, 2])):
            with pytest.raises(RuntimeError, match="Fix: "):
                use()
    finally:
        vyred.start()
    assert (on_device([1, 2]) * 3).tolist() == [3, 6]
    with pytest.raises(RuntimeError, match=r"lost.*\nFix: "):
        (old + 1).cpu()
    assert old.copy_(torch.tensor([5, 6])).tolist() == [5, 6]


def test_work_that_was_pending_when_the_daemon_died_fails_no_other_read(vyred):
    assert on_device([1, 2]).tolist() == [1, 2]
    vyred.process.send_signal(signal.SIGSTOP)  # So the next upload is under way when it dies.
    pending = on_device([1, 2]) * 2
    vyred.kill()
    try:
        with pytest.raises(torch.AcceleratorError):
            while True:  # An upload starts no other work, and raises once the loss is noticed.
                on_device([1, 2])
    finally:
        vyred.start()
    assert (on_device([1, 2]) * 3).tolist() == [3, 6]
    with pytest.raises(RuntimeError, match=r"lost.*\nFix: "):
        pending.cpu()
