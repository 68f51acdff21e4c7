"""An open safetensors file, or set of shards, as libvyre-files reads it."""

from __future__ import annotations

import ctypes
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from . import _c, _transfer, _types
from ._c import files
from ._calls import Handle, c_text, call, create, each, shape_from_c
from ._client import current
from ._errors import Error
from ._graph import Node

INDEX = ".safetensors.index.json"
_PIECE_BYTES = 8 << 20


class Reader:
    """`paths` has the index and the shards, and `left_aside` says why each tensor that vyre cannot
    hold is not among the rest."""

    def __init__(self, path: Path) -> None:
        pointer = create(files.vyre_file_open, c_text(str(path)), _c.FORMAT_SAFETENSORS)
        self._file = Handle(pointer, files.vyre_file_close)
        self.paths = [Path(os.fsdecode(part)) for part in each(files.vyre_file_path, pointer)]
        self.left_aside: dict[str, Error] = {}
        self._usable: dict[str, Any] = {}
        for tensor in (found.contents for found in each(files.vyre_file_tensor, pointer)):
            try:
                create(files.vyre_file_find, pointer, tensor.name)
                self._usable[tensor.name.decode()] = tensor
            except Error as error:
                self.left_aside[tensor.name.decode()] = Error(*error.args)  # With no traceback.

    def upload(self) -> dict[str, Node]:
        client, piece, nodes = current(), np.empty(_PIECE_BYTES, np.uint8), {}
        for name, tensor in self._usable.items():
            shape, size = shape_from_c(tensor.shape), _types.size(tensor.type)
            total, step = math.prod(shape), _PIECE_BYTES // size
            source = self._file.pointer, ctypes.byref(tensor), tensor.type
            with client.lock:
                region = client.allocate(total * size)
                for first in range(0, total, step):
                    count = min(step, total - first)
                    call(files.vyre_file_read, *source, first, count, piece.ctypes.data)
                    _transfer.fill(region, piece[: count * size], first * size)
            nodes[name] = Node(tensor.type, shape, region)
        call(files.vyre_file_check_unchanged, self._file.pointer)
        return nodes
