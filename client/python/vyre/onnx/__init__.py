"""Runs ONNX models on the daemon's GPU. The module follows ONNX's backend interface.

>>> import vyre.onnx
>>> model = vyre.onnx.prepare("model.onnx")
>>> outputs = model.run({"x": x})
"""

from __future__ import annotations

import importlib.util

if importlib.util.find_spec("onnx") is None:
    raise ModuleNotFoundError(
        "vyre.onnx needs the onnx package\nFix: Run `pip install onnx`.", name="onnx"
    )

from ._backend import is_compatible, operators, prepare, run_model, run_node, supports_device
from ._model import Model

__all__ = [
    "Model",
    "is_compatible",
    "operators",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]
