"""nixlAgent, NIXL's lower layer, whose handles are numbers."""

from __future__ import annotations

import itertools
import math
import os
import threading
import time
import weakref
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, TypeVar, Union

from .. import _native
from .._errors import Error, InputError, NameConflict, RequestActive
from ..transfer import Agent, State
from . import _types as nixl
from ._backends import DEFAULT_PARAMETERS, PLUGINS, Backends, memories_of
from ._environment import agent_options, warn_of_ignored_variables
from ._exchange import Exchange
from ._lists import DescriptorList, indices_of, nixlRegDList, nixlXferDList
from ._registry import Registry, kind_of
from ._types import DEFAULT_COMM_PORT, nixl_errors, nixl_mem_t, nixl_status_t, nixl_xfer_op_t

Text = Union[str, bytes]
Notifications = dict[str, list[bytes]]
Held = TypeVar("Held")

_SUCCESS = nixl_status_t.NIXL_SUCCESS
_STATUSES = {State.DONE.value: _SUCCESS, State.IN_PROGRESS.value: nixl_status_t.NIXL_IN_PROG}
_FAILURES: dict[State, type[Exception]] = {
    State.NOT_POSTED: nixl.nixlNotPostedError,
    State.CANCELLED: nixl.nixlCancelledError,
    State.PEER_LOST: nixl.nixlRemoteDisconnectError,
}
_handles = itertools.count(1)

# Engines call the facade from the loop that steps the model, so it never waits for a peer.
_IN_BACKGROUND = True


@dataclass
class _Prepared:
    native: _native.PreparedList
    memory: nixl_mem_t
    peer: Text


@dataclass
class _Transfer:
    request: _native.Request
    peer: Text
    backend: str
    notification: Text | None


def _wants_telemetry(by_config: bool) -> bool:
    word = os.environ.get("NIXL_TELEMETRY_ENABLE", "").lower()
    if word in ("n", "no", "0", "off", "false", "disable"):
        return False
    return by_config or word in ("y", "yes", "1", "on", "true", "enable")


class _Handles(dict[int, Held]):
    def __missing__(self, handle: int) -> Held:
        raise nixl.nixlInvalidParamError("the handle was released, or is another agent's")


def _require(descs: object, kind: type[DescriptorList]) -> None:
    if not isinstance(descs, kind):
        raise TypeError(f"expected a {kind.__name__}, found {type(descs).__name__}")


def _deliver_notifications(agent: Agent) -> None:
    """A notification is often the last thing that a program sends before it ends."""
    end = time.monotonic() + 1
    for notification in agent._in_flight.requests.copy():
        notification.wait(max(0, end - time.monotonic()))


def _shut_down(
    agent: Agent, exchange: Exchange, registry: Registry, ended: threading.Event
) -> None:
    """At exit this comes before the callers' destructors, whose tidying must then not fail."""
    if agent._native.is_forked:
        return
    ended.set()
    exchange.close()
    _deliver_notifications(agent)
    agent.close()
    registry.close()


