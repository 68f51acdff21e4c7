"""Loads weights once for all processes, knows them by their identity, and makes them again."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _graph, _identity, _publish
from ._array import Array
from ._client import LOSSES, Client, Region, current
from ._errors import Error
from ._graph import Node
from ._identity import FileIdentity, PathLike

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    Load = Callable[[], Mapping[str, Array | ArrayLike]]

_Nodes = dict[str, Node]
_MOST_READS = 4  # Of files that change each time.
# These say nothing about the weights, so a later attempt to make them again may succeed.
_PASSING = LOSSES | {"E_CANCELLED", "E_TIME_LIMIT"}
_PASSING |= {"E_DEVICE_MEMORY", "E_HOST_MEMORY", "E_QUOTA", "E_TIMEOUT"}

_claimants: list[Client] = []  # A connection is here once for each name that it has claimed.


class _Source:
    """What weights are made from. Its version changes whenever they might."""

    def __init__(self, files: Callable[[], Iterable[PathLike]], rest: object) -> None:
        self._files, self._rest = files, _identity.digest(rest)

    def look(self) -> tuple[str, list[FileIdentity | str]]:
        files = _identity.of_files(self._files())
        return _identity.digest([files, self._rest]), files


class _ChangedError(Exception):
    """The files changed while they were read."""


class _DifferentError(Exception):
    """The weights are not those that were lost."""


class _WouldDeadlockError(Exception):
    """The holder of a claim may be waiting for this thread."""


@contextlib.contextmanager
def _outside_traces() -> Iterator[None]:
    """Weights may first be needed while a function is traced, and are no part of it."""
    token = _graph.scope.set(None)
    try:
        yield
    finally:
        _graph.scope.reset(token)


def _read_only(node: Node) -> Region:
    assert node.region
    return Region(node.region.owner, node.region.buffer, node.region.offset, writable=False)


class _Weights:
    """One set of weights, and how to get them. Without a source, only their name is known.

    Their regions refer to this, and this to none of those, so no cycle holds their memory.
    """

    def __init__(
        self,
        name: str,
        load: Load,
        source: _Source | None,
        mode: int,
        group: int,
        expire_after: float | None = None,
    ) -> None:
        _publish.check_mode(mode)
        self._name, self._load, self._source = name, load, source
        self._mode, self._group = mode, group
        self._expire_after_ms = _publish.expiry_ms(expire_after)
        self._nodes: _Nodes = {}
        self._digest = ""  # Of the content that they first had.
        self._different = ""  # A version that is known to have other content.

    def arrays(self) -> dict[str, Array]:
        self._nodes, self._digest = self._get()
        return {
            key: Array(Node(n.type, n.shape, self._lend(key))) for key, n in self._nodes.items()
        }

    def _lend(self, key: str) -> Region:
        region = _read_only(self._nodes[key])
        region.remake = functools.partial(self._remake, key)
        return region

    def _get(self) -> tuple[_Nodes, str]:
        with _outside_traces():
            for _ in range(_MOST_READS):
                with contextlib.suppress(_ChangedError):
                    return self._attach_or_publish()
        cause = (
            f"the files of {self._name!r} changed each of the {_MOST_READS} times they were read"
        )
        raise Error("E_FILE", cause, "Try again once they have been written.")

    def _attach_or_publish(self) -> tuple[_Nodes, str]:
        client = current()
        version, files = self._source.look() if self._source else ("", [])
        if version and version == self._different:
            raise _DifferentError
        try:
            found = _publish.attach_or_claim(client, self._name, version, self._check_wait)
        except _WouldDeadlockError:
            return self._make_private(version)
        if found:
            nodes, digest = found[0], found[1] or _identity.of_device(found[0])
            if self._digest in ("", digest):
                return nodes, digest
            if version:
                raise _DifferentError
            return self._make_private(version)  # Other weights have the name.
        _claimants.append(client)
        try:
            _identity.wait_for_tick(files)
            nodes, digest = self._make(version)
            how = _publish.Options(
                self._mode, self._group, bool(version), version, digest, self._expire_after_ms
            )
            _publish.publish_nodes(self._name, nodes, how)
            # Only an `unpublish` in between leaves nothing to attach.
            return _publish.attach_if_there(client, self._name, version) or (nodes, digest)
        finally:
            _publish.unclaim(client, self._name)
            _claimants.remove(client)

    def _check_wait(self, client: Client) -> None:
        """Weights are made again under the connection's lock, which loading any others needs."""
        if self._digest and client in _claimants:
            raise _WouldDeadlockError

    def _make(self, version: str) -> tuple[_Nodes, str]:
        try:
            nodes = _publish.stored_nodes(self._load())
        except Exception:  # A file that is half written may make it fail in any way.
            self._check_version(version)
            raise
        self._check_version(version)
        digest = _identity.of_device(nodes)
        if self._digest not in ("", digest):
            self._different = version
            raise _DifferentError
        return nodes, digest

    def _make_private(self, version: str) -> tuple[_Nodes, str]:
        nodes, digest = self._make(version)
        _publish.freeze(nodes)
        return nodes, digest

    def _check_version(self, version: str) -> None:
        if self._source and self._source.look()[0] != version:
            raise _ChangedError

    def _remake(self, key: str) -> Region:
        """The caller holds the connection's lock."""
        if _read_only(self._nodes[key]).client is not current():
            try:
                self._nodes, _ = self._get()
            except _DifferentError:
                raise self._lost("loading them again gives other content") from None
            except Exception as error:
                if isinstance(error, Error) and error.code in _PASSING:
                    raise
                reason = error.cause if isinstance(error, Error) else repr(error)
                raise self._lost(f"they cannot be loaded again: {reason}") from error
        return self._lend(key)

    def _lost(self, reason: str) -> Error:
        cause = f"the data of the weights {self._name!r} was lost with its connection, and {reason}"
        return Error("E_DEVICE_LOST", cause, "Load the weights anew, and use those arrays.")


