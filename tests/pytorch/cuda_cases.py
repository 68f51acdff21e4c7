"""Code written for CUDA. test_launcher.py runs these with pytest, under the launcher."""

from __future__ import annotations

import importlib.util
import io
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import safetensors.torch
import torch
import torch.utils.cpp_extension
import transformers
from torch import nn

import llamas
from vyre.torch._cuda import explain

NAMES = ["cuda", "cuda:0", 0, torch.device("cuda"), torch.device("cuda", 0), torch.device(0)]


def is_ours(x: Any) -> bool:
    return repr(x.device) == "device(type='vyre', index=0)"


@pytest.mark.parametrize("device", NAMES)
def test_each_way_to_name_the_device(device: Any) -> None:
    x = torch.ones(2)
    made = [x.to(device), x.to(device=device), x.cuda(device), x.cuda(non_blocking=True)]
    made += [torch.ones(2, device=device), torch.ones_like(x, device=device)]
    made += [x.new_ones(2, device=device), torch.tensor([1.0, 1.0], device=device)]
    made += [torch.as_tensor(x, device=device), x.to(device, torch.half)]
    with torch.device(device):
        made += [torch.ones(2)]
    assert all(is_ours(y) and y.tolist() == [1, 1] for y in made)
    for module in (nn.Linear(2, 2).to(device), nn.Linear(2, 2, device=device)):
        assert is_ours(module.weight)


def test_the_program_recognises_the_device() -> None:
    x = torch.ones(1).cuda()
    assert x.is_cuda
    assert not x.cpu().is_cuda
    assert x.device == torch.device("cuda:0") == pickle.loads(pickle.dumps(x.device))
    assert type(x.device) is torch.device
    assert x.device.type == "cuda" == pickle.loads(pickle.dumps(x.device.type))
    assert x.device.type == "vyre"
    assert x.device.type != "cpu"
    assert x.device.type in {"cuda", "mps"}
    assert str(x.device) == "cuda:0"
    assert str(x.device).startswith("cuda")
    assert "cuda" in str(x.device)
    assert f"{x.device}" == "vyre:0"
    with pytest.raises(RuntimeError, match="Invalid device string"):
        torch.device("cuda:x")


def test_tensor_types_and_the_default_device() -> None:
    x = torch.cuda.FloatTensor([1, 2])
    assert (is_ours(x), x.tolist(), torch.cuda.LongTensor(2, 3).shape) == (True, [1, 2], (2, 3))
    assert isinstance(x, torch.cuda.FloatTensor)
    assert not isinstance(x.cpu(), torch.cuda.FloatTensor)
    for kind in (torch.cuda.IntTensor, "torch.cuda.IntTensor", x.int().type()):
        assert isinstance(torch.ones(1).type(kind), torch.cuda.IntTensor)
    assert x.type(torch.int8).dtype == torch.int8
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    try:
        assert is_ours(torch.zeros(1))
    finally:
        torch.set_default_device(None)


def test_what_knows_the_wrapped_functions_still_works() -> None:
    def padded(x: torch.Tensor) -> torch.Tensor:
        return x + torch.ones(2, device=x.device) + torch.zeros_like(x)

    if hasattr(torch.jit, "script"):  # PyTorch 2.16 does not export it.
        assert torch.jit.script(padded)(torch.ones(2)).tolist() == [2, 2]
    assert nn.LazyLinear(3).to(torch.half).weight.dtype == torch.half
    assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros
    assert is_ours(nn.DataParallel(nn.Linear(2, 2).cuda())(torch.ones(3, 2)))


