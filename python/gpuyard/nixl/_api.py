"""nixl_agent, the layer of NIXL that programs call."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..transfer import Agent
from ..transfer._memory import is_array
from . import _bindings as nixlBind
from ._agent import Notifications, Text
from ._backends import PLUGINS, refuse_if_unsupported
from ._describe import MEMORIES, describe
from ._lists import (
    DescriptorList,
    deserialize,
    nixlRegDList,
    nixlRemoteDList,
    nixlXferDList,
    serialize,
)
from ._types import DEFAULT_COMM_PORT, nixlNotSupportedError, nixlXferTelemetry
from .logging import get_logger

__all__ = [
    "DEFAULT_COMM_PORT",
    "nixl_agent",
    "nixl_agent_config",
    "nixl_backend_handle",
    "nixl_prepped_dlist_handle",
    "nixl_thread_sync_t",
    "nixl_xfer_handle",
]

Names = Iterable[str]
nixl_backend_handle = int

_STATES = {nixlBind.NIXL_SUCCESS: "DONE", nixlBind.NIXL_IN_PROG: "PROC"}


class nixl_thread_sync_t(enum.Enum):
    NIXL_THREAD_SYNC_NONE = nixlBind.NIXL_THREAD_SYNC_NONE
    NIXL_THREAD_SYNC_STRICT = nixlBind.NIXL_THREAD_SYNC_STRICT
    NIXL_THREAD_SYNC_RW = nixlBind.NIXL_THREAD_SYNC_RW
    NIXL_THREAD_SYNC_DEFAULT = nixlBind.NIXL_THREAD_SYNC_DEFAULT


class _Handle:
    """Releases what it names when it is dropped."""

    def __init__(self, number: int, release: Callable[[int], object]) -> None:
        self._handle = number
        self._release = release
        self._released = False

    def release(self) -> None:
        self._release(self._handle)
        self._released = True

    def __del__(self) -> None:
        if not self._released:
            self.release()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._handle:#x}, released={self._released})"


class nixl_prepped_dlist_handle(_Handle):
    pass


class nixl_xfer_handle(_Handle):
    pass


class nixl_agent_config:
    """Only listening, telemetry and the back ends matter: threads start when needed."""

    def __init__(
        self,
        enable_prog_thread: bool = True,
        enable_listen_thread: bool = False,
        listen_port: int = DEFAULT_COMM_PORT,
        capture_telemetry: bool = False,
        num_threads: int = 0,
        backends: Names | None = None,
        sync_mode: nixl_thread_sync_t | None = None,
    ) -> None:
        if not isinstance(sync_mode, (nixl_thread_sync_t, type(None))):
            raise TypeError(f"sync_mode must be a nixl_thread_sync_t, and is {sync_mode!r}")
        self.enable_pthread = enable_prog_thread
        self.enable_listen = enable_listen_thread
        self.port = listen_port
        self.capture_telemetry = capture_telemetry
        self.num_threads = num_threads
        self.backends = ["UCX"] if backends is None else list(backends)
        self.sync_mode = sync_mode

    def _lowered(self) -> nixlBind.nixlAgentConfig:
        usual = nixlBind.nixl_thread_sync_t(int(bool(self.enable_listen)))
        return nixlBind.nixlAgentConfig(
            useProgThread=self.enable_pthread,
            useListenThread=self.enable_listen,
            listenPort=self.port,
            syncMode=usual if self.sync_mode is None else self.sync_mode.value,
            captureTelemetry=self.capture_telemetry,
        )


class nixl_agent:
    def __init__(
        self,
        agent_name: str,
        nixl_conf: nixl_agent_config | None = None,
        instantiate_all: bool = False,
    ) -> None:
        config = nixl_conf or nixl_agent_config(backends=PLUGINS if instantiate_all else None)
        self.name = agent_name
        self.agent = nixlBind.nixlAgent(agent_name, config._lowered())
        self.plugin_list = self.agent.getAvailPlugins()
        self.plugin_b_options = {name: self.get_plugin_params(name) for name in self.plugin_list}
        self.plugin_mem_types = {name: self.get_plugin_mem_types(name) for name in self.plugin_list}
        self.backends: dict[str, int] = {}
        self.backend_mems: dict[str, list[str]] = {}
        self.backend_options: dict[str, dict[str, str]] = {}
        self.notifs: Notifications = {}
        self.nixl_mems = dict(MEMORIES)
        self.nixl_ops = {"READ": nixlBind.NIXL_READ, "WRITE": nixlBind.NIXL_WRITE}
        for backend in config.backends:
            try:
                self.create_backend(backend)
            except (nixlBind.nixlNotFoundError, nixlNotSupportedError) as error:
                get_logger("api").warning("%s", error)

    @property
    def native(self) -> Agent:
        """Beyond NIXL: the gpuyard agent underneath, for allocate() and the like."""
        return self.agent.native

    def _handles(self, backends: Names | None) -> list[int]:
        if isinstance(backends, bool):  # older callers have is_sorted in this place
            return []
        handles = []
        for name in backends or ():
            refuse_if_unsupported(name)
            handles.append(self.backends[name])
        return handles

    # Back ends

    def get_plugin_list(self) -> list[str]:
        return self.plugin_list

    def get_plugin_mem_types(self, backend: str) -> list[str]:
        return self.agent.getPluginParams(backend)[1] if backend in self.plugin_list else []

    def get_plugin_params(self, backend: str) -> dict[str, str]:
        return self.agent.getPluginParams(backend)[0] if backend in self.plugin_list else {}

    def get_backend_mem_types(self, backend: str) -> list[str]:
        return self.backend_mems.get(backend, [])

    def get_backend_params(self, backend: str) -> dict[str, str]:
        return self.backend_options.get(backend, {})

    def create_backend(self, backend: str, initParams: Mapping[str, str] | None = None) -> None:
        handle = self.backends[backend] = self.agent.createBackend(backend, initParams or {})
        options, memories = self.agent.getBackendParams(handle)
        self.backend_options[backend], self.backend_mems[backend] = options, memories

    # Descriptors and memory. Older callers say whether a list is sorted, which does not matter.

    def get_xfer_descs(
        self, descs: Any, mem_type: str | None = None, is_sorted: bool = False
    ) -> Any:
        return describe(nixlXferDList, descs, mem_type)

    def get_reg_descs(
        self, descs: Any, mem_type: str | None = None, is_sorted: bool = False
    ) -> Any:
        return describe(nixlRegDList, descs, mem_type)

    def get_remote_descs(self, descs: Any, mem_type: str | None = None) -> Any:
        return describe(nixlRemoteDList, descs, mem_type)

    def get_serialized_descs(self, descs: DescriptorList) -> bytes:
        if not isinstance(descs, DescriptorList):
            raise nixlNotSupportedError("only descriptor lists are serialized: no pickle is used")
        return serialize(descs)

    def deserialize_descs(self, serialized_descs: bytes) -> Any:
        return deserialize(serialized_descs)

    def register_memory(
        self,
        reg_list: Any,
        mem_type: str | None = None,
        backends: Names = (),
        is_sorted: bool = False,
    ) -> nixlRegDList:
        """Tensors are kept alive until they are deregistered."""
        descs: nixlRegDList = self.get_reg_descs(reg_list, mem_type)
        self.agent.registerMem(descs, self._handles(backends))
        return descs

    def deregister_memory(self, dereg_list: nixlRegDList, backends: Names = ()) -> None:
        self.agent.deregisterMem(dereg_list, self._handles(backends))

    def query_memory(
        self, reg_list: Any, backend: str, mem_type: str | None = None
    ) -> list[dict[str, str] | None]:
        refuse_if_unsupported(backend)
        if backend not in self.backends:
            raise ValueError(f"the agent has no back end {backend!r}, only {list(self.backends)}")
        return self.agent.queryMem(self.get_reg_descs(reg_list, mem_type), self.backends[backend])

    def prep_mem_view(self, dlist: object, *, backends: Names | None = None) -> int:
        return self.agent.prepMemView(dlist, self._handles(backends))

    def release_mem_view(self, mvh: int) -> None:
        self.agent.releaseMemView(mvh)

    # Requests

    def prep_xfer_dlist(
        self,
        agent_name: Text,
        xfer_list: Any,
        mem_type: str | None = None,
        backends: Names = (),
        is_sorted: bool = False,
    ) -> nixl_prepped_dlist_handle:
        side: tuple[object, ...]
        if is_array(xfer_list) and xfer_list.shape[1:] == (5,):
            if mem_type is None:
                raise ValueError("strided descriptors need a mem_type")
            side = MEMORIES[mem_type], xfer_list
        else:
            side = (self.get_xfer_descs(xfer_list, mem_type),)
        owner = "" if agent_name == "NIXL_INIT_AGENT" else agent_name
        number = self.agent.prepXferDlist(owner, *side, self._handles(backends))
        return nixl_prepped_dlist_handle(number, self.agent.releasedDlistH)

    def make_prepped_xfer(
        self,
        operation: str,
        local_xfer_side: nixl_prepped_dlist_handle,
        local_indices: object,
        remote_xfer_side: nixl_prepped_dlist_handle,
        remote_indices: object,
        notif_msg: Text = b"",
        backends: Names = (),
        skip_desc_merge: bool = False,
    ) -> nixl_xfer_handle:
        number = self.agent.makeXferReq(
            self.nixl_ops[operation],
            local_xfer_side._handle,
            local_indices,
            remote_xfer_side._handle,
            remote_indices,
            notif_msg,
            self._handles(backends),
        )
        return nixl_xfer_handle(number, self.agent.releaseXferReq)

    def initialize_xfer(
        self,
        operation: str,
        local_descs: nixlXferDList,
        remote_descs: nixlXferDList,
        remote_agent: Text,
        notif_msg: Text = b"",
        backends: Names = (),
    ) -> nixl_xfer_handle:
        number = self.agent.createXferReq(
            self.nixl_ops[operation],
            local_descs,
            remote_descs,
            remote_agent,
            notif_msg,
            self._handles(backends),
        )
        return nixl_xfer_handle(number, self.agent.releaseXferReq)

    def transfer(self, handle: nixl_xfer_handle, notif_msg: Text = b"") -> str:
        """Returns "DONE" or "PROC". A failure is raised, as NIXL does."""
        return _STATES[self.agent.postXferReq(handle._handle, notif_msg)]

    def check_xfer_state(self, handle: nixl_xfer_handle) -> str:
        return _STATES[self.agent.getXferStatus(handle._handle)]

    def get_xfer_telemetry(self, handle: nixl_xfer_handle) -> nixlXferTelemetry:
        return self.agent.getXferTelemetry(handle._handle)

    def estimate_xfer_cost(self, req_handle: nixl_xfer_handle) -> tuple[int, int, str]:
        duration, margin, method = self.agent.estimateXferCost(req_handle._handle)
        return duration, margin, method.name.removeprefix("NIXL_COST_")

    def query_xfer_backend(self, handle: nixl_xfer_handle) -> str:
        names = {number: name for name, number in self.backends.items()}
        return names[self.agent.queryXferBackend(handle._handle)]

    def release_xfer_handle(self, handle: nixl_xfer_handle) -> None:
        handle.release()

    def release_dlist_handle(self, handle: nixl_prepped_dlist_handle) -> None:
        handle.release()

    # Notifications

    def send_notif(
        self, remote_agent_name: Text, notif_msg: Text, backend: str | None = None
    ) -> None:
        self.agent.genNotif(remote_agent_name, notif_msg, self._handles(backend and [backend]))

    def get_new_notifs(self, backends: Names = ()) -> Notifications:
        return self.agent.getNotifs({}, self._handles(backends))

    def update_notifs(self, backends: Names = ()) -> Notifications:
        for sender, messages in self.get_new_notifs(backends).items():
            self.notifs.setdefault(sender, []).extend(messages)
        return self.notifs

    def check_remote_xfer_done(
        self,
        remote_agent_name: Text,
        lookup_tag: bytes,
        backends: Names = (),
        tag_is_prefix: bool = True,
    ) -> bool:
        """Takes the oldest notification that matches."""
        name = (
            remote_agent_name if isinstance(remote_agent_name, str) else remote_agent_name.decode()
        )
        messages = self.update_notifs(backends).get(name, [])
        for at, message in enumerate(messages):
            if message.startswith(lookup_tag) if tag_is_prefix else lookup_tag in message:
                del messages[at]
                return True
        return False

    # Metadata

    def get_agent_metadata(self) -> bytes:
        return self.agent.getLocalMD()

    def get_partial_agent_metadata(
        self, descs: nixlRegDList, inc_conn_info: bool = False, backends: Names = ()
    ) -> bytes:
        return self.agent.getLocalPartialMD(descs, inc_conn_info, self._handles(backends))

    def add_remote_agent(self, metadata: bytes) -> bytes:
        return self.agent.loadRemoteMD(metadata)

    def remove_remote_agent(self, agent: Text) -> None:
        self.agent.invalidateRemoteMD(agent)

    def make_connection(self, remote_agent: Text, backends: Names = ()) -> None:
        self.agent.makeConnection(remote_agent, self._handles(backends))

    def send_local_metadata(self, ip_addr: str = "", port: int = DEFAULT_COMM_PORT) -> None:
        self.agent.sendLocalMD(ip_addr, port)

    def send_partial_agent_metadata(
        self,
        descs: nixlRegDList,
        inc_conn_info: bool = False,
        backends: Names = (),
        ip_addr: str = "",
        port: int = DEFAULT_COMM_PORT,
        label: str = "",
    ) -> None:
        handles = self._handles(backends)
        self.agent.sendLocalPartialMD(descs, inc_conn_info, handles, ip_addr, port, label)

    def fetch_remote_metadata(
        self, remote_agent: str, ip_addr: str = "", port: int = DEFAULT_COMM_PORT, label: str = ""
    ) -> None:
        self.agent.fetchRemoteMD(remote_agent, ip_addr, port, label)

    def invalidate_local_metadata(self, ip_addr: str = "", port: int = DEFAULT_COMM_PORT) -> None:
        self.agent.invalidateLocalMD(ip_addr, port)

    def check_remote_metadata(self, agent: Text, descs: nixlXferDList | None = None) -> bool:
        wanted = nixlXferDList(nixlBind.DRAM_SEG) if descs is None else descs
        return self.agent.checkRemoteMD(agent, wanted) == nixlBind.NIXL_SUCCESS
