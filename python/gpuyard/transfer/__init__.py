"""Moves data between processes, hosts, files and objects. docs/python.md is the guide."""

from .._errors import NotRegistered, PeerLost
from ._agent import Agent, Notification
from ._descriptors import Descriptor, Descriptors
from ._handles import Peer, Prepared, Region
from ._request import Estimate, Request, Route, State, Telemetry
from ._servers import Bucket, EtcdDirectory, MetadataServer, fetch_metadata, send_metadata

__all__ = [
    "Agent",
    "Bucket",
    "Descriptor",
    "Descriptors",
    "Estimate",
    "EtcdDirectory",
    "MetadataServer",
    "NotRegistered",
    "Notification",
    "Peer",
    "PeerLost",
    "Prepared",
    "Region",
    "Request",
    "Route",
    "State",
    "Telemetry",
    "fetch_metadata",
    "send_metadata",
]