def test_everyday_calls() -> None:
    cuda = torch.cuda
    assert (cuda.is_available(), cuda.device_count(), cuda.current_device()) == (True, 1, 0)
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    cuda.set_device("cuda:0")
    cuda.empty_cache()
    cuda.reset_peak_memory_stats()
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    with cuda.device(0), cuda.stream(cuda.Stream()), cuda.nvtx.range("work"):
        start.record()
        x = torch.ones(1 << 16).cuda()
        end.record()
    cuda.synchronize()
    assert start.elapsed_time(end) > 0
    assert x.nbytes <= cuda.memory_allocated() <= cuda.memory.max_memory_allocated("cuda")
    assert cuda.get_device_name(0) == cuda.get_device_properties("cuda").name
    assert cuda.get_device_capability() >= (8, 0)
    assert not (cuda._is_compiled() and torch._C._cuda_getDeviceCount())
    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""


def test_seeds_and_generators() -> None:
    def draw(seed: int) -> list[list[float]]:
        torch.cuda.manual_seed_all(seed)
        generator = torch.Generator("cuda").manual_seed(seed)
        return [torch.rand(4, device="cuda", generator=g).tolist() for g in (None, generator)]

    assert draw(1) == draw(1) != draw(2)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("autocast", "scaler"),
    [
        (lambda: torch.autocast("cuda"), torch.amp.GradScaler),
        (lambda: torch.amp.autocast(device_type="cuda"), lambda: torch.GradScaler(device="cuda")),
        (lambda: torch.autocast(torch.device("cuda").type), lambda: torch.GradScaler("cuda")),
        (torch.cuda.amp.autocast, torch.cuda.amp.GradScaler),
    ],
)
def test_mixed_precision(autocast: Callable[[], Any], scaler: Callable[[], Any]) -> None:
    model, scale = nn.Linear(2, 1).cuda(), scaler()
    optimizer, before = torch.optim.SGD(model.parameters(), 1), model.bias.item()
    with autocast():
        assert torch.is_autocast_enabled()
        assert torch.is_autocast_enabled("cuda")
        y = model(torch.ones(1, 2).cuda())
    scale.scale(y.float().sum() / 4).backward()
    scale.step(optimizer)
    scale.update()
    assert (y.dtype, scale.get_scale()) == (torch.half, 65536)
    assert model.bias.item() == pytest.approx(before - 0.25)


def test_checkpoints_are_those_of_cuda(tmp_path: Path) -> None:
    def load(x: torch.Tensor, **options: Any) -> Any:
        torch.save(x, file := io.BytesIO())
        return torch.load(io.BytesIO(file.getvalue()), **options)

    x, places = torch.arange(3.0), []
    load(x.cuda(), map_location=lambda storage, place: places.append(place) or storage)
    assert places == ["cuda:0"]
    loaded = [load(x.cuda()), load(x, map_location=lambda storage, _: storage.cuda())]
    loaded += [load(x, map_location=to) for to in ("cuda", torch.device("cuda"), {"cpu": "cuda:0"})]
    safetensors.torch.save_file({"x": x.cuda()}, tmp_path / "x")
    loaded += [safetensors.torch.load_file(tmp_path / "x", to)["x"] for to in ("cuda", 0)]
    assert all(is_ours(y) and y.tolist() == [0, 1, 2] for y in loaded)
    assert load(x.cuda(), map_location="cpu").is_cpu


def test_compiled_code_names_the_device_too() -> None:
    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def function(x: torch.Tensor) -> torch.Tensor:
        device = torch.device("cuda" if torch.cuda.is_available() and x.is_cuda else "cpu")
        y = torch.ones(2, 2, device="cuda") + torch.ones(2, device=device) + x.to("cuda").cuda()
        with torch.autocast("cuda", torch.bfloat16):
            return y @ x.new_ones(2, device="cuda").expand(2, 2)

    y = function(torch.ones(2).cuda())
    assert (is_ours(y), y.dtype, y.tolist()) == (True, torch.bfloat16, [[6, 6], [6, 6]])


def in_worker(x: int) -> tuple[bool, int]:
    return torch.cuda.is_available(), int(torch.tensor([x], device="cuda").add(1))


