"""The exceptions that PyTorch's users expect, made from vyre's."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from .. import _client, _graph, _native
from .._errors import Error
from .._evaluate import NoValueError
from . import _undo

OUT_OF_MEMORY = frozenset(("E_QUOTA", "E_DEVICE_MEMORY", "E_HOST_MEMORY"))
_RECOVERABLE = OUT_OF_MEMORY | {"E_INDEX"}


class NoKernelError(Exception):
    """The device cannot run this call, so the CPU does. Users never see it."""


class DeviceIndexError(IndexError, RuntimeError):
    """PyTorch raises one or the other for a bad index, depending on the op."""


def from_vyre(error: Error) -> Exception:
    if error.code in OUT_OF_MEMORY:
        return torch.OutOfMemoryError(f"vyre is out of memory. {error}")
    return (DeviceIndexError if error.code == "E_INDEX" else torch.AcceleratorError)(str(error))


@contextlib.contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except Error as error:
        if type(error) is NoValueError:
            raise
        if error.code in _RECOVERABLE and not _graph.scope.get():
            with contextlib.suppress(Error):  # The daemon may have gone meanwhile.
                _undo.roll_back(for_memory=error.code in OUT_OF_MEMORY)
        if error.code in _client.LOSSES and _client.note_loss_reported():
            _native.take_pending()  # Otherwise the next read of any tensor would raise it again.
        raise from_vyre(error) from None
