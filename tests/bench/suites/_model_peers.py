"""An image model in PyTorch: its right results in f32, and its time in f16 as a CUDA graph."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import torch

import image_models
from suites._attention import with_each_back_end
from suites._compare import Comparison
from suites._graphs import fastest
from suites._hosts import norm_error
from suites._timing import Call

ROUND_SECONDS = 0.03


class Expected(NamedTuple):
    results: torch.Tensor
    seconds: float | None = None
    error: float | None = None  # The peer's own.


def _call(model: Any, x: torch.Tensor, device: str, dtype: torch.dtype, trains: bool) -> Call:
    model, x = image_models.placed(model, x, device, dtype)
    if not trains:
        return torch.no_grad()(lambda: model(x))
    classes, parameters = image_models.labels(len(x), device), list(model.train().parameters())
    return lambda: torch.autograd.grad(image_models.loss(model, x, classes), parameters)


def _forms(model: Any, call: Call) -> dict[str, Call]:
    if not any(getattr(module, "fused_attn", False) for module in model.modules()):
        return {"PyTorch": call}
    forms = with_each_back_end(lambda _: call()).items()
    return {name: functools.partial(form, torch) for name, form in forms}


def expected(comparison: Comparison, model: Any, batch: int, *, trains: bool) -> Expected:
    host: Any = comparison.host
    in_type = functools.partial(_call, model, image_models.images(model, batch), host.device)
    results = image_models.joined(in_type(torch.float32, trains)())
    if comparison.peer:
        with comparison.guarded(f"{model.pretrained_cfg['architecture']}, as a CUDA graph"):
            best = fastest(host, _forms(model, in_type(torch.float16, trains)), ROUND_SECONDS)
            error = norm_error(image_models.joined(best.result), results)
            return Expected(results, best.seconds, error)
    return Expected(results)
