"""Ranges of memory, of files and of objects, and lists of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from .. import _native
from .._errors import InputError
from ._memory import memory_of

Kind = Literal["host", "device", "file", "object"]
KINDS: tuple[Kind, ...] = get_args(Kind)

Table = tuple[int, object, int]
"""A kind's number, rows, and how many columns those have."""


def kind_number(kind: str) -> int:
    if kind not in KINDS:
        raise InputError(f"{kind!r} is not a valid kind; choose from {', '.join(KINDS)}")
    return KINDS.index(kind)


@dataclass(frozen=True)
class Descriptor:
    """A range of bytes. `descriptor[start:stop]` is a part of it."""

    kind: Kind
    address: int
    """This is an address in the owner's process, or an offset in a file or an object."""
    nbytes: int
    id: int = 0
    """This is the device's index, the file descriptor, or the object's number."""

    @staticmethod
    def of(buffer: object) -> Descriptor:
        """Describes an array, a tensor or another buffer."""
        memory = memory_of(buffer)
        kind: Kind = "device" if memory.api else "host"
        return Descriptor(kind, memory.address, memory.nbytes, memory.device)

    def __getitem__(self, part: slice) -> Descriptor:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError("take a part of a descriptor as [start:stop], in bytes")
        start, stop = int(part.start or 0), self.nbytes if part.stop is None else int(part.stop)
        if not 0 <= start <= stop <= self.nbytes:
            raise InputError(f"the bytes {start} to {stop} are not within {self.nbytes} bytes")
        return Descriptor(self.kind, self.address + start, stop - start, self.id)

    def blocks(self, nbytes: int, stride: int | None = None) -> Descriptors:
        """Lists the blocks of `nbytes` that fit, `stride` apart, at the cost of one."""
        step = nbytes if stride is None else stride
        if not 0 < nbytes <= self.nbytes or step <= 0:
            raise InputError(
                f"cannot cut {self.nbytes} bytes into blocks of {nbytes}, {step} apart"
            )
        count = (self.nbytes - nbytes) // step + 1
        return Descriptors.from_rows(self.kind, [(self.address, nbytes, self.id, step, count)], 5)


def from_range(fields: tuple[int, int, int, int]) -> Descriptor:
    return Descriptor(KINDS[fields[0]], *fields[1:])


def _tables_of(part: object) -> list[Table]:
    if isinstance(part, Descriptors):
        return part._tables
    if isinstance(part, (list, tuple)):
        return [table for item in part for table in _tables_of(item)]
    found = getattr(part, "descriptor", part)
    one = found if isinstance(found, Descriptor) else Descriptor.of(part)
    return [(kind_number(one.kind), [(one.address, one.nbytes, one.id)], 3)]


class Descriptors:
    """A list of one kind, from descriptors, regions, buffers and other such lists."""

    def __init__(self, parts: Iterable[object] = ()) -> None:
        self._take(_tables_of(list(parts)))

    @staticmethod
    def from_rows(kind: Kind, rows: object, columns: int = 3) -> Descriptors:
        """Takes rows of address, nbytes and id, and with 5 columns also stride and count."""
        packed = memoryview(_native.pack(rows, columns))
        descriptors = Descriptors()
        if packed:
            table = packed.cast("Q", [len(packed) // (8 * columns), columns])
            descriptors._take([(kind_number(kind), table, columns)])
        return descriptors

    def __len__(self) -> int:
        return self._native.size

    def _take(self, tables: list[Table]) -> None:
        self._tables = tables
        self._native = _native.DescriptorList(tables)


def native_list(side: object) -> _native.DescriptorList:
    return (side if isinstance(side, Descriptors) else Descriptors([side]))._native
