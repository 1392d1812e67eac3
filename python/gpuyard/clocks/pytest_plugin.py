"""The `clock_lock` fixture. Installing gpuyard registers this plugin."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from ._lock import ClockLock


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("gpuyard", "locked GPU clocks, for the clock_lock fixture").addoption
    add("--clock-lock", choices=["always", "try", "never"], help="default: always")
    add("--clock-lock-gpus", metavar="LIST", help="default: all that this job can see")
    add("--clock-lock-target", metavar="MHZ|max|base", help="default: base")
    add("--clock-lock-on-invalid", choices=["warn", "raise"], help="default: raise")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "clock_lock(...): arguments of the clock_lock fixture's lock"
    )


@pytest.fixture
def clock_lock(request: pytest.FixtureRequest) -> Iterator[ClockLock]:
    """A gpuyard.clocks.ClockLock around the test. An invalid run fails the test."""
    marker = request.node.get_closest_marker("clock_lock")
    arguments = {**dict(zip(("gpus", "target"), marker.args)), **marker.kwargs} if marker else {}
    for name in ("lock", "gpus", "target", "on_invalid"):
        given = request.config.getoption("clock_lock" if name == "lock" else f"clock_lock_{name}")
        if given is not None:
            arguments[name] = given
    lock = ClockLock(**arguments).__enter__()
    request.node._gpuyard_lock = lock  # every pytest loads this file, and 6 has no stash
    yield lock
    lock.release()


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Judges the run right after the test, so that the test fails and not its teardown."""
    lock = getattr(item, "_gpuyard_lock", None)
    if lock is None:
        return
    try:
        lock.__exit__()
    finally:
        if lock.result is not None:
            item.user_properties.append(("clock_validity", lock.result.validity))