class _PrivateWeights(_Weights):
    def _attach_or_publish(self) -> tuple[_Nodes, str]:
        version = self._source.look()[0] if self._source else ""
        if version and version == self._different:
            raise _DifferentError
        return self._make(version)


def load_private(
    label: str, load: Load, files: Callable[[], Iterable[PathLike]] | None = None
) -> dict[str, Array]:
    """As load_shared, but publishes nothing. `label` names the weights in errors."""
    return _PrivateWeights(label, load, _Source(files, None) if files else None, 0, 0).arrays()


def name_for(path: PathLike) -> str:
    """A name for whatever is at a path. Links are not followed, since a deployment may move one."""
    whole = os.path.abspath(path)  # noqa: PTH100 (pathlib cannot drop ".." and keep links)
    stem = "".join(c if c.isprintable() and c != ":" else "_" for c in Path(whole).name[:48])
    return f"{stem}-{_identity.digest(whole)[:12]}"


def load_shared(
    name: str,
    load: Load,
    *,
    files: PathLike | Iterable[PathLike] | Callable[[], Iterable[PathLike]] = (),
    content: bytes | Mapping[str, Any] | None = None,
    settings: object = None,
    mode: int = 0o600,
    group: int = 0,
    expire_after: float | None = None,
) -> dict[str, Array]:
    """The arrays that `load` gives, as one read-only copy for all of this user's processes.

    Say all that they depend on. `files` has the paths that `load` reads, or is a function that
    lists them. `content` is bytes or a dict of NumPy arrays. `settings` is anything that JSON can
    hold. The copy published as `name` is attached only if all three are the same; otherwise `load`
    is called, and its arrays replace that copy. "USER:NAME" attaches another user's, or fails.

    With `expire_after`, a copy that this call publishes is freed once no process has had its arrays
    for that many seconds. A copy that is there already keeps the time that its publisher gave.
    """
    if callable(files):
        listed = files
    else:
        given = [files] if isinstance(files, str | os.PathLike) else files
        listed = [Path(path).absolute() for path in given].copy
        if content is None and not listed():
            cause = f"nothing tells one version of {name!r} from another"
            raise Error(
                "E_ARGUMENT", cause, "Give the `files` or the `content` that it is made of."
            )
    source = _Source(listed, [None if content is None else _identity.of_host(content), settings])
    return _Weights(name, load, source, mode, group, expire_after).arrays()


def attach(
    name: str, or_publish: Load | None = None, *, mode: int = 0o600, group: int = 0
) -> dict[str, Array]:
    """The read-only arrays that this user published as `name`, or another user as "USER:NAME".

    If there are none, and `or_publish` is given, it is called and its arrays are published with
    `mode` and `group`. Of the processes that ask at once, one does that and the others wait. Only
    the name is compared: for weights that can change, use load_shared.
    """
    if or_publish:
        return _Weights(name, or_publish, None, mode, group).arrays()
    return {key: Array(node) for key, node in _publish.attach(current(), name)[0].items()}
