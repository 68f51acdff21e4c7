"""PyTorch on a GPU that many processes share. Importing this registers the device "vyre".

>>> import torch, vyre.torch
>>> x = torch.ones(3, device="vyre")
>>> print((x + 1).sum())
"""

from __future__ import annotations

from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from . import _attention, _dispatch, _module, _storage
from ._fallback import FallbackWarning, strict

__all__ = ["FallbackWarning", "strict"]

_setup_privateuseone_for_python_backend(_storage.NAME, _module)
_dispatch.register()
_attention.register()
# Each training step is then one job, and the same job.
register_optimizer_step_post_hook(lambda *_: _storage.flush())
