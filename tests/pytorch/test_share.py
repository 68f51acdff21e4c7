"""vyre.torch.share: one read-only copy of a module's parameters for all processes."""

import copy
import gc
import io
import multiprocessing
import time
import weakref

import pytest
import torch
from torch import nn

import vyre
import vyre.torch
from checks import settle
from crowds import assert_merges_with_the_same_bits
from vyre.torch import share

TENANT = "memory = 96M\n"
pytestmark = pytest.mark.usefixtures("nothing_published")


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))


def holding(*tensors):
    return nn.ParameterList(nn.Parameter(x, requires_grad=False) for x in tensors)


def sizes():
    return [found["bytes"] for found in vyre.published()]


def address(x):
    return x.untyped_storage().data_ptr()


def assert_same_state(module, wanted):
    got = {name: x.cpu() for name, x in module.state_dict().items()}
    torch.testing.assert_close(got, dict(wanted.state_dict()), rtol=0, atol=0, check_stride=True)


@pytest.mark.parametrize("start", ["cpu", "vyre"])
def test_it_freezes_the_same_parameters_and_computes_with_them(start):
    model, x = network().to(start), torch.randn(3, 8)
    before = list(map(id, model.parameters()))
    model[0].weight.grad = torch.ones_like(model[0].weight)
    assert share(model) is model
    assert list(map(id, model.parameters())) == before
    for p in model.parameters():
        assert (p.device.type, p.requires_grad, p.grad) == ("vyre", False, None)
    torch.testing.assert_close(model(x.to("vyre")).cpu(), network()(x))


def test_the_same_content_is_one_copy_wherever_it_comes_from():
    models = [share(network()), share(network().to("vyre")), share(share(network()))]
    with torch.inference_mode():
        models += [share(network())]
    models += [torch.inference_mode()(share)(network())]
    assert len(sizes()) == 1
    for model in models:
        assert_same_state(model, network())


def test_other_weights_of_one_architecture_are_another_copy():
    changed = network()
    changed[2].bias.data[-1] += 1e-6
    wanted = [network(), network(1), changed]
    models = [share(copy.deepcopy(each)) for each in wanted]
    assert len(sizes()) == 3
    for model, each in zip(models, wanted, strict=True):
        assert_same_state(model, each)


@pytest.mark.parametrize("start", ["cpu", "vyre"])
def test_ties_and_views_are_stored_once(start):
    def views(x):
        return (
            x[64:],
            x[64:].T,
            x[70:80, ::3],
            x[100],
            x[65, :1].expand(5),
            x[64:].view(torch.uint8),
        )

    whole = torch.randn(256, 64)
    model = holding(*views(whole.to(start)))
    model.append(model[0])
    share(model)
    assert model[-1] is model[0]
    assert len(set(map(address, model))) == 1
    assert sizes() == [whole[64:].nbytes]
    for got, wanted in zip(model, views(whole), strict=False):
        assert got.stride() == wanted.stride()
        assert torch.equal(got.cpu(), wanted)


def test_a_storage_that_holds_a_whole_file_of_several_types():
    raw = torch.arange(100, dtype=torch.uint8)
    parts = raw[1:4], raw[4:20].view(torch.int32), raw[18:30].view(torch.int16), raw[40:96]
    assert_same_state(share(holding(*parts)), holding(*parts))


@pytest.mark.parametrize("start", ["cpu", "vyre"])
def test_types_and_strides_survive(start):
    x = torch.rand(2, 3, 4, 5) * 9
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float64 complex64 complex128"
    tensors = [x.to(getattr(torch, name)) for name in names.split()]
    tensors += [x.contiguous(memory_format=torch.channels_last), x.to(torch.float8_e4m3fn)]
    tensors += [torch.tensor(2.5), torch.ones(0, 3), torch.rand([2] * 9)]
    assert_same_state(share(holding(*tensors).to(start)), holding(*tensors))


def test_buffers_are_private_and_stay_tied():
    def make():
        model = nn.ModuleList([nn.BatchNorm1d(4), nn.BatchNorm1d(4)])
        model[1].running_mean = model[0].running_mean
        return share(model)

    first, second = make(), make()
    first[0].running_mean += 1
    assert first[1].running_mean.tolist() == [1] * 4
    assert second[0].running_mean.tolist() == [0] * 4
    assert len(sizes()) == 1


def test_a_module_without_parameters_publishes_nothing():
    assert share(nn.BatchNorm1d(2, affine=False)).running_var.device.type == "vyre"
    assert not sizes()


def test_the_copy_on_the_cpu_is_let_go():
    model = network()
    storage = weakref.ref(model[0].weight.untyped_storage())
    share(model)
    assert storage() is None


def step(model, kind, **options):
    for p in model.requires_grad_().parameters():
        p.grad = torch.ones_like(p)
    kind(model.parameters(), lr=0.1, **options).step()


