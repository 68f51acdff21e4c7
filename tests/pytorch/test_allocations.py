"""How a storage's address leads to its value, and how long that value lasts."""

import concurrent.futures
import gc
import itertools

import pytest
import torch

import vyre.torch


def held():
    torch.vyre.synchronize()
    return torch.vyre.memory_allocated()


def test_a_value_lasts_as_long_as_any_view_or_storage():
    gc.collect()
    before = held()
    x = torch.arange(1024.0).to("vyre")
    view, storage = x[5:], x.untyped_storage()
    del x
    assert view[0].item() == 5
    del view
    assert held() == before + 4096
    last = [storage]
    del storage
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(last.clear).result()
    assert held() == before


def test_an_address_that_is_used_again_has_the_new_value():
    addresses = set()
    for value in range(20):
        x = torch.full((3,), value, device="vyre")
        addresses.add(x.data_ptr())
        assert (x + 1).tolist() == [value + 1] * 3
    assert len(addresses) < 20


def test_living_allocations_never_overlap():
    tensors = [torch.full((n % 5,), n, device="vyre") for n in range(3000)]
    del tensors[::3]
    tensors += [torch.full((2,), n, device="vyre") for n in range(2000)]
    spans = sorted((x.untyped_storage().data_ptr(), x.nbytes) for x in tensors)
    assert all(a + size < b for (a, size), (b, _) in itertools.pairwise(spans))
    assert [x.tolist() for x in tensors[:4]] == [[1], [2, 2], [4] * 4, []]


def test_a_storage_that_has_grown_shares_its_value_with_the_old_one():
    x = torch.ones(2, device="vyre")
    view = x[:]
    x.resize_(4).fill_(7)
    assert (view.tolist(), x.tolist()) == ([7] * 2, [7] * 4)


@pytest.mark.parametrize("offset", [8, 1 << 61])
def test_a_storage_that_is_made_from_an_address_is_refused(offset):
    x = torch.arange(8.0, device="vyre")
    storage = torch._C._construct_storage_from_data_pointer(x.data_ptr() + offset, x.device, 12)
    foreign = vyre.torch._storage.tensor_on(storage, vyre.torch._layout.layout_of(x[:3]))
    for use in (torch.Tensor.cpu, torch.Tensor.sinh):
        with pytest.raises(RuntimeError, match=r"(?s)by its address.*Fix: "):
            use(foreign)
    torch.testing.assert_close(x[2:5].sinh().cpu(), torch.arange(2.0, 5).sinh())


def test_narrow_integers_are_not_taken_for_bytes():
    x = torch.ones(4, dtype=torch.uint8, device="vyre")
    assert x.clone().dtype == torch.uint8
    with pytest.raises(NotImplementedError, match=r"(?i)uint4"):
        x.view(torch.uint4).clone()
