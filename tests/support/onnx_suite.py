"""Runs the node tests of ONNX's own backend suite, and judges them as its runner does."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import vyre
import vyre.onnx


class Verdicts(NamedTuple):
    passed: list[str]
    refused: list[str]  # When the model was prepared, and never later.
    wrong: dict[str, str]


@functools.cache
def node_tests() -> list[Any]:
    with warnings.catch_warnings(action="ignore"):  # Making the expected values divides by zero.
        return load_model_tests(kind="node")


def _arrays(values: Iterable[Any]) -> list[Any]:
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def judge(tests: Iterable[Any]) -> Verdicts:
    verdicts = Verdicts([], [], {})
    for test in tests:
        model = None
        try:
            model = vyre.onnx.prepare(test.model)
            for inputs, wanted in test.data_sets:
                outputs = model.run(_arrays(inputs))
                Runner.assert_similar_outputs(_arrays(wanted), outputs, test.rtol, test.atol)
            verdicts.passed.append(test.name)
        except (AssertionError, vyre.Error) as error:
            if model is None and getattr(error, "code", "") == "E_UNSUPPORTED":
                verdicts.refused.append(test.name)
            else:
                verdicts.wrong[test.name] = str(error)
    return verdicts
