"""A transfer that can be posted again and again."""

from __future__ import annotations

import enum
from collections.abc import Generator
from typing import Any, NamedTuple

from .. import _native
from .._errors import Error, InputError, PeerLost, Timeout
from ._waiting import ended, slices


class State(enum.Enum):
    """Every state after IN_PROGRESS is final until the next post."""

    NOT_POSTED = 0
    IN_PROGRESS = 1
    DONE = 2
    FAILED = 3
    CANCELLED = 4
    TIMED_OUT = 5
    PEER_LOST = 6


_STATES = tuple(State)


class Route(NamedTuple):
    transport: str
    staged: bool
    """Device memory passes through pinned host buffers."""
    reason: str
    """The reason says why each better transport was not used."""


class Telemetry(NamedTuple):
    posted_at: float
    """This is on the clock of time.time()."""
    post_seconds: float
    transfer_seconds: float | None
    nbytes: int
    descriptors: int


class Estimate(NamedTuple):
    seconds: float
    measured: bool


class InFlight:
    """Keeps posted requests until they end, so that dropping one does not cancel it."""

    def __init__(self) -> None:
        self.requests: set[_native.Request] = set()
        self._limit = 16

    def add(self, request: _native.Request) -> None:
        if len(self.requests) >= self._limit:
            self.requests -= {one for one in self.requests.copy() if not one.in_progress()}
            self._limit = 16 + 2 * len(self.requests)
        self.requests.add(request)


class Request:
    """`await request` and finish() wait for the end, and raise unless every byte has landed."""

    def __init__(self, native: _native.Request, in_flight: InFlight) -> None:
        self._native = native
        self._in_flight = in_flight

    def post(
        self, notification: bytes | str | None = None, timeout: float | None = None
    ) -> Request:
        """Starts the transfer. The peer gets the notification once all the data has landed."""
        if _STATES[self._native.post(notification, timeout)] is State.IN_PROGRESS:
            self._in_flight.add(self._native)
        return self

    def poll(self) -> State:
        """Returns the current state without waiting."""
        return _STATES[self._native.poll()]

    def wait(self, timeout: float | None = None) -> State:
        """Waits for the end. After `timeout` seconds this returns IN_PROGRESS instead."""
        for seconds in slices(timeout):
            state = _STATES[self._native.wait(seconds)]
            if state is not State.IN_PROGRESS:
                break
        return state

    def finish(self) -> None:
        """Waits for the end, and raises Timeout, PeerLost or Error unless all has landed."""
        state = self.wait()
        if state is State.NOT_POSTED:
            raise InputError("the request has not been posted yet")
        if state is not State.DONE:
            kind = {State.PEER_LOST: PeerLost, State.TIMED_OUT: Timeout}.get(state, Error)
            raise kind(self.error)

    def __await__(self) -> Generator[Any, None, None]:
        """Cancelling the task cancels the request, and waits at most 20 ms for a silent peer."""
        try:
            while self._native.in_progress():
                yield from ended(self._native).__await__()
        except BaseException:
            self._native.abandon()
            raise
        self.finish()

    def cancel(self, timeout: float = 5) -> bool:
        """Ends the request and returns `fenced`. This waits `timeout` seconds for a silent peer."""
        return self._native.cancel(timeout)

    def fileno(self) -> int:
        """Returns a descriptor that is readable from the end of a post until the next post."""
        return self._native.fileno()

    @property
    def fenced(self) -> bool:
        """This is true once no byte of any earlier post can still land."""
        return self._native.fenced()

    @property
    def error(self) -> str:
        """This says why the latest post did not succeed, and is otherwise empty."""
        return self._native.error()

    @property
    def route(self) -> Route:
        """This says how the bytes travel. It waits until the transport has been chosen."""
        return Route(*self._native.route())

    @property
    def telemetry(self) -> Telemetry:
        """This has the times and sizes of the latest post."""
        return Telemetry(*self._native.telemetry())

    def estimate(self) -> Estimate:
        """Predicts the time of the next post, from similar requests on the same route."""
        return Estimate(*self._native.estimate())
