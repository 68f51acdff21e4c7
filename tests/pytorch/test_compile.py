"""torch.compile gives what eager code does, and a call is one job."""

import copy

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import vyre.torch
from checks import counter
from vyre.torch import _fallback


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


def test_an_op_that_runs_on_the_cpu(monkeypatch):
    def function(x):
        return torch.linalg.inv(x + torch.eye(3, device=x.device) * 4).sum(0)

    monkeypatch.setattr(_fallback, "_reported", set())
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


def test_conjugated_and_negated_views_keep_their_signs():
    z = torch.tensor([1 + 2j]).to("vyre")
    with vyre.torch.strict(False):
        assert compiled(lambda x: x.conj())(z).tolist() == [1 - 2j]
        assert compiled(lambda x: x.conj())(z.conj()).tolist() == [1 + 2j]
        assert compiled(lambda x: x * 2)(z.conj().imag).tolist() == [-4]


def test_checkpointing_uses_the_same_dropout_in_both_passes():
    def block(x):
        return torch.nn.functional.dropout(x, 0.5).square()

    fast = compiled(lambda x: checkpoint(block, x, use_reentrant=False))
    x = torch.ones(64, device="vyre", requires_grad=True)
    (y := fast(x)).sum().backward()
    assert set(y.tolist()) == {0, 4}
    assert x.grad.tolist() == (2 * y).tolist()


def test_autograd_knows_that_a_result_is_a_view():
    x, w = torch.arange(1.0, 5).to("vyre"), torch.ones(2, device="vyre", requires_grad=True)
    compiled(lambda a: a[:2])(x).add_(w)
    x.square().sum().backward()
    assert w.grad.tolist() == [4, 6]


def test_a_custom_op_runs_in_every_call():
    factors = iter(range(1, 9))

    @torch.library.custom_op("tests::scale", mutates_args=())
    def scale(x: torch.Tensor) -> torch.Tensor:
        return x * next(factors)

    scale.register_fake(torch.empty_like)
    fast, x = compiled(lambda x: scale(x) + 1), torch.ones(1, device="vyre")
    assert [fast(x).item() for _ in range(3)] == [2, 3, 4]


def test_a_generator_of_the_programs_own():
    def draw():
        return torch.rand(4, device="vyre", generator=generator) + 1

    generator, fast = torch.Generator("vyre").manual_seed(1), compiled(draw)
    found = [fast().tolist() for _ in range(3)]
    generator.manual_seed(1)
    assert found == [draw().tolist() for _ in range(3)]


@torch.no_grad()
def test_a_parameter_that_becomes_a_negated_view_keeps_its_sign():
    model = torch.nn.Linear(2, 1, bias=False).to("vyre")
    z = torch.tensor([[3j, 3j]]).to("vyre")
    model.weight.data = z.imag
    compiled, x = torch.compile(model), torch.ones(2, device="vyre")
    assert [compiled(x).item() for _ in range(3)] == [6] * 3
    with vyre.torch.strict(False):
        model.weight.data = z.conj().imag
        assert compiled(x).item() == model(x).item() == -6
