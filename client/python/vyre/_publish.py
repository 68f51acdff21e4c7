"""Publications: named sets of arrays that other processes read, as one copy on the device."""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _c, _evaluate, _graph
from ._array import Array, array
from ._c import lib
from ._calls import c_array, c_shape, c_text, call, create, each, shape_from_c
from ._client import Client, Owned, Region, ask, current
from ._errors import Error
from ._graph import Node

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# The values, and the digest that their publisher gave, or "".
Contents = tuple[dict[str, Node], str]

_MOST_EXPIRY_SECONDS = (2**32 - 1) // 1000  # The protocol has 32 bits of milliseconds.


class Options(NamedTuple):
    mode: int
    group: int
    replace: bool
    version: str = ""
    digest: str = ""
    expire_after_ms: int = 0


def check_mode(mode: int) -> None:
    if not 0 <= mode <= 0o777:
        raise Error("E_ARGUMENT", f"{mode} is not a mode", "Give one in octal, such as 0o640.")


def expiry_ms(expire_after: float | None) -> int:
    """Seconds as the protocol's milliseconds, in which only None becomes 0, for never."""
    if expire_after is None:
        return 0
    given: object = expire_after
    is_number = isinstance(given, numbers.Real) and not isinstance(given, bool)
    if not is_number or not 0 <= expire_after <= _MOST_EXPIRY_SECONDS:
        cause = f"a publication cannot expire after {expire_after!r} seconds"
        fix = f"Give a number from 0 to {_MOST_EXPIRY_SECONDS} (49 days), or None for never."
        raise Error("E_ARGUMENT", cause, fix)
    return max(1, round(float(expire_after) * 1000))


def _own_node(x: Array | ArrayLike) -> Node:
    """What is published already is copied, since a buffer belongs to one publication."""
    if not isinstance(x, Array):
        return array(x)._node
    return x._node if not x._node.region or x._node.region.writable else _graph.alias(x._node)


def stored_nodes(arrays: Mapping[str, Array | ArrayLike]) -> dict[str, Node]:
    """The arrays' values, computed, in regions that can be published."""
    if not isinstance(arrays, Mapping):
        cause = f"the arrays to share are given as a {type(arrays).__name__}"
        raise Error("E_ARGUMENT", cause, "Give a dict from names to arrays.")
    nodes = [_own_node(x) for x in arrays.values()]
    _evaluate.evaluate(nodes)
    for node in nodes:
        _evaluate.wait(node)
    found = zip(arrays, nodes, _evaluate.evaluate(nodes), strict=True)
    return {key: Node(node.type, node.shape, region) for key, node, region in found}


def freeze(nodes: Mapping[str, Node]) -> None:
    for node in nodes.values():
        assert node.region
        node.region.writable = False
    _graph.clock.tick()  # Traced functions that update one of them must notice.


def publish_nodes(name: str, nodes: Mapping[str, Node], how: Options) -> None:
    client, tensors = current(), []
    for key, node in nodes.items():
        assert node.region
        place = client.buffer_of(node.region), node.region.offset
        tensors.append(_c.Tensor(c_text(key), node.type, c_shape(node.shape), *place))
    table = c_array(_c.Tensor, tensors)
    params = _c.PublishParams(c_text(name), table, len(table), how.mode, how.replace, how.group)
    params.version, params.digest = how.version.encode(), how.digest.encode()
    params.expire_after_ms = how.expire_after_ms
    call(lib.vyre_publish, client.pointer, ctypes.byref(params))
    freeze(nodes)


def publish(
    name: str,
    arrays: Mapping[str, Array | ArrayLike],
    *,
    mode: int = 0o600,
    group: int = 0,
    replace: bool = False,
    expire_after: float | None = None,
) -> None:
    """Makes arrays available to other processes until they are unpublished, all at once.

    Device arrays are not copied, and become read-only. `mode` says who may attach them, as a
    file's says who may read it; `group` is the id of one of the caller's groups, by default its
    primary one. Those who have attached what is replaced keep it.

    With `expire_after`, they are unpublished once, for that many seconds, nobody has had them
    attached and the caller has kept none of the device arrays.
    """
    check_mode(mode)
    how = Options(mode, group, replace, expire_after_ms=expiry_ms(expire_after))
    publish_nodes(name, stored_nodes(arrays), how)


def _contents(client: Client, pointer: int) -> Contents:
    owner, nodes = Owned(client, pointer, lib.vyre_publication_close), {}
    for tensor in (found.contents for found in each(lib.vyre_publication_tensor, pointer)):
        region = Region(owner, tensor.buffer, tensor.offset, writable=False)
        key = tensor.name.decode(errors="surrogateescape")
        nodes[key] = Node(tensor.type, shape_from_c(tensor.shape), region)
    return nodes, lib.vyre_publication_digest(pointer).decode(errors="replace")


def attach(client: Client, name: str) -> Contents:
    return _contents(client, create(lib.vyre_attach, client.pointer, c_text(name)))


def attach_or_claim(
    client: Client, name: str, version: str, check_wait: Callable[[Client], None]
) -> Contents | None:
    """None if the caller has the claim. An empty version stands for any.

    `check_wait` is called now and then while another has the claim, and may raise to end the wait.
    """
    found, wanted = ctypes.c_void_p(), (client.pointer, c_text(name), version.encode())

    def attempt(timeout_ms: int, error: Any) -> int:
        status: int = lib.vyre_attach_version(*wanted, timeout_ms, ctypes.byref(found), error)
        if status == _c.E_TIMEOUT:
            check_wait(client)
        return status

    client.patiently(attempt)
    return _contents(client, found.value) if found.value else None


def attach_if_there(client: Client, name: str, version: str) -> Contents | None:
    """It does not wait for another's claim, and may leave the caller with one."""
    found = ctypes.c_void_p()
    wanted = client.pointer, c_text(name), version.encode()
    lib.vyre_attach_version(*wanted, 0, ctypes.byref(found), None)
    return _contents(client, found.value) if found.value else None


def unclaim(client: Client, name: str) -> None:
    """Gives up the claim, if there is one."""
    lib.vyre_unclaim(client.pointer, c_text(name), None)


def unpublish(name: str) -> None:
    """Withdraws a name. Its memory is freed once nobody has it attached."""
    client = current()
    call(lib.vyre_unpublish, client.pointer, c_text(name))


def published() -> list[dict[str, Any]]:
    """What this user may attach: each one's name, owner, group, mode, bytes, and so on."""
    return list(ask(lib.vyre_list_published))