WRITES = {
    "load_state_dict": lambda m: m.load_state_dict(network(1).state_dict()),
    "load_from_device": lambda m: m.load_state_dict(network(1).to("vyre").state_dict()),
    "sgd": lambda m: step(m, torch.optim.SGD),
    "adamw": lambda m: step(m, torch.optim.AdamW, foreach=True),
    "data": lambda m: m[0].weight.data.add_(1),
    "out": lambda m: torch.neg(m[0].bias, out=m[0].bias),
    "element": lambda m: m[0].weight.__setitem__((0, 0), 1),
    "view": lambda m: m[0].weight.T[1].zero_(),
    "state_dict": lambda m: m.state_dict()["0.bias"].mul_(2),
    "init": lambda m: nn.init.normal_(m[0].weight),
    "resize": lambda m: m[0].bias.data.resize_(1000),
    "on_the_cpu": lambda m: m[0].weight.view(torch.float64).add_(1),
}


@pytest.mark.parametrize("write", WRITES)
def test_writing_raises_and_changes_nothing(write):
    model = share(network())
    with vyre.torch.strict(False), pytest.raises(RuntimeError, match=r"(?s)read-only.*Fix: "):
        WRITES[write](model)
    assert_same_state(model, network())


def saved(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("how", [copy.deepcopy, saved, nn.Module.cpu, nn.Module.half])
def test_a_copy_can_be_written(how):
    model, other = how(share(network())), share(network())
    model[0].weight.add_(1)
    wanted = network()[0].weight.detach().to(model[0].weight.dtype) + 1
    torch.testing.assert_close(model[0].weight.cpu(), wanted)
    assert_same_state(other, network())


def test_a_clone_can_be_written():
    model = share(network())
    clone = model[0].bias.clone()
    assert clone.tolist() == model[0].bias.tolist()
    assert clone.zero_().tolist() == [0] * 16
    assert_same_state(model, network())


def test_an_adapter_trains_beside_shared_weights():
    def losses(base, device):
        a, b, x = (torch.randn(shape).to(device) for shape in ((8, 2), (2, 16), (5, 8)))
        optimizer = torch.optim.SGD([a.requires_grad_(), b.requires_grad_()], 0.05)
        for _ in range(3):
            loss = base[1:](base[0](x) + x @ a @ b).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.item()

    got = list(losses(share(network()), "vyre"))
    assert got == pytest.approx(list(losses(network(), "cpu")), rel=1e-4)
    assert got[-1] < got[0]


def large():
    return holding(torch.arange(12 << 20, dtype=torch.int32))


def read_large(barrier):
    model = large()
    barrier.wait(120)
    assert share(model)[0][-1].item() == (12 << 20) - 1
    barrier.wait(120)


def test_eight_processes_that_start_at_once_fit_a_quota_for_one_copy():
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(8)
    processes = [context.Process(target=read_large, args=[barrier]) for _ in range(8)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(300)
    assert [process.exitcode for process in processes] == [0] * 8
    assert sizes() == [48 << 20]


def test_what_is_on_the_device_is_published_without_a_second_copy():
    assert share(large().to("vyre"))[0][5].item() == 5


def test_a_full_quota_leaves_the_module_as_it_was():
    model = nn.ParameterList([torch.zeros(25 << 20)])
    with pytest.raises(torch.OutOfMemoryError, match="Fix: "):
        share(model)
    settle()
    assert (model[0].is_cpu, model[0].requires_grad, sizes()) == (True, True, [])


def test_a_copy_goes_once_nobody_has_it():
    model = share(network(), expire_after=0)
    time.sleep(0.1)
    assert sizes()
    del model
    gc.collect()
    deadline = time.monotonic() + 60
    while sizes():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_after_a_restart_it_attaches_a_new_copy_or_says_that_there_is_none(vyred):
    model = share(network())
    vyred.restart()
    settle()
    with pytest.raises(torch.AcceleratorError, match=r"no other process has published.*\nFix: "):
        model[0].weight.sum().item()
    share(network())
    assert_same_state(model, network())


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: {"weight": torch.ones(2)}, "not a dict"),
        (lambda: nn.Linear(2, 2, device="meta"), "'weight' has no values"),
        (lambda: nn.LazyLinear(2), "'weight' has no values"),
        (lambda: holding(torch.eye(2).to_sparse()), "not a plain dense tensor"),
    ],
)
def test_what_cannot_be_shared_is_named(make, words):
    with pytest.raises((TypeError, ValueError), match=f"{words}.*\nFix: "):
        share(make())


def test_a_bad_time_is_refused():
    with pytest.raises(ValueError, match=r"-1 seconds\nFix: "):
        share(network(), expire_after=-1)


def load_shared(number):
    torch.manual_seed(0)
    model = share(nn.Sequential(nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 512)).half())
    x = torch.full((1, 1 + number, 512), 0.1 + number, dtype=torch.half, device="vyre")
    return lambda: model(x).cpu().numpy()


def test_the_processes_that_share_a_model_share_its_matmuls():
    assert_merges_with_the_same_bits(load_shared)
