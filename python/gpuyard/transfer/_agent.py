"""One end of any number of transfers."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from .. import _native
from .._errors import InputError, Timeout
from ._descriptors import native_list
from ._handles import Peer, Prepared, Region
from ._memory import hold_size, memory_of
from ._request import InFlight, Request
from ._waiting import in_event_loop, readable, slices

if TYPE_CHECKING:
    from ._servers import Bucket

Access = Literal["read_write", "read_only", "local_only"]
Operation = Literal["read", "write"]


class Notification(NamedTuple):
    sender: str
    message: bytes


def _position(word: str, choices: object) -> int:
    words = get_args(choices)
    if word not in words:
        raise InputError(f"{word!r} is not a valid choice; choose from {', '.join(words)}")
    return words.index(word)


def _shut_down(native: _native.Agent, regions: dict[int, Region], in_flight: InFlight) -> None:
    if native.is_forked:
        return
    native.close()
    in_flight.requests.clear()
    # The agent has warned of a silent peer already, and that peer's regions keep their buffers.
    for region in list(regions.values()):
        with contextlib.suppress(Timeout):
            region.deregister()


class Agent:
    """An Agent is one end of any number of transfers.

    It is thread-safe, and does not work in a forked child. Its options are those of the C++
    AgentOptions. With `log_routes` it names each route to each peer once, on standard error.

    A side of a request is a Descriptor, a Region, a registered buffer or a part of one, a list of
    these, or Descriptors. In a running asyncio loop, making a request never waits for the peer, and
    a failure to connect becomes the request's final state.
    """

    def __init__(
        self,
        name: str,
        *,
        transports: Iterable[str] = (),
        address: str = "",
        port: int = 0,
        token: str = "",
        copy_threads: int = 2,
        tcp_streams: int = 0,
        connect_timeout: float = 10,
        request_timeout: float = 60,
        timeout_counts_stalls: bool = False,
        last_port: int = 0,
        network: bool = True,
        require_direct: bool = False,
        log_routes: bool = False,
    ) -> None:
        options = {
            "transports": [transports] if isinstance(transports, str) else list(transports),
            "address": address,
            "port": port,
            "token": token,
            "copy_threads": copy_threads,
            "tcp_streams": tcp_streams,
            "connect_timeout": min(connect_timeout, 1e9),
            "request_timeout": min(request_timeout, 1e9),
            "timeout_counts_stalls": bool(timeout_counts_stalls),
            "last_port": last_port,
            "network": bool(network),
            "require_direct": bool(require_direct),
            "log_routes": bool(log_routes),
        }
        self.name = name
        self._native = _native.Agent(name, options)
        self._regions: dict[int, Region] = {}
        self._closing = threading.RLock()
        self._in_flight = InFlight()
        self._end = weakref.finalize(self, _shut_down, self._native, self._regions, self._in_flight)

    def close(self) -> None:
        """Ends all requests, shuts peers out, and releases every buffer."""
        with self._closing:
            self._end()

    def open_network(self, devices: Iterable[str] = (), ucx_settings: str = "") -> None:
        """Starts listening on `devices`, if the agent was made with `network=False`."""
        listed = [devices] if isinstance(devices, str) else list(devices)
        self._native.open_network(listed, ucx_settings)

    def __enter__(self) -> Agent:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def transports(self) -> list[str]:
        """These are the transports that are built in and allowed, the best first."""
        return self._native.transports()

    def register(self, buffer: object, access: Access | None = None) -> Region:
        """Registers a contiguous array, tensor, buffer or DLPack object, and keeps it alive.

        `access` is what peers may do: by default, all that the buffer allows. GPU work that writes
        to it must have finished before a request reads it.
        """
        memory = memory_of(buffer)
        rights = access or ("read_only" if memory.read_only else "read_write")
        if memory.read_only and rights == "read_write":
            raise InputError("the buffer is read-only, so peers cannot be allowed to write to it")
        device = f"{memory.api}:{memory.device}" if memory.api else None
        region = self._keep(
            self._native.register_memory(
                memory.address, memory.nbytes, device, _position(rights, Access), memory
            )
        )
        region._size_hold = hold_size(buffer)
        if memory.read_only:
            region._native.mark_immutable()
        return region

    def allocate(self, nbytes: int, access: Access = "read_write") -> Region:
        """Allocates zeroed memory that peers on this host can map, which is the fastest way."""
        region = self._keep(self._native.allocate(nbytes, _position(access, Access)))
        region._allocated = True
        return region

    def register_file(self, file: int | IO[Any], offset: int = 0, nbytes: int = 0) -> Region:
        """Registers a file for requests to `itself`. Without `nbytes`, the region has no end."""
        fd = file if isinstance(file, int) else file.fileno()
        return self._keep(self._native.register_file(fd, offset, nbytes))

    def register_object(self, bucket: Bucket, key: str) -> Region:
        """Registers an S3 object for requests to `itself`. A write replaces the whole object."""
        return self._keep(self._native.register_object(bucket._native, key, None))

    def metadata(self, regions: Iterable[Region] | None = None) -> bytes:
        """Returns what a peer needs to reach these regions, or all. Treat it as a credential."""
        if regions is None:
            return self._native.metadata()
        return self._native.partial_metadata([region._native for region in regions])

    def add_peer(self, metadata: bytes) -> Peer:
        """Loads metadata, and connects in the background. A new incarnation replaces the old."""
        return Peer(self._native.add_peer(metadata))

    def find_peer(self, name: str) -> Peer | None:
        """Returns the peer of that name, if its metadata has been loaded."""
        found = self._native.find_peer(name)
        return None if found is None else Peer(found)

    def remove_peer(self, name: str) -> bool:
        """Ends the requests to a peer and disconnects. Returns False if there is no such peer."""
        return self._native.remove_peer(name, in_event_loop())

    @property
    def itself(self) -> Peer:
        """This is the agent as a peer, for files, objects, and copies between its regions."""
        return Peer(self._native.self())

    def request(self, operation: Operation, local: object, peer: Peer, remote: object) -> Request:
        """Pairs the sides, whose sizes must match one by one, and picks the transport."""
        writes = bool(_position(operation, Operation))
        made = self._native.request(
            writes, native_list(local), peer._native, native_list(remote), in_event_loop()
        )
        return Request(made, self._in_flight)

    def write(
        self, local: object, peer: Peer, remote: object, notification: bytes | str | None = None
    ) -> Request:
        """Makes a request and posts it."""
        return self.request("write", local, peer, remote).post(notification)

    def read(
        self, local: object, peer: Peer, remote: object, notification: bytes | str | None = None
    ) -> Request:
        """Makes a request and posts it."""
        return self.request("read", local, peer, remote).post(notification)

    def prepare(self, side: object, peer: Peer | None = None) -> Prepared:
        """Looks up a local side, or the peer's, once for many calls of select()."""
        listed = native_list(side)
        if peer is None:
            return Prepared(self._native.prepare_local(listed))
        return Prepared(self._native.prepare_remote(peer._native, listed))

    def select(
        self,
        operation: Operation,
        local: Prepared,
        local_indices: Iterable[int],
        remote: Prepared,
        remote_indices: Iterable[int],
    ) -> Request:
        """Makes a request for the descriptors at these indices, which may be integer arrays."""
        writes = bool(_position(operation, Operation))
        made = self._native.select(
            writes, local._native, local_indices, remote._native, remote_indices, in_event_loop()
        )
        return Request(made, self._in_flight)

    def notify(self, peer: Peer, message: bytes | str) -> None:
        """Waits until the message is in the peer's queue. In asyncio, await an empty write()."""
        self.write((), peer, (), message).finish()

    def notifications(self, timeout: float | None = 0) -> list[Notification]:
        """Returns all that have arrived, oldest first. Waits `timeout` seconds for the first."""
        for seconds in slices(timeout):
            if found := self._native.take_notifications(seconds):
                return [Notification(*fields) for fields in found]
        return []

    async def receive(self) -> list[Notification]:
        """Awaits the first notification, and returns all that have arrived."""
        while not (found := self.notifications()):
            await readable(self.fileno(), 0.2)  # closing the agent does not wake a reader
        return found

    def fileno(self) -> int:
        """Returns a descriptor that is readable while notifications are waiting."""
        return self._native.fileno()

    def _keep(self, native: _native.Region) -> Region:
        regions = self._regions
        region = Region(native, lambda key: regions.pop(key, None))
        regions[id(region)] = region
        return region
