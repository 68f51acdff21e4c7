"""Loss functions."""

from __future__ import annotations

from typing import Any

from ... import ops
from ..._array import Array
from .._table import kernel
from .common import cast, dtype_of, f32, iota
from .indexing import checked, gather, scatter_add

NONE, MEAN, SUM = range(3)  # PyTorch's numbers for the reductions.


def _classes(x: Array, targets: Array, weight: Array | None, ignored: int) -> tuple[Array, ...]:
    """Which targets count, their classes and their weights, with an axis in the classes' place."""
    axis = min(1, x.ndim - 1)
    targets = targets.reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :]).astype("i64")
    counts = targets != ignored
    classes = checked(ops.where(counts, targets, 0), x.shape[axis])
    weights = f32(1) if weight is None else ops.gather(f32(weight), classes)
    return counts, classes, ops.where(counts, weights, 0)


@kernel("nll_loss_forward", "nll_loss2d_forward")
def nll_loss(
    x: Array, targets: Array, weight: Array | None, reduction: int, ignored: int
) -> tuple[Any, Any]:
    counts, classes, weights = _classes(x, targets, weight, ignored)
    losses = ops.where(counts, -f32(gather(x, min(1, x.ndim - 1), classes)) * weights, 0)
    if reduction == NONE and x.ndim > 1:
        return losses, 0
    return losses.sum() / weights.sum() if reduction == MEAN else losses.sum(), weights.sum()


@kernel("nll_loss_backward", "nll_loss2d_backward")
def nll_loss_backward(
    grad: Array,
    x: Array,
    targets: Array,
    weight: Array | None,
    reduction: int,
    ignored: int,
    total: Array,
) -> Array:
    """A comparison fuses with the gradient of log_softmax, where a scatter would not."""
    counts, classes, weights = _classes(x, targets, weight, ignored)
    grad = f32(grad).reshape(classes.shape if reduction == NONE else ())
    scale = -weights * (grad / f32(total) if reduction == MEAN else grad)
    return ops.where(counts & (iota(x.shape, min(1, x.ndim - 1)) == classes), scale, 0)


def _by_row(grad: Array, x: Array, reduction: int) -> Array:
    """The gradient of a loss that is a mean over each row's classes, for each term of the mean."""
    rows, classes = x.shape
    return f32(grad).reshape(-1, 1) / (classes * rows if reduction == MEAN else classes)


def _rows(x: Array) -> Array:
    return x.reshape((1,) * (2 - x.ndim) + x.shape)


@kernel("multi_margin_loss_backward", meta=False)
def multi_margin_backward(
    grad: Array,
    x: Array,
    targets: Array,
    p: int,
    margin: float,
    weight: Array | None,
    reduction: int,
) -> Array:
    rows = f32(_rows(x))
    classes = checked(targets.reshape(len(rows), 1), rows.shape[1])
    is_target = iota(rows.shape, 1) == classes
    excess = margin - gather(rows, 1, classes) + rows
    slopes = ops.where((excess > 0) & ~is_target, f32(1) if p == 1 else 2 * excess, 0)
    slopes = ops.where(is_target, -slopes.sum(1, keepdims=True), slopes)
    weights = 1 if weight is None else ops.gather(f32(weight).flatten(), classes)
    return cast(slopes * weights * _by_row(grad, rows, reduction), dtype_of(x)).reshape(x.shape)


@kernel("multilabel_margin_loss_backward", meta=False)
def multilabel_margin_backward(
    grad: Array, x: Array, targets: Array, reduction: int, is_target: Array
) -> Array:
    """Each row of targets lists classes, up to its first negative number."""
    rows, targets = f32(_rows(x)), _rows(targets)
    is_listed = (targets < 0).cumsum(1) == 0
    classes = ops.where(is_listed, targets, 0)
    # The axes are the row, the place in its list, and the other class.
    is_close = 1 - gather(rows, 1, classes)[:, :, None] + rows[:, None] > 0
    counts = f32(is_close & is_listed[:, :, None] & (_rows(is_target) == 0)[:, None])
    slopes = scatter_add(counts.sum(1), 1, classes, -counts.sum(2)).reshape(rows.shape)
    return cast(slopes * _by_row(grad, rows, reduction), dtype_of(x)).reshape(x.shape)
