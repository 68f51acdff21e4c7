"""Programs in the text form, called on arrays."""

from __future__ import annotations

import collections
import ctypes
import functools
import operator
import os
import struct
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple

from . import _c, _evaluate, _graph, _types
from ._array import Array, array, assign, node_of, operand_of
from ._c import lib
from ._calls import Handle, Shape, c_array, c_shape, create, each, shape_from_c
from ._client import current
from ._errors import Error
from ._functions import one_or_many
from ._graph import Node
from ._launch import Launcher, cached, launcher_for
from ._registry import adapt
from ._shortcuts import MISSED, Shortcut, Shortcuts

_MOST_INSTANCES = 64


class _Param(NamedTuple):
    name: str
    access: int
    type: int
    has_default: bool


def _parse(text: bytes, file: str, given: tuple[tuple[str, Shape | int], ...]) -> Handle:
    table = [
        _c.Given(name.encode(), None, value)
        if isinstance(value, int)
        else _c.Given(name.encode(), ctypes.pointer(c_shape(value)))
        for name, value in given
    ]
    arguments = text, len(text), c_array(_c.Given, table), len(table)
    return Handle(create(lib.vyre_parse, *arguments, file=file), lib.vyre_program_destroy)


def _entry(program: Handle, index: int) -> Any:
    return lib.vyre_program_param(program.pointer, index).contents


def emit_call(
    builder: int, values: list[int], program: Handle, present: tuple[bool, ...], *written: int
) -> list[int]:
    rest = iter(values)
    arguments = [next(rest) if given else _c.NO_VALUE for given in present]
    call = lib.vyre_call(builder, program.pointer, c_array(ctypes.c_uint32, arguments))
    return [lib.vyre_result(builder, call, index) for index in written]


def _needs_steps(param: _Param, x: Any) -> bool:
    """Whether an argument is a scalar on the device, or a view that is written."""
    if not isinstance(x, Array) or param.access == _c.IN:
        return False
    return param.access == _c.BY_VALUE or type(x) is not Array


