"""Measures the device's time for each launch, copy and clear of a block of code."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from ._c import lib
from ._calls import Handle, call, create, each
from ._client import Client, current
from ._errors import Error

# Each starts the work that a front end has put off, though its user thinks of it as under way.
flushes: list[Callable[[], None]] = []


def _as_dict(struct: ctypes.Structure) -> dict[str, Any]:
    fields = {name: getattr(struct, name) for name, *_ in struct._fields_ if name != "reserved"}
    return {name: x.decode() if isinstance(x, bytes) else x for name, x in fields.items()}


class Profile:
    """What vyre.profile() has measured. Printing it gives a table."""

    def __init__(self) -> None:
        self._result: tuple[list[dict[str, Any]], dict[str, Any], str] | None = None

    def _stop(self, client: Client) -> None:
        profile = Handle(create(lib.vyre_profile_stop, client.pointer), lib.vyre_profile_destroy)
        self._result = (
            [_as_dict(row.contents) for row in each(lib.vyre_profile_row, profile.pointer)],
            _as_dict(lib.vyre_profile_summary(profile.pointer).contents),
            lib.vyre_profile_text(profile.pointer).decode(errors="replace").rstrip(),
        )

    def _finished(self) -> tuple[list[dict[str, Any]], dict[str, Any], str]:
        if not self._result:
            cause = "a profile has no results until its `with` block has ended without an exception"
            raise Error("E_ARGUMENT", cause, "Read it after the block.")
        return self._result

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The sums over equal launches, copies or clears, the longest first."""
        return self._finished()[0]

    @property
    def summary(self) -> dict[str, Any]:
        """The total time, and the device's speeds that the rows' shares are relative to."""
        return self._finished()[1]

    def __str__(self) -> str:
        return self._finished()[2]

    def __repr__(self) -> str:
        return str(self) if self._result else "<an unfinished vyre profile>"


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Lists the launches that a block starts, by their time on the device.

        with vyre.profile() as p:
            model(x).wait()
        print(p)

    A lazy array counts only if it is computed within the block. Run the code once beforehand, since
    a kernel's first run is slower.
    """
    for flush in flushes:
        flush()
    client, result = current(), Profile()
    call(lib.vyre_profile_start, client.pointer)
    try:
        yield result
        for flush in flushes:
            flush()
        client.jobs.wait(client.mark())  # Unlike the library's wait, this one heeds Ctrl-C.
    except BaseException:
        lib.vyre_profile_stop(client.pointer, None, None)
        raise
    result._stop(client)
