"""Benchmarks under locked clocks, and whether to trust them. docs/python.md is the guide."""

from ._lock import ClockLock, ClockWarning, InvalidRun, Result

__all__ = ["ClockLock", "ClockWarning", "InvalidRun", "Result"]
