"""The extension that is built from client/python/native. It needs bind() before any other use."""

from collections.abc import Callable
from typing import Any, final

from ._client import Client, Owned
from ._graph import Redo
from ._jobs import Job

_Shape = tuple[int, ...]
_Pairs = tuple[tuple[int, _Shape], ...]  # Types and shapes.

def bind(
    library: int,
    make_error: Callable[[bytes], Exception],
    make_cell: Callable[[int, Any], int],
    no_job: Job,
    /,
) -> None: ...
def number(type_: int, value: Any, /) -> Node: ...
def allocate(client: Client, size: int, shared: bool, /) -> Region: ...
def emit_op(
    builder: int,
    values: list[int],
    name: bytes,
    present: tuple[bool, ...],
    settings: tuple[tuple[bytes, bytes | None], ...],
    output_count: int,
    /,
) -> list[int]:
    """The values are the inputs that are present, then the settings that have no text."""

def sound_regions(nodes: list[Node], client: Client, has_failures: bool, /) -> list[Region | None]:
    """Each node's region, or None if it has a `redo`, is not stored, or is doubtful."""

def use_regions(regions: list[Region], /) -> bytes:
    """Marks their jobs as needed, and gives their serials, as uint64."""

def unclaimable(nodes: list[Node], /) -> list[Node]:
    """Those that cannot simply be overwritten: they are read-only, not stored, or have readers."""

def note_update(nodes: list[Node], job: Job, /) -> None:
    """The job overwrites their regions."""

class NoAllocationError(RuntimeError): ...

def bind_torch(
    dlpack_exchange: object,
    tensor: type,
    generator: type,
    current_scope: Callable[[], object | None],
    flush: Callable[[], None],
    /,
) -> None:
    """`flush` is called when many values are pending. Those made within a scope are not."""

def describe(
    label: object, args: tuple[Any, ...], kwargs: dict[str, Any], numbers: bool, /
) -> tuple[tuple[Any, ...], list[Any], list[Node]]:
    """A key with the label and all that a trace depends on; the tensors; and their nodes.

    With `numbers`, Python's numbers get nodes too, and the key has only their types. A tensor on
    another device raises NoAllocationError.
    """

def make_tensor(layout: bytes, node: Node, /) -> Any:
    """A tensor with a new storage and allocation. The layout is DLPack's type code, the bits, the
    shape and the strides, all as int64."""

def allocation_of(tensor_or_storage: Any, /) -> Allocation:
    """One of another device raises NoAllocationError."""

def take_pending() -> list[Node]:
    """The values, still to be computed, that allocations were given since the last call."""

@final
class Allocation:
    """What a PyTorch storage on the device has in place of memory. It lasts as long as one does."""

    @property
    def node(self) -> Node: ...
    def hold(self, node: Node, /) -> None:
        """Replaces its value. The new one is pending if it is still to be computed."""
    def restore(self, node: Node, /) -> None:
        """The same, but the value does not become pending."""
    def tensor(self, layout: bytes, /) -> Any:
        """As make_tensor, with a new storage on this allocation."""

@final
class Clock:
    """Ticks for each new step, so that one look tells whether any array can have changed."""

    @property
    def now(self) -> int: ...
    def tick(self) -> int: ...

clock: Clock

@final
class Usage:
    """The bytes of device memory that the process's arrays hold, now and at most."""

    peak: int
    @property
    def held(self) -> int: ...

usage: Usage

@final
class Buffer:
    """Owns a buffer, and keeps its connection open."""

    @property
    def client(self) -> Client: ...

