"""A process that runs one of timm's models on vyre, by one route.

    model_runner.py ONNX|torch.compile|training MODEL FOLDER BATCH...

It compiles the model for each batch size, saves its results as FOLDER/BATCH.npy, and writes a line.
It then times each batch size that it reads, and answers in a line of JSON. The ONNX route leaves
its model in the folder too.
"""

from __future__ import annotations

import json
import os
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import image_models
import vyre
from suites._timing import Call, discarding, seconds_a_call

ROUND_SECONDS = 0.05

# Gives a call on these images, which are then on the device.
Route = Callable[[torch.Tensor], Call]


def through_onnx(model: Any, folder: Path) -> Route:
    """One export serves every batch size. The older exporter is several times as quick."""
    from vyre.onnx import prepare

    path, example = folder / "model.onnx", (image_models.images(model, 2),)
    names: dict[str, Any] = {"input_names": ["images"], "dynamic_axes": {"images": {0: "batch"}}}
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, example, str(path), opset_version=20, dynamo=False, **names)
    prepared = prepare(path, products="f16")

    def route(images: torch.Tensor) -> Call:
        x = vyre.array(images.numpy())
        return lambda: prepared(x)[0]

    return route


def through_torch(model: Any, _folder: Path) -> Route:
    def route(images: torch.Tensor) -> Call:
        placed, x = image_models.placed(model, images, "vyre", torch.float16)
        compiled = torch.compile(placed, backend="vyre", dynamic=False)
        return torch.inference_mode()(lambda: compiled(x))

    return route


def for_training(model: Any, _folder: Path) -> Route:
    def route(images: torch.Tensor) -> Call:
        placed, x = image_models.placed(model.train(), images, "vyre", torch.float16)
        classes, parameters = image_models.labels(len(x), "vyre"), list(placed.parameters())
        loss = torch.compile(image_models.loss, backend="vyre", dynamic=False)
        return lambda: torch.autograd.grad(loss(placed, x, classes), parameters)

    return route


ROUTES = {"ONNX": through_onnx, "torch.compile": through_torch, "training": for_training}


def _on_host(results: Any) -> Any:
    is_array = isinstance(results, vyre.Array)
    return results.numpy() if is_array else image_models.joined(results).numpy()


def _launches(call: Call, wait: Call) -> int:
    wait()
    before = vyre.status()["jobs"]["launches"]
    _held = call()
    wait()
    return int(vyre.status()["jobs"]["launches"] - before)


def _measure(call: Call, wait: Call) -> dict[str, float]:
    seconds = seconds_a_call(discarding(call), wait, ROUND_SECONDS)
    launches = _launches(call, wait)
    # A graph that PyTorch's back end cannot trace is lazy, and would do nothing for no reader.
    assert _launches(discarding(call), wait) > launches / 2, "a call leaves work for its reader"
    return {"seconds": seconds, "launches": launches}


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a library prints must not pass for an answer.
    how, name, folder, *batches = sys.argv[1:]
    torch.set_num_threads(2)  # Many of these processes start together.
    model, wait = image_models.create(name), vyre.synchronize
    if how != "ONNX":
        from vyre.torch import strict

        strict()
        wait = torch.get_device_module("vyre").synchronize
    route = ROUTES[how](model, Path(folder))
    ready: dict[int, tuple[Call, float]] = {}
    for batch in map(int, batches):
        try:
            call, began = route(image_models.images(model, batch)), time.monotonic()
            np.save(f"{folder}/{batch}.npy", _on_host(call()))
            ready[batch] = call, time.monotonic() - began
        except Exception:  # Another batch size may still work.
            traceback.print_exc()
    print("{}", file=answers)
    for batch in map(int, sys.stdin):
        figures = {}
        if batch in ready:
            call, first = ready[batch]
            figures = _measure(call, wait) | {"first": first}
        print(json.dumps(figures), file=answers)


if __name__ == "__main__":
    main()
