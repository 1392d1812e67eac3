"""Metadata over a socket or through a store. As in NIXL, calls return at once and log failures."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from .. import _native
from .._errors import Error, Timeout
from ..transfer import Agent, EtcdDirectory, MetadataServer
from ._environment import etcd_endpoints, etcd_tls_files
from ._tcp_store import TcpStoreDirectory
from ._types import nixlInvalidParamError

_FULL = "metadata"
"""NIXL's label for an agent's full metadata."""
_FETCH_SECONDS = 60


class Exchange:
    def __init__(self, agent: Agent, listen_port: int | None) -> None:
        self._agent = agent
        self._endpoints = etcd_endpoints()
        self._tcp_store = os.environ.get("NIXL_TCPSTORE_ENDPOINT", "").strip()
        self._directory: _native.EtcdDirectory | TcpStoreDirectory | None = None
        self._lock = threading.Lock()
        self._last_told: dict[tuple[str, int], threading.Thread] = {}
        self._closed = False
        self._server = None
        if listen_port is not None:
            # Whoever gets the metadata can reach our memory, so other hosts need the token.
            host = "0.0.0.0" if os.environ.get("GPUYARD_TRANSFER_TOKEN") else "127.0.0.1"
            self._server = MetadataServer(agent, host, listen_port)

    def send(self, host: str, port: int, metadata: bytes, label: str = _FULL) -> None:
        agent = self._agent._native
        if host:
            self._tell(host, port, lambda: _native.send_metadata(agent, host, port, metadata))
        elif label == _FULL:
            self._tell(host, port, lambda: self._store().publish())
        elif label or not (self._endpoints or self._tcp_store):
            self._tell(host, port, lambda: self._store().publish_part(label, metadata))
        else:
            raise nixlInvalidParamError("partial metadata in a store needs a label")

    def withdraw(self, host: str, port: int) -> None:
        agent = self._agent._native
        if host:
            self._tell(host, port, lambda: _native.withdraw_metadata(agent, host, port))
        else:
            self._tell(host, port, lambda: self._store().withdraw())

    def fetch(self, name: str, host: str, port: int, label: str) -> None:
        """Each fetch has its own thread, since it may wait for a peer that waits for us."""
        agent = self._agent._native
        if host:
            self._start(host, lambda: _native.fetch_metadata(agent, host, port))
        else:
            self._start(host, lambda: self._await_in_store(name, "" if label == _FULL else label))

    def close(self) -> None:
        """What was to be sent still goes out, unless its receiver is slow."""
        for thread in list(self._last_told.values()):
            if thread is not threading.current_thread():
                thread.join(1)
        self._closed = True
        self._server = self._directory = None

    def _store(self) -> _native.EtcdDirectory | TcpStoreDirectory:
        with self._lock:
            if self._directory is None and self._endpoints:
                space = os.environ.get("NIXL_ETCD_NAMESPACE", "/nixl/agents").rstrip("/")
                etcd = EtcdDirectory(
                    self._agent, self._endpoints, prefix=space + "-gpuyard", **etcd_tls_files()
                )
                self._directory = etcd._native
            elif self._directory is None:
                self._directory = TcpStoreDirectory(self._agent, self._tcp_store)
            return self._directory

    def _await_in_store(self, name: str, label: str) -> None:
        for seconds_left in reversed(range(_FETCH_SECONDS)):
            try:
                self._store().fetch(name, 1, label)
                return
            except Timeout:
                if seconds_left == 0 or self._closed:
                    raise

    def _tell(self, host: str, port: int, call: Callable[[], object]) -> None:
        """Calls to one receiver keep their order."""
        receiver = host, port if host else 0
        earlier = self._last_told.get(receiver)

        def in_turn() -> None:
            if earlier is not None:
                earlier.join()
            call()

        self._last_told[receiver] = self._start(host, in_turn)

    def _start(self, host: str, call: Callable[[], object]) -> threading.Thread:
        if not host and not self._endpoints:
            if not self._tcp_store:
                raise nixlInvalidParamError(
                    "name the peer's address, or set NIXL_ETCD_ENDPOINTS or NIXL_TCPSTORE_ENDPOINT"
                )
            self._store()  # it connects later, and says now if it never can

        def run() -> None:
            try:
                call()
            except Error as error:
                if not self._closed:
                    _log_failure(error, host)

        thread = threading.Thread(target=run, name="gpuyard-metadata", daemon=True)
        thread.start()
        return thread


def _log_failure(error: Error, host: str) -> None:
    from .logging import get_logger

    advice = ""
    if host not in ("", "127.0.0.1") and not os.environ.get("GPUYARD_TRANSFER_TOKEN"):
        advice = "; a listener serves only 127.0.0.1, unless both ends set GPUYARD_TRANSFER_TOKEN"
    get_logger("metadata").error("%s%s", error, advice)