@final
class Region:
    """Where an array's bytes begin in a buffer, and the jobs that wrote them."""

    writable: bool
    origin: Job  # It gave the array its first value...
    job: Job  # ...and this its latest, which differ if it is updated in place.
    remake: Callable[[], Region] | None  # Gives the same bytes on a later connection, or raises.
    def __new__(cls, owner: Owned | Buffer, buffer: int, offset: int, writable: bool) -> Region: ...
    @property
    def owner(self) -> Owned | Buffer: ...
    @property
    def client(self) -> Client: ...
    @property
    def buffer(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def serial(self) -> int:
        """Unlike its id, never that of another."""

@final
class Spec:
    """A type and a shape. Equal ones are the same object."""

    @property
    def type(self) -> int: ...
    @property
    def shape(self) -> _Shape: ...

@final
class Node:
    """One value. It is in a region, or a known number, or a result of a step; or else it stands
    for an argument of a function that is being traced."""

    region: Region | None
    cell: int | None
    step: Step | None  # It can be set only to None, or back to the step that made the node.
    redo: Redo | None  # Until the job that computes it is known to have succeeded.
    version: int  # Grows when its region is about to be overwritten.
    remake: Callable[[], Region] | None  # For a view of weights, as their region has.
    def __new__(cls, type: int, shape: _Shape, region: Region | None = None) -> Node: ...
    @property
    def spec(self) -> Spec: ...
    @property
    def type(self) -> int: ...
    @property
    def shape(self) -> _Shape: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def index(self) -> int:
        """Among its step's results."""
    @property
    def is_overdue(self) -> bool:
        """Whether the chain of steps behind it is so long that it should be started."""
    @property
    def has_readers(self) -> bool: ...
    def move_readers(self, other: Node, /) -> None:
        """Has the steps that read it read a stored node instead."""

@final
class Step:
    """A call that is still to be made."""

    ran: bool  # It has been part of a job.
    @property
    def formula(self) -> Formula: ...
    @property
    def inputs(self) -> tuple[Node, ...]: ...
    @property
    def time(self) -> int: ...
    @property
    def depth(self) -> int: ...

@final
class Formula:
    """An action on inputs of known types and shapes. _graph.formula makes them."""

    # Its steps and results are in no cycle, and so are hidden from the collector. Otherwise a
    # model's thousands of them would bring on a full collection every few calls.
    is_acyclic: bool
    def __new__(
        cls, action: tuple[Any, ...], inputs: _Pairs, results: _Pairs, is_view: bool, weight: int
    ) -> Formula: ...
    @property
    def action(self) -> tuple[Any, ...]: ...
    @property
    def results(self) -> _Pairs: ...
    @property
    def is_view(self) -> bool: ...
    @property
    def weight(self) -> int: ...
    def apply(self, operands: list[Any], /) -> list[Node]:
        """Records a step, and gives its results. Types and shapes are not checked.

        An operand is a node or, for an input without axes, a plain bool, int or float.
        """
    def first(self, *operands: Any) -> Node:
        """The same, for a caller that needs only the first result."""

@final
class Batch:
    """The steps behind some nodes, cut into the tasks of one job. Callers hold the client's lock.

    With `keeps_more`, it also stores the values that would otherwise be computed again and again.
    """

    def __new__(cls, wanted: list[Node], keeps_more: bool) -> Batch: ...
    @property
    def results(self) -> list[Node]:
        """What it stores, each once, starting with the wanted nodes."""
    @property
    def keys(self) -> list[bytes]:
        """One for each program. Equal keys mean equal programs, in any batch."""
    @property
    def nbytes(self) -> int:
        """What submitting it allocates."""
    @property
    def has_values(self) -> bool:
        """Whether no input is a stand-in."""
    def doubtful(self, client: Client, has_failures: bool, /) -> list[Node]:
        """The stored inputs that are of another connection, or of a job that failed."""
    def describe(
        self, program: int, /
    ) -> tuple[
        tuple[tuple[Formula, tuple[int, ...]], ...],
        tuple[int, ...],
        tuple[tuple[int, int, _Shape, int | None], ...],
    ]:
        """The calls and results of a Recipe, and the fields of each Input."""
    def submit(self, client: Client, modules: list[int], /) -> tuple[int, list[Region]]:
        """Takes a module for each key. Gives the job's number, and a region for each result."""
    def mark_ran(self) -> None: ...
