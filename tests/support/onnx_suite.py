"""Runs the node tests of ONNX's own backend suite, and judges them as its runner does."""

from __future__ import annotations

import copy
import functools
import re
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import vyre
import vyre.onnx


class Verdicts(NamedTuple):
    passed: list[str]
    refused: list[str]  # When the model was prepared, and never later.
    wrong: dict[str, str]
    apart: list[str]  # Right by a check of their own, since their expected values cannot be met.


@functools.cache
def node_tests() -> list[Any]:
    with warnings.catch_warnings(action="ignore"):  # Making the expected values divides by zero.
        return load_model_tests(kind="node")


def _arrays(values: Iterable[Any]) -> list[Any]:
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def _check_as_given(test: Any, model: Any, inputs: list[Any], wanted: list[Any]) -> None:
    Runner.assert_similar_outputs(wanted, model.run(inputs), test.rtol, test.atol)


def _check_mean(test: Any, model: Any, inputs: list[Any], wanted: list[Any]) -> None:
    """The mean of Bernoulli's result is its input, and so is that of Dropout's."""
    # ONNX's own expansion of Bernoulli compares the wrong way round.
    mean = 1 - inputs[0] if test.name.endswith("_expanded") else inputs[0]
    runs = [model.run(inputs) for _ in range(400)]
    assert [(y.shape, y.dtype) for y in runs[0]] == [(y.shape, y.dtype) for y in wanted]
    draws = np.array([outputs[0] for outputs in runs], np.float64)
    assert draws.std(0).any()
    assert (abs(draws.mean(0) - mean) <= 6 * (draws.std(0) + 0.1) / len(runs) ** 0.5).all()


def _check_inverse_dft(test: Any, model: Any, inputs: list[Any], _wanted: list[Any]) -> None:
    z = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    _check_as_given(test, model, inputs, [np.stack([z.real, z.imag], -1).astype(np.float32)])


def _check_unpadded_pool(test: Any, model: Any, inputs: list[Any], _wanted: list[Any]) -> None:
    """With no padding, count_include_pad can change nothing."""
    node = copy.deepcopy(test.model.graph.node[0])
    next(x for x in node.attribute if x.name == "count_include_pad").i = 0
    _check_as_given(test, model, inputs, ReferenceEvaluator(node).run(None, {"x": inputs[0]}))


_OWN_CHECKS = {
    # They expect the numbers of NumPy's generator.
    r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?": _check_mean,
    # They expect NumPy's rounding error in f32, of 1.9e-7, where the exact result is 0.
    r"test_dft_inverse(_opset19)?": _check_inverse_dft,
    # It counts as padding what ceil_mode lets a window overhang, unlike onnxruntime and PyTorch.
    r"test_averagepool_3d_dilations_large_.*_pad_is_1_ceil_mode_is_True": _check_unpadded_pool,
}


def judge(tests: Iterable[Any]) -> Verdicts:
    verdicts = Verdicts([], [], {}, [])
    for test in tests:
        own = [check for names, check in _OWN_CHECKS.items() if re.fullmatch(names, test.name)]
        model, check = None, own[0] if own else _check_as_given
        try:
            model = vyre.onnx.prepare(test.model)
            for inputs, wanted in test.data_sets:
                check(test, model, _arrays(inputs), _arrays(wanted))
            (verdicts.apart if own else verdicts.passed).append(test.name)
        except (AssertionError, vyre.Error) as error:
            if model is None and getattr(error, "code", "") == "E_UNSUPPORTED":
                verdicts.refused.append(test.name)
            else:
                verdicts.wrong[test.name] = str(error)
    return verdicts
