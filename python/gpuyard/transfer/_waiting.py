"""Waits that leave the thread to asyncio, or to Ctrl-C."""

from __future__ import annotations

import itertools
import math
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .. import _native

if TYPE_CHECKING:
    import asyncio


def in_event_loop() -> bool:
    """Returns whether this thread runs an asyncio loop, which no call may hold up."""
    module = sys.modules.get("asyncio.events")
    return module is not None and module._get_running_loop() is not None


def slices(timeout: float | None) -> Iterator[float]:
    """Cuts a wait into short ones, between which Python handles signals. There is at least one."""
    end = time.monotonic() + (math.inf if timeout is None else timeout)
    while (left := end - time.monotonic()) > 0.2:
        yield 0.2
    yield max(0, left)


async def readable(fd: int, timeout: float | None = None) -> None:
    """Returns when `fd` is readable, or after `timeout` seconds."""
    import asyncio

    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    own = os.dup(fd)  # a loop has one reader for each descriptor, and several tasks may wait
    timer = None if timeout is None else loop.call_later(timeout, ready.set)
    try:
        loop.add_reader(own, ready.set)
        await ready.wait()
    finally:
        if timer is not None:
            timer.cancel()
        loop.remove_reader(own)
        os.close(own)


class _Completions:
    """Wakes all the tasks of one loop that await requests, through one file descriptor."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.queue = _native.CompletionQueue()
        self.waiting: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self.queue.fileno(), self._wake)

    def _wake(self) -> None:
        for tag in self.queue.take():
            if (future := self.waiting.get(tag)) and not future.done():
                future.set_result(None)


_completions: dict[asyncio.AbstractEventLoop, _Completions] = {}
_tags = itertools.count()


async def ended(request: _native.Request) -> None:
    """Returns when the request's current post has ended."""
    import asyncio

    loop, tag = asyncio.get_running_loop(), next(_tags)
    if loop not in _completions:
        _completions[loop] = _Completions(loop)
    completions = _completions[loop]
    completions.waiting[tag] = loop.create_future()
    try:
        completions.queue.watch(request, tag)
        await completions.waiting[tag]
    finally:
        del completions.waiting[tag]
        if not completions.waiting:
            del _completions[loop]
            loop.remove_reader(completions.queue.fileno())
