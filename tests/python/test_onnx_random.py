"""Operators with many attributes, in seeded random settings, beside onnxruntime.

Where onnxruntime refuses a node or departs from ONNX's definition, the definition will do as well.
$VYRE_TEST_CASES is how many cases of each kind run in the interpreter. A twentieth of them run on
the daemon too.
"""

import collections
import contextlib
import math
import os

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import vyre
import vyre.onnx
from interpreter import interpret
from onnx_cases import MAKERS, OPSETS, Random, by_onnxruntime, model_of
from vyre import _c, _graph

CASES = int(os.environ.get("VYRE_TEST_CASES", "60"))
NODES_IN_A_MODEL = 16


def in_onnxruntime(case, opset):
    with contextlib.suppress(Exception):  # Its errors have no base class of their own.
        return by_onnxruntime(*model_of([case], opset))


def in_interpreter(case, opset):
    model, inputs = model_of([case], opset)
    try:
        outputs = [y._node for y in vyre.onnx.prepare(model)._traced.__wrapped__(inputs)]
    except vyre.Error:
        return None
    recipe, leaves = _graph.linearize(_graph.steps_behind(outputs), outputs)
    declared = [_graph.Input(_c.IN, x.type, x.shape, x.cell) for x in leaves]
    program = _graph.build("case", recipe, declared)
    pointer, program.pointer = program.pointer, 0
    data = {f"in{i}": vyre.Array(x).numpy() for i, x in enumerate(leaves) if x.cell is None}
    return list(interpret(pointer, data).values())


def same(got, wanted):
    """An integer may be either neighbour of a value that is wanted halfway between them."""

    def close(x, y):
        if x.dtype.kind != "f" and y.dtype.kind == "f":
            return np.allclose(x, y, 0, 0.501)
        return x.dtype == y.dtype and np.allclose(x, y, 1e-4, 1e-4, equal_nan=True)

    if got is None or wanted is None:
        return got is wanted
    return all(x.shape == y.shape and close(x, y) for x, y in zip(got, wanted, strict=True))


def pooled(case):
    """A window at a time. onnxruntime leaves dilations out of SAME padding."""
    (x,), get = case.inputs, case.attributes.get
    rank, auto_pad, lines = x.ndim - 2, get("auto_pad", ""), []
    for axis, (length, size) in enumerate(zip(x.shape[2:], get("kernel_shape"), strict=True)):
        stride, dilation = (get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
        reach, (before, after) = dilation * (size - 1) + 1, get("pads", [0] * 2 * rank)[axis::rank]
        if auto_pad.startswith("SAME"):
            total = (math.ceil(length / stride) - 1) * stride + reach - length
            before = int((total + (auto_pad == "SAME_LOWER")) / 2)
            after = total - before
        turns = (before + length + after - reach) / stride
        starts = np.arange((math.ceil(turns) if get("ceil_mode") else int(turns)) + 1) * stride
        taps = [np.arange(at, at + reach, dilation) for at in starts - before if at < length]
        lines.append([(t[(t >= 0) & (t < length)], (t < length + after).sum()) for t in taps])
    y = np.zeros((*x.shape[:2], *map(len, lines)), x.dtype)
    found, places = np.zeros(y.shape, np.int64), np.arange(x.size).reshape(x.shape)
    for at in np.ndindex(y.shape):
        taps, counts = zip(*(line[i] for line, i in zip(lines, at[2:], strict=True)), strict=True)
        values, where = (a[at[:2]][np.ix_(*taps)].ravel() for a in (x, places))
        if case.operator == "AveragePool":
            count = math.prod(counts) if get("count_include_pad") else values.size
            y[at] = values.sum() / max(count, 1)
        elif values.size:
            y[at], found[at] = values.max(), where[values.argmax()]
        else:
            y[at], found[at] = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min, -1
    return [y, found][: case.outputs]


def reflected(case):
    """onnxruntime reflects only once, and so refuses pads as long as the axis."""
    x, *rest = case.inputs
    pads = np.reshape(case.attributes.get("pads") or rest[0], (2, -1))
    widths = np.zeros((x.ndim, 2), int)
    widths[rest[2] if rest[2:] else slice(None)] = pads.T
    kept = (
        slice(-min(a, 0), max(n + min(b, 0), 0)) for n, (a, b) in zip(x.shape, widths, strict=True)
    )
    return [np.pad(x[tuple(kept)], widths.clip(0), "reflect")]


def by_definition(case, opset):
    """Yields what else is right, other than onnxruntime's result for the node as it is."""
    x, *rest = case.inputs
    mode, axes = case.attributes.get("mode"), case.attributes.get("axes", [])
    if case.operator.endswith("Pool"):
        yield pooled(case)
    elif mode == "reflect":
        yield reflected(case)
    else:
        if case.operator == "Resize" and axes:  # With negative axes it ignores the aspect ratio.
            case = case._replace(attributes=case.attributes | {"axes": [i % x.ndim for i in axes]})
        if mode == "linear":  # It truncates integers.
            case = case._replace(inputs=[x.astype("f4"), *rest])
        yield in_onnxruntime(case, opset)
        model, inputs = model_of([case], opset)
        with contextlib.suppress(Exception):
            yield ReferenceEvaluator(model).run(None, inputs)


@pytest.mark.parametrize("make", MAKERS)
def test_random_nodes_agree_with_onnxruntime(daemon, make):
    tally, wrong, runnable = collections.Counter(), [], collections.defaultdict(list)
    opsets = [opset for opset in OPSETS if opset >= 12 or make.__name__ != "einsum"]
    for seed in range(CASES):
        opset = opsets[seed % len(opsets)]
        case = make(Random(opset, seed))
        got, wanted = in_interpreter(case, opset), in_onnxruntime(case, opset)
        if same(got, wanted):
            tally["refused by both" if got is None else "as onnxruntime"] += 1
        elif got is not None and any(same(got, y) for y in by_definition(case, opset)):
            tally["as defined"] += 1
        elif wanted is None and not any(y.size for y in got):
            tally["empty, where onnxruntime refuses"] += 1
        else:
            wrong.append(seed)
        if got is not None and seed < CASES // 20:
            runnable[opset].append((seed, case, got))

    for opset, entries in runnable.items():
        for start in range(0, len(entries), NODES_IN_A_MODEL):
            batch = entries[start : start + NODES_IN_A_MODEL]
            outputs = iter(vyre.onnx.run_model(*model_of([case for _, case, _ in batch], opset)))
            wrong += [seed for seed, _, y in batch if not same([next(outputs) for _ in y], y)]
            tally["on the daemon too"] += len(batch)
    print(dict(tally))
    assert wrong == []
    assert tally["as onnxruntime"] > CASES / 2
