"""Loss functions."""

from __future__ import annotations

from typing import Any

from ... import ops
from ..._array import Array
from .._table import kernel
from .common import f32, iota
from .indexing import checked, gather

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
