"""What an agent hands out, apart from requests."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .. import _native
from .._errors import InputError
from ._descriptors import Descriptor, Descriptors, from_range


class Region:
    """Registered memory, a file or an object. It lasts until deregister(), or the agent's end."""

    def __init__(self, native: _native.Region, forget: Callable[[int], object]) -> None:
        self._native = native
        self._forget = forget
        self._allocated = False
        self._size_hold: object = None
        self.descriptor: Descriptor = from_range(native.range)

    @property
    def memory(self) -> memoryview:
        """These are the bytes of Agent.allocate(), for NumPy's or PyTorch's frombuffer()."""
        import ctypes

        if not self._allocated:
            raise InputError("only a region from Agent.allocate() has memory of its own")
        view = (ctypes.c_ubyte * self.descriptor.nbytes).from_address(self.descriptor.address)
        vars(view)["mapping"] = self._native
        return memoryview(view).cast("B")

    def __getitem__(self, part: slice) -> Descriptor:
        return self.descriptor[part]

    def blocks(self, nbytes: int, stride: int | None = None) -> Descriptors:
        return self.descriptor.blocks(nbytes, stride)

    def deregister(self, timeout: float = 5) -> None:
        """Ends every request that uses the region, here and in peers, and releases the buffer.

        Raises Timeout if a silent peer may still touch the memory. The buffer then stays alive
        until a later call succeeds, or else for as long as the process.
        """
        try:
            self._native.deregister(timeout)
            self._size_hold = None
        finally:
            self._forget(id(self))

    def __enter__(self) -> Region:
        return self

    def __exit__(self, *_: object) -> None:
        self.deregister()

    def __repr__(self) -> str:
        return f"Region({self.descriptor})"


class Peer:
    """One incarnation of another agent. After its restart, requests raise PeerLost."""

    def __init__(self, native: _native.Peer) -> None:
        self._native = native
        self.name = native.name
        self.incarnation = native.incarnation

    @property
    def regions(self) -> list[Descriptor]:
        """These are the regions that the metadata has named, in the order of registration."""
        return [from_range(fields) for fields in self._native.regions()]

    @property
    def connected(self) -> bool:
        return self._native.connected

    def connect(self) -> None:
        """Waits for the connection, which the agent began to make when the peer was added."""
        self._native.connect()

    def __repr__(self) -> str:
        return f"Peer({self.name!r})"


@dataclass(frozen=True)
class Prepared:
    """A list whose regions have been looked up, for Agent.select()."""

    _native: _native.PreparedList

    def __len__(self) -> int:
        return self._native.size
