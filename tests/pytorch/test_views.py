"""Random chains of views and of updates through them, against the CPU."""

import os
import random

import pytest
import torch

CHAINS = int(os.environ.get("VYRE_TEST_CHAINS", "24"))


def random_view(rng, x):
    """A function that gives the same view on either device."""
    a, b = (rng.randrange(x.ndim) for _ in range(2))
    n = x.shape[a]
    start = rng.randrange(n)
    key = (*[slice(None)] * a, slice(start, rng.randint(start + 1, n), rng.randint(1, 3)))
    size, step = rng.randint(1, n), rng.randint(1, 2)
    strides, offset = (rng.randrange(8), rng.randrange(8)), rng.randrange(8)
    choices = [
        lambda y: y[key],
        lambda y: y[key],
        lambda y: y.transpose(a, b),
        lambda y: y.reshape(-1, n),
        lambda y: y.as_strided((2, 3), strides, offset),
    ]
    if x.untyped_storage().nbytes() < 32 * x.itemsize:
        choices.pop()
    if x.ndim > 1:
        choices += [lambda y: y.select(a, start), lambda y: y.diagonal(0, 0, -1)]
    if x.ndim < 4:
        choices += [lambda y: y.unfold(a, size, step), lambda y: y.expand(2, *y.shape)]
    if x.stride(-1) == 1 and x.dtype == torch.int32:
        choices += [lambda y: y.view(torch.int16), lambda y: y.view(torch.uint8)]
    return rng.choice(choices)


def overlaps_itself(x):
    places = torch.arange(x.untyped_storage().nbytes()).as_strided(x.shape, x.stride())
    return places.unique().numel() < x.numel()


def random_update(rng, x):
    number, values = rng.randint(2, 9), torch.randint(100, x.shape, dtype=x.dtype)
    if overlaps_itself(x):  # Any other result would depend on the order of the writes.
        return lambda y: y.fill_(number)
    return rng.choice(
        [
            lambda y: y.add_(number),
            lambda y: y.zero_(),
            lambda y: y.copy_(values),
            lambda y: y.mul_(y),
            lambda y: y.masked_fill_(y > 50, number),
            lambda y: torch.sub(values.to(y.device), y, out=y),
        ]
    )


@pytest.mark.parametrize("seed", range(CHAINS))
def test_a_random_chain(seed):
    rng, host = random.Random(seed), torch.randint(100, (4, 3, 6), dtype=torch.int32)
    pairs = [(host, host.to("vyre"))]
    for _ in range(10):
        pair = rng.choice(pairs[-3:])
        if rng.random() < 0.6:
            pairs.append(tuple(map(random_view(rng, pair[0]), pair)))
        else:
            update = random_update(rng, pair[0])
            for x in pair:
                update(x)
            pairs.insert(0, tuple(x + 1 for x in pair))  # It must not see later updates.
    for want, got in pairs:
        assert got.squeeze().stride() == want.squeeze().stride()
        assert torch.equal(got.cpu(), want)


@pytest.mark.parametrize("device", ["cpu", "vyre"])
def test_resizing_keeps_the_values_and_the_views(device):
    x = torch.arange(4.0, device=device)
    view = x[1:3]
    x.resize_(2, 4)[1] = 9
    view += 10
    assert x.tolist() == [[0, 11, 12, 3], [9] * 4]
    assert x.resize_(3).neg_().tolist() == [0, -11, -12]
    assert view.tolist() == [-11, -12]


def test_the_bits_of_floats():
    x = torch.tensor([1.0, -2.0]).to("vyre")
    x.view(torch.int32).bitwise_xor_(-(2**31))
    assert x.tolist() == [-1, 2]
    assert x.view(torch.bfloat16).tolist() == [0, -1, 0, 2]


def test_an_update_of_an_expanded_tensor_is_refused():
    with pytest.raises(RuntimeError, match="more than one element"):
        torch.ones(1, device="vyre").expand(3).add_(1)


def test_gradients_through_updated_views():
    def gradient(device):
        x = torch.arange(6.0, device=device, requires_grad=True)
        y = (x * 2).view(2, 3)
        y[:, 1].mul_(x[:2])
        y.t()[2] = 0
        return torch.autograd.grad((y * y).sum(), x)[0].tolist()

    assert gradient("vyre") == gradient("cpu")


def test_autograd_notices_an_update_of_a_saved_tensor():
    y = torch.ones(2, device="vyre", requires_grad=True).exp()
    y[0] = 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_write_through_a_view_as_bool_keeps_the_other_bytes():
    x = torch.tensor([2, 3, 0, 9], dtype=torch.uint8).to("vyre")
    x.view(torch.bool)[2:3].fill_(True)
    assert x.tolist() == [2, 3, 1, 9]


@pytest.mark.parametrize(
    "store",
    [
        lambda x, n: x.fill_(n),
        lambda x, n: x.new_full([2], n),
        lambda x, n: torch.full([2], n, dtype=x.dtype, device=x.device),
        lambda x, n: x.masked_fill(x == 0, n),
        lambda x, n: x.index_fill_(0, x[:1].long(), n),
        lambda x, n: x.scatter(0, x[:1].long(), n),
    ],
)
def test_a_number_is_stored_in_integers_exactly_or_refused(store):
    for number in (123456789.0, 0.999999999, -7):
        found, wanted = (store(torch.zeros(2, device=d).int(), number) for d in ("vyre", "cpu"))
        assert found.tolist() == wanted.tolist()
    with pytest.raises(RuntimeError, match="overflow"):
        store(torch.zeros(2, device="vyre").int(), 2**40)
