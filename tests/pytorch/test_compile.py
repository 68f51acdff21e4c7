"""torch.compile gives what eager code does, and a call is one job."""

import copy

import pytest
import torch
from torch.testing import assert_close

import vyre.torch
from checks import counter


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, backend="vyre", **options)


def cost(function):
    """The jobs that it runs, and the plans that they need."""
    torch.vyre.synchronize()
    before = counter("jobs.done"), counter("plans.made")
    kept = function()
    torch.vyre.synchronize()
    del kept
    return counter("jobs.done") - before[0], counter("plans.made") - before[1]


def network():
    layers = torch.nn.Linear(6, 8), torch.nn.BatchNorm1d(8), torch.nn.GELU(), torch.nn.Linear(8, 2)
    return torch.nn.Sequential(*layers)


@pytest.mark.parametrize("options", [{"backend": "vyre"}, {}, {"mode": "reduce-overhead"}], ids=str)
def test_a_call_is_one_job_that_starts_at_once(options):
    model, x = network().eval(), torch.randn(5, 6)
    fast, given = torch.compile(copy.deepcopy(model).to("vyre"), **options), x.to("vyre")
    with torch.no_grad():
        for _ in range(3):
            assert_close(fast(given).cpu(), model(x))
        # An eager result that nobody holds is never computed.
        assert cost(lambda: [fast(given) is None for _ in range(4)]) == (4, 0)


def test_results_last_and_new_arguments_are_read():
    fast, inputs = compiled(lambda x: x.sin() + 1), torch.randn(8, 5)
    results = [fast(row.to("vyre")) for row in inputs]
    results += [fast(row) for row in inputs.to("vyre")]
    assert_close(torch.stack(results).cpu(), (inputs.sin() + 1).repeat(2, 1))


def test_training():
    model, x = network(), torch.randn(5, 6)
    ours = copy.deepcopy(model).to("vyre")
    for module, run, given in ((model, model, x), (ours, compiled(ours), x.to("vyre"))):
        optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
        for _ in range(4):
            optimizer.zero_grad()
            run(given).square().mean().backward()
            optimizer.step()
    assert_close(ours.cpu().state_dict(), model.state_dict())


def test_updates_in_place_leave_earlier_readers_alone():
    @compiled
    def append(cache, position, value):
        cache.index_copy_(0, position, value[None])
        position += 1
        return cache[:2]

    cache, position = torch.zeros(4, 2, device="vyre"), torch.zeros(1, device="vyre").long()
    totals = []
    for i in range(4):
        totals.append(cache.sum())
        version, view = cache._version, append(cache, position, torch.full([2], i + 1.0).to("vyre"))
        assert cache._version > version
    assert [total.item() for total in totals] == [0, 2, 6, 12]
    view.neg_()
    assert cache[:, 0].tolist() == [-1, -2, 3, 4]


def test_arguments_that_share_memory():
    def function(a, b):
        a.add_(1)
        return b * 2

    fast = compiled(function)
    for shares in (False, True, False):
        x, y = torch.zeros(2, 3, device="vyre"), torch.zeros(2, 3, device="vyre")
        assert fast(x[0], (x if shares else y)[0]).tolist() == [2 * shares] * 3


def test_graph_breaks_and_shapes_that_depend_on_data():
    def function(x):
        y = x.cos()
        if y.sum() > 0:
            y = y[y > 0.5]
        return y * y.numel()

    fast = compiled(function)
    for x in (torch.randn(9), torch.randn(9) / 4, torch.full([9], 3.0)):
        assert_close(fast(x.to("vyre")).cpu(), function(x))


@pytest.mark.parametrize("needs_grad", [False, True])
def test_dynamic_shapes_and_numbers(needs_grad):
    def function(x, scale):
        return torch.cat([x, x[1:] * x.shape[0]]).softmax(0) * scale

    fast = compiled(function, dynamic=True)
    for length, scale in [(3, 0.5), (7, 0.5), (3, 0.5), *[(7, 1.5)] * 4, (7, 2.5)]:
        x = torch.randn(length, 2, requires_grad=needs_grad)
        given = x.detach().to("vyre").requires_grad_(needs_grad)
        found, wanted = fast(given, scale), function(x, scale)
        assert_close(found.cpu(), wanted)
        if needs_grad:
            found[0].sum().backward()
            wanted[0].sum().backward()
            assert_close(given.grad.cpu(), x.grad)


def test_random_numbers_are_new_in_each_call_and_follow_the_seed():
    @compiled
    def noisy(x):
        return torch.nn.functional.dropout(x, 0.5), x * torch.rand(())

    def calls():
        torch.manual_seed(3)
        return [[y.tolist() for y in noisy(torch.ones(64, device="vyre"))] for _ in range(4)]

    first = calls()
    assert first == calls()
    for part in zip(*first, strict=True):
        assert len(set(map(tuple, part))) == 4


def test_an_op_that_runs_on_the_cpu():
    def function(x):
        return torch.linalg.inv(x + torch.eye(3, device=x.device) * 4).sum(0)

    fast = compiled(function)
    with pytest.raises(NotImplementedError, match="CPU"):
        fast(torch.ones(3, 3, device="vyre"))
    with vyre.torch.strict(False), pytest.warns(vyre.torch.FallbackWarning):
        for x in torch.rand(2, 3, 3):
            assert_close(fast(x.to("vyre")).cpu(), function(x))


def test_a_bad_index_fails_only_its_own_call():
    fast, table = compiled(lambda x, i: x[i] * 2), torch.arange(4.0, device="vyre")
    for index in (1, 2, 3, 9, 2, 9, 0):
        result = fast(table, torch.tensor([index, 0], device="vyre"))
        if index == 9:
            with pytest.raises(IndexError, match="9"):
                result.tolist()
        else:
            assert result.tolist() == [2 * index, 0]
