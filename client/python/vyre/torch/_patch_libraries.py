"""Mends the libraries that know only a fixed list of devices, if the program imports them."""

from __future__ import annotations

import contextlib
import os
from typing import Any
from unittest import mock

import torch

from ._patching import Function, after_import, wraps
from ._storage import DEVICE, NAME, names_ours, require_device


class _FileOnDevice(contextlib.AbstractContextManager[Any]):
    def __init__(self, file: Any) -> None:
        self._file = file

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __exit__(self, *details: object) -> None:
        self._file.__exit__(*details)

    def get_tensor(self, name: str) -> Any:
        return self._file.get_tensor(name).to(DEVICE)

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self._file.offset_keys()}


def _safetensors(module: Any) -> None:
    """For load_file() and load_model()."""

    @wraps(module, "safe_open")
    def _(original: Function, *args: Any, **kwargs: Any) -> Any:
        if not names_ours(kwargs.get("device")):
            return original(*args, **kwargs)
        require_device(kwargs.pop("device"))
        return _FileOnDevice(original(*args, **kwargs))


def _trainer(module: Any) -> None:
    """It would move the model to CUDA or the CPU, while Accelerate moves the batches to vyre."""

    @wraps(vars(module.TrainingArguments)["_setup_devices"], "func")
    def _(original: Function, arguments: Any) -> Any:
        asks_for_cpu = module.strtobool(os.environ.get("ACCELERATE_USE_CPU", "False"))
        if arguments.use_cpu or asks_for_cpu or "ACCELERATE_TORCH_DEVICE" in os.environ:
            return original(arguments)
        with (
            mock.patch.dict(os.environ, ACCELERATE_TORCH_DEVICE=NAME),
            mock.patch.multiple(torch.cuda, is_available=lambda: False, device_count=lambda: 1),
        ):
            return original(arguments)


def apply() -> None:
    # By default transformers would swap a model's layers for compiled ones of another device's.
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    after_import("safetensors.torch", _safetensors)
    after_import("transformers.training_args", _trainer)