def test_data_loaders() -> None:
    loader = torch.utils.data.DataLoader([1, 2], None, num_workers=1, collate_fn=in_worker)
    assert [tuple(each) for each in loader] == [(True, 2), (True, 3)]
    pinned = torch.utils.data.DataLoader([1, 2], 2, pin_memory=True)
    assert [x.cuda(non_blocking=True).tolist() for x in pinned] == [[1, 2]]


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    llamas.write(tmp_path, llamas.TINY | {"num_hidden_layers": 1})
    return tmp_path


def test_transformers_picks_the_device(folder: Path) -> None:
    for device_map in ("cuda", "auto"):
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, device_map=device_map)
        assert all(map(is_ours, model.parameters()))
    options = {"max_new_tokens": 1, "do_sample": False}
    pipeline = transformers.pipeline("text-generation", str(folder))
    assert is_ours(pipeline.model)
    on_cpu = transformers.pipeline("text-generation", str(folder), device="cpu")
    assert pipeline("abc", **options) == on_cpu("abc", **options)


def test_the_trainer_picks_the_device(tmp_path: Path) -> None:
    class Model(nn.Linear):
        def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
            assert is_ours(x)
            y = super().forward(x)
            assert y.dtype == torch.bfloat16
            return {"loss": y.float().square().mean()}

    def train(steps: int, **options: Any) -> Any:
        settings = transformers.TrainingArguments(str(tmp_path), max_steps=steps, bf16=True)
        trainer = transformers.Trainer(Model(2, 1), settings, train_dataset=[{"x": torch.ones(2)}])
        trainer.train(**options)
        return trainer

    assert is_ours(train(1).accelerator.prepare(nn.Linear(1, 1)).weight)
    assert train(2, resume_from_checkpoint=True).state.global_step == 2


def launch_triton() -> None:
    triton = pytest.importorskip("triton")

    @triton.jit
    def twice(x):  # noqa: ANN001, ANN202 (Triton gives annotations a meaning)
        pass

    twice[(1,)](torch.ones(1).cuda())


def build_extension() -> None:
    torch.utils.cpp_extension.load("fast", ["fast.cpp", "fast.cu"], build_directory="absent")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (launch_triton, "the Triton kernel twice"),
        (build_extension, "the CUDA extension fast"),
        (torch.cuda.CUDAGraph, "a CUDA graph"),
        (lambda: torch.cuda.make_graphed_callables(abs, ()), "a CUDA graph"),
        (lambda: torch.distributed.init_process_group("nccl"), "NCCL"),
        (lambda: torch.ones(1, device="cuda:1"), "one GPU"),
        (lambda: torch.ones(1).cuda(1), "one GPU"),
        (lambda: torch.cuda.set_device(1), "one GPU"),
        (torch.cuda.cudart, r"torch.cuda.cudart\(\)"),
        (lambda: torch._C._VariableFunctions.ones(1, device="cuda"), "does not translate"),
    ],
)
def test_what_cannot_work_is_named(call: Callable[[], Any], words: str) -> None:
    with pytest.raises(RuntimeError, match=f"{words}.*\nFix: "):
        call()


def test_packages_of_cuda_kernels_look_absent() -> None:
    assert importlib.util.find_spec("flash_attn") is None
    with pytest.raises(ModuleNotFoundError) as caught:
        importlib.import_module("xformers.ops")
    explain(caught.value)
    assert str(caught.value).startswith("the package xformers needs CUDA")


def test_an_op_that_only_cuda_has_is_explained() -> None:
    library = torch.library.Library("extension", "DEF")
    library.define("fast(Tensor x) -> Tensor")
    library.impl("fast", torch.clone, "CUDA")
    with pytest.raises(NotImplementedError, match="extension::fast") as caught:
        torch.ops.extension.fast(torch.ones(1).cuda())
    explain(caught.value)
    assert "CUDA extension that raised this" in str(caught.value)
