"""Keeps torch.compile from tracing the device's own Python code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from torch._C._dynamo import eval_frame

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SKIP = eval_frame._FrameAction.SKIP


def hidden_from_dynamo(function: _Function) -> _Function:
    """Between two graphs, Dynamo takes any Python function that an op calls for the user's own.

    Unlike torch.compiler.disable, this costs a call nothing.
    """
    if code := getattr(function, "__code__", None):
        eval_frame.set_code_exec_strategy(code, eval_frame._FrameExecStrategy(_SKIP, _SKIP))
    return function
