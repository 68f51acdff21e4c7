"""The fused optimisers, what surrounds the step of any optimiser, and the ops of GradScaler.

An op on lists is run once for each parameter, so that parameters of one shape share a trace. All
its numbers and flags are run-time scalars, so that a schedule never traces again.
"""

from __future__ import annotations

import functools
import math
import weakref
from typing import Any

import torch
from torch._ops import OpOverload
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from .. import _math, ops
from .._array import Array
from . import _dispatch, _host, _invoke, _kernel, _storage, _table
from ._dynamo import hidden_from_dynamo
from ._fallback import is_ours
from ._invoke import Call
from ._kernel import Function
from ._ops.common import cast, f32

_List = list[Array]  # Of one array, or of none if the optimiser does not keep that state.

_aten = torch.library.Library("aten", "IMPL")
_FUNCTIONS: dict[OpOverload, Function] = {}
_has_stepped = weakref.WeakSet[torch.optim.Optimizer]()


def _for_each_parameter(*names: str) -> Function:
    def enter(function: Function) -> Function:
        _FUNCTIONS.update({op: function for name in names for op in _table.overloads(name)})
        return function

    return enter


def _choose(flag: Any, a: Array, b: Array) -> Array:
    return _math.where(cast(flag, torch.bool), a, b)


def _update(found_inf: Array | None, targets: _List, value: Array) -> None:
    """GradScaler skips a step by setting `found_inf`."""
    for x in targets:
        x[...] = value if found_inf is None else _math.where(found_inf == 1, f32(x), value)


def _gradient(grads: _List, maximize: Any, scale: Array | None, found_inf: Array | None) -> Array:
    """The direction to descend against. A scaled gradient is left unscaled."""
    grad = f32(grads[0])
    if scale is not None:
        _update(found_inf, grads, grad := grad / scale)
    return _choose(maximize, -grad, grad)


def _decayed(grad: Array, x: Array, weight_decay: Any) -> Array:
    """Without decay, an infinite parameter must not make its gradient NaN."""
    return _choose(weight_decay, grad + f32(weight_decay) * x, grad)


def _bias_correction(beta: Array, step: Array) -> Array:
    """1 - beta^step, without the cancellation of the first steps."""
    return -ops.expm1(step * ops.log1p(beta - 1))


@_for_each_parameter("_fused_adam_", "_fused_adamw_")
def _adam(
    params: _List,
    grads: _List,
    means: _List,
    squares: _List,
    most_squares: _List,
    steps: _List,
    *,
    lr: Any,
    beta1: Any,
    beta2: Any,
    weight_decay: Any,
    eps: Any,
    maximize: Any,
    grad_scale: Array | None,
    found_inf: Array | None,
    call: Call,
) -> None:
    x, step, lr, beta1, beta2 = map(f32, (params[0], steps[0], lr, beta1, beta2))
    grad = _gradient(grads, maximize, grad_scale, found_inf)
    if call.op._opname == "_fused_adamw_":
        x = x * (1 - lr * f32(weight_decay))
    else:
        grad = _decayed(grad, x, weight_decay)
    _update(found_inf, means, mean := beta1 * f32(means[0]) + (1 - beta1) * grad)
    _update(found_inf, squares, square := beta2 * f32(squares[0]) + (1 - beta2) * grad * grad)
    if most_squares:
        _update(found_inf, most_squares, square := ops.maximum(f32(most_squares[0]), square))
    spread = ops.sqrt(square) * ops.rsqrt(_bias_correction(beta2, step)) + f32(eps)
    _update(found_inf, params, x - lr / _bias_correction(beta1, step) * mean / spread)


@_for_each_parameter("_fused_sgd_")
def _sgd(
    params: _List,
    grads: _List,
    velocities: _List,
    *,
    weight_decay: Any,
    momentum: Any,
    lr: Any,
    dampening: Any,
    nesterov: Any,
    maximize: Any,
    is_first_step: Any,
    grad_scale: Array | None,
    found_inf: Array | None,
) -> None:
    x, momentum = f32(params[0]), f32(momentum)
    grad = _decayed(_gradient(grads, maximize, grad_scale, found_inf), x, weight_decay)
    if velocities:
        carried = momentum * f32(velocities[0]) + (1 - f32(dampening)) * grad
        _update(found_inf, velocities, velocity := _choose(is_first_step, grad, carried))
        grad = _choose(nesterov, grad + momentum * velocity, velocity)
    _update(found_inf, params, x - f32(lr) * grad)


@_for_each_parameter("_fused_adagrad_")
def _adagrad(
    params: _List,
    grads: _List,
    sums: _List,
    steps: _List,
    *,
    lr: Any,
    lr_decay: Any,
    weight_decay: Any,
    eps: Any,
    maximize: Any,
    grad_scale: Array | None,
    found_inf: Array | None,
) -> None:
    x, rate = f32(params[0]), f32(lr) / (1 + (f32(steps[0]) - 1) * f32(lr_decay))
    grad = _decayed(_gradient(grads, maximize, grad_scale, found_inf), x, weight_decay)
    _update(found_inf, sums, total := f32(sums[0]) + grad * grad)
    _update(found_inf, params, x - rate * grad / (ops.sqrt(total) + f32(eps)))


@_for_each_parameter("_amp_foreach_non_finite_check_and_unscale_")
def _unscale(grads: _List, found_inf: Array, inverse_scale: Array) -> None:
    grad = f32(grads[0])
    found_inf[...] = _math.where((abs(grad) < math.inf).all(), found_inf, 1.0)
    grads[0][...] = grad * inverse_scale.reshape(())


@_table.kernel("_amp_update_scale_", numbers=True)
def _update_scale(
    scale: Array, successes: Array, found_inf: Array, growth: Any, backoff: Any, interval: Any
) -> None:
    has_failed, count = found_inf.reshape(()) != 0, successes + 1
    is_due, grown = count == cast(interval, torch.int32), scale * f32(growth)
    kept = _math.where(is_due & (abs(grown) < math.inf), grown, scale)
    scale[...] = _math.where(has_failed, scale * f32(backoff), kept)
    successes[...] = _math.where(has_failed | is_due, 0, count)


def _looping(op: OpOverload, function: Function) -> Function:
    entry = _table.Entry(function, _table.Kind.ARRAYS, numbers=True)
    one = _kernel.kernel(op, functools.partial(_invoke.invoke, op, entry), numbers=True)

    def run(*args: Any, **kwargs: Any) -> None:
        if any(type(x) is list and len(x) not in (0, len(args[0])) for x in args):
            raise RuntimeError(
                f"the lists given to {op.name()} have different lengths\n"
                "Fix: Give each list one tensor for each parameter."
            )
        for i in range(len(args[0])):
            one(*[x[i : i + 1] if type(x) is list else x for x in args], **kwargs)

    return run


def _before_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """State that is made from failed gradients would spoil every later step."""
    if torch.compiler.is_compiling() or optimizer.state or optimizer in _has_stepped:
        return
    if any(is_ours(x) for group in optimizer.param_groups for x in group["params"]):
        _host.synchronize()
    _has_stepped.add(optimizer)


def _after_step(*_: object) -> None:
    """Each training step then ends a job, and has the same jobs as the step before."""
    if not torch.compiler.is_compiling():
        _storage.flush()


def register() -> None:
    register_optimizer_step_pre_hook(hidden_from_dynamo(_before_step))
    register_optimizer_step_post_hook(hidden_from_dynamo(_after_step))
    for op, function in _FUNCTIONS.items():
        _aten.impl(op, hidden_from_dynamo(_looping(op, function)), _dispatch.KEY)
