"""NIXL's enumerations, errors and plain records."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from .._errors import Error, InputError, NotRegistered, PeerLost

DEFAULT_COMM_PORT = 8888


class nixl_mem_t(enum.IntEnum):
    DRAM_SEG = 0
    VRAM_SEG = 1
    BLK_SEG = 2
    OBJ_SEG = 3
    FILE_SEG = 4


class nixl_xfer_op_t(enum.IntEnum):
    NIXL_READ = 0
    NIXL_WRITE = 1


class nixl_status_t(enum.IntEnum):
    NIXL_IN_PROG = 1
    NIXL_SUCCESS = 0
    NIXL_ERR_NOT_POSTED = -1
    NIXL_ERR_INVALID_PARAM = -2
    NIXL_ERR_BACKEND = -3
    NIXL_ERR_NOT_FOUND = -4
    NIXL_ERR_MISMATCH = -5
    NIXL_ERR_NOT_ALLOWED = -6
    NIXL_ERR_REPOST_ACTIVE = -7
    NIXL_ERR_UNKNOWN = -8
    NIXL_ERR_NOT_SUPPORTED = -9


class nixl_thread_sync_t(enum.IntEnum):
    """Accepted and not needed: an agent is always thread-safe."""

    NIXL_THREAD_SYNC_NONE = 0
    NIXL_THREAD_SYNC_STRICT = 1
    NIXL_THREAD_SYNC_RW = 2
    NIXL_THREAD_SYNC_DEFAULT = 0


class nixl_cost_t(enum.IntEnum):
    NIXL_COST_ANALYTICAL_BACKEND = 0


class nixlAgentConfig:
    def __init__(
        self,
        useProgThread: bool = False,
        useListenThread: bool = False,
        listenPort: int = DEFAULT_COMM_PORT,
        syncMode: nixl_thread_sync_t = nixl_thread_sync_t.NIXL_THREAD_SYNC_DEFAULT,
        numWorkers: int = 1,
        pthrDelay: int = 0,
        lthrDelay: int = 100000,
        captureTelemetry: bool = False,
        etcdWatchTimeout: timedelta = timedelta(seconds=5),
    ) -> None:
        self.useProgThread = useProgThread
        self.useListenThread = useListenThread
        self.listenPort = listenPort
        self.syncMode = syncMode
        self.numWorkers = numWorkers
        self.pthrDelay = pthrDelay
        self.lthrDelay = lthrDelay
        self.captureTelemetry = captureTelemetry
        self.etcdWatchTimeout = etcdWatchTimeout


class nixlXferTelemetry(NamedTuple):
    """Times are in microseconds, and the start is on the monotonic clock."""

    startTime: int = 0
    postDuration: int = 0
    xferDuration: int = 0
    totalBytes: int = 0
    descCount: int = 0


# fmt: off
class nixlBackendError(Exception): ...
class nixlCancelledError(Exception): ...
class nixlInvalidParamError(Exception): ...
class nixlMismatchError(Exception): ...
class nixlNoTelemetryError(Exception): ...
class nixlNotAllowedError(Exception): ...
class nixlNotFoundError(Exception): ...
class nixlNotPostedError(Exception): ...
class nixlNotSupportedError(Exception): ...
class nixlRemoteDisconnectError(Exception): ...
class nixlRepostActiveError(Exception): ...
class nixlUnknownError(Exception): ...
# fmt: on


def as_nixl_error(error: Error) -> Exception:
    for ours, theirs in (
        (NotRegistered, nixlNotFoundError),
        (InputError, nixlInvalidParamError),
        (PeerLost, nixlRemoteDisconnectError),
    ):
        if isinstance(error, ours):
            return theirs(str(error))
    return nixlBackendError(str(error))


@contextmanager
def nixl_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise as_nixl_error(error) from None
