"""Seeds, generators and distributions, and the layers that behave differently in training."""

import copy
import math
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import vyre.torch

COUNT = 8192


def draw(**options):
    return torch.rand(4, device="vyre", **options).tolist()


def empty(device):
    return torch.empty(COUNT, device=device)


SAMPLERS = {
    "rand": lambda device: torch.rand(COUNT, device=device),
    "randn": lambda device: torch.randn(COUNT, device=device),
    "randint": lambda device: torch.randint(-3, 7, [COUNT], device=device),
    "uniform": lambda device: empty(device).uniform_(-2, 5),
    "normal": lambda device: torch.normal(empty(device).fill_(3), 0.5),
    "bernoulli": lambda device: torch.bernoulli(empty(device).fill_(0.2)),
    "exponential": lambda device: empty(device).exponential_(2),
    "trunc_normal": lambda device: nn.init.trunc_normal_(empty(device), a=-1, b=2),
    "multinomial": lambda device: torch.arange(4.0, device=device).multinomial(COUNT, True),
    "randperm": lambda device: torch.randperm(COUNT, device=device),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_seed_repeats_a_sample_from_the_cpus_distribution(name):
    first, second = (SAMPLERS[name]("vyre").cpu() for _ in range(2))
    torch.manual_seed(0)
    assert torch.equal(SAMPLERS[name]("vyre").cpu(), first)
    assert not torch.equal(first, second)
    # Kolmogorov and Smirnov's test, which two samples of one distribution fail once in 100,000.
    got, want = first.sort().values, SAMPLERS[name]("cpu").sort().values
    ranks = [torch.searchsorted(x, torch.cat([got, want]), right=True) for x in (got, want)]
    assert (ranks[0] - ranks[1]).abs().max() < 2.5 * math.sqrt(2 * COUNT)


def test_values_do_not_depend_on_when_they_are_read():
    first, second = torch.rand(4, device="vyre"), torch.rand(4, device="vyre")
    torch.manual_seed(0)
    assert [draw(), draw()] == [first.tolist(), second.tolist()]


def test_the_state_is_apart_from_the_cpus_and_can_be_restored():
    host, state = torch.get_rng_state(), torch.vyre.get_rng_state()
    with torch.random.fork_rng(device_type="vyre"):
        want = draw()
    assert draw() == want != draw()
    assert torch.equal(torch.get_rng_state(), host)
    torch.vyre.set_rng_state_all([state])
    assert draw() == want
    torch.vyre.manual_seed(5)
    assert (torch.vyre.initial_seed(), torch.initial_seed()) == (5, 0)


def test_a_generator_of_the_device():
    generator, default = torch.Generator("vyre").manual_seed(7), torch.vyre.get_rng_state()
    assert isinstance(generator, torch.Generator)
    state = generator.get_state()
    copies = [copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))]
    copies += [generator.clone_state(), torch.Generator(device="vyre:0").set_state(state)]
    want = draw(generator=generator)
    assert want != draw(generator=generator)
    for each in copies:
        assert (each.device.type, each.initial_seed(), draw(generator=each)) == ("vyre", 7, want)
    assert torch.equal(torch.vyre.get_rng_state(), default)


def test_dropout_scales_what_it_keeps_and_its_gradient_has_the_same_mask():
    x = torch.ones(COUNT, device="vyre", requires_grad=True)
    y = F.dropout(x, 0.75)
    y.sum().backward()
    assert set(y.tolist()) == {0, 4}
    assert y.cpu().mean().item() == pytest.approx(1, abs=0.1)
    assert torch.equal(x.grad, y)
    assert torch.equal(F.dropout(x, 0.75, training=False), x)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_drops_the_same_elements_again(reentrant):
    x = torch.ones(64, device="vyre", requires_grad=True)
    y = checkpoint(lambda a: F.dropout(a, 0.5), x, use_reentrant=reentrant)
    draw()
    y.sum().backward()
    assert x.grad.tolist() == y.tolist()


def test_batch_norm_in_training_and_then_in_evaluation():
    def results(device):
        layer, x = nn.BatchNorm2d(3, device=device), batches.to(device, copy=True).requires_grad_()
        trained = [layer(batch) for batch in x]
        (trained[0] * trained[1]).sum().backward()
        found = [*trained, layer.eval()(x[0]), x.grad, layer.weight.grad, *layer.buffers()]
        return [each.cpu() for each in found]

    batches = torch.randn(2, 4, 3, 2, 2) * 2 + 1
    torch.testing.assert_close(results("vyre"), results("cpu"))


@pytest.mark.filterwarnings("ignore::vyre.torch.FallbackWarning")
def test_an_op_on_the_cpu_follows_the_seed_of_the_device():
    def draw():
        torch.vyre.manual_seed(3)
        with vyre.torch.strict(False):
            return torch.poisson(torch.full([16], 50.0, device="vyre")).tolist()

    assert draw() == draw()
