"""Shares arrays between processes, as one read-only copy on the device."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from . import _c, _evaluate, _graph
from ._array import Array, array
from ._c import lib
from ._calls import c_array, c_shape, c_text, call, create, each, shape_from_c
from ._client import Client, Owned, Region, ask, current
from ._errors import Error
from ._graph import Node

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _own_node(x: Array | ArrayLike) -> Node:
    """What is published already is copied, since a buffer belongs to one publication."""
    if not isinstance(x, Array):
        return array(x)._node
    return x._node if not x._node.region or x._node.region.writable else _graph.alias(x._node)


def publish(
    name: str,
    arrays: Mapping[str, Array | ArrayLike],
    *,
    mode: int = 0o600,
    group: int = 0,
    replace: bool = False,
) -> None:
    """Makes arrays available to other processes until they are unpublished, all at once.

    Device arrays are not copied, and become read-only. `mode` says who may attach them, as a
    file's says who may read it; `group` is the id of one of the caller's groups, by default its
    primary one. Those who have attached what is replaced keep it.
    """
    if not 0 <= mode <= 0o777:
        raise Error("E_ARGUMENT", f"{mode} is not a mode", "Give one in octal, such as 0o640.")
    client = current()
    nodes = [_own_node(x) for x in arrays.values()]
    regions = _evaluate.evaluate(nodes)
    tensors = []
    for key, node, region in zip(arrays, nodes, regions, strict=True):
        place = client.buffer_of(region), region.offset
        tensors.append(_c.Tensor(c_text(key), node.type, c_shape(node.shape), *place))
        client.wait(0 if region.is_state else region.job)
    table = c_array(_c.Tensor, tensors)
    params = _c.PublishParams(c_text(name), table, len(table), mode, replace, group)
    call(lib.vyre_publish, client.pointer, ctypes.byref(params))
    for region in regions:
        region.writable = False
    _graph.clock.tick()  # Traced functions that update one of them must notice.


def _attach_or_claim(client: Client, name: bytes) -> int:
    found = ctypes.c_void_p()
    out = ctypes.byref(found)
    client.patiently(lambda ms, e: lib.vyre_attach_or_claim(client.pointer, name, ms, out, e))
    return found.value or 0


def attach(
    name: str,
    or_publish: Callable[[], Mapping[str, Array | ArrayLike]] | None = None,
    *,
    mode: int = 0o600,
    group: int = 0,
) -> dict[str, Array]:
    """The read-only arrays published as `name`, or as "USER:NAME" by another user.

    If there are none, and `or_publish` is given, it is called and its arrays are published with
    `mode` and `group`. Of the processes that ask at once, one does that and the others wait.
    """
    client, text = current(), c_text(name)
    pointer = _attach_or_claim(client, text) if or_publish else 0
    if or_publish and not pointer:
        try:
            publish(name, or_publish(), mode=mode, group=group)
        except BaseException:
            lib.vyre_unclaim(client.pointer, text, None)
            raise
    pointer = pointer or create(lib.vyre_attach, client.pointer, text)
    owner = Owned(client, pointer, lib.vyre_publication_close)
    arrays = {}
    for tensor in (found.contents for found in each(lib.vyre_publication_tensor, pointer)):
        region = Region(owner, tensor.buffer, tensor.offset, writable=False)
        node = Node(tensor.type, shape_from_c(tensor.shape), region)
        arrays[tensor.name.decode(errors="surrogateescape")] = Array(node)
    return arrays


def unpublish(name: str) -> None:
    """Withdraws a name. Its memory is freed once nobody has it attached."""
    client = current()
    call(lib.vyre_unpublish, client.pointer, c_text(name))


def published() -> list[dict[str, Any]]:
    """What this user may attach: each one's name, owner, group, mode, bytes, and so on."""
    return list(ask(lib.vyre_list_published))
