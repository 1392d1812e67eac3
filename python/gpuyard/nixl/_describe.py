"""Descriptor lists from tuples, arrays and tensors."""

from __future__ import annotations

from typing import Any, TypeVar

from ..transfer._memory import is_array, is_tensor
from ._lists import DescriptorList
from ._types import nixl_mem_t

MEMORIES = {
    "DRAM": nixl_mem_t.DRAM_SEG,
    "VRAM": nixl_mem_t.VRAM_SEG,
    "FILE": nixl_mem_t.FILE_SEG,
    "BLOCK": nixl_mem_t.BLK_SEG,
    "OBJ": nixl_mem_t.OBJ_SEG,
    "cpu": nixl_mem_t.DRAM_SEG,
    "cuda": nixl_mem_t.VRAM_SEG,
}

Listed = TypeVar("Listed", bound=DescriptorList)


class _Unfit(Exception):
    pass


def _of_tensors(kind: type[Listed], tensors: Any) -> Listed:
    if len({tensor.device for tensor in tensors}) > 1:
        raise _Unfit("the tensors are on several devices")
    if not all(tensor.is_contiguous() for tensor in tensors):
        raise _Unfit("a tensor is not contiguous")
    device = tensors[0].get_device()
    rows = [
        (one.data_ptr(), one.numel() * one.element_size(), max(device, 0), b"")[: kind._width]
        for one in tensors
    ]
    listed = kind(MEMORIES["DRAM" if device < 0 else "VRAM"], rows)
    # Of tensors that start at one address, the largest is kept.
    by_size = sorted(tensors, key=lambda one: one.numel() * one.element_size())
    listed._owners = {one.data_ptr(): one for one in by_size}
    return listed


def _listed(kind: type[Listed], descs: Any, mem_type: str | None) -> Listed:
    if isinstance(descs, kind):
        return descs
    if isinstance(descs, DescriptorList):
        raise _Unfit(f"a {type(descs).__name__} cannot serve as one")
    if is_tensor(descs):
        return _of_tensors(kind, [descs])
    if is_array(descs):
        if descs.ndim != 2 or descs.shape[1] != 3:
            raise _Unfit(f"an array needs the shape (N, 3), and this one has {descs.shape}")
    elif is_tensor(descs[0]):
        return _of_tensors(kind, descs)
    elif not isinstance(descs[0], tuple) or len(descs[0]) != kind._width:
        raise _Unfit(f"it takes tensors, an array, or tuples of {kind._width}")
    if mem_type is None:
        raise _Unfit("mem_type is needed, except for tensors")
    return kind(MEMORIES[mem_type], descs)


def describe(kind: type[Listed], descs: Any, mem_type: str | None) -> Any:
    """The list, or, as in NIXL, None with an error in the log."""
    try:
        return _listed(kind, descs, mem_type)
    except _Unfit as unfit:
        from .logging import get_logger

        get_logger("api").error("cannot make a %s: %s", kind.__name__, unfit)
        return None
