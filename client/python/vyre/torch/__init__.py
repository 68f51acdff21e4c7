"""PyTorch on a GPU that many processes share. Importing this registers the device "vyre".

>>> import torch, vyre.torch
>>> x = torch.ones(3, device="vyre")
>>> print((x + 1).sum())
"""

from __future__ import annotations

try:
    from torch.utils.backend_registration import _setup_privateuseone_for_python_backend
except ImportError as error:
    raise type(error)(
        f"vyre.torch needs PyTorch 2.11 or later: {error}\nFix: Run `pip install --upgrade torch`.",
        name=error.name,
    ) from error

from . import (
    _attention,
    _autocast,
    _backend,
    _dispatch,
    _module,
    _optim,
    _patch_libraries,
    _patch_storage,
    _patch_torch,
    _storage,
)
from ._fallback import FallbackWarning, strict
from ._share import share

__all__ = ["FallbackWarning", "share", "strict"]


_setup_privateuseone_for_python_backend(_storage.NAME, _module)
_dispatch.register()
_attention.register()
_autocast.register()
_optim.register()
_backend.register()
_patch_storage.apply()
_patch_torch.apply()
_patch_libraries.apply()
