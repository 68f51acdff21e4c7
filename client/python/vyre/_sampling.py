"""Reads an image between its elements, for the PyTorch device and for ONNX."""

from __future__ import annotations

import math

from . import _creation, _shaping, ops
from ._array import Array
from ._math import where

# The modes and the paddings of a grid, by PyTorch's numbers.
LINEAR, NEAREST, CUBIC = range(3)
ZEROS, BORDER, REFLECTION = range(3)


def cubic(distance: Array, a: float = -0.75) -> Array:
    """Keys's kernel, whose slope at a distance of 1 is a."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (distance - 1) * (distance - 2) * (distance - 2)
    return where(distance <= 1, near, where(distance < 2, far, 0))


def taps(points: Array, radius: int) -> tuple[Array, Array]:
    """The positions around each point, and their weights, along a new last axis."""
    offsets = ops.iota(shape=[2 * radius], dtype="f32") - (radius - 1)
    whole = ops.floor(points)[..., None]
    # Unlike abs(), this has the right slope at a point that is exactly on an element.
    distances = (points[..., None] - whole - offsets) * where(offsets > 0, -1.0, 1.0)
    return whole + offsets, 1 - distances if radius == 1 else cubic(distances)


def _brought_inside(points: Array, length: int, padding: int, aligned: bool) -> Array:
    if padding == ZEROS:
        return points
    if padding == REFLECTION and length > 1:
        start, span = (0.0, length - 1) if aligned else (-0.5, length)
        turned = points - start - 2 * span * ops.floor((points - start) / (2 * span))
        points = where(turned < span, turned, 2 * span - turned) + start
    # A point on the border has no gradient.
    return where(points > 0, where(points < length - 1, points, length - 1), 0)


def _grid_taps(
    points: Array, length: int, mode: int, padding: int, aligned: bool
) -> tuple[Array, Array]:
    if mode == CUBIC:
        places, weights = taps(points, 2)
        return ops.round(_brought_inside(places, length, padding, aligned)), weights
    points = _brought_inside(points, length, padding, aligned)
    if mode == NEAREST:
        return ops.round(points)[..., None], _creation.ones((*points.shape, 1))
    return taps(points, 1)


def sample(
    x: Array, points: list[Array], mode: int = LINEAR, padding: int = ZEROS, aligned: bool = False
) -> Array:
    """Reads [batch, channels, *lengths] as [batch, channels, count], in f32.

    `points` has, for each axis, the [batch, count] positions along it.
    """
    batch, channels, *lengths = x.shape
    # The axes are the batch, the point, and then the taps along each axis of the image.
    flat = ops.iota(shape=[batch, 1])
    weight, is_inside = _creation.ones(()), _creation.ones((), "bool")
    for i, length in enumerate(lengths):
        along = _grid_taps(points[i], length, mode, padding, aligned)
        places, weights = (_shaping.expand_dims(each, range(2, 2 + i)) for each in along)
        flat = flat[..., None] * length + places.astype("i32")
        weight = weight[..., None] * weights
        is_inside = is_inside[..., None] & (places >= 0) & (places < length)
    count = batch * math.prod(lengths)
    planes = x.astype("f32").swapaxes(0, 1).reshape(channels, count)
    terms: Array = ops.gather(planes, where(is_inside, flat, count), axis=1) * weight
    return terms.sum(tuple(range(3, terms.ndim))).swapaxes(0, 1)


def grid_sample(x: Array, grid: Array, mode: int, padding: int, aligned: bool) -> Array:
    """The same for a grid, whose coordinates go from -1 to 1, with the last axis's first."""
    (batch, channels, *lengths), spatial = x.shape, grid.shape[1:-1]
    grid = grid.astype("f32").reshape(batch, math.prod(spatial), len(lengths))
    points = [
        (grid[..., -1 - i] + 1) * ((length - aligned) / 2) - (0 if aligned else 0.5)
        for i, length in enumerate(lengths)
    ]
    return sample(x, points, mode, padding, aligned).reshape(batch, channels, *spatial)