class nixlAgent:
    def __init__(self, name: str, config: nixl.nixlAgentConfig) -> None:
        if not name:
            raise ValueError("an agent needs a name")
        warn_of_ignored_variables()
        with nixl_errors():
            self.native = Agent(name, network=False, **agent_options())
            self._exchange = Exchange(
                self.native, config.listenPort if config.useListenThread else None
            )
        self._agent = self.native._native
        self._backends = Backends(self.native)
        self._registry = Registry(self._agent, self._backends)
        self._has_telemetry = _wants_telemetry(config.captureTelemetry)
        self._lists = _Handles[_Prepared]()
        self._transfers = _Handles[_Transfer]()
        self._ended = threading.Event()
        weakref.finalize(self, _shut_down, self.native, self._exchange, self._registry, self._ended)

    # Back ends and memory

    def getAvailPlugins(self) -> list[str]:
        return list(PLUGINS)

    def getPluginParams(self, plugin: str) -> tuple[dict[str, str], list[str]]:
        memories = memories_of(plugin)
        return dict(DEFAULT_PARAMETERS[plugin]), memories

    def getBackendParams(self, backend: int) -> tuple[dict[str, str], list[str]]:
        plugin = self._backends.name_of(backend)
        return dict(self._backends.parameters[plugin]), memories_of(plugin)

    def createBackend(self, plugin: str, initParams: Mapping[str, str]) -> int:
        return self._backends.create(plugin, initParams)

    def registerMem(self, descs: nixlRegDList, backends: Sequence[int] = ()) -> nixl_status_t:
        _require(descs, nixlRegDList)
        kind_of(descs.getType())
        self._backend_for([descs.getType()], backends)
        self._registry.add(descs)
        return _SUCCESS

    def deregisterMem(self, descs: nixlRegDList, backends: Sequence[int] = ()) -> nixl_status_t:
        _require(descs, nixlRegDList)
        if not self._ended.is_set():
            self._registry.remove(descs)
        return _SUCCESS

    def queryMem(self, descs: nixlRegDList, backend: int) -> list[dict[str, str] | None]:
        _require(descs, nixlRegDList)
        return self._backends.query(backend, descs)

    def prepMemView(self, dlist: object, backends: Sequence[int] = ()) -> int:
        raise nixl.nixlNotSupportedError("gpuyard cannot start transfers from inside a GPU kernel")

    def releaseMemView(self, view: int) -> None:
        self.prepMemView(view)

    # Requests

    def prepXferDlist(self, *given: Any, backend: Sequence[int] = ()) -> int:
        """Takes [agent], then a list, or a memory and an array of 5 columns, then [backends]."""
        rest = list(given)
        name = rest.pop(0) if isinstance(given[0], (str, bytes)) else ""
        with nixl_errors():
            if isinstance(rest[0], nixl_mem_t):
                memory, rows, *rest = rest
                listed = self._registry.strided_list(memory, rows)
            else:
                descs, *rest = rest
                _require(descs, nixlXferDList)
                memory, listed = descs.getType(), self._registry.native_list(descs)
            self._backend_for([memory], rest[0] if rest else backend)
            if name:
                prepared = self._agent.prepare_remote(self._peer(name), listed)
            else:
                prepared = self._agent.prepare_local(listed)
        handle = next(_handles)
        self._lists[handle] = _Prepared(prepared, memory, name)
        return handle

    def releasedDlistH(self, handle: int) -> nixl_status_t:
        self._lists.pop(handle, None)
        return _SUCCESS

    def makeXferReq(
        self,
        operation: nixl_xfer_op_t,
        local_side: int,
        local_indices: object,
        remote_side: int,
        remote_indices: object,
        notif_msg: Text = "",
        backend: Sequence[int] = (),
        skip_desc_merg: bool = False,
    ) -> int:
        here, there = self._lists[local_side], self._lists[remote_side]
        if there.peer:
            self._peer(there.peer)
        plugin = self._backend_for([here.memory, there.memory], backend)
        writes = operation == nixl_xfer_op_t.NIXL_WRITE
        if isinstance(local_indices, Sized) and len(local_indices) == 0:
            raise nixl.nixlInvalidParamError("no index is given; use send_notif() to move no data")
        with nixl_errors():
            request = self._agent.select(
                writes,
                here.native,
                indices_of(local_indices),
                there.native,
                indices_of(remote_indices),
                _IN_BACKGROUND,
            )
        return self._keep(_Transfer(request, there.peer, plugin, notif_msg or None))

    def createXferReq(
        self,
        operation: nixl_xfer_op_t,
        local_descs: nixlXferDList,
        remote_descs: nixlXferDList,
        remote_agent: Text,
        notif_msg: Text = "",
        backend: Sequence[int] = (),
    ) -> int:
        _require(local_descs, nixlXferDList)
        _require(remote_descs, nixlXferDList)
        peer = self._peer(remote_agent)
        plugin = self._backend_for([local_descs.getType(), remote_descs.getType()], backend)
        with nixl_errors():
            here, there = map(self._registry.native_list, (local_descs, remote_descs))
            writes = operation == nixl_xfer_op_t.NIXL_WRITE
            request = self._agent.request(writes, here, peer, there, _IN_BACKGROUND)
        return self._keep(_Transfer(request, remote_agent, plugin, notif_msg or None))

    def postXferReq(self, reqh: int, notif_msg: Text = "") -> nixl_status_t:
        """A message replaces the request's, for later posts too."""
        transfer = self._transfers[reqh]
        if notif_msg:
            transfer.notification = notif_msg
        try:
            state = transfer.request.post(transfer.notification, None)
        except RequestActive as error:
            raise nixl.nixlRepostActiveError(str(error)) from None
        except Error as error:
            raise nixl.as_nixl_error(error) from None
        if state not in _STATUSES:
            raise self._failure(transfer, state)
        return _STATUSES[state]

    def getXferStatus(self, reqh: int) -> nixl_status_t:
        transfer = self._transfers[reqh]
        state = transfer.request.poll()
        if state not in _STATUSES:
            raise self._failure(transfer, state)
        return _STATUSES[state]

    def getXferTelemetry(self, reqh: int) -> nixl.nixlXferTelemetry:
        if not self._has_telemetry:
            raise nixl.nixlNoTelemetryError("set capture_telemetry, or NIXL_TELEMETRY_ENABLE=y")
        if self.getXferStatus(reqh) is not _SUCCESS:
            return nixl.nixlXferTelemetry()
        posted, post, whole, size, count = self._transfers[reqh].request.telemetry()
        times = posted - time.time() + time.monotonic(), post, max(post, whole or 0)
        start, post_us, whole_us = (math.ceil(seconds * 1e6) for seconds in times)
        return nixl.nixlXferTelemetry(start, post_us, whole_us, size, count)

    def estimateXferCost(self, reqh: int) -> tuple[int, int, nixl.nixl_cost_t]:
        """Microseconds, and a margin that is wide until like requests have been timed."""
        with nixl_errors():
            seconds, measured = self._transfers[reqh].request.estimate()
        time_us = math.ceil(seconds * 1e6)
        return time_us, 0 if measured else time_us, nixl.nixl_cost_t.NIXL_COST_ANALYTICAL_BACKEND

    def queryXferBackend(self, reqh: int) -> int:
        return self._backends.handle_of(self._transfers[reqh].backend)

    def releaseXferReq(self, reqh: int) -> nixl_status_t:
        """Cancels the request if it is in progress, without waiting for a silent peer.

        Engines reuse a read's blocks once this succeeds. So, as in NIXL, a read that cannot be
        stopped raises and keeps its handle.
        """
        transfer = self._transfers.get(reqh)
        if transfer and not self._agent.is_forked and not transfer.request.abandon():
            raise nixl.nixlBackendError(
                "the read is stuck in the kernel or a driver, and its bytes may still land; keep "
                "its memory, and release the handle again later"
            )
        self._transfers.pop(reqh, None)
        return _SUCCESS

    # Notifications

    def getNotifs(self, notif_map: Notifications, backends: Sequence[int] = ()) -> Notifications:
        merged = {sender: list(messages) for sender, messages in notif_map.items()}
        if self._ended.is_set():
            return merged
        with nixl_errors():
            for sender, message in self._agent.take_notifications(0):
                merged.setdefault(sender, []).append(message)
        return merged

    def genNotif(self, remote_agent: Text, msg: Text, backends: object = ()) -> nixl_status_t:
        """Does not wait for the peer, which may be busy."""
        peer = self._peer(remote_agent)
        nothing = _native.DescriptorList(())
        with nixl_errors():
            request = self._agent.request(True, nothing, peer, nothing, _IN_BACKGROUND)
            state = request.post(msg, None)
        if state not in _STATUSES:
            raise self._failure(_Transfer(request, remote_agent, "UCX", msg), state)
        self.native._in_flight.add(request)
        return _SUCCESS

    # Metadata

    def getLocalMD(self) -> bytes:
        with nixl_errors():
            return self._agent.metadata()

    def getLocalPartialMD(
        self, descs: nixlRegDList, inc_conn_info: bool = False, backends: Sequence[int] = ()
    ) -> bytes:
        """It always says how to connect."""
        _require(descs, nixlRegDList)
        with nixl_errors():
            return self._agent.partial_metadata(self._registry.regions(descs))

    def loadRemoteMD(self, remote_metadata: bytes) -> bytes:
        try:
            name = self._agent.add_peer(remote_metadata).name
        except NameConflict as error:
            raise nixl.nixlInvalidParamError(str(error)) from None
        except InputError as error:
            raise nixl.nixlMismatchError(str(error)) from None
        if name == self.native.name:
            raise nixl.nixlInvalidParamError("the metadata is this agent's own")
        return name.encode(errors="surrogateescape")

    def invalidateRemoteMD(self, remote_agent: Text) -> nixl_status_t:
        if self._ended.is_set():
            return _SUCCESS
        with nixl_errors():
            removed = self._agent.remove_peer(remote_agent, _IN_BACKGROUND)
        return _SUCCESS if removed else nixl_status_t.NIXL_ERR_NOT_FOUND

    def checkRemoteMD(self, remote_agent: Text, descs: nixlXferDList) -> nixl_status_t:
        _require(descs, nixlXferDList)
        try:
            self._agent.prepare_remote(self._peer(remote_agent), self._registry.native_list(descs))
        except (InputError, nixl.nixlNotFoundError):
            return nixl_status_t.NIXL_ERR_NOT_FOUND
        return _SUCCESS

    def makeConnection(self, remote_agent: Text, backends: Sequence[int] = ()) -> nixl_status_t:
        with nixl_errors():
            self._peer(remote_agent).connect()
        return _SUCCESS

    def sendLocalMD(self, ip_addr: str = "", port: int = DEFAULT_COMM_PORT) -> None:
        self._exchange.send(ip_addr, port, self.getLocalMD())

    def sendLocalPartialMD(
        self,
        descs: nixlRegDList,
        inc_conn_info: bool = False,
        backends: Sequence[int] = (),
        ip_addr: str = "",
        port: int = DEFAULT_COMM_PORT,
        label: str = "",
    ) -> None:
        self._exchange.send(ip_addr, port, self.getLocalPartialMD(descs), label)

    def fetchRemoteMD(
        self, remote_agent: str, ip_addr: str = "", port: int = DEFAULT_COMM_PORT, label: str = ""
    ) -> None:
        self._exchange.fetch(remote_agent, ip_addr, port, label)

    def invalidateLocalMD(self, ip_addr: str = "", port: int = DEFAULT_COMM_PORT) -> None:
        self._exchange.withdraw(ip_addr, port)

    def _peer(self, name: Text) -> _native.Peer:
        try:
            peer = self._agent.find_peer(name)
        except Error as error:
            raise nixl.as_nixl_error(error) from None
        if peer is None:
            raise nixl.nixlNotFoundError(f"the metadata of agent {name!r} has not been loaded")
        return peer

    def _backend_for(self, memories: list[nixl_mem_t], handles: Iterable[int]) -> str:
        plugin = self._backends.serving(memories, handles)
        if plugin is None:
            names = " and ".join(dict.fromkeys(memory.name for memory in memories))
            raise nixl.nixlNotFoundError(f"none of the chosen back ends takes {names}")
        return plugin

    def _keep(self, transfer: _Transfer) -> int:
        handle = next(_handles)
        self._transfers[handle] = transfer
        return handle

    def _failure(self, transfer: _Transfer, number: int) -> Exception:
        state = State(number)
        if transfer.request.peer_was_removed():
            return nixl.nixlNotFoundError(transfer.request.error())
        if state is not State.NOT_POSTED and not transfer.request.fenced():
            # Engines take a disconnection to mean that they may reuse the peer's blocks.
            return nixl.nixlBackendError(f"{transfer.request.error()}; sent bytes may still land")
        kind = _FAILURES.get(state, nixl.nixlBackendError)
        return kind(transfer.request.error() or "the request has not been posted")
