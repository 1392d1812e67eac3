"""NIXL's descriptor lists, and a form of them for the wire that needs no pickle."""

from __future__ import annotations

import operator
import struct
from array import array
from collections.abc import Iterator
from typing import Any

from .. import _native
from .._errors import InputError
from ..transfer._memory import is_array
from ._types import nixl_mem_t, nixlInvalidParamError, nixlNotFoundError

Row = tuple[Any, ...]


def indices_of(given: Any) -> object:
    """NumPy makes floats of indices that are joined with an empty array, and NIXL takes those."""
    if is_array(given) and given.dtype.kind == "f" and (given == given.round()).all():
        return given.astype("int64")
    return given


def packed(rows: Any, columns: int) -> bytes:
    if is_array(rows) and (rows.dtype.kind not in "iu" or not rows.flags.c_contiguous):
        raise ValueError(f"descriptors must be a C-contiguous integer array, not of {rows.dtype}")
    try:
        return _native.pack(rows, columns)
    except InputError as error:
        raise ValueError(str(error)) from None


class DescriptorList:
    """Rows of address, length and device, kept as one array. A subclass may add a text to each."""

    _width = 3

    def __init__(
        self, type: nixl_mem_t, descs: Any = 0, sorted: bool = False, init_size: int = 0
    ) -> None:
        self._type = nixl_mem_t(type)
        self._numbers = array("Q")
        self._texts: list[bytes] = []
        self._owners: dict[int, object] = {}
        """The tensors behind some of the addresses."""
        if isinstance(descs, int):
            descs = [(0, 0, 0, b"")[: self._width]] * (init_size or descs)
        self._extend(descs)

    def _extend(self, rows: Any) -> None:
        if self._width == 3 or is_array(rows):
            self._numbers.frombytes(packed(rows, 3))
            self._texts += [b""] * (len(rows) if self._width == 4 else 0)
            return
        if any(len(row) != 4 for row in rows):
            raise ValueError("each descriptor needs an address, a length, a device and a text")
        texts = [_bytes(row[3]) for row in rows]
        self._numbers.frombytes(packed([row[:3] for row in rows], 3))
        self._texts += texts

    def _position(self, index: int) -> int:
        return range(self.descCount())[operator.index(index)]

    def table(self) -> object:
        """The numbers, as _native takes them."""
        if self.isEmpty():
            return ()
        return memoryview(self._numbers.tobytes()).cast("Q", [self.descCount(), 3])

    def getType(self) -> nixl_mem_t:
        return self._type

    def descCount(self) -> int:
        return len(self._numbers) // 3

    def isEmpty(self) -> bool:
        return not self._numbers

    def __getitem__(self, index: int) -> Row:
        at = self._position(index)
        return (*self._numbers[3 * at : 3 * at + 3], *self._texts[at : at + 1])

    def __iter__(self) -> Iterator[Row]:
        return map(self.__getitem__, range(self.descCount()))

    def __setitem__(self, index: int, desc: Row) -> None:
        at = self._position(index)
        one = type(self)(self._type, [desc])
        self._numbers[3 * at : 3 * at + 3] = one._numbers
        self._texts[at : at + 1] = one._texts

    def addDesc(self, desc: Row) -> None:
        self._extend([desc])

    append = addDesc

    def index(self, desc: Row) -> int:
        for at, row in enumerate(self):
            if row[:3] == tuple(desc[:3]):
                return at
        raise nixlNotFoundError(f"{desc} is not in the list")

    def remDesc(self, index: int) -> None:
        at = self._position(index if index >= 0 else self.descCount())
        del self._numbers[3 * at : 3 * at + 3]
        del self._texts[at : at + 1]

    def clear(self) -> None:
        del self._numbers[:]
        self._texts.clear()

    def print(self) -> None:
        print(self)

    def __eq__(self, other: object) -> bool:
        """Texts do not count. They do in NIXL 1.5, but its earlier examples rely on this."""
        if not isinstance(other, type(self)):
            return NotImplemented
        return (self._type, self._numbers) == (other._type, other._numbers)

    def __reduce__(self) -> Any:
        return deserialize, (serialize(self),)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._type.name}, {list(self)})"


class nixlXferDList(DescriptorList):
    pass


class nixlRegDList(DescriptorList):
    _width = 4

    def trim(self) -> nixlXferDList:
        trimmed = nixlXferDList(self._type)
        trimmed._numbers = self._numbers[:]
        return trimmed


class nixlRemoteDList(DescriptorList):
    _width = 4

    def __getitem__(self, index: int) -> Row:
        *numbers, agent = super().__getitem__(index)
        return (*numbers, agent.decode())


def _bytes(text: object) -> bytes:
    if isinstance(text, str):
        return text.encode()
    if isinstance(text, (bytes, bytearray)):
        return bytes(text)
    raise TypeError(f"a descriptor's fourth field is str or bytes, not {type(text).__name__}")


_MAGIC = b"gpuyard-descs-1\0"
_HEADER = struct.Struct("<16sBBQ")  # then the numbers, the texts' lengths, and the texts
_CLASSES = (nixlXferDList, nixlRegDList, nixlRemoteDList)


def serialize(descs: DescriptorList) -> bytes:
    header = _HEADER.pack(_MAGIC, _CLASSES.index(type(descs)), descs._type, descs.descCount())
    lengths = array("Q", map(len, descs._texts))
    return b"".join([header, descs._numbers, lengths, *descs._texts])


def deserialize(blob: bytes) -> DescriptorList:
    try:
        magic, kind, memory, count = _HEADER.unpack_from(blob)
        descs = _CLASSES[kind](memory)
        start = _HEADER.size + 8 * count * descs._width
        numbers = array("Q", bytes(blob[_HEADER.size : start]))
        whole = magic == _MAGIC and start + sum(numbers[3 * count :]) == len(blob)
    except (struct.error, IndexError, ValueError):
        whole = False
    if not whole:
        raise nixlInvalidParamError(
            "these are not descriptors from gpuyard's get_serialized_descs(); NIXL's are pickles, "
            "which are never read, so both ends must run gpuyard"
        )
    descs._numbers = numbers[: 3 * count]
    for length in numbers[3 * count :]:
        descs._texts.append(bytes(blob[start : start + length]))
        start += length
    return descs
