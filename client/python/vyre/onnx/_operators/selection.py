"""Operators whose results have a size that depends on the values."""

from __future__ import annotations

import math
from typing import Literal

import vyre

from ... import _selection
from ..._array import Array, requiring
from .._table import operator
from .common import along, axis_of, iota, op, program, widened


@operator("NonZero", waits=True)
def non_zero(x: Array) -> Array:
    found = vyre.stack(_selection.coordinates(x.reshape(x.shape or 1) != 0)).astype("i64")
    return found if x.ndim else found[:0]


@operator("Compress", waits=True)
def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    """What the condition does not reach is left out, and so is what it has to spare."""
    x, axis = (x.flatten(), 0) if axis is None else (x, axis_of(axis, x.ndim))
    return op("gather", x, _selection.positions(condition[: x.shape[axis]]), axis=axis)


@operator("Unique", waits=True)
def unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> list[Array]:
    x, axis = (x.flatten(), 0) if axis is None else (x, axis_of(axis, x.ndim))
    # Slices with no elements are all equal.
    keys, along_keys = (x, axis) if x.size else (vyre.zeros(x.shape[axis], "i32"), 0)
    if not keys.size:
        return [x, *[vyre.zeros(0, "i64")] * 3]
    firsts, members, sizes = _selection.groups(keys, along_keys, sorts=True)
    if not sorted:
        order = op("argsort", firsts)
        firsts, sizes = op("gather", firsts, order), op("gather", sizes, order)
        members = op("gather", op("argsort", order), members)
    return [
        op("gather", x, firsts, axis=axis),
        *(y.astype("i64") for y in (firsts, members, sizes)),
    ]


def _corners(boxes: Array, is_centred: bool) -> Array:
    """The two least coordinates of each box, and then the two greatest."""
    a, b = boxes[..., :2], boxes[..., 2:]
    ends = (a - b / 2, a + b / 2) if is_centred else (op("minimum", a, b), op("maximum", a, b))
    return vyre.concatenate(ends, -1)


@operator("NonMaxSuppression", waits=True)
def non_max_suppression(
    boxes: Array,
    scores: Array,
    max_output_boxes_per_class: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Array:
    images, classes, count = scores.shape
    if boxes.shape != (images, count, 4):
        raise ValueError("it needs four coordinates for each box that has scores")
    if max_output_boxes_per_class is None or not scores.size:
        return vyre.zeros((0, 3), "i64")
    most = op("clamp", max_output_boxes_per_class.reshape(()), min=0, max=2**31 - 1).astype("i32")
    threshold = vyre.zeros(()) if iou_threshold is None else iou_threshold.reshape(())
    label = "NonMaxSuppression, whose iou_threshold must be from 0 to 1"
    threshold = requiring(threshold, (threshold >= 0) & (threshold <= 1), label)

    # The number of boxes often depends on the image, so the kernels are made for a power of two.
    room = max(1 << (count - 1).bit_length(), 128)
    scores = widened(scores)
    if score_threshold is None:
        candidates = vyre.full((images, classes), count, "i32")
    else:
        competes = scores > score_threshold.reshape(())
        scores = op("where", competes, scores, -math.inf)
        candidates = op("sum", competes.astype("i32"), axis=[2])
    scores = op("pad", scores, before=[0, 0, 0], after=[0, 0, room - count], value=-math.inf)
    order = op("argsort", scores, descending=True).astype("i32")
    corners = _corners(widened(boxes), bool(center_point_box))
    corners = op("pad", corners, before=[0, 0, 0], after=[0, room - count, 0])

    kept, counts = vyre.zeros(order.shape, "i32"), vyre.zeros(candidates.shape, "i32")
    program("suppression")(
        corners, order, candidates, most, threshold, vyre.zeros((), "i32"), kept, counts
    )
    at = _selection.positions(along(iota(room), 2, 3) < counts[..., None])
    columns = at // (classes * room), at // room % classes, op("gather", kept.flatten(), at)
    return vyre.stack(columns, 1).astype("i64")
