"""The servers that an agent talks to: metadata listeners, etcd and S3."""

from __future__ import annotations

from collections.abc import Iterable

from .. import _native
from ._agent import Agent
from ._handles import Peer, Region


class MetadataServer:
    """Hands out the agent's metadata, and loads what callers send, for as long as it is kept.

    Port 0 takes a free port. Unless the agent has a token, the server listens only on loopback and
    answers only the same user.
    """

    def __init__(self, agent: Agent, host: str = "127.0.0.1", port: int = 8888) -> None:
        self._native: _native.MetadataServer | None
        self._native = _native.MetadataServer(agent._native, host, port)
        self.port = self._native.port

    def close(self) -> None:
        self._native = None

    def __enter__(self) -> MetadataServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def fetch_metadata(agent: Agent, host: str = "127.0.0.1", port: int = 8888) -> Peer:
    """Waits for the server to appear, and loads its agent as a peer."""
    return Peer(_native.fetch_metadata(agent._native, host, port))


def send_metadata(agent: Agent, host: str = "127.0.0.1", port: int = 8888) -> None:
    """Makes the server's agent load this agent's metadata."""
    _native.send_metadata(agent._native, host, port, agent.metadata())


class EtcdDirectory:
    """Publishes an agent in etcd under a lease, and keeps the peers that it fetched up to date."""

    def __init__(
        self,
        agent: Agent,
        endpoints: str | Iterable[str],
        *,
        prefix: str = "/gpuyard/transfer",
        lease: float = 10,
        ca_file: str = "",
        certificate_file: str = "",
        key_file: str = "",
    ) -> None:
        members = endpoints.split(",") if isinstance(endpoints, str) else endpoints
        options = {
            "endpoints": [member.strip() for member in members],
            "prefix": prefix,
            "lease": lease,
            "ca_file": ca_file,
            "certificate_file": certificate_file,
            "key_file": key_file,
        }
        self._agent = agent
        self._native = _native.EtcdDirectory(agent._native, options)

    def publish(self) -> None:
        """Stores the agent's metadata as it is now."""
        self._native.publish()

    def publish_part(self, label: str, regions: Iterable[Region]) -> None:
        self._native.publish_part(label, self._agent.metadata(regions))

    def withdraw(self) -> None:
        self._native.withdraw()

    def fetch(self, name: str, timeout: float = 10, label: str = "") -> Peer:
        """Waits for `name` to publish, and loads it."""
        return Peer(self._native.fetch(name, timeout, label))


class Bucket:
    """An S3 bucket. What is not given comes from the AWS variables and files."""

    def __init__(
        self,
        name: str = "",
        *,
        endpoint: str = "",
        region: str = "",
        access_key: str = "",
        secret_key: str = "",
        session_token: str = "",
        profile: str = "",
        ca_file: str = "",
        virtual_addressing: bool | None = None,
        part_bytes: int = 8 << 20,
        attempts: int = 5,
    ) -> None:
        options = {
            "bucket": name,
            "endpoint": endpoint,
            "region": region,
            "access_key": access_key,
            "secret_key": secret_key,
            "session_token": session_token,
            "profile": profile,
            "ca_file": ca_file,
            "virtual_addressing": virtual_addressing,
            "part_bytes": part_bytes,
            "attempts": attempts,
        }
        self._native = _native.Bucket(options)
        self.name = self._native.name

    def create(self) -> None:
        """Makes the bucket, unless it is ours already."""
        self._native.create()

    def size_of(self, key: str | bytes) -> int | None:
        """Returns the object's size in bytes, or None if there is no such object."""
        return self._native.sizes_of([key])[0]

    def sizes_of(self, keys: Iterable[str | bytes]) -> list[int | None]:
        """Returns size_of() each key, and looks up 16 keys at once."""
        return self._native.sizes_of(list(keys))

    def remove(self, key: str | bytes) -> None:
        self._native.remove(key)
