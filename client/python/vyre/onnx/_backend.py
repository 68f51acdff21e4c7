"""The functions of ONNX's backend interface."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from .. import _sharing
from .._errors import Error
from . import _load, _operators, _packing, _patterns, _place, _rewrite, _simplify, _weights  # noqa: F401
from ._graph import Graph, Host
from ._model import Model
from ._source import Given, Source
from ._table import OPERATORS

_PRODUCT_TYPES = {"f16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16}


def supports_device(device: str) -> bool:
    """Whether it is "CPU", ONNX's default. Whatever it is called, the device is the daemon's."""
    return device == "CPU"


def operators() -> list[str]:
    """The operators that are supported directly. ONNX defines many more in terms of these."""
    fused = [name for name in OPERATORS if name.startswith("com.microsoft.")]
    return sorted([*filter(onnx.defs.has, {*OPERATORS, *_place.MEASURES, "Constant"}), *fused])


def _check_device(device: str) -> None:
    if not supports_device(device):
        fix = "Leave it out: a model runs on the daemon's device."
        raise Error("E_ARGUMENT", f"the device is given as {device!r}", fix)


def _checked(source: Source) -> Graph:
    graph = _load.load(source)
    _simplify.resolve_casts(graph)
    _place.refuse_unsupported(graph, _place.place(graph))
    return graph


def _rewritten(source: Source, products: str) -> tuple[Graph, _place.Placement]:
    graph = _checked(source)
    _packing.match_4bit_layers(graph)
    _packing.hold_narrow_integers(graph)
    _patterns.match_patterns(graph)
    _rewrite.merge_products(graph)
    _rewrite.put_summed_axes_last(graph, narrows=products != "f32")
    if products != "f32":
        _rewrite.narrow_products(graph, _PRODUCT_TYPES[products])
    _simplify.remove_repeats(graph)
    return graph, _place.place(graph)


def _name_to_share(share: str | bool, model: Given) -> str:
    if isinstance(share, str):
        return share
    if share is True and isinstance(model, str | os.PathLike):
        return _sharing.name_for(model)
    raise Error("E_ARGUMENT", f"share is {share!r}", "Give a name, or True with a model's path.")


def is_compatible(model: Given, device: str = "CPU", **_options: Any) -> bool:
    """Whether prepare() would accept the model. It needs no daemon."""
    try:
        _check_device(device)
        _checked(Source(model))
    except Error:
        return False
    return True


def prepare(
    model: Given,
    device: str = "CPU",
    *,
    share: str | bool | None = None,
    mode: int = 0o600,
    group: int = 0,
    products: Literal["f32", "f16", "bf16"] = "f32",
    cache_size: int = 64,
) -> Model:
    """Checks a model, which is a ModelProto, its bytes or a path, and uploads its weights.

    All that it uses and is not supported is listed in one error. With `share`, which is a name or
    True, the weights are attached if the same ones are published. Otherwise they are published with
    `mode` and `group`, in place of any others of that name. `products` rounds the operands of f32
    matrix products, convolutions and attention. The plans for the latest `cache_size` shapes are
    kept.
    """
    if products != "f32" and products not in _PRODUCT_TYPES:
        raise Error("E_ARGUMENT", f"products is {products!r}", "Give f32, f16 or bf16.")
    _check_device(device)
    source = Source(model)
    sharing = _weights.Sharing(_name_to_share(share, model), mode, group) if share else None
    graph, placement = _rewritten(source, products)
    weights = _weights.upload(
        _weights.weights_of(graph, placement),
        source,
        lambda: _weights.weights_of(*_rewritten(source, products)),
        sharing,
    )
    return Model(graph, placement, weights, cache_size)


def run_model(model: Given, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Host, ...]:
    """Prepares a model and runs it once."""
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: NodeProto,
    inputs: Sequence[Any],
    device: str = "CPU",
    outputs_info: object = None,
    *,
    opset_version: int | None = None,
) -> tuple[Host, ...]:
    """Runs one operator on a value for each input that it names. `outputs_info` is not needed."""
    values = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in values.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opset = opset_version or min(_place.NEWEST_OPSET, onnx.defs.onnx_opset_version())
    graph = helper.make_graph([node], "node", declared, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    return run_model(model, values, device)
