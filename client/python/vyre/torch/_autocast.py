"""torch.autocast("vyre"), which treats each op as it does on CUDA."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._ops import OpOverload

from ._dynamo import hidden_from_dynamo
from ._storage import NAME

aten = torch.ops.aten
_Arguments = tuple[Any, ...]
_Policy = Callable[[OpOverload, _Arguments, dict[str, Any]], Any]

KEY = "AutocastPrivateUse1"
_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)

_LOW_PRECISION = """
    _convolution _convolution.deprecated conv1d conv2d conv3d conv_tbc conv_transpose1d
    conv_transpose2d.input conv_transpose3d.input convolution
    addbmm addmm addmv addr baddbmm bmm chain_matmul einsum linalg_multi_dot linalg_vecdot linear
    matmul mm mv prelu
    _thnn_fused_gru_cell _thnn_fused_lstm_cell gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell
    _scaled_dot_product_flash_attention scaled_dot_product_attention
"""
_FULL_PRECISION = """
    acos asin cosh erfinv exp expm1 log log10 log1p log2 logsumexp pow.Scalar pow.Tensor_Scalar
    pow.Tensor_Tensor reciprocal rsqrt sinh softplus tan
    group_norm layer_norm native_layer_norm norm.Scalar norm.ScalarOpt_dim rms_norm
    cdist cosine_similarity dist frobenius_norm.dim nuclear_norm nuclear_norm.dim pdist renorm
    linalg_matrix_sqrth
    binary_cross_entropy_with_logits cosine_embedding_loss hinge_embedding_loss huber_loss kl_div
    l1_loss margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss nll_loss
    nll_loss2d poisson_nll_loss smooth_l1_loss soft_margin_loss triplet_margin_loss
    _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_bicubic2d upsample_bilinear2d
    upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
"""
_FULL_RESULT = """
    cumprod cumsum linalg_matrix_norm linalg_matrix_norm.str_ord linalg_vector_norm log_softmax.int
    prod prod.dim_int softmax.int sum sum.dim_IntList
"""
_WIDEST = """
    addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot
"""

_libraries: list[torch.library.Library] = []


def _is_eligible(x: Any) -> bool:
    is_float = isinstance(x, torch.Tensor) and x.is_floating_point() and x.dtype != torch.float64
    return is_float and x.device.type == NAME


def _cast(x: Any, dtype: torch.dtype) -> Any:
    """Unlike on CUDA, a weight's cast is not kept for later ops, since it may fuse with each."""
    if type(x) is list:
        return [_cast(item, dtype) for item in x]
    return x.to(dtype) if _is_eligible(x) and x.dtype != dtype else x


def _call_in(dtype: torch.dtype, op: OpOverload, args: _Arguments, kwargs: dict[str, Any]) -> Any:
    return op(*[_cast(x, dtype) for x in args], **kwargs)


def _low_precision(op: OpOverload, args: _Arguments, kwargs: dict[str, Any]) -> Any:
    return _call_in(torch.get_autocast_dtype(NAME), op, args, kwargs)


def _full_result(op: OpOverload, args: _Arguments, kwargs: dict[str, Any]) -> Any:
    """The op is asked for f32, unless the caller has named a type."""
    is_named = kwargs.get("dtype") or any(isinstance(x, torch.dtype) for x in args)
    if _is_eligible(args[0]) and not is_named:
        kwargs["dtype"] = torch.float32
    return op(*args, **kwargs)


def _widest(op: OpOverload, args: _Arguments, kwargs: dict[str, Any]) -> Any:
    low = torch.get_autocast_dtype(NAME)
    is_low = all(x.dtype == low for x in args if _is_eligible(x))
    return _call_in(low if is_low else torch.float32, op, args, kwargs)


def _refused(op: OpOverload, args: _Arguments, kwargs: dict[str, Any]) -> Any:
    raise RuntimeError(
        "binary_cross_entropy is unsafe to autocast, since its gradient can overflow 16 bits\n"
        "Fix: Use binary_cross_entropy_with_logits or BCEWithLogitsLoss, without the sigmoid."
    )


def _policies() -> Iterator[tuple[OpOverload, _Policy]]:
    policies: dict[str, _Policy] = {
        _LOW_PRECISION: _low_precision,
        _FULL_PRECISION: functools.partial(_call_in, torch.float32),
        _FULL_RESULT: _full_result,
        _WIDEST: _widest,
        "binary_cross_entropy": _refused,
    }
    on_cuda = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA")
    for names, policy in policies.items():
        for name in names.split():
            packet, _, overload = name.partition(".")
            if f"aten::{name}" in on_cuda:  # A few rules came after PyTorch 2.11.
                yield getattr(getattr(aten, packet), overload or "default"), policy


def _kernel(op: OpOverload, policy: _Policy) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(_KEYS), torch._C.DisableTorchFunction():
            return policy(op, args, kwargs)

    return run


def register() -> None:
    _libraries.extend(torch.library.Library(name, "IMPL") for name in ("_", "aten"))
    _libraries[0].fallback(torch.library.fallthrough_kernel, KEY)
    for op, policy in _policies():
        _libraries[1].impl(op, hidden_from_dynamo(_kernel(op, policy)), KEY)
