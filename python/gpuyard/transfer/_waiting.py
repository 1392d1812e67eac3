"""Waits that leave the thread to asyncio, or to Ctrl-C."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator


def slices(timeout: float | None) -> Iterator[float]:
    """Cuts a wait into short ones, between which Python handles signals. There is at least one."""
    end = time.monotonic() + (math.inf if timeout is None else timeout)
    while (left := end - time.monotonic()) > 0.2:
        yield 0.2
    yield max(0, left)


async def readable(fd: int, timeout: float | None = None) -> None:
    """Also returns after `timeout` seconds."""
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