class Program:
    """A kernel, block or tensor program in the text form. Call it on arrays and numbers.

    Positional arguments are the parameters that are not `out`, in order; any parameter or size can
    be given by name. An `inout` buffer, and an `out` buffer that is given, are updated in place.
    The call returns the `out` buffers: one array, a tuple of several, or None.
    """

    __module__ = "vyre"

    def __init__(self, text: str | bytes, *, file: str = "<program>") -> None:
        """`file` is what errors call the text."""
        self._text = text.encode(errors="surrogateescape") if isinstance(text, str) else text
        self._file = file
        pointer = create(lib.vyre_signature_read, self._text, len(self._text), file=file)
        signature = Handle(pointer, lib.vyre_signature_destroy)
        self.name: str = lib.vyre_signature_name(signature.pointer).decode()
        self._sizes = [name.decode() for name in each(lib.vyre_signature_size, signature.pointer)]
        self._params = [
            _Param(p.name.decode(), p.access, p.type, p.has_default)
            for p in (p.contents for p in each(lib.vyre_signature_param, signature.pointer))
        ]
        self._positional = [p.name for p in self._params if p.access != _c.OUT]
        self._names = {*self._sizes, *(p.name for p in self._params)}
        self._instances: collections.OrderedDict[Hashable, Handle] = collections.OrderedDict()
        self._lock = threading.Lock()
        self._shortcuts = Shortcuts(by_value=True)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Program:
        try:
            return cls(Path(path).read_bytes(), file=os.fspath(path))
        except OSError as error:
            cause = f"{os.fspath(path)!r} cannot be read: {error.strerror}"
            raise Error("E_FILE", cause, "Give the path of a .vyre file.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Program, file=self._file), (self._text,)

    def __repr__(self) -> str:
        return f"<vyre.Program {self.name}({', '.join(self._positional)})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not _graph.scope.get():
            client = current()
            with client.lock:
                if (result := self._shortcuts.repeat(client, args, kwargs)) is not MISSED:
                    return result
                program, values = self._bind(args, kwargs)
                pairs = zip(self._params, values, strict=True)
                if not any(_needs_steps(p, x) for p, x in pairs):
                    self._run(program, values, [*args, *kwargs.values()])
                    return one_or_many(self._having(values, _c.OUT))
        program, values = self._bind(args, kwargs)
        self._defer(program, values)
        return one_or_many(self._having(values, _c.OUT))

    def _having(self, values: list[Any], *accesses: int) -> list[Any]:
        return [x for p, x in zip(self._params, values, strict=True) if p.access in accesses]

    def _explain(self, args: Any, kwargs: Any) -> str:
        with current().lock:
            return self._launcher(self._bind(args, kwargs)[0]).explain()

    def _refuse(self, cause: str) -> Error:
        fix = f"Give {', '.join(self._positional) or 'no arguments'}"
        fix += f"; its sizes are {', '.join(self._sizes)}." if self._sizes else "."
        return Error("E_ARGUMENT", f"{self.name} {cause}", fix)

    def _bind(self, args: Any, kwargs: dict[str, Any]) -> tuple[Handle, list[Any]]:
        """The program for the arguments' shapes, and a value or None for each parameter."""
        named = dict(zip(self._positional, args, strict=False))
        if len(args) > len(named):
            raise self._refuse(f"is given {len(args)} arguments")
        for name in kwargs:
            if name in named or name not in self._names:
                raise self._refuse(
                    f"is given {name} twice" if name in named else f"has no {name!r}"
                )
        named |= kwargs
        values = [self._checked(p, named.get(p.name)) for p in self._params]
        given: list[tuple[str, Shape | int]] = [
            (p.name, x.shape)
            for p, x in zip(self._params, values, strict=True)
            if p.access != _c.BY_VALUE and x is not None
        ]
        given += [(name, operator.index(named[name])) for name in self._sizes if name in named]
        key = tuple(given)
        with self._lock:
            parse = functools.partial(_parse, self._text, self._file, key)
            return cached(self._instances, _MOST_INSTANCES, key, parse), values

    def _checked(self, param: _Param, x: Any) -> Any:
        if x is None:
            if param.access != _c.OUT and not param.has_default:
                raise self._refuse(f"needs {param.name}")
        elif param.access == _c.BY_VALUE:
            if not isinstance(x, Array) and (x := _types.as_number(x)) is None:
                raise self._refuse(f"needs a number for {param.name}")
        elif not isinstance(x, Array):
            if param.access != _c.IN:
                raise self._refuse(f"writes {param.name}, which must be a vyre.Array")
            return array(x, _types.name(param.type))
        elif x._node.type != param.type:
            wanted, found = _types.name(param.type), _types.name(x._node.type)
            cause = f"{self.name} takes {param.name} as {wanted}, not {found}"
            raise Error("E_TYPE", cause, f'Convert it with astype("{wanted}").')
        return x

    def _launcher(self, program: Handle) -> Launcher:
        return launcher_for(current(), program, lambda: program)

    def _run(self, program: Handle, values: list[Any], given: list[Any]) -> None:
        """Starts the program as it is, and fills in the `out` buffers that were not given."""
        client = current()
        nodes = {i: x._node for i, x in enumerate(values) if isinstance(x, Array)}
        _evaluate.evaluate_inputs(list(nodes.values()))
        updated = [x for x in self._having(values, _c.OUT, _c.INOUT) if x is not None]
        state = [_evaluate.claim(x._node) for x in updated]
        scalars, made = [], []
        for i, (param, x) in enumerate(zip(self._params, values, strict=True)):
            if param.access == _c.BY_VALUE:
                scalars.append(
                    _entry(program, i).fallback if x is None else _types.cell(param.type, x)
                )
            elif x is None:
                entry = _entry(program, i)
                made.append(client.allocate(entry.size))
                nodes[i] = Node(param.type, shape_from_c(entry.shape.contents), made[-1])
                values[i] = Array(nodes[i])
        # Making room may have shown that an input failed.
        regions = _evaluate.evaluate([nodes[i] for i in sorted(nodes)])
        cells = struct.pack(f"{len(scalars)}Q", *scalars)
        job, binding = self._launcher(program).replay(regions, cells)
        job.is_needed = bool(state) or len(made) > 1
        for region in made:
            region.origin = region.job = job
        for x in updated:
            x._node.region.job = job

        # Only a call that was given every buffer can have been a replay.
        if binding and self._shortcuts.missed is not None:
            places = {id(x): i for i, x in enumerate(x for x in given if isinstance(x, Array))}
            outs = [places[id(x)] for x in self._having(values, _c.OUT)]
            pick = operator.itemgetter(*outs) if outs else None

            def assemble(arrays: list[Array], *_: object) -> Any:
                return pick(arrays) if pick else None

            written = [places[id(x)] for x in updated]
            self._shortcuts.remember(Shortcut(binding, lambda _: cells, written, assemble))

    def _defer(self, program: Handle, values: list[Any]) -> None:
        """The same, as a step of a larger program."""
        given = [(p, x) for p, x in zip(self._params, values, strict=True) if x is not None]
        nodes = [
            adapt(operand_of(x), p.type) if p.access == _c.BY_VALUE else node_of(x)
            for p, x in given
        ]
        written = [i for i, p in enumerate(self._params) if p.access in (_c.OUT, _c.INOUT)]
        action = (emit_call, program, tuple(x is not None for x in values), *written)
        results = _graph.defer(action, nodes, [p.name for p, _ in given])
        for i, node in zip(written, _evaluate.bound_depth(results), strict=True):
            if values[i] is None:
                values[i] = Array(node)
            else:
                assign(values[i], node)
