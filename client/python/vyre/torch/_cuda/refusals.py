"""Keeps the process from CUDA itself, and names whatever would need it."""

from __future__ import annotations

import functools
import os
import re
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from .._patching import after_import

# Libraries look for these, and use PyTorch's own ops if they are missing.
_CUDA_PACKAGES = (
    "apex",
    "bitsandbytes",
    "causal_conv1d",
    "cupy",
    "flash_attn",
    "flash_attn_3",
    "flash_attn_interface",
    "flashinfer",
    "liger_kernel",
    "mamba_ssm",
    "pycuda",
    "sageattention",
    "transformer_engine",
    "xformers",
)
# What compiled code says when it is given a tensor of vyre's, or finds no GPU.
_FROM_EXTENSION = re.compile(
    r"must be (a |on )?CUDA|is_cuda\(\)|no CUDA-capable device|No CUDA GPUs are available"
    r"|from the 'CPU' backend.*these backends: \[CUDA",
    re.IGNORECASE | re.DOTALL,
)
_USE_OPS = "Use PyTorch's own ops in its place, which torch.compile fuses."
_NO_GRAPHS = "Use torch.compile, which makes each call one job."


def _message(what: str, fix: str) -> str:
    return f"{what} needs CUDA itself, and this program runs on vyre\nFix: {fix}"


def _refuse(what: str, fix: str) -> NoReturn:
    raise NotImplementedError(_message(what, fix))


def _refuser(what: str, fix: str) -> Callable[..., NoReturn]:
    return lambda *_, **__: _refuse(what, fix)


def _refuse_context() -> NoReturn:
    """PyTorch calls this before any use of CUDA that the launcher has not translated."""
    what = "a call that the launcher does not translate"
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if not (module := str(frame.f_globals.get("__name__"))).startswith("torch.cuda"):
            break
        what = f"{module}.{frame.f_code.co_name}()"
    _refuse(what, 'Leave it out, or give its device as torch.device("cuda").')


def _change_triton(module: Any) -> None:
    def launch(kernel: Any, _grid: Any) -> NoReturn:
        while hasattr(kernel, "fn"):  # Each decorator adds a layer.
            kernel = kernel.fn
        _refuse(f"the Triton kernel {kernel.__name__}", _USE_OPS)

    module.KernelInterface.__getitem__ = launch


def _change_extensions(module: Any) -> None:
    build = module._jit_compile

    def build_for_cpu(name: str, sources: Any, *args: Any, **kwargs: Any) -> Any:
        files = [sources] if isinstance(sources, str) else sources
        if kwargs.get("with_cuda") or any(str(file).endswith((".cu", ".cuh")) for file in files):
            _refuse(f"the CUDA extension {name}", _USE_OPS)
        return build(name, sources, *args, **kwargs)

    module._jit_compile = build_for_cpu


def _refuse_nccl() -> None:
    start = torch.distributed.init_process_group

    @functools.wraps(start)
    def init_process_group(backend: Any = None, *args: Any, **kwargs: Any) -> None:
        if "nccl" in str(backend).lower():
            _refuse("NCCL", "Run the program as one process, since a daemon has one GPU.")
        start(backend, *args, **kwargs)

    for owner in (torch.distributed, torch.distributed.distributed_c10d):
        vars(owner).update(init_process_group=init_process_group, is_nccl_available=lambda: False)


def explain(error: BaseException) -> None:
    """Adds the cause and a fix to an error that other code raised for want of CUDA."""
    if isinstance(error, ModuleNotFoundError):
        if (package := str(error.name).partition(".")[0]) in _CUDA_PACKAGES:
            fix = "Use PyTorch's own ops in its place, such as scaled_dot_product_attention."
            error.msg = _message(f"the package {package}", fix)
    elif isinstance(error, RuntimeError) and _FROM_EXTENSION.search(str(error)):
        error.args = (f"{error}\n{_message('the CUDA extension that raised this', _USE_OPS)}",)


def install() -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if torch.cuda._is_compiled():
        torch._C._cuda_getDeviceCount()  # The count stays 0, even if the program sets the variable.
    for owner in (torch.cuda, torch.cuda.memory, torch.cuda.random):
        vars(owner)["_lazy_init"] = _refuse_context
    graphs = torch.cuda.graphs
    graphs.CUDAGraph.__new__ = _refuser("a CUDA graph", _NO_GRAPHS)  # type: ignore[method-assign]
    for name in ("graph_pool_handle", "make_graphed_callables"):
        for owner in (torch.cuda, graphs):
            setattr(owner, name, _refuser("a CUDA graph", _NO_GRAPHS))
    if torch.distributed.is_available():
        _refuse_nccl()
    after_import("triton.runtime.jit", _change_triton)
    after_import("torch.utils.cpp_extension", _change_extensions)
    for name in _CUDA_PACKAGES:
        sys.modules[name] = None  # type: ignore[assignment]  # Python then finds no such package.
