"""Copying, saving and sending tensors, and all else that would want an allocator or an address."""

import copy
import io
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import vyre

DTYPES = [torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.float64, torch.complex64]


def saved(x, **options):
    file = io.BytesIO()
    torch.save(x, file, **options)
    file.seek(0)
    return file


def same(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0, check_device=False, check_stride=True)


def on_cpu(x):
    return {name: value.cpu() for name, value in x.items()}


def views(x):
    return {"all": x, "column": x[:, 1], "turned": x.t(), "none": x[:0]}


def tied():
    model = nn.Sequential(nn.Embedding(4, 2), nn.Linear(2, 4))
    model[1].weight = model[0].weight
    return model


COPIERS = {
    "deepcopy": copy.deepcopy,
    "load": lambda x: torch.load(saved(x), weights_only=True),
    "legacy": lambda x: torch.load(
        saved(x, _use_new_zipfile_serialization=False), weights_only=False
    ),
}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_has_the_same_views_of_a_storage_of_its_own(copier, dtype):
    host = (torch.randn(3, 4) * 9).to(dtype)
    original = views(host.to("vyre"))
    got = COPIERS[copier](original)
    assert {x.device.type for x in got.values()} == {"vyre"}
    assert [x.stride() for x in got.values()] == [x.stride() for x in original.values()]
    got["column"].copy_(torch.zeros(3))
    assert torch.equal(original["all"].cpu(), host)
    host[:, 1] = 0
    torch.testing.assert_close(on_cpu(got), views(host), rtol=0, atol=0)


def test_pickling_a_pending_value_and_a_parameter():
    x = nn.Parameter(torch.arange(3.0, device="vyre") * 2)
    got = pickle.loads(pickle.dumps(x))
    assert (type(got), got.device, got.tolist()) == (nn.Parameter, x.device, [0, 2, 4])


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(("source", "target"), [("vyre", "cpu"), ("cpu", "vyre"), ("vyre", None)])
def test_loading_onto_another_device(source, target, mmap, tmp_path):
    host = torch.randn(3, 4)
    torch.save(views(host.to(source)), tmp_path / "x.pt")
    got = torch.load(tmp_path / "x.pt", map_location=target, mmap=mmap)
    assert got["all"].device.type == (target or source)
    assert len({x.untyped_storage().data_ptr() for x in got.values()}) == 1
    torch.testing.assert_close(on_cpu(got), views(host), rtol=0, atol=0)


def test_tied_weights_stay_tied(tmp_path):
    model = tied()
    want = model[0].weight.detach().clone()
    safetensors.torch.save_model(model.to("vyre"), tmp_path / "model")
    safetensors.torch.load_model(loaded := tied().to("vyre"), tmp_path / "model", device="vyre")
    whole = torch.load(saved(model), weights_only=False)
    for each in (model, copy.deepcopy(model), whole, loaded, copy.deepcopy(model).cpu()):
        assert each[0].weight is each[1].weight
        same(each[0].weight.cpu(), want)


def test_safetensors_loads_onto_the_device(tmp_path):
    host = {"a": torch.randn(2, 3), "b": torch.arange(3).bfloat16()}
    safetensors.torch.save_file({k: x.to("vyre") for k, x in host.items()}, tmp_path / "x")
    got = safetensors.torch.load_file(tmp_path / "x", device="vyre")
    assert got["a"].is_vyre
    same(on_cpu(got), host)
    same(safetensors.torch.load_file(tmp_path / "x"), host)


def test_an_optimizer_resumes_from_its_saved_state():
    def step(optimizer):
        (x,) = optimizer.param_groups[0]["params"]
        x.grad = x.detach() * 2
        optimizer.step()
        return x.tolist()

    first = torch.optim.AdamW([x := nn.Parameter(torch.ones(2, device="vyre"))], fused=True)
    step(first)
    second = torch.optim.AdamW([copy.deepcopy(x)], fused=True)
    second.load_state_dict(torch.load(saved(first.state_dict()), map_location="cpu"))
    assert step(second) == step(first)


def test_storages():
    assert torch.UntypedStorage(3, device="vyre").tolist() == [0, 0, 0]
    storage = torch.UntypedStorage([1, 2, 3, 4], device="vyre")
    x, clone = torch.empty(0, dtype=torch.int16, device="vyre").set_(storage), storage.clone()
    storage[0] = 9
    assert (storage[0], x.tolist()) == (9, [0x209, 0x403])
    storage.byteswap(torch.int16)
    assert list(storage) == [2, 9, 4, 3]
    assert storage.fill_(7).cpu().tolist() == [7] * 4
    assert storage.copy_(clone).to(device="cpu", non_blocking=True).tolist() == [1, 2, 3, 4]
    assert clone.cpu().to(device="vyre").device == clone.new().device == x.device
    with pytest.raises(RuntimeError, match="size"):
        storage.copy_(torch.UntypedStorage(5))
    with pytest.raises(RuntimeError, match="Fix: "):
        storage.resize_(0)
    with pytest.raises(NotImplementedError, match="Fix: "):
        storage[1:]
    with pytest.warns(UserWarning, match="gets a copy"):
        assert x.share_memory_() is x


def test_new_and_data():
    x = torch.ones(2, device="vyre")
    assert x.new([1, 2]).tolist() == [1, 2]
    assert x.new(2, 3).shape == (2, 3)
    assert x.new().device == x.new(x.untyped_storage()).device == x.device
    host = nn.Parameter(torch.zeros(3))
    host.data = x
    x.data.mul_(3)
    assert (host.device, host.tolist()) == (x.device, [3, 3])


def test_pinned_memory_and_copies_that_do_not_block():
    pinned = [torch.ones(4, pin_memory=True), torch.ones(4).pin_memory()]
    x = sum(each.to("vyre", non_blocking=True) for each in pinned)
    pinned[0].zero_()
    out = torch.empty(4, pin_memory=True).copy_(x, non_blocking=True)
    assert out.tolist() == x.to("cpu", non_blocking=True).tolist() == [2] * 4


def test_numpy_and_dlpack_take_only_copies():
    x = torch.ones(2, device="vyre")
    assert x.numpy(force=True).tolist() == np.from_dlpack(x, device="cpu").tolist() == [1, 1]
    with pytest.raises(TypeError, match=r"cpu\(\)"):
        x.numpy()
    for export in (np.from_dlpack, torch.from_dlpack, torch.utils.dlpack.to_dlpack):
        with pytest.raises(BufferError, match="Fix: "):
            export(x)
    assert torch.from_dlpack(torch.ones(2)).tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.eye(2).to_sparse().to("vyre"),
        lambda: torch.eye(2).to_sparse_csr().to("vyre").to_dense(),
        lambda: torch.eye(2, device="vyre").to_sparse(),
        lambda: torch.sparse_coo_tensor([[0]], [1.0], [2], device="vyre"),
        lambda: torch.nested.nested_tensor([torch.ones(2, device="vyre")]).unbind(),
    ],
)
def test_only_dense_tensors(make):
    with vyre.torch.strict(False), pytest.raises(NotImplementedError, match=r"only dense.*\nFix: "):
        make()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_printing_runs_no_program(dtype):
    host = torch.randn(40, 40).to(dtype)
    x, launches = host.to("vyre"), vyre.status()["jobs"]["launches"]
    assert repr(x).partition("]]")[0] == repr(host).partition("]]")[0]
    assert "device='vyre:0'" in repr(x[0, 0])
    assert vyre.status()["jobs"]["launches"] == launches
