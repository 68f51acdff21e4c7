"""The package's exception, which carries the library's code, cause and remedy."""

from __future__ import annotations

from . import _c


class Error(Exception):
    """A failure, with a stable `code` such as "E_SHAPE", its `cause`, and a `fix`.

    `place` is "FILE:LINE:COLUMN" for an error in a text program, and otherwise empty.
    """

    __module__ = "vyre"

    def __init__(self, code: str, cause: str, fix: str, place: str = "") -> None:
        super().__init__(code, cause, fix, place)
        self.code, self.cause, self.fix, self.place = code, cause, fix, place

    def __str__(self) -> str:
        place = f"{self.place}: " if self.place else ""
        return f"{place}{self.code}: {self.cause}\nFix: {self.fix}"


class BadIndexError(Error, IndexError):
    """Is an IndexError too, as code written for NumPy expects."""


def from_c(error: _c.Error, file: str = "") -> Error:
    code = _c.lib.vyre_status_name(error.code).decode()
    return (BadIndexError if code == "E_INDEX" else Error)(
        code,
        error.cause.decode(errors="replace"),
        error.fix.decode(errors="replace"),
        f"{file}:{error.line}:{error.column}" if file and error.line else "",
    )
