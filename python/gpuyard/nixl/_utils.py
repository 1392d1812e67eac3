"""Raw host memory, for NIXL's tests and examples."""

import ctypes

__all__ = ["ba_buf", "free_passthru", "malloc_passthru", "verify_transfer"]

_libc = ctypes.CDLL(None)
_libc.malloc.restype = ctypes.c_void_p


def malloc_passthru(size: int) -> int:
    address = _libc.malloc(ctypes.c_size_t(size))
    if size < 0 or not address:
        raise MemoryError(f"cannot allocate {size} bytes")
    return int(address)


def free_passthru(address: int) -> None:
    _libc.free(ctypes.c_void_p(address))


def ba_buf(address: int, size: int) -> None:
    """Fills the memory with 0xba."""
    ctypes.memset(address, 0xBA, size)


def verify_transfer(first: int, second: int, size: int) -> None:
    if ctypes.string_at(first, size) != ctypes.string_at(second, size):
        raise AssertionError(f"the {size} bytes at {first:#x} differ from those at {second:#x}")
